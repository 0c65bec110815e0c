package consumer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/stream"
	"github.com/onceward/onceward/supplier"
)

// lastWrite is how long a stopping lane keeps trying to record its outcomes.
const lastWrite = 15 * time.Second

// lane is the loop that owns one supplier's slots.
type lane struct {
	worker   *worker
	name     string
	supplier supplier.Supplier
	policy   *job.Policy
	queues   [len(job.Priorities)]*queue

	agendas  mailbox[*dedupe.Agenda]
	messages chan message
	ended    chan *dedupe.Call

	ledger *dedupe.Lane
	turn   dedupe.Turn
}

func newLane(w *worker, name string, s supplier.Supplier) *lane {
	policy := w.ledger.Policy(name)
	l := &lane{
		worker: w, name: name, supplier: s, policy: policy, agendas: make(mailbox[*dedupe.Agenda], 1),
		messages: make(chan message, maxFetch), ended: make(chan *dedupe.Call, policy.Concurrency),
	}
	for rank, priority := range job.Priorities {
		l.queues[rank] = &queue{Queue: stream.Queue{Supplier: name, Priority: priority}, wanted: make(mailbox[struct{}], 1)}
	}
	return l
}

func (l *lane) run(ctx context.Context) error {
	select {
	case agenda := <-l.agendas:
		l.ledger = l.worker.ledger.NewLane(l.name, l.worker.name, agenda)
	case <-ctx.Done():
		return nil
	}
	var pullers sync.WaitGroup
	messages := l.messages // which receive sets to nil once it is closed
	for _, q := range l.queues {
		pullers.Go(func() { q.pull(ctx, l.worker.jobs, l.policy.Concurrency, messages) })
	}
	go func() {
		pullers.Wait()
		close(messages)
	}()

	var log complaints
	var giveUpAt time.Time
	retries := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(0))
	for l.awaitTurn(ctx) {
		err := l.takeTurn(ctx)
		if err == nil {
			retries.Reset()
			giveUpAt = time.Time{}
			continue
		}
		log.note("record outcomes or claim jobs", err, "supplier", l.name)
		if !l.turn.Stopping || l.turn.Busy > 0 || giveUpAt.IsZero() {
			giveUpAt = time.Now().Add(lastWrite)
		} else if time.Now().After(giveUpAt) {
			return fmt.Errorf("supplier %s: stopped with %d outcomes unrecorded, which will count as unclear: %w", l.name, len(l.turn.Ended), err)
		}
		time.Sleep(retries.NextBackOff())
	}
	return nil
}

// awaitTurn gathers what arrives until a turn has something to do. It returns false once the lane has stopped.
func (l *lane) awaitTurn(ctx context.Context) bool {
	for {
		wait := l.review(ctx)
		if wait == 0 {
			return true
		}
		stop := ctx.Done()
		if l.turn.Stopping {
			if l.turn.Busy == 0 && l.messages == nil {
				return false
			}
			stop = nil
		}
		select {
		case call := <-l.ended:
			l.end(call)
		case m, open := <-l.messages:
			l.receive(m, open)
		case agenda := <-l.agendas:
			l.ledger.Learn(agenda)
		case <-time.After(wait):
		case <-stop:
		}
	}
}

// review puts what has arrived into the next turn, and returns how long until that turn has something to do.
func (l *lane) review(ctx context.Context) time.Duration {
	for range len(l.ended) {
		l.end(<-l.ended)
	}
	for range len(l.messages) {
		l.receive(<-l.messages, true)
	}
	if agenda, ok := l.agendas.take(); ok {
		l.ledger.Learn(agenda)
	}
	l.turn.Stopping = ctx.Err() != nil
	wait := time.Minute
	for rank, q := range l.queues {
		var held time.Duration
		l.turn.Offered[rank] = q.ids
		l.turn.Overdue[rank], held = q.overdue(l.turn.Stopping)
		wait = min(wait, held, q.acknowledge(l.turn.Stopping))
		q.want(l.ledger, 2*l.policy.Concurrency-l.turn.Busy)
	}
	return min(wait, l.ledger.Wait(&l.turn))
}

func (l *lane) end(call *dedupe.Call) {
	l.turn.Ended = append(l.turn.Ended, call)
	l.turn.Busy--
	if call.Kind != job.KindAttempt {
		l.turn.Asking--
	}
}

func (l *lane) receive(m message, open bool) {
	if open {
		m.queue.hold(m)
	} else {
		l.messages = nil
	}
}

// takeTurn commits, and only then makes the calls and lets messages be acknowledged.
func (l *lane) takeTurn(ctx context.Context) error {
	began := time.Now()
	grant, err := l.ledger.Take(context.WithoutCancel(ctx), &l.turn)
	if err != nil {
		return err
	}
	l.turn.Ended = nil
	for _, r := range grant.Traced {
		r.StartSpan("claim", trace.SpanKindConsumer, began, l.queues[r.Priority.Rank()].Attributes("process", "claim")...).End()
	}
	for _, call := range grant.Calls {
		l.turn.Busy++
		if call.Kind != job.KindAttempt {
			l.turn.Asking++
		}
		l.worker.callers.start(ctx, errand{l, call})
	}
	for rank, q := range l.queues {
		q.release(grant.Claimed[rank], grant.Parked[rank])
	}
	return nil
}
