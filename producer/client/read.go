package client

import (
	"context"
	"encoding/json"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// Get returns a job with its payload and the supplier's last answer.
func (c *Client) Get(ctx context.Context, id job.ID) (job.Job, error) {
	return c.askJob(ctx, nil, call{path: jobPath(id)})
}

// Wait returns the job once it is no longer queued, sending or retrying. Bound it with the context.
// An error, a timeout included, says nothing about the job: it goes on, and Wait returns it as last seen.
func (c *Client) Wait(ctx context.Context, id job.ID) (job.Job, error) {
	const hold = 25 * time.Second // under the idle limit of common proxies
	var seen job.Job
	for {
		pace := time.After(time.Second) // a server that is shutting down answers at once
		current, err := c.askJob(ctx, nil, call{path: jobPath(id), wait: hold})
		if err != nil {
			return seen, err
		}
		if seen = current; !seen.State.InTransit() {
			return seen, nil
		}
		select {
		case <-pace:
		case <-ctx.Done():
			return seen, &UnknownError{ctx.Err()}
		}
	}
}

// History returns a job's events and the duplicates met on the way.
func (c *Client) History(ctx context.Context, id job.ID) (job.History, error) {
	return ask[job.History](ctx, c, nil, call{path: jobPath(id) + "/history"})
}

// List returns one page of the jobs that match. For many IDs or keys, use Status.
func (c *Client) List(ctx context.Context, filter job.Filter) (job.Page, error) {
	return ask[job.Page](ctx, c, nil, call{path: "/v1/jobs?" + query(filter).Encode()})
}

// All yields every job that matches, fetching pages of filter.Limit as needed. An error is the last thing it yields.
func (c *Client) All(ctx context.Context, filter job.Filter) iter.Seq2[job.Job, error] {
	return func(yield func(job.Job, error) bool) {
		for filter := filter; ; {
			page, err := c.List(ctx, filter)
			if err != nil {
				yield(job.Job{}, err)
				return
			}
			for _, found := range page.Jobs {
				if !yield(found, nil) {
					return
				}
			}
			if filter.Cursor = page.Next; page.Next == "" {
				return
			}
		}
	}
}

// Status returns the jobs that have any of the IDs or keys, in no set order. Those that name no job are left out.
func (c *Client) Status(ctx context.Context, ids []job.ID, keys []string) ([]job.Job, error) {
	type question struct {
		IDs  []job.ID `json:"ids,omitempty"`
		Keys []string `json:"idempotency_keys,omitempty"`
	}
	var questions []question
	for some := range slices.Chunk(ids, job.MaxBatch) {
		questions = append(questions, question{IDs: some})
	}
	for some := range slices.Chunk(keys, job.MaxBatch) {
		questions = append(questions, question{Keys: some})
	}
	var jobs []job.Job
	seen := map[job.ID]bool{}
	for _, question := range questions {
		body, _ := json.Marshal(question) // IDs and strings always encode
		page, err := ask[job.Page](ctx, c, nil, call{path: "/v1/jobs/status", body: body})
		if err != nil {
			return nil, err
		}
		for _, found := range page.Jobs {
			if !seen[found.ID] {
				seen[found.ID], jobs = true, append(jobs, found)
			}
		}
	}
	return jobs, nil
}

func jobPath(id job.ID) string { return "/v1/jobs/" + id.String() }

func (c *Client) askJob(ctx context.Context, silent []job.Code, call call) (job.Job, error) {
	answer, err := ask[job.Job](ctx, c, silent, call)
	if err == nil && answer.ID.IsZero() {
		err = &UnknownError{errForeign}
	}
	return answer, err
}

func query(filter job.Filter) url.Values {
	values := url.Values{"idempotency_key": filter.IdempotencyKeys}
	for _, id := range filter.IDs {
		values.Add("id", id.String())
	}
	for _, state := range filter.States {
		values.Add("state", string(state))
	}
	for name, value := range filter.Metadata {
		values.Set("metadata."+name, value)
	}
	set := func(name, value string, wanted bool) {
		if wanted && value != "" {
			values.Set(name, value)
		}
	}
	set("dispatch_id", filter.DispatchID.String(), filter.DispatchID != job.DispatchID{})
	set("supplier_id", filter.SupplierID, true)
	set("business_key", filter.BusinessKey, true)
	set("supplier", filter.Supplier, true)
	set("since", filter.Since.Format(time.RFC3339Nano), !filter.Since.IsZero())
	set("until", filter.Until.Format(time.RFC3339Nano), !filter.Until.IsZero())
	set("ref", filter.Ref, true)
	set("attention", "true", filter.Attention)
	set("order", "oldest", filter.OldestFirst)
	set("include", "payload", filter.IncludePayload)
	set("limit", strconv.Itoa(filter.Limit), filter.Limit != 0)
	set("cursor", filter.Cursor, true)
	return values
}
