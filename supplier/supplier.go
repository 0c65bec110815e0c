// Package supplier is the interface between a worker and the party that it places orders with.
// Package httpsupplier implements it from configuration; a Go team may implement it itself.
package supplier

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/onceward/onceward/dedupe/job"
)

// Order is a job as a supplier needs it. Every attempt of a job carries the same dispatch ID and payload.
type Order struct {
	JobID      job.ID
	DispatchID job.DispatchID
	Tenant     string
	Operation  string
	Params     map[string]string
	Payload    json.RawMessage // empty in lookups and polls
	SupplierID string          // once known
	// PreviousSupplierID belongs to the latest placed revision of the same business key, if there is one.
	PreviousSupplierID string
}

// Supplier places orders. Its methods are called concurrently and must return when ctx ends.
type Supplier interface {
	// Send makes at most one request and never repeats it: retries belong to the worker.
	// Whatever it cannot prove, it answers with job.Unclear.
	Send(ctx context.Context, order Order) job.Answer
}

// Finder is a Supplier that can look an order up by its dispatch ID. job.Operation.Lookup turns it on.
type Finder interface {
	Lookup(ctx context.Context, order Order) job.Report
}

// Poller is a Supplier that can report the status of placed orders. job.Operation.PollEvery turns it on.
type Poller interface {
	// Poll makes one call for orders that share an operation and params, and returns one report for each, in order.
	Poll(ctx context.Context, orders []Order) []job.Report
}

// Checker is a Supplier that can tell at submission that it could never send a request.
type Checker interface {
	// Check returns an error whose text is shown to the panel.
	Check(request *job.Request) error
}

// Entry is a supplier with what may be assumed of it.
type Entry struct {
	Supplier Supplier
	Policy   job.Policy
}

// Set holds the suppliers that a process knows, by name.
type Set map[string]Entry

// Policies returns each supplier's policy with its defaults, or the first reason why one cannot work.
func (s Set) Policies() (map[string]*job.Policy, error) {
	policies := make(map[string]*job.Policy, len(s))
	for name, entry := range s {
		if !job.ValidName(name) {
			return nil, fmt.Errorf("supplier %q: a name is 1 to 64 letters, digits, - or _", name)
		}
		policy := entry.Policy.WithDefaults()
		if err := policy.Validate(); err != nil {
			return nil, fmt.Errorf("supplier %s: %w", name, err)
		}
		_, finds := entry.Supplier.(Finder)
		_, polls := entry.Supplier.(Poller)
		for _, op := range policy.Operations {
			if entry.Supplier == nil || op.Lookup && !finds || op.PollEvery > 0 && !polls {
				return nil, fmt.Errorf("supplier %s: its policy needs a Send, Lookup or Poll method that it lacks", name)
			}
		}
		policies[name] = &policy
	}
	return policies, nil
}
