package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/producer/client"
)

func Example() {
	// A stand-in, so that the example runs anywhere. A panel has Onceward's URL and a token with the role "submit".
	server := httptest.NewServer(answer(202, `{"id": "019b7c4e-5d00-7000-8000-0123456789ab", "state": "queued"}`))
	defer server.Close()
	onceward, err := client.New(client.Config{URL: server.URL, Token: "token"})
	if err != nil {
		log.Fatal(err)
	}

	stored, err := onceward.Submit(context.Background(), job.Request{
		IdempotencyKey: "order-1042", // from the panel's own order, so that every retry has the same one
		Supplier:       "acme",
		Payload:        []byte(`{"sku": "A1", "quantity": 2}`),
	})
	switch {
	case errors.Is(err, job.Unavailable):
		fmt.Println("not known: keep the order, and submit it again later with the same key")
	case err != nil:
		fmt.Println("refused:", err)
	default:
		fmt.Println("job", stored.ID, "is", stored.State)
	}
	// Output: job 019b7c4e-5d00-7000-8000-0123456789ab is queued
}
