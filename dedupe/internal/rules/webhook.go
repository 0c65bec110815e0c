package rules

import (
	"cmp"
	"math/big"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

func (e Report) applyWebhook(d *decision) {
	// Only a revision that completed under this ID can be behind a late report of completion.
	older := e.MayBeOlder && (e.Phase != job.PhaseCompleted || e.SupplierID == d.Lineage.Previous)
	switch {
	case e.Finding != job.Found || (e.MayBeAnothers || older) && d.Polls(d.op):
		if d.InDoubt() || d.State == job.Accepted || d.State == job.Completed {
			d.hint()
		}
	case e.MayBeAnothers:
		e.leaveToOwner(d)
	default:
		e.believe(d)
	}
}

// leaveToOwner shows a person an ending that may be this job's, where no poll can tell.
func (e Report) leaveToOwner(d *decision) {
	if d.op.Tracked && (d.State == job.Accepted && e.Phase != "" || d.State == job.Completed && e.Phase == job.PhaseReversed) {
		d.Unmatched = true
		d.record(job.Event{Kind: e.Kind, Actor: e.Actor, Detail: unmatchedReason + "; its status is " + e.Status})
	}
}

const unmatchedReason = "a report names its supplier ID, but may be about another job"

func (e Report) believe(d *decision) {
	if e.Phase == job.PhaseReversed && d.opKnown && !d.op.Tracked {
		e.Phase = job.PhaseCompleted // the word is another operation's: a refund that is "refunded" has worked
	}
	evidence, note := e.Evidence, ""
	fails := evidence.Phase == job.PhaseReversed || evidence.Phase == job.PhaseFailed && d.State != job.Completed
	stale := e.Version != "" && d.StatusVersion != "" && compareVersions(e.Version, d.StatusVersion) < 0
	confirm := fails && e.Version == "" && d.op.PollEvery > 0 && d.State != job.Failed && cmp.Or(d.SupplierID, e.SupplierID) != ""
	switch {
	case stale:
		evidence, note = job.Evidence{SupplierID: e.SupplierID}, "; older than an earlier report"
	case confirm:
		evidence, note = job.Evidence{SupplierID: e.SupplierID}, "; a poll must confirm it"
	case d.SupplierID == "" || e.SupplierID == "" || e.SupplierID == d.SupplierID:
		d.StatusVersion = cmp.Or(e.Version, d.StatusVersion)
	}
	if d.takeEvidence(evidence) || e.Status != d.SupplierStatus {
		d.record(job.Event{Kind: e.Kind, Actor: e.Actor, Detail: e.summary() + note, Answer: e.Receipt})
	}
	if confirm {
		d.askNow()
	}
}

// hint asks the supplier soon. Anyone may send one, so it writes no history and leaves a second between asks.
func (d *decision) hint() {
	if !d.WantedAt.IsZero() {
		d.WantedAt = Latest(d.WantedAt, d.now)
	} else if d.canAsk() {
		soon := d.now.Add(firstAskWait)
		d.WantedAt, d.Hinted, d.AskAt = soon, true, soon
	}
}

// compareVersions orders two numbers, two RFC 3339 times, or else two texts.
func compareVersions(a, b string) int {
	if x, _, err := big.ParseFloat(a, 10, 256, big.ToZero); err == nil {
		if y, _, err := big.ParseFloat(b, 10, 256, big.ToZero); err == nil {
			return x.Cmp(y)
		}
	}
	if x, err := time.Parse(time.RFC3339Nano, a); err == nil {
		if y, err := time.Parse(time.RFC3339Nano, b); err == nil {
			return x.Compare(y)
		}
	}
	return cmp.Compare(a, b)
}
