package consumer_test

import (
	"context"
	"crypto/rand"
	"os"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/supplier"
)

type sendFunc func(context.Context, supplier.Order) job.Answer

func (f sendFunc) Send(ctx context.Context, order supplier.Order) job.Answer { return f(ctx, order) }

// runOne submits a job to a Go supplier, and returns it once it has left transit.
func runOne(t *testing.T, send sendFunc) *job.Job {
	t.Parallel()
	name, url, broker := rand.Text(), os.Getenv("ONCEWARD_DATABASE_URL"), consumer.Broker{URL: os.Getenv("ONCEWARD_NATS_URL")}
	suppliers := supplier.Set{name: {Supplier: send}}
	policies, err := suppliers.Policies()
	check(err)
	_, err = dedupe.Migrate(t.Context(), url)
	check(err)
	ledger, err := dedupe.Open(t.Context(), url, dedupe.Options{Policies: policies})
	check(err)
	defer ledger.Close()
	jobs, err := producer.New(ledger, suppliers, broker)
	check(err)
	defer jobs.Close()
	results, err := jobs.Submit(t.Context(), producer.Caller{Tenant: "shop"}, []job.Request{{IdempotencyKey: name, Supplier: name, Payload: []byte(`{}`)}})
	check(err)

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() { stopped <- consumer.Run(ctx, ledger, consumer.Config{Suppliers: suppliers, Broker: broker}) }()
	defer func() {
		stop()
		check(<-stopped)
	}()
	current := results[0].Job
	testenv.Eventually(t, "the job is sent", func() bool {
		current, err = ledger.Get(ctx, dedupe.Scope{Tenant: "shop"}, current.ID)
		check(err)
		return !current.State.InTransit()
	})
	return current
}

func TestASupplierThatPanicsLeavesTheJobInDoubt(t *testing.T) {
	var sends atomic.Int32
	got := runOne(t, func(context.Context, supplier.Order) job.Answer {
		sends.Add(1)
		panic("after acting")
	})
	if got.State != job.OutcomeUnknown || sends.Load() != 1 {
		t.Errorf("the job is %s after %d sends, want outcome_unknown after 1", got.State, sends.Load())
	}
}

func TestAnOutcomeThatIsNotKnownCountsAsUnclear(t *testing.T) {
	got := runOne(t, func(context.Context, supplier.Order) job.Answer { return job.Answer{Outcome: "ok"} })
	if got.State != job.OutcomeUnknown {
		t.Errorf("the job is %s, want outcome_unknown", got.State)
	}
}
