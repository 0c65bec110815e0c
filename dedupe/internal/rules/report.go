package rules

import (
	"cmp"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

const (
	firstAskWait   = time.Second
	longestAskWait = time.Hour
	wantedAsks     = 20 // about half a day of asking on a webhook's behalf
)

// Inquiry offers a slot for a lookup or poll. If the worker dies, the job is asked about again after two leases.
type Inquiry struct{}

func (Inquiry) apply(d *decision) error {
	d.settle()
	if d.Work == Ask && !d.DueAt.After(d.now) {
		d.AskAt, d.call = d.now.Add(2*d.policy.Lease()), d.opKnown
	}
	return nil
}

func (d *decision) canAsk() bool { return d.op.Lookup || d.Polls(d.op) }

func (d *decision) wantsAsk() bool {
	if !d.opKnown { // keep the work, for a process that knows the operation to decide
		return d.InDoubt() || d.State == job.Accepted || !d.WantedAt.IsZero()
	}
	return d.keepsAsking() || d.canAsk() && (d.InDoubt() || !d.WantedAt.IsZero())
}

// keepsAsking reports whether an accepted job is polled, or looked up for its ID.
func (d *decision) keepsAsking() bool {
	return d.State == job.Accepted && (d.Polls(d.op) || d.op.Lookup && d.SupplierID == "")
}

func (d *decision) askNow() {
	if d.canAsk() {
		d.WantedAt, d.Hinted, d.AskAt, d.Asks = d.now, false, d.now, 0
	}
}

// Report is what a lookup, a poll or a webhook learnt.
type Report struct {
	job.Report
	Kind  job.Kind // KindLookup, KindPoll or KindWebhook
	Actor string

	// For lookups and polls: the job and the supplier as they were when the Inquiry was committed.
	StartedAt time.Time
	Attempts  int
	Route     job.Route
	// Witnessed says that the same lookup then found a job that is known to be placed.
	Witnessed bool

	// For webhooks that found the job by its supplier ID: they may be about an unrelated job, or an earlier revision.
	MayBeAnothers, MayBeOlder bool
}

func (e Report) apply(d *decision) error {
	if e.Kind == job.KindWebhook {
		e.applyWebhook(d)
		return nil
	}
	wanted := !d.WantedAt.IsZero() && !e.StartedAt.Before(d.WantedAt)
	requested := wanted && !d.Hinted
	// Asking can go on for ever, so history takes only the first answer and the first "not found" of each round.
	news := (requested || e.Kind == job.KindLookup && !d.State.Final()) &&
		(d.Asks == 0 || e.Finding != "" && (requested || e.Finding != d.LastFinding))
	detail := cmp.Or(e.Detail, "the answer proved nothing")
	d.Asks++
	switch {
	case e.Finding == job.Found:
		detail, news = e.summary(), d.takeEvidence(e.Evidence) || requested
	case e.Finding == job.Absent && e.provesAbsence(d):
		d.clearDoubts(everyAttempt)
		d.NextBasis, d.Trouble = job.BasisAbsence, "a lookup proved that the supplier has no such order"
		detail, news = d.Trouble, true
	case e.Finding == job.Absent:
		detail = "not found, which is no proof that it was not placed"
	}
	if news {
		d.record(job.Event{Kind: e.Kind, Actor: e.Actor, Detail: detail, Answer: e.Receipt})
	}
	if e.Finding == job.Absent && !d.State.Final() {
		d.LastFinding = e.Finding
	}
	if wanted && (e.Finding != "" || !d.Placed() || d.Asks >= wantedAsks) {
		d.WantedAt, d.Hinted = time.Time{}, false
	}
	if d.WantedAt.IsZero() || wanted {
		d.AskAt = d.nextAsk(e.StartedAt)
	} else {
		d.AskAt = Earliest(d.AskAt, d.now.Add(firstAskWait)) // it was wanted again while this call ran
	}
	return nil
}

func (d *decision) nextAsk(lastAsked time.Time) time.Time {
	if d.Polls(d.op) && d.WantedAt.IsZero() {
		return d.nextPoll()
	}
	next := d.now.Add(d.delay(d.Asks, 2*firstAskWait, longestAskWait))
	if proofAt := d.AbsenceProvableAt(d.op); proofAt.After(lastAsked) {
		return Earliest(next, proofAt)
	}
	return next
}

// AbsenceProvableAt is when the absence wait of every doubt ends. It is zero if "not found" can never be proof.
func (s *Status) AbsenceProvableAt(op job.Operation) time.Time {
	var at time.Time
	for _, doubt := range s.Doubts {
		if op.AbsenceWait == 0 || doubt.Wait == 0 || doubt.Route != op.Route {
			return time.Time{}
		}
		at = Latest(at, doubt.LeaseEnd.Add(max(doubt.Wait, op.AbsenceWait)))
	}
	return at
}

func (e Report) provesAbsence(d *decision) bool {
	provableAt := d.AbsenceProvableAt(d.op)
	return e.Kind == job.KindLookup && e.Witnessed && e.Route == d.op.Route &&
		!provableAt.IsZero() && !e.StartedAt.Before(provableAt) &&
		d.Attempt == nil && e.Attempts == d.Attempts
}

// takeEvidence places the job and reports whether that told anything new.
// A new value of a known result is no news: a counter or a timestamp would fill the history.
func (d *decision) takeEvidence(evidence job.Evidence) bool {
	state, id, status, results := d.State, d.SupplierID, d.SupplierStatus, len(d.Result)
	d.place(evidence, false)
	return d.State != state || d.SupplierID != id || d.SupplierStatus != status || len(d.Result) != results
}

func (e Report) summary() string {
	if e.Status == "" {
		return "the supplier has the order"
	}
	return "the supplier has the order, with status " + e.Status
}
