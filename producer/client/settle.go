package client

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/onceward/onceward/dedupe/job"
)

// settle gets a verdict for every item. A call refused whole for its content is halved until the culprit stands alone.
func (c *Client) settle(ctx context.Context, items []item, ask askBatch) error {
	err := c.retry(ctx, silentOnSubmit, func() (err error) {
		items, err = c.tryBatch(ctx, items, ask)
		return err
	})
	refusal, ok := errors.AsType[*job.Error](err)
	if !ok || refusal.Code != job.Invalid && refusal.Code != job.TooLarge {
		return err
	}
	if len(items) == 1 {
		*items[0].result = refusal.Result()
		return nil
	}
	if err := c.settle(ctx, items[:len(items)/2], ask); err != nil {
		return err
	}
	return c.settle(ctx, items[len(items)/2:], ask)
}

// tryBatch makes one call and returns the items that still lack a verdict.
func (c *Client) tryBatch(ctx context.Context, items []item, ask askBatch) (open []item, err error) {
	body := []byte(`{"jobs":[`)
	for i, item := range items {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, item.body...)
	}
	results, err := ask(ctx, c, call{path: "/v1/jobs/batch", body: append(body, "]}"...)})
	if err != nil {
		return items, err
	}
	if len(results) != len(items) || slices.ContainsFunc(results, malformed) {
		return items, errForeign
	}
	for i, result := range results {
		if mayPass(result.Status) {
			open, err = append(open, items[i]), &transient{cause: result.Error.Detail}
			continue
		}
		*items[i].result = result
	}
	return open, err
}

// askBatch makes one batch call.
type askBatch func(context.Context, *Client, call) ([]job.Result, error)

func askResults(ctx context.Context, c *Client, call call) ([]job.Result, error) {
	answer, err := tryOnce[job.BatchResults](ctx, c, call)
	if slices.ContainsFunc(answer.Results, func(r job.Result) bool { return r.Job == nil && r.Error == nil }) {
		err = errForeign
	}
	return answer.Results, err
}

func askVerdicts(ctx context.Context, c *Client, call call) ([]job.Result, error) {
	type verdict struct {
		Status int        `json:"status"`
		Error  *job.Error `json:"error"`
	}
	answer, err := tryOnce[struct{ Results []verdict }](ctx, c, call)
	results := make([]job.Result, len(answer.Results))
	for i, verdict := range answer.Results {
		results[i] = job.Result{Status: verdict.Status, Error: verdict.Error}
	}
	return results, err
}

func malformed(result job.Result) bool {
	if result.Status == http.StatusOK || result.Status == http.StatusAccepted {
		return result.Error != nil
	}
	return result.Status < http.StatusBadRequest || result.Error == nil
}
