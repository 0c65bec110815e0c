package client

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/dedupe/job"
)

const (
	callsInFlight = 4
	maxCallBytes  = job.MaxBatchBytes / callsInFlight

	// FullBatch and FullBatchBytes are the jobs, and the bytes of them, that keep every call of a SubmitBatch busy.
	// A program that streams jobs does best to hand them over in portions of this size.
	FullBatch      = callsInFlight * job.MaxBatch
	FullBatchBytes = 4 << 20
)

// item is one request of a batch, and the place for its verdict.
type item struct {
	request *job.Request
	body    []byte
	result  *job.Result
}

// SubmitBatch hands over any number of jobs, in a few calls at a time. Jobs that share an idempotency key or a
// business key arrive in the order given.
//
// It always returns one result for each request: 202 with a new job, 200 with an existing one, or an error.
// A refused job does not affect the others. The error is nil if every job got a verdict. Otherwise it says
// why not, and the jobs without one have a result of job.Unavailable: submit those again with the same keys.
func (c *Client) SubmitBatch(ctx context.Context, requests []job.Request) ([]job.Result, error) {
	return c.submitAll(ctx, requests, askResults)
}

// SubmitBulk is SubmitBatch for a caller that needs only the verdicts. Its results have no Job, which makes it faster.
func (c *Client) SubmitBulk(ctx context.Context, requests []job.Request) ([]job.Result, error) {
	return c.submitAll(ctx, requests, askVerdicts)
}

func (c *Client) submitAll(ctx context.Context, requests []job.Request, ask askBatch) ([]job.Result, error) {
	results := make([]job.Result, len(requests))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(callsInFlight)
	latest := map[string]chan struct{}{} // by key: closed when the latest call that holds it has succeeded
	for items := range split(requests, results) {
		done := make(chan struct{})
		earlier := follow(latest, items, done)
		group.Go(func() error {
			for _, call := range earlier {
				select {
				case <-call:
				case <-groupCtx.Done():
					return &UnknownError{groupCtx.Err()}
				}
			}
			err := c.settle(groupCtx, items, ask)
			if err == nil {
				close(done)
			}
			return err
		})
	}
	err := group.Wait()
	for i := range results {
		if results[i].Status == 0 {
			results[i] = job.Unavailable.Errorf("no verdict; submit the job again with the same key").Result()
		}
	}
	return results, err
}

// split encodes the requests and groups them into calls. One that cannot be sent gets its result here.
func split(requests []job.Request, results []job.Result) iter.Seq[[]item] {
	return func(yield func([]item) bool) {
		var items []item
		size := 0
		for i := range requests {
			body, refusal := encode(requests[i])
			if refusal != nil {
				results[i] = refusal.Result()
				continue
			}
			if len(items) == job.MaxBatch || size+len(body) > maxCallBytes {
				if !yield(items) {
					return
				}
				items, size = nil, 0
			}
			items, size = append(items, item{&requests[i], body, &results[i]}), size+len(body)
		}
		if len(items) > 0 {
			yield(items)
		}
	}
}

// follow makes call the latest for its items' keys, and returns the calls that it must come after.
func follow(latest map[string]chan struct{}, items []item, call chan struct{}) (earlier []chan struct{}) {
	for _, item := range items {
		for _, key := range [...]string{item.request.IdempotencyKey, item.request.BusinessKey} {
			if key == "" {
				continue
			}
			if other := latest[key]; other != nil && other != call && !slices.Contains(earlier, other) {
				earlier = append(earlier, other)
			}
			latest[key] = call
		}
	}
	return earlier
}

// Tally counts verdicts.
type Tally struct {
	New      int `json:"new"`
	Repeated int `json:"repeated"`
	Refused  int `json:"refused"`
}

// Add counts a result, unless it holds no verdict.
func (t *Tally) Add(result job.Result) {
	switch {
	case result.Status == http.StatusAccepted:
		t.New++
	case result.Status == http.StatusOK:
		t.Repeated++
	case !mayPass(result.Status):
		t.Refused++
	}
}

func (t Tally) String() string {
	return fmt.Sprintf("%d new, %d repeated, %d refused", t.New, t.Repeated, t.Refused)
}
