package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/onceward/onceward/dedupe/job"
)

// Submit hands over one job, and returns it once it is stored. Submitting it again returns the same job.
//
// The request's IdempotencyKey must come from the panel's own record, such as an order line's ID, so that a
// restarted panel arrives at the same key. The client never makes one up.
func (c *Client) Submit(ctx context.Context, request job.Request) (job.Job, error) {
	body, refusal := encode(request)
	if refusal != nil {
		return job.Job{}, refusal
	}
	// The key travels in the body, where any text arrives unchanged.
	return c.askJob(ctx, silentOnSubmit, call{path: "/v1/jobs", body: body})
}

// Marshal returns the JSON that Submit would send, or a *job.Error for a request that cannot be sent intact.
func Marshal(request job.Request) ([]byte, error) {
	body, refusal := encode(request)
	if refusal != nil {
		return nil, refusal
	}
	return body, nil
}

func encode(request job.Request) ([]byte, *job.Error) {
	switch {
	case request.IdempotencyKey == "":
		return nil, job.Invalid.Errorf("the idempotency key is empty: every job needs its own, such as its order number")
	case len(request.IdempotencyKey) > job.MaxKeyBytes:
		return nil, job.Invalid.Errorf("the idempotency key is longer than %d bytes", job.MaxKeyBytes)
	case !validText(request):
		// encoding/json would put U+FFFD for the bad bytes, and so could make two keys one.
		return nil, job.Invalid.Errorf("the job holds text that is not UTF-8")
	}
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(request); err != nil {
		if _, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, job.Invalid.Errorf("the payload is not valid JSON")
		}
		return nil, job.Invalid.Errorf("run_at or expires_at is not a time that RFC 3339 can express")
	}
	if body.Len() > maxCallBytes {
		return nil, job.TooLarge.Errorf("the job is %d bytes; a payload is at most %d", body.Len(), job.MaxPayloadBytes)
	}
	return bytes.TrimSuffix(body.Bytes(), []byte("\n")), nil
}

func validText(request job.Request) bool {
	for _, labels := range []map[string]string{request.Params, request.Metadata} {
		for name, value := range labels {
			if !utf8.ValidString(name) || !utf8.ValidString(value) {
				return false
			}
		}
	}
	return utf8.ValidString(request.IdempotencyKey) && utf8.ValidString(request.BusinessKey) && utf8.Valid(request.Payload)
}
