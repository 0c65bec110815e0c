package client

import (
	"context"
	"encoding/json"
	"net/url"

	"github.com/onceward/onceward/dedupe/job"
)

// Act applies a verb to a job and returns the job afterwards. After an *UnknownError, read the job to see whether it did.
func (c *Client) Act(ctx context.Context, id job.ID, verb job.Verb, action job.Action) (job.Job, error) {
	body, err := json.Marshal(action)
	if err != nil {
		return job.Job{}, job.Invalid.Errorf("valid_until is not a time that RFC 3339 can express")
	}
	return c.askJob(ctx, silentOnAction, call{path: jobPath(id) + "/" + url.PathEscape(string(verb)), body: body})
}

// Suppliers returns the state of every supplier across the fleet.
func (c *Client) Suppliers(ctx context.Context) ([]job.SupplierState, error) {
	list, err := ask[job.SupplierList](ctx, c, nil, call{path: "/v1/suppliers"})
	return list.Suppliers, err
}

// PauseSupplier stops every worker's sends to a supplier. Its jobs wait and spend no attempts.
func (c *Client) PauseSupplier(ctx context.Context, name, reason string) (job.SupplierState, error) {
	return c.switchSupplier(ctx, name, "pause", reason)
}

// ResumeSupplier ends a pause.
func (c *Client) ResumeSupplier(ctx context.Context, name, reason string) (job.SupplierState, error) {
	return c.switchSupplier(ctx, name, "resume", reason)
}

func (c *Client) switchSupplier(ctx context.Context, name, verb, reason string) (job.SupplierState, error) {
	if !job.ValidName(name) {
		return job.SupplierState{}, job.Invalid.Errorf("%q is not a supplier's name", name)
	}
	body, _ := json.Marshal(job.Action{Reason: reason}) // a string always encodes
	return ask[job.SupplierState](ctx, c, silentOnAction, call{path: "/v1/suppliers/" + name + "/" + verb, body: body})
}
