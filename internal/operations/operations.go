// Package operations is what a token's holder may read and do. The API and the console both go through it, so roles
// and tenants are checked in one place. A refusal is a *job.Error; any other error means that the database failed.
package operations

import (
	"context"
	"time"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/events"
	"github.com/onceward/onceward/internal/tokens"
	"github.com/onceward/onceward/supplier/httpsupplier/redact"
)

// Operations is safe for concurrent use.
type Operations struct {
	ledger    *dedupe.Ledger
	redactors map[string]*redact.Redactor
}

// New takes the redactors by supplier.
func New(ledger *dedupe.Ledger, redactors map[string]*redact.Redactor) *Operations {
	return &Operations{ledger, redactors}
}

func scopeOf(p tokens.Principal) dedupe.Scope {
	return dedupe.Scope{Tenant: p.Tenant, AllTenants: p.AllTenants}
}

// Get returns a job with its payload and receipt. Nothing is hidden; see Redacted.
func (o *Operations) Get(ctx context.Context, p tokens.Principal, id job.ID) (*job.Job, error) {
	return o.ledger.Get(ctx, scopeOf(p), id)
}

// List returns one page of jobs. Nothing is hidden; see Redacted.
func (o *Operations) List(ctx context.Context, p tokens.Principal, filter job.Filter) (job.Page, error) {
	return o.ledger.List(ctx, scopeOf(p), filter)
}

// Redacted returns the job with its supplier's redact paths hidden in payload, receipt and result.
func (o *Operations) Redacted(j job.Job) job.Job {
	r := o.redactor(j.Supplier)
	j.Payload, j.Receipt, j.Result = r.JSON(j.Payload), r.Receipt(j.Receipt), r.Values(j.Result)
	return j
}

// hideAll stands in for a supplier that has left the configuration, and taken its list of what is secret with it.
var hideAll, _ = redact.New([]string{"*"}, nil)

func (o *Operations) redactor(supplier string) *redact.Redactor {
	if o.ledger.Policy(supplier) == nil {
		return hideAll
	}
	return o.redactors[supplier]
}

// History returns a job's story, with the redact paths hidden in the supplier's answers.
func (o *Operations) History(ctx context.Context, p tokens.Principal, id job.ID) (job.History, error) {
	j, err := o.Get(ctx, p, id)
	if err != nil {
		return job.History{}, err
	}
	history, err := o.ledger.History(ctx, scopeOf(p), id)
	for i, event := range history.Events {
		history.Events[i].Answer = o.redactor(j.Supplier).Receipt(event.Answer)
	}
	return history, err
}

// rolesFor says who may use each verb.
var rolesFor = map[job.Verb][]tokens.Role{
	job.Cancel:  {tokens.Submit, tokens.Operate},
	job.Resolve: {tokens.Operate},
	job.Resume:  {tokens.Operate},
	job.Lookup:  {tokens.Operate},
	job.Approve: {tokens.Approve},
	job.Revoke:  {tokens.Approve},
}

// MayAct reports whether the principal has a role for the verb.
func MayAct(p tokens.Principal, verb job.Verb) bool { return p.Has(rolesFor[verb]...) }

// Act applies a verb in the principal's name, and returns the job as it leaves it.
func (o *Operations) Act(ctx context.Context, p tokens.Principal, id job.ID, verb job.Verb, action job.Action) (*job.Job, error) {
	roles, known := rolesFor[verb]
	if !known {
		return nil, job.NotFound.Errorf("there is no such action; the actions are %v", job.Verbs)
	}
	if err := p.Require(roles...); err != nil {
		return nil, err
	}
	return o.ledger.Act(ctx, scopeOf(p), p.Name, id, verb, action)
}

// Overview returns the counts of the principal's jobs.
func (o *Operations) Overview(ctx context.Context, p tokens.Principal) (dedupe.Overview, error) {
	return o.ledger.Overview(ctx, scopeOf(p))
}

// Minutes returns the counts of the principal's jobs by the minute.
func (o *Operations) Minutes(ctx context.Context, p tokens.Principal, since time.Time) ([]dedupe.Minute, error) {
	return o.ledger.Minutes(ctx, scopeOf(p), since)
}

// RefusedEvents returns, newest first, the source events that did not start a job that they should have. It needs the
// operate role.
func (o *Operations) RefusedEvents(ctx context.Context, p tokens.Principal) ([]events.Refused, error) {
	if err := p.Require(tokens.Operate); err != nil {
		return nil, err
	}
	return events.ListRefused(ctx, o.ledger.DB(), scopeOf(p))
}

// RestoredSince is the time from which a restore may have lost sends, or zero while restored mode is off. It concerns
// every tenant, so anyone may know it.
func (o *Operations) RestoredSince(ctx context.Context) (time.Time, error) {
	return o.ledger.RestoredSince(ctx)
}
