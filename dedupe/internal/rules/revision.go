package rules

import "github.com/onceward/onceward/dedupe/job"

// Lineage is what the earlier revisions of a business key mean for the highest one. As an event, it brings that up to date.
type Lineage struct {
	Behind      bool   `json:"behind,omitzero"`       // one is being sent, in doubt or accepted
	AfterPlaced bool   `json:"after_placed,omitzero"` // one was placed, and did not fail
	Previous    string `json:"previous,omitzero"`     // the supplier's ID of the latest that completed
}

// After returns the lineage with one more earlier revision, given from lowest to highest.
func (l Lineage) After(earlier *Status) Lineage {
	l.Behind = l.Behind || earlier.Attempt != nil || earlier.InDoubt() || earlier.State == job.Accepted
	l.AfterPlaced = l.AfterPlaced || earlier.State == job.Accepted || earlier.State == job.Completed
	if earlier.State == job.Completed && earlier.SupplierID != "" {
		l.Previous = earlier.SupplierID
	}
	return l
}

func (l Lineage) apply(d *decision) error {
	if d.Placed() || d.State.Final() {
		return nil
	}
	if d.Attempt != nil || d.InDoubt() && d.Attempts > 0 {
		l.Previous = d.Lineage.Previous // a resend must carry the same bytes
	}
	if l.Behind != d.Lineage.Behind {
		detail := "every earlier revision has settled"
		if l.Behind {
			detail = behindReason
		}
		d.record(job.Event{Kind: job.KindRevision, Actor: System, Detail: detail})
	}
	d.Lineage = l
	return nil
}

// Supersede says that a higher revision now exists.
type Supersede struct {
	By    job.ID
	Actor string
}

func (e Supersede) apply(d *decision) error {
	if d.SupersededBy.IsZero() {
		d.SupersededBy = e.By
		d.record(job.Event{Kind: job.KindRevision, Actor: e.Actor, Detail: "superseded by job " + e.By.String()})
	}
	return nil
}
