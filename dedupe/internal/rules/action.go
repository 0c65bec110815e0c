package rules

import (
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// Action is a person's decision.
type Action struct {
	job.Action
	Verb  job.Verb
	Actor string
	Token Token
}

func (e Action) apply(d *decision) error {
	if d.Acted == e.Token {
		return nil
	}
	needsReason := e.Verb == job.Resolve || e.Verb == job.Resume || e.Verb == job.Revoke
	switch {
	case needsReason && strings.TrimSpace(e.Reason) == "":
		return job.Invalid.Errorf("%s needs a reason", e.Verb)
	case e.Verb == job.Resolve && e.Version == 0:
		return job.Invalid.Errorf("resolve needs the version of the job that you looked at")
	case e.Version != 0 && e.Version != d.Version:
		return job.Conflict.Errorf("the job changed: it is %s at version %d, not at version %d", d.State, d.Version, e.Version)
	case !d.opKnown && e.Verb != job.Cancel && e.Verb != job.Resolve:
		return job.Conflict.Errorf("the job's supplier or operation is no longer configured, so it can only be cancelled or resolved")
	}
	if d.Attempt == nil && d.State == job.Sending {
		d.settle() // its lease has just run out
	}
	entry := job.Event{Kind: job.Kind(e.Verb), Actor: e.Actor, Detail: e.Reason}
	var err error
	switch e.Verb {
	case job.Cancel:
		err = e.cancel(d)
	case job.Resolve:
		entry.Detail = string(e.Outcome) + ": " + e.Reason
		err = e.resolve(d)
	case job.Resume:
		err = e.resume(d)
	case job.Lookup:
		err = e.lookup(d)
	case job.Approve:
		err = e.approve(d)
	case job.Revoke:
		err = e.revoke(d)
	default:
		err = job.Invalid.Errorf("there is no action %q", e.Verb)
	}
	d.Acted = e.Token
	d.record(entry)
	return err
}

func (e Action) because(what string) string {
	if e.Reason == "" {
		return what + " by " + e.Actor
	}
	return what + " by " + e.Actor + ": " + e.Reason
}

func (e Action) cancel(d *decision) error {
	switch {
	case d.State.Final() || d.Placed():
		return job.Conflict.Errorf("the job is %s and cannot be cancelled", d.State)
	case d.Attempt != nil || d.InDoubt():
		return job.Conflict.Errorf("the job is %s and may be placed, so it cannot be cancelled", d.State)
	}
	d.Stop = &Stop{job.Cancelled, e.because("cancelled")}
	return nil
}

func (e Action) resolve(d *decision) error {
	switch e.Outcome {
	case job.ResolvedPlaced:
		return e.resolvePlaced(d)
	case job.ResolvedNotPlaced:
		return e.resolveNotPlaced(d)
	case job.ResolvedCompleted, job.ResolvedFailed:
		if d.State != job.Accepted && !d.Unmatched {
			return job.Conflict.Errorf("only an accepted or flagged job can be resolved as %s; this one is %s", e.Outcome, d.State)
		}
		if d.SupplierID != "" && e.SupplierID != "" && e.SupplierID != d.SupplierID {
			return job.Conflict.Errorf("the job already has another supplier_id")
		}
		d.place(job.Evidence{SupplierID: e.SupplierID}, false)
		if d.State, d.Unmatched = job.Completed, false; e.Outcome == job.ResolvedFailed {
			d.failPlaced(e.because("recorded as failed"))
		}
		return nil
	}
	return job.Invalid.Errorf("outcome must be placed or not_placed, or for an accepted job completed or failed")
}

func (e Action) resolvePlaced(d *decision) error {
	switch {
	case len(d.OtherIDs) > 0 && !d.TwiceSeen:
		d.TwiceSeen = true
	case d.Attempt == nil && (d.InDoubt() || d.State == job.Suspended && !d.ArrivedAt.IsZero()):
		d.place(job.Evidence{SupplierID: e.SupplierID}, false)
	default:
		return job.Conflict.Errorf("only a job in doubt can be resolved as placed; this one is %s", d.State)
	}
	return nil
}

func (e Action) resolveNotPlaced(d *decision) error {
	if e.SupplierID != "" {
		return job.Invalid.Errorf("a job that was not placed has no supplier_id")
	}
	if d.Attempt != nil && !d.Placed() {
		return job.Conflict.Errorf("an attempt is in flight until %s", d.Attempt.LeaseEnd.UTC().Format(time.RFC3339))
	}
	if !d.InDoubt() {
		return job.Conflict.Errorf("only a job in doubt can be resolved as not_placed; this one is %s", d.State)
	}
	for _, doubt := range d.Doubts {
		wait := max(doubt.Wait, d.op.AbsenceWait)
		if end := doubt.LeaseEnd.Add(wait); wait > 0 && d.now.Before(end) {
			return job.Conflict.Errorf("the order may still appear at the supplier until %s; look again after that", end.UTC().Format(time.RFC3339))
		}
	}
	d.clearDoubts(everyAttempt)
	d.Stop = &Stop{job.Suspended, e.because("recorded as not placed")}
	return nil
}

func (e Action) resume(d *decision) error {
	if d.State != job.Suspended {
		return job.Conflict.Errorf("only a suspended job can be resumed; this one is %s", d.State)
	}
	d.Stop, d.Trouble, d.NextBasis = nil, "", job.BasisResume
	d.Spent, d.SpentSince, d.NotBefore = 0, time.Time{}, time.Time{}
	return nil
}

func (e Action) lookup(d *decision) error {
	switch {
	case !d.canAsk():
		return job.Conflict.Errorf("the supplier has no lookup or poll configured that could find this job")
	case d.Attempt != nil:
		return job.Conflict.Errorf("an attempt is in flight; its answer comes first")
	case d.Attempts == 0 && !d.InDoubt() && !d.Placed():
		return job.Conflict.Errorf("the job is %s and was never sent, so there is nothing to look up", d.State)
	}
	d.askNow()
	return nil
}

func (e Action) approve(d *decision) error {
	switch {
	case e.Fingerprint == job.Fingerprint{}:
		return job.Invalid.Errorf("approve needs the fingerprint of the content that you reviewed")
	case !e.ValidUntil.IsZero() && !e.ValidUntil.After(d.now):
		return job.Invalid.Errorf("valid_until is in the past")
	case e.ValidUntil.UTC().Year() > 9999:
		return job.Invalid.Errorf("valid_until is after the year 9999")
	case e.Fingerprint != d.Fingerprint:
		return job.Conflict.Errorf("that fingerprint is not this job's: you reviewed other content")
	case d.Placed() || d.State.Final() || !d.SupersededBy.IsZero():
		return job.Conflict.Errorf("the job is %s and will not be sent, so it cannot be approved", d.State)
	case !d.NeedsApproval && !d.policy.RequiresApproval && !d.Lineage.AfterPlaced && !d.Lineage.Behind:
		return job.Conflict.Errorf("the job is %s and needs no approval", d.State)
	}
	d.Approval = &job.Approval{By: e.Actor, At: d.now, Fingerprint: e.Fingerprint, ValidUntil: e.ValidUntil.UTC()}
	d.NeedsApproval, d.ApprovedRoute, d.Withdrawn = true, d.op.Route, ""
	return nil
}

func (e Action) revoke(d *decision) error {
	switch {
	case d.Placed() || d.State.Final():
		return job.Conflict.Errorf("the job is %s; it is too late to revoke its approval", d.State)
	case d.Approval == nil:
		return job.Conflict.Errorf("the job has no approval to revoke")
	}
	d.withdrawApproval(e.because("the approval was revoked"))
	return nil
}

func (d *decision) withdrawApproval(reason string) {
	d.Approval, d.ApprovedRoute, d.Withdrawn = nil, 0, reason
}
