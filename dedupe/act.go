package dedupe

import (
	"cmp"
	"context"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

// Act applies a person's action and returns the job as it leaves it. A refusal is a *job.Error.
func (l *Ledger) Act(ctx context.Context, scope Scope, actor string, id job.ID, verb job.Verb, action job.Action) (*job.Job, error) {
	if err := cmp.Or(checkText("reason", action.Reason), checkText("supplier_id", action.SupplierID)); err != nil {
		return nil, err
	}
	event := rules.Action{Action: action, Verb: verb, Actor: actor, Token: newToken()}
	var result *Record
	err := l.transact(ctx, false, func(c *change) error {
		c.careful = true
		c.readIDs([]job.ID{id}, false)
		if err := c.tx.Flush(); err != nil {
			return err
		}
		r := c.byID[id]
		if r == nil || !scope.Sees(r.Tenant) {
			return errNoJob
		}
		if verb == job.Resolve && action.SupplierID != "" && action.SupplierID != r.SupplierID {
			if err := c.refuseHeldSupplierID(scope, r, action.SupplierID); err != nil {
				return err
			}
		}
		result = &r.Record
		if action.DryRun {
			decision, err := rules.Decide(r.Job, event, c.policyOf(r.Supplier), c.tx.Now)
			result = new(r.Record)
			result.Status = decision.Status
			return err
		}
		_, err := c.decide(r, event, "")
		return err
	})
	if err != nil {
		return nil, err
	}
	return result.View(), nil
}

// refuseHeldSupplierID stops one order at the supplier from settling two jobs. Revisions of one record may share its ID.
func (c *change) refuseHeldSupplierID(scope Scope, r *row, supplierID string) error {
	c.lockReports(r.Supplier, exclusively) // which also makes two such resolutions take turns
	var holders []*row
	c.readSupplierIDs(&holders, r.Supplier, []string{supplierID})
	if err := c.tx.Flush(); err != nil {
		return err
	}
	for _, holder := range holders {
		switch {
		case r.BusinessKey != "" && holder.lineage() == r.lineage():
		case scope.Sees(holder.Tenant):
			return job.Conflict.Errorf("that supplier_id belongs to job %s", holder.ID)
		default:
			return job.Conflict.Errorf("that supplier_id belongs to another job")
		}
	}
	return nil
}
