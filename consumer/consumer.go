// Package consumer is a worker: it fills each supplier's slots from the broker and the inbox, makes the calls that the
// ledger has committed, and has their outcomes recorded.
package consumer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/stream"
	"github.com/onceward/onceward/supplier"
)

const (
	heartbeatEvery = 5 * time.Second
	republishEvery = time.Second
	pruneEvery     = time.Minute
)

// Broker says how to reach NATS: its URL, the stream's Replicas, and nats.Options for credentials and TLS.
type Broker = stream.Config

// Config describes a worker.
type Config struct {
	// Suppliers are the ones that it serves. The ledger must have been opened with their policies.
	Suppliers supplier.Set
	Broker    Broker
	// Retention is how long a finished job of these suppliers keeps its payload, receipt and history. Zero is for ever.
	Retention time.Duration
	// Name is shown in histories, with a random suffix. It defaults to the host's name.
	Name string
}

type worker struct {
	name      string
	ledger    *dedupe.Ledger
	jobs      *stream.Stream
	suppliers []string
	scout     *dedupe.Scout
	lanes     []*lane
	callers   callers
	agendas   mailbox[[]dedupe.Agenda] // for republish
}

// Run works until ctx ends, through any outage of the database or the broker. It then stops pulling, lets the sends in
// flight finish and records them, which takes at most the longest supplier timeout plus 30 seconds.
func Run(ctx context.Context, ledger *dedupe.Ledger, config Config) error {
	host, _ := os.Hostname()
	w := &worker{
		name: cmp.Or(config.Name, host, "worker") + "-" + strings.ToLower(rand.Text()[:6]), ledger: ledger,
		suppliers: slices.Sorted(maps.Keys(config.Suppliers)), agendas: make(mailbox[[]dedupe.Agenda], 1), callers: make(callers),
	}
	if !job.ValidText(w.name, job.MaxKeyBytes) {
		return errors.New("a worker's name must be short UTF-8 text")
	}
	var err error
	if w.jobs, err = stream.Connect(config.Broker); err != nil {
		return err
	}
	defer w.jobs.Close()
	for _, name := range w.suppliers {
		if ledger.Policy(name) == nil {
			return fmt.Errorf("the ledger was opened without the policy of supplier %s", name)
		}
		w.lanes = append(w.lanes, newLane(w, name, config.Suppliers[name].Supplier))
	}
	slog.Info("the worker is running", "name", w.name, "suppliers", len(w.suppliers))

	var tasks sync.WaitGroup
	tasks.Go(func() { ledger.KeepCounts(ctx) })
	if len(w.suppliers) > 0 {
		w.scout = ledger.NewScout(w.suppliers)
		tasks.Go(func() { every(ctx, dedupe.ScoutEvery, "look for due work", w.look) })
		tasks.Go(func() { every(ctx, republishEvery, "check the broker for lost jobs", w.republish) })
		tasks.Go(func() { every(ctx, heartbeatEvery, "record the heartbeat", w.heartbeat) })
	}
	tasks.Go(func() {
		retention := cmp.Or(max(config.Retention, 0), job.Forever)
		every(ctx, min(pruneEvery, max(retention, time.Second)), "prune old jobs", func(ctx context.Context) error {
			_, err := ledger.Prune(ctx, retention)
			return err
		})
	})
	failures := make([]error, len(w.lanes))
	for i, l := range w.lanes {
		tasks.Go(func() { failures[i] = l.run(ctx) })
	}
	tasks.Wait()
	close(w.callers)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = ledger.Heartbeat(ctx, w.name, nil) // else it lapses
	return errors.Join(failures...)
}

func (w *worker) heartbeat(ctx context.Context) error {
	return w.ledger.Heartbeat(ctx, w.name, w.suppliers)
}

func (w *worker) look(ctx context.Context) error {
	agendas, err := w.scout.Look(ctx)
	for i := range agendas {
		w.lanes[i].agendas.put(&agendas[i])
	}
	w.agendas.put(agendas)
	return err
}

// republish asks the broker only about queues whose oldest job has waited for a while.
func (w *worker) republish(ctx context.Context) error {
	agendas, _ := w.agendas.take()
	for i := range agendas {
		for _, priority := range job.Priorities {
			agenda, queue := &agendas[i], stream.Queue{Supplier: w.suppliers[i], Priority: priority}
			if !agenda.Unclaimed(priority) {
				continue
			}
			head, err := w.jobs.Head(ctx, queue, agenda.Now)
			if err != nil {
				return err
			}
			lost, err := w.ledger.Republish(ctx, queue.Supplier, priority, agenda, head, func(stamp time.Time, ids []job.ID) error {
				return w.jobs.Publish(queue, stamp, ids)
			})
			if err != nil {
				return err
			} else if lost > 0 {
				slog.Info("published jobs again that the broker had lost", "supplier", queue.Supplier, "jobs", lost)
			}
		}
	}
	return nil
}
