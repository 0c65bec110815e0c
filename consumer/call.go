package consumer

import (
	"context"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier"
)

// callers hands calls to goroutines that wait for one, and is closed once the lanes have stopped. Goroutines are kept
// so that their stacks need not grow again, and shared so that there are only as many as were ever busy at once.
type callers chan errand

type errand struct {
	lane *lane
	call *dedupe.Call
}

// start never waits. Only lookups and polls end with ctx: a send always gets its whole timeout.
func (c callers) start(ctx context.Context, first errand) {
	select {
	case c <- first:
	default:
		go func() {
			for e, more := first, true; more; e, more = <-c {
				e.lane.call(ctx, e.call)
				e.lane.ended <- e.call
			}
		}()
	}
}

// call leaves the result in the call. Whatever goes wrong leaves the zero result, which proves nothing.
func (l *lane) call(ctx context.Context, call *dedupe.Call) {
	defer func() {
		if recover() != nil { // its value may hold a payload
			slog.Error("the supplier's code panicked", "supplier", l.name, "job", call.Jobs[0].ID, "stack", string(debug.Stack()))
		}
	}()
	if call.Kind == job.KindAttempt {
		l.send(call)
		return
	}
	call.Reports = make([]job.Report, len(call.Jobs))
	ctx, cancel := context.WithTimeout(ctx, l.policy.Timeout)
	defer cancel()
	if call.Kind == job.KindPoll {
		orders := make([]supplier.Order, len(call.Jobs))
		for i, r := range call.Jobs {
			orders[i] = orderOf(r)
		}
		if reports := l.supplier.(supplier.Poller).Poll(ctx, orders); len(reports) == len(orders) {
			call.Reports = reports
		}
		return
	}
	finder := l.supplier.(supplier.Finder)
	call.Reports[0] = finder.Lookup(ctx, orderOf(call.Jobs[0]))
	for _, witness := range call.Witnesses {
		if call.Reports[0].Finding == job.Absent && !call.Witnessed {
			call.Witnessed = finder.Lookup(ctx, orderOf(witness)).Finding == job.Found
		}
	}
}

func (l *lane) send(call *dedupe.Call) {
	order := orderOf(call.Jobs[0])
	order.Payload = call.Jobs[0].Payload
	// A suspended machine stops the monotonic clock, and a stepped wall clock can lag: either one being late counts.
	now := time.Now()
	call.Unsent = now.After(call.StartBy) || now.Round(0).After(call.StartBy.Round(0))
	if call.Unsent {
		slog.Warn("gave an attempt back unsent: the database or this process was too slow for its lease", "supplier", l.name, "job", order.JobID)
		return
	}
	ctx, cancel := context.WithDeadline(context.Background(), now.Add(l.policy.Timeout))
	defer cancel()
	call.Answer = l.supplier.Send(ctx, order)
}

func orderOf(r *dedupe.Record) supplier.Order {
	return supplier.Order{
		JobID: r.ID, DispatchID: r.DispatchID, Tenant: r.Tenant, Operation: r.Operation, Params: r.Params,
		SupplierID: r.SupplierID, PreviousSupplierID: r.Lineage.Previous,
	}
}
