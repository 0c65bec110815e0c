// Package story tells a job's state and history in plain sentences, for `onceward explain` and the console.
// The sentences quote what users and suppliers wrote, so whoever shows them escapes them.
package story

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// Facts is where a job stands. Unknown is empty when nothing is in doubt.
type Facts struct {
	Known   string `json:"known"`
	Unknown string `json:"unknown,omitzero"`
	Next    string `json:"next"`
}

// Summary says what is known about a job, what is not, and what happens next.
func Summary(j job.Job) Facts {
	facts := Facts{Known: known(j), Unknown: unknown(j), Next: next(j)}
	if j.Reason != "" {
		facts.Known = join(facts.Known, sentence("Reason: "+j.Reason))
	}
	if !j.SupersededBy.IsZero() {
		facts.Known = join(facts.Known, fmt.Sprintf("Job %s, a later revision, supersedes it.", j.SupersededBy))
	}
	if j.PlacedTwice {
		facts.Known = join(facts.Known, j.Supplier+" has named two different orders for this job.")
		facts.Next = "Find both orders in the history, and have the supplier cancel one."
	}
	return facts
}

func known(j job.Job) string {
	attempts, order := Count(int64(j.Attempts), "attempt"), "the order"
	if j.SupplierID != "" {
		order = "order " + j.SupplierID
	}
	switch j.State {
	case job.AwaitingApproval:
		return fmt.Sprintf("The job is held for approval, and is not placed with %s.", j.Supplier)
	case job.Queued:
		return fmt.Sprintf("The job is stored, and waits for its turn to go to %s.", j.Supplier)
	case job.Sending:
		return fmt.Sprintf("Attempt %d is on its way to %s.", j.Attempts, j.Supplier)
	case job.Retrying:
		if j.InDoubt {
			return fmt.Sprintf("After %s, %s has not confirmed the order. It recognises a repeat, so sending again is safe.", attempts, j.Supplier)
		}
		return fmt.Sprintf("After %s, the job is not placed with %s, so sending again is safe.", attempts, j.Supplier)
	case job.OutcomeUnknown:
		return fmt.Sprintf("A request may have reached %s, and nothing shows what became of it. Sending again could order twice.", j.Supplier)
	case job.Suspended:
		return fmt.Sprintf("The job is not placed with %s. Onceward stopped trying after %s.", j.Supplier, attempts)
	case job.Accepted:
		return join(fmt.Sprintf("%s has %s.", j.Supplier, order), supplierStatus(j))
	case job.Completed:
		return fmt.Sprintf("%s completed %s.", j.Supplier, order)
	case job.Failed:
		return join(fmt.Sprintf("%s refused or failed %s.", j.Supplier, order), supplierStatus(j))
	case job.Cancelled:
		return fmt.Sprintf("The job was cancelled before it was placed with %s.", j.Supplier)
	}
	return fmt.Sprintf("The job is %s.", j.State)
}

func supplierStatus(j job.Job) string {
	if j.SupplierStatus == "" {
		return ""
	}
	return fmt.Sprintf("Its status there is %q.", j.SupplierStatus)
}

func unknown(j job.Job) string {
	switch {
	case j.State == job.Accepted:
		return fmt.Sprintf("Whether %s will complete the order.", j.Supplier)
	case j.State.Final():
		return ""
	case j.InDoubt || j.State == job.OutcomeUnknown:
		return fmt.Sprintf("Whether %s placed the order. Do not refund it or order it again yet.", j.Supplier)
	case j.State == job.Sending:
		return fmt.Sprintf("What %s will answer.", j.Supplier)
	}
	return ""
}

func next(j job.Job) string {
	owner := cmp.Or(j.Owner, "an operator")
	switch j.State {
	case job.AwaitingApproval:
		return "Nothing is sent until someone approves exactly this content."
	case job.Queued:
		if j.RunAt.After(j.CreatedAt) {
			return fmt.Sprintf("A worker sends it, no earlier than %s.", Time(j.RunAt))
		}
		return "A worker sends it, unless the supplier is paused or an earlier revision is unfinished."
	case job.Sending:
		return "The answer is recorded. If none comes in time, the attempt counts as unclear."
	case job.Retrying:
		return cmp.Or(at("Onceward sends it again, under the same dispatch ID, at %s.", j.NextAttemptAt), "Onceward sends it again, under the same dispatch ID.")
	case job.OutcomeUnknown:
		return join(at("Onceward asks the supplier at %s.", j.NextCheckAt),
			fmt.Sprintf("Unless evidence settles it, it waits for %s to look for the order (dispatch ID %s) at the supplier, and to record it as placed or not placed.", owner, j.DispatchID))
	case job.Suspended:
		return fmt.Sprintf("It waits for %s to mend the cause and resume it, or to cancel it.", owner)
	case job.Accepted:
		return join(cmp.Or(at("Onceward asks for its status at %s.", j.NextCheckAt), "Onceward waits for the supplier's report."), flagged(j.Flag, owner))
	case job.Failed, job.Cancelled:
		if !j.SupersededBy.IsZero() {
			return "Nothing more is sent for this job. Follow the later revision before any refund."
		}
		return "Nothing more is sent. The panel may refund."
	default:
		return join("Nothing more is sent.", flagged(j.Flag, owner))
	}
}

func flagged(flag job.Flag, owner string) string {
	switch flag {
	case job.Overdue:
		return fmt.Sprintf("It is overdue, so %s should ask the supplier.", owner)
	case job.Review:
		return fmt.Sprintf("What the supplier reported needs a review by %s.", owner)
	}
	return ""
}

// Time writes a moment as every sentence here does.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// Count writes a number with its noun, as in "1 attempt" and "2 attempts".
func Count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// at fills a time into a sentence, which is empty if the time is unset.
func at(format string, t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return fmt.Sprintf(format, Time(t))
}

func sentence(text string) string {
	if text == "" {
		return ""
	}
	return strings.TrimRight(text, ". ") + "."
}

func join(first, second string) string { return strings.TrimSpace(first + " " + second) }
