package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

const (
	maxOtherIDs = 10
	idLookups   = 5 // after these, a job that exists at the supplier completes without its ID
)

// place takes proof that the supplier has the order. It settles every doubt and lifts every stop.
// With fetchID, a job that would be completed without the supplier's ID first waits for a lookup.
func (d *decision) place(evidence job.Evidence, fetchID bool) {
	if !d.Placed() {
		// The supplier refused it, and now reports a word of unknown meaning, which may be that refusal again.
		puzzling := d.State == job.Failed && evidence.Status != "" && evidence.Phase == ""
		d.State, d.PlacedAt = job.Accepted, d.now
		d.clearDoubts(everyAttempt)
		d.Stop, d.Trouble, d.NextBasis, d.LastFinding = nil, "", "", ""
		d.Spent, d.SpentSince, d.NotBefore = 0, time.Time{}, time.Time{}
		d.AskAt, d.Asks = d.now, 0
		d.SupplierID = evidence.SupplierID
		if d.Polls(d.op) {
			d.AskAt = d.nextPoll()
		}
		d.AwaitsID = d.opKnown && !d.op.Tracked && !puzzling
		if d.AwaitsID && !fetchID {
			d.Asks = idLookups
		}
	}
	if d.SupplierID = cmp.Or(d.SupplierID, evidence.SupplierID); evidence.SupplierID != "" && evidence.SupplierID != d.SupplierID {
		d.noteOtherOrder(evidence.SupplierID)
		return
	}
	d.advance(evidence)
}

func (d *decision) namesAnotherOrder(supplierID string) bool {
	return supplierID != "" && supplierID != d.SupplierID && !slices.Contains(d.OtherIDs, supplierID) && len(d.OtherIDs) < maxOtherIDs
}

func (d *decision) noteOtherOrder(supplierID string) {
	if d.namesAnotherOrder(supplierID) {
		d.OtherIDs, d.TwiceSeen = append(slices.Clone(d.OtherIDs), supplierID), false
		d.record(job.Event{Kind: job.KindPlacedTwice, Actor: System, Detail: fmt.Sprintf("the supplier named order %q as well as %q", supplierID, d.SupplierID)})
	}
}

// advance follows the supplier's status, and only forwards.
func (d *decision) advance(evidence job.Evidence) {
	switch {
	case d.State == job.Failed:
		return
	case evidence.Phase == job.PhaseReversed:
		d.failPlaced("the supplier reversed it")
	case d.State == job.Completed && evidence.Phase != job.PhaseCompleted && evidence.Status != "":
		return
	case d.State == job.Completed:
	case evidence.Phase == job.PhaseFailed:
		d.failPlaced("the supplier failed it")
	case evidence.Phase == job.PhaseCompleted:
		d.State, d.Unmatched = job.Completed, false
	case evidence.Status != "" || evidence.Phase != "":
		d.InReview = evidence.Phase == job.PhaseReview
	}
	d.SupplierStatus = cmp.Or(evidence.Status, d.SupplierStatus)
	if len(evidence.Result) > 0 {
		merged := job.Values{}
		maps.Copy(merged, d.Result)
		maps.Copy(merged, evidence.Result)
		d.Result = merged
	}
}

func (d *decision) failPlaced(reason string) {
	d.State, d.FailedPlaced, d.Unmatched, d.Stop = job.Failed, true, false, &Stop{job.Failed, reason}
}

func (d *decision) settlePlaced() {
	if d.State == job.Accepted && d.AwaitsID && (d.SupplierID != "" || d.Asks >= idLookups || d.opKnown && !d.op.Lookup) {
		d.State = job.Completed
	}
	if d.Attempt == nil {
		d.ArrivedAt = time.Time{}
	}
	if d.State != job.Accepted {
		d.PlacedAt, d.AwaitsID, d.InReview = time.Time{}, false, false
		if d.WantedAt.IsZero() {
			d.AskAt, d.Asks = time.Time{}, 0
		}
		if d.State == job.Failed {
			d.Reason = d.Stop.Reason
		} else if d.Unmatched {
			d.Flag, d.Reason = job.Review, unmatchedReason
		}
		return
	}
	overdueAt := d.PlacedAt.Add(d.op.Within)
	switch {
	case d.InReview:
		d.Flag, d.Reason = job.Review, "the supplier holds it for review"
	case d.Unmatched:
		d.Flag, d.Reason = job.Review, unmatchedReason
	case d.op.Within == 0 && d.opKnown && !d.keepsAsking() && (!d.op.Tracked || !d.policy.Webhook):
		d.Flag, d.Reason = job.Overdue, "no poll or webhook can confirm it"
	case d.op.Within == 0:
	case d.now.Before(overdueAt):
		d.Deadline = overdueAt
	default:
		d.Flag, d.Reason = job.Overdue, fmt.Sprintf("not confirmed within %v", d.op.Within)
	}
}

// nextPoll puts the polls of a supplier that takes many IDs a call on one beat, so that they share calls.
func (d *decision) nextPoll() time.Time {
	next := d.now.Add(d.op.PollEvery)
	if d.op.PollBatch > 1 {
		return next.Truncate(d.op.PollEvery)
	}
	return next
}
