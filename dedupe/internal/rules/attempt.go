package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

const (
	maxUnanswered = 8 // beyond these, a late answer counts only as proof of placement
	// unknownOperationWait leaves a job to the workers that know its operation, as during a rolling change.
	unknownOperationWait = 10 * time.Second
)

// Start offers a free send slot. First and later attempts all begin here.
type Start struct {
	Token  Token
	Worker string
}

func (e Start) apply(d *decision) error {
	d.inBroker = false
	d.settle()
	if !d.Work.IsSend() || d.DueAt.After(d.now) {
		return nil
	}
	if !d.opKnown {
		d.NotBefore = d.now.Add(unknownOperationWait)
		d.Trouble = "worker " + e.Worker + " does not know the job's operation"
		return nil
	}
	attempt := d.newAttempt()
	attempt.Token, attempt.Worker = e.Token, e.Worker
	d.Attempts++
	switch {
	case d.InDoubt():
		attempt.Basis = job.BasisWindow
	case d.NextBasis != "":
		attempt.Basis = d.NextBasis
	case d.Attempts > 1:
		attempt.Basis = job.BasisUnacted
	default:
		attempt.Basis = job.BasisFirst
	}
	d.Attempt, d.call = &attempt, true
	return nil
}

func (d *decision) newAttempt() Attempt {
	return Attempt{
		Number: d.Attempts + 1, StartedAt: d.now, LeaseEnd: d.now.Add(d.policy.Lease()),
		Route: d.op.Route, Window: d.policy.DedupesFor, Wait: d.op.AbsenceWait,
	}
}

// Release gives back an attempt whose request the worker never made. It costs no budget.
type Release struct{ Token Token }

func (e Release) apply(d *decision) error {
	if d.Attempt != nil && d.Attempt.Token == e.Token {
		d.Attempt = nil
		d.Attempts--
		return nil
	}
	unsent := job.Answer{Outcome: job.NotExecuted, NeverLeft: true, Evidence: job.Evidence{Detail: "the request was never made"}}
	return Answer{e.Token, unsent}.apply(d)
}

// Answer is the result of the attempt with this token, on time or late.
type Answer struct {
	Token Token
	job.Answer
}

func answers(event Event, token Token) bool {
	switch e := event.(type) {
	case Answer:
		return e.Token == token
	case Release:
		return e.Token == token
	}
	return false
}

func (e Answer) apply(d *decision) error {
	if !slices.Contains(job.Outcomes, e.Outcome) {
		e.Outcome = job.Unclear
	}
	isThis := func(a Attempt) bool { return a.Token == e.Token }
	if d.Attempt != nil && isThis(*d.Attempt) {
		d.closeAttempt(e.Answer)
	} else if i := slices.IndexFunc(d.Unanswered, isThis); i >= 0 {
		attempt := d.Unanswered[i]
		d.Unanswered = without(d.Unanswered, isThis)
		d.record(attempt.Event(job.KindLateAnswer, e.Answer))
		if e.Outcome != job.Unclear {
			d.clearDoubts(isThis)
			d.weigh(attempt, e.Answer)
		}
	} else if (e.Outcome == job.Placed || e.Outcome == job.Exists) && (!d.Placed() || d.namesAnotherOrder(e.SupplierID)) {
		d.record(Attempt{Worker: System}.Event(job.KindLateAnswer, e.Answer))
		d.weigh(Attempt{}, e.Answer)
	}
	return nil
}

// Event is the attempt as history shows it.
func (a Attempt) Event(kind job.Kind, answer job.Answer) job.Event {
	return job.Event{
		Kind: kind, Actor: a.Worker, Worker: a.Worker, Attempt: a.Number, StartedAt: a.StartedAt, AllowedBy: a.Basis,
		Outcome: answer.Outcome, Answer: answer.Receipt, Detail: answer.Detail,
	}
}

func (d *decision) expireLease() {
	d.Unanswered = append(slices.Clone(d.Unanswered[max(0, len(d.Unanswered)-maxUnanswered+1):]), *d.Attempt)
	d.closeAttempt(job.Answer{Outcome: job.Unclear, Evidence: job.Evidence{Detail: "the worker did not report back before its lease ended"}})
}

func (d *decision) closeAttempt(answer job.Answer) {
	attempt := *d.Attempt
	d.Attempt, d.NextBasis, d.LastSentAt = nil, "", attempt.StartedAt
	d.record(attempt.Event(job.KindAttempt, answer))
	if answer.Outcome != job.NotExecuted || !answer.NeverLeft {
		if attempt.Basis == job.BasisResume && !d.ArrivedAt.IsZero() {
			d.duplicate = job.OperatorResend
		} else if attempt.Basis == job.BasisWindow || !d.ArrivedAt.IsZero() {
			d.duplicate = job.SupplierResend
		}
		d.ArrivedAt = Earliest(d.ArrivedAt, attempt.StartedAt)
	}
	d.weigh(attempt, answer)
	if d.Placed() {
		return
	}
	d.Spent++
	d.SpentSince = Earliest(d.SpentSince, attempt.StartedAt)
	d.NotBefore = Latest(d.NotBefore, d.now.Add(d.delay(d.Spent, d.policy.Retry.First, d.policy.Retry.Longest)))
}

// weigh draws what an answer proves about its own attempt and, if it is conclusive, about those before it.
func (d *decision) weigh(attempt Attempt, answer job.Answer) {
	if answer.Outcome == job.Placed || answer.Outcome == job.Exists {
		d.place(answer.Evidence, answer.Outcome == job.Exists)
		return
	}
	if d.Placed() {
		return
	}
	d.Trouble = cmp.Or(answer.Detail, "the attempt ended as "+string(answer.Outcome))
	if answer.RetryAfter > 0 {
		d.NotBefore = Latest(d.NotBefore, d.now.Add(min(answer.RetryAfter, 10*365*24*time.Hour)))
	}
	if answer.Outcome == job.Unclear {
		d.doubt(attempt)
		return
	}
	if answer.Conclusive {
		d.clearDoubts(func(a Attempt) bool { return a.Route == attempt.Route && a.Number <= attempt.Number })
	}
	// A refusal stops the job only if this attempt is the latest and no other may have been acted on.
	if attempt.Number != d.Attempts || d.Stop != nil {
		return
	}
	switch {
	case d.InDoubt():
		d.Refused = answer.Outcome == job.Rejected
	case answer.Outcome == job.Rejected:
		d.Stop = &Stop{job.Failed, "the supplier refused it: " + d.Trouble}
	case answer.Outcome == job.Denied:
		d.Stop = &Stop{job.Suspended, "the supplier denied access or funds: " + d.Trouble}
	}
}

func (d *decision) doubt(attempt Attempt) {
	d.Doubts = append(slices.Clone(d.Doubts), attempt)
	d.AskAt, d.Asks, d.LastFinding = d.now.Add(firstAskWait), 0, ""
}

func (d *decision) clearDoubts(cleared func(Attempt) bool) {
	if d.Doubts = without(d.Doubts, cleared); !d.InDoubt() {
		d.Refused = false
	}
}

func everyAttempt(Attempt) bool { return true }

func without(attempts []Attempt, drop func(Attempt) bool) []Attempt {
	if kept := slices.DeleteFunc(slices.Clone(attempts), drop); len(kept) > 0 {
		return kept
	}
	return nil
}
