package operations

import (
	"context"
	"slices"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/tokens"
)

var errNotFleetOperator = job.Forbidden.Errorf("suppliers are shared, so this needs a token for all tenants with the role operate")

// MayManageSuppliers reports whether the principal may call Suppliers, Pause and Resume.
func MayManageSuppliers(p tokens.Principal) bool { return p.AllTenants && p.Has(tokens.Operate) }

// Suppliers describes every supplier across the fleet, in order of name.
func (o *Operations) Suppliers(ctx context.Context, p tokens.Principal) ([]dedupe.SupplierOverview, error) {
	if !MayManageSuppliers(p) {
		return nil, errNotFleetOperator
	}
	return o.ledger.Suppliers(ctx)
}

// Pause stops new sends to a supplier across the fleet, and returns its state afterwards.
func (o *Operations) Pause(ctx context.Context, p tokens.Principal, supplier, reason string) (job.SupplierState, error) {
	return o.changeSupplier(ctx, p, supplier, func() error { return o.ledger.Pause(ctx, supplier, p.Name, reason) })
}

// Resume ends a supplier's pause and closes its breaker, and returns its state afterwards.
func (o *Operations) Resume(ctx context.Context, p tokens.Principal, supplier string) (job.SupplierState, error) {
	return o.changeSupplier(ctx, p, supplier, func() error { return o.ledger.Resume(ctx, supplier) })
}

func (o *Operations) changeSupplier(ctx context.Context, p tokens.Principal, supplier string, change func() error) (job.SupplierState, error) {
	if !MayManageSuppliers(p) {
		return job.SupplierState{}, errNotFleetOperator
	}
	if err := change(); err != nil { // which refuses a supplier that is not among those below
		return job.SupplierState{}, err
	}
	all, err := o.ledger.Suppliers(ctx)
	if err != nil {
		return job.SupplierState{}, err
	}
	return all[slices.IndexFunc(all, func(s dedupe.SupplierOverview) bool { return s.Name == supplier })].SupplierState, nil
}
