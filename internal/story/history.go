package story

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/onceward/onceward/dedupe/job"
)

// happenings words each kind of event. "{actor}" stands for who acted.
var happenings = map[job.Kind]string{
	job.KindSubmitted:     "{actor} submitted the job",
	job.KindLookup:        "Onceward asked the supplier for the order",
	job.KindPoll:          "Onceward asked the supplier for the order's status",
	job.KindWebhook:       "The supplier reported on the order",
	job.KindRevision:      "Another revision of the business key affected the job",
	job.KindRestored:      "The database was restored, and may have forgotten a send",
	job.KindRule:          "Onceward moved the job",
	job.KindPlacedTwice:   "The supplier named a second order for the job",
	job.Kind(job.Cancel):  "{actor} cancelled the job",
	job.Kind(job.Resolve): "{actor} recorded the outcome",
	job.Kind(job.Resume):  "{actor} resumed the job",
	job.Kind(job.Lookup):  "{actor} asked for a lookup at the supplier",
	job.Kind(job.Approve): "{actor} approved the content",
	job.Kind(job.Revoke):  "{actor} withdrew the approval",
}

var bases = map[job.Basis]string{
	job.BasisUnacted: ", as the supplier had acted on no earlier one",
	job.BasisWindow:  ", inside the window in which the supplier recognises a repeat",
	job.BasisAbsence: ", after a lookup proved that the supplier had no such order",
	job.BasisResume:  ", after an operator resumed the job",
}

var outcomes = map[job.Outcome]string{
	"":              "No answer is recorded yet",
	job.Placed:      "The supplier placed the order",
	job.Exists:      "The supplier already had the order",
	job.NotExecuted: "The supplier did not act on it",
	job.Denied:      "The supplier turned the account away, and did not act",
	job.Rejected:    "The supplier refused the order",
	job.Unclear:     "It is unclear whether the supplier acted",
}

// Events says what happened at each step of a history. It leaves the times and the resulting states to the caller.
//
// An attempt stands where its outcome was recorded. If that is after an event during its flight, such as the lookup that
// found the order, it would read as a send in spite of that event, so it says when it began.
func Events(events []job.Event) []string {
	texts := make([]string, len(events))
	for i, e := range events {
		texts[i] = step(e)
		if i > 0 && e.Kind == job.KindAttempt && !e.StartedAt.IsZero() && e.StartedAt.Before(events[i-1].At) {
			texts[i] = join(texts[i], sentence(at("This attempt began before the previous step, at %s", e.StartedAt)))
		}
	}
	return texts
}

func step(e job.Event) string {
	var text string
	switch e.Kind {
	case job.KindAttempt:
		text = fmt.Sprintf("Attempt %d was made by %s%s. %s", e.Attempt, cmp.Or(e.Worker, e.Actor, "a worker"), bases[e.AllowedBy], answer(e))
	case job.KindLateAnswer:
		text = fmt.Sprintf("The answer to attempt %d came late. %s", e.Attempt, answer(e))
	default:
		text = cmp.Or(happenings[e.Kind], "{actor} recorded "+string(e.Kind))
		text = strings.Replace(text, "{actor}", cmp.Or(e.Actor, "Someone"), 1)
	}
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return sentence(text)
}

func answer(e job.Event) string {
	text := cmp.Or(outcomes[e.Outcome], outcomes[job.Unclear])
	if e.Answer != nil && e.Answer.Status != 0 && !strings.Contains(e.Detail, fmt.Sprint(e.Answer.Status)) {
		text += fmt.Sprintf(" (HTTP %d)", e.Answer.Status)
	}
	return text
}

// Origin explains the duplicates of one cause.
type Origin struct {
	Cause   job.Cause `json:"cause"`
	From    string    `json:"from"`    // where they came from
	Reached string    `json:"reached"` // whether they reached the supplier
	Fix     string    `json:"fix"`     // what to change, if anything
}

const stopped = "Onceward stopped this. Nothing more reached the supplier."

// origins words each cause. From is a format for the count, in the unit beside it.
var origins = map[job.Cause]struct{ from, unit, reached, fix string }{
	job.ClientRetry: {
		"The panel submitted the same key again (%s).", "repeat", stopped,
		"Nothing: this is how a panel should retry. If it is frequent, look for a short timeout, or a task that submits old orders again.",
	},
	job.SameBusinessKey: {
		"The same business key and revision came under another key (%s).", "repeat", stopped,
		"Find out why the panel makes several keys for one order. Only the business key prevented a second one.",
	},
	job.EventRedelivery: {
		"The source delivered its event again (%s).", "repeat", stopped,
		"Nothing: sources repeat events. If it is frequent, check in the source's delivery log that Onceward's answers arrive in time.",
	},
	job.QueueRedelivery: {
		"The queue delivered the job again after a worker had claimed it (%s).", "repeat", stopped,
		"Nothing: the queue repeats after a restart or a lost acknowledgement. If it is frequent, look for workers that crash or stall.",
	},
	job.SupplierResend: {
		"Onceward sent the job again after a request that may have arrived (%s).", "resend",
		"This went to the supplier under the same dispatch ID, inside its dedupe window or after proof that it had no such order.",
		"Nothing, if the supplier has one order. If it has two, dedupes_for or absence_is_proof_after promises more than the supplier keeps: correct it.",
	},
	job.OperatorResend: {
		"An operator resumed the job after a request that may have arrived (%s).", "resend",
		"This went to the supplier under the same dispatch ID, on the operator's word that the order was not placed.",
		"If the supplier has two orders, that finding was wrong or too early: read its reason in the history, and have the supplier cancel one.",
	},
	job.WebhookRedelivery: {
		"The supplier delivered a status report again (%s).", "repeat", "A report never causes a send. Nothing more reached the supplier.",
		"Nothing: suppliers repeat reports. If it is frequent, check in the supplier's delivery log that Onceward's answers arrive in time.",
	},
	job.Lookalike: {
		"The same content was submitted under another key within an hour (%s).", "other job",
		"This was not stopped. Each key is a job of its own, and is sent to the supplier as a separate order.",
		"Unless the customer bought twice, the panel probably makes a new key on every retry. Take the key from the order's own ID, or set business_key.",
	},
}

// Duplicate says where the duplicates of one cause came from, whether they reached the supplier, and what to fix.
func Duplicate(d job.Duplicate) Origin {
	words, ok := origins[d.Cause]
	if !ok {
		return Origin{Cause: d.Cause, From: fmt.Sprintf("%s of cause %s.", Count(d.Count, "duplicate"), d.Cause)}
	}
	from := fmt.Sprintf(words.from, Count(d.Count, words.unit))
	if latest := at("The latest was at %s", d.LastAt); latest != "" {
		if d.LastBy != "" {
			latest += ", by " + d.LastBy
		}
		from = join(from, sentence(latest))
	}
	return Origin{Cause: d.Cause, From: from, Reached: words.reached, Fix: words.fix}
}
