package consumer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/supplier"
)

// printer is a supplier written in Go. A real one passes order.DispatchID on, and answers job.Unclear unless it has proof.
type printer struct{}

func (printer) Send(_ context.Context, order supplier.Order) job.Answer {
	fmt.Printf("printing %s\n", order.Payload)
	return job.Answer{Outcome: job.Placed, Evidence: job.Evidence{SupplierID: "print-1"}}
}

// A program that submits jobs and runs a worker around its own supplier.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	databaseURL, broker := os.Getenv("ONCEWARD_DATABASE_URL"), consumer.Broker{URL: os.Getenv("ONCEWARD_NATS_URL")}
	suppliers := supplier.Set{"printer": {Supplier: printer{}, Policy: job.Policy{Timeout: 10 * time.Second}}}
	policies, err := suppliers.Policies()
	check(err)

	_, err = dedupe.Migrate(ctx, databaseURL)
	check(err)
	ledger, err := dedupe.Open(ctx, databaseURL, dedupe.Options{Policies: policies, Observe: func(seen dedupe.Observation) {
		if seen.Completed {
			fmt.Println(seen.Job.Key, "is", seen.Job.State, "as", seen.Job.SupplierID)
			stop()
		}
	}})
	check(err)
	defer ledger.Close()

	jobs, err := producer.New(ledger, suppliers, broker)
	check(err)
	defer jobs.Close()
	for range 2 {
		order := job.Request{IdempotencyKey: "order-1042", Supplier: "printer", Payload: []byte(`{"copies":2}`)}
		results, err := jobs.Submit(ctx, producer.Caller{Tenant: "shop", Name: "checkout"}, []job.Request{order})
		check(err)
		fmt.Println("submitted:", results[0].Status)
	}

	check(consumer.Run(ctx, ledger, consumer.Config{Suppliers: suppliers, Broker: broker}))
	// Output:
	// submitted: 202
	// submitted: 200
	// printing {"copies":2}
	// order-1042 is completed as print-1
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
