// Package notify tells panels of their jobs. The ledger writes each notification in the transaction of the change that
// it describes; any number of workers deliver them, at least once, as Standard Webhooks.
package notify

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/postgres"
)

const (
	scanEvery = 250 * time.Millisecond

	// A round is one claim and its calls. Rounds grow while the receiver keeps up.
	firstRound   = 16
	largestRound = 256
	concurrency  = 16 // calls to one tenant, from one worker

	startWithin = 5 * time.Second // what a round has not started by then is handed back
	callTimeout = 10 * time.Second
	lease       = startWithin + callTimeout + 5*time.Second

	// failurePause follows a round that delivered nothing, so that a dead receiver's backlog costs next to nothing.
	failurePause = time.Second
	warnEvery    = time.Minute
)

// Target is where a tenant hears of its jobs. Each notification is signed with every secret.
type Target struct {
	URL     string
	Secrets []string
}

// Run delivers the notifications of the tenants in targets until ctx ends. It fails only for a target that cannot work.
func Run(ctx context.Context, db *postgres.DB, targets map[string]Target) error {
	rows, client := newQueue(db), newClient()
	defer client.CloseIdleConnections()
	lanes := map[string]*lane{}
	for tenant, target := range targets {
		to, err := newReceiver(client, target)
		if err != nil {
			return fmt.Errorf("tenant %s: %w", tenant, err)
		}
		lanes[tenant] = &lane{tenant: tenant, queue: rows, receiver: to}
	}
	if len(lanes) == 0 {
		<-ctx.Done()
	}
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		began := time.Now()
		tenants, err := rows.dueTenants(ctx)
		if err != nil && ctx.Err() == nil {
			slog.Debug("cannot look for notifications", "error", err)
		}
		for _, tenant := range tenants {
			if l := lanes[tenant]; l != nil && !l.busy.Swap(true) {
				running.Go(func() {
					defer l.busy.Store(false)
					l.drain(ctx)
				})
			}
		}
		sleep(ctx, scanEvery+min(10*time.Since(began), time.Second))
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// lane delivers one tenant's notifications. It shares nothing with other lanes while it waits for its receiver.
type lane struct {
	tenant   string
	queue    *queue
	receiver *receiver
	busy     atomic.Bool
	warnedAt time.Time
}

// drain runs rounds until little is due or the receiver fails. One transaction settles a round and claims the next.
func (l *lane) drain(ctx context.Context) {
	var round []notification
	var rest time.Duration
	for size := firstRound; ; {
		var err error
		if round, err = l.queue.exchange(context.WithoutCancel(ctx), l.tenant, round, size); err != nil {
			slog.Warn("cannot update notifications; some may be sent again", "tenant", l.tenant, "error", err)
			rest = failurePause
		}
		if len(round) == 0 {
			sleep(ctx, rest)
			return
		}
		switch delivered := l.deliver(ctx, round); {
		case delivered == 0:
			size, rest = 0, failurePause
		case len(round) < size || ctx.Err() != nil:
			size = 0
		default:
			size = min(max(4*delivered, firstRound), largestRound)
		}
	}
}

// deliver makes a round's calls, notes each one's result in it, and returns how many were delivered.
func (l *lane) deliver(ctx context.Context, round []notification) (delivered int) {
	var calls sync.WaitGroup
	var next atomic.Int64
	began := time.Now()
	for range min(concurrency, len(round)) {
		calls.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(round)) && ctx.Err() == nil && time.Since(began) < startWithin; i = next.Add(1) - 1 {
				n := &round[i]
				n.failure = l.receiver.call(ctx, n)
				n.tried = n.failure == nil || ctx.Err() == nil
			}
		})
	}
	calls.Wait()
	for _, n := range round {
		switch {
		case !n.tried:
		case n.failure == nil:
			delivered++
		case n.last:
			slog.Error("gave up a notification", "tenant", l.tenant, "job", n.jobID, "version", n.version, "cause", n.failure)
		case time.Since(l.warnedAt) > warnEvery:
			l.warnedAt = time.Now()
			slog.Warn("cannot notify a tenant; trying again", "tenant", l.tenant, "cause", n.failure)
		}
	}
	return delivered
}
