package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.opentelemetry.io/otel/propagation"

	"github.com/onceward/onceward/dedupe/job"
)

// call is one request to the API: a POST if it has a body, else a GET.
type call struct {
	path string
	body []byte
	wait time.Duration // how long the server may hold its answer back
}

// transient is a failed try that another may mend. Its cause is text, so that errors.As never finds a refusal in it.
type transient struct {
	cause string
	after time.Duration // the server's Retry-After
}

func (t *transient) Error() string { return t.cause }

// Refusals that say nothing about an earlier try whose answer was lost. An action conflicts with its own success.
var (
	silentOnSubmit = []job.Code{job.Unauthorized, job.Forbidden}
	silentOnAction = []job.Code{job.Unauthorized, job.Forbidden, job.Conflict}
)

// retry repeats try while it fails transiently. It returns nil, a *job.Error or an *UnknownError.
func (c *Client) retry(ctx context.Context, silent []job.Code, try func() error) error {
	deadline := time.Now().Add(c.config.RetryFor)
	var delays backoff.BackOff
	for {
		err := try()
		if err == nil {
			return nil
		}
		if refusal, ok := errors.AsType[*job.Error](err); ok {
			if delays != nil && slices.Contains(silent, refusal.Code) {
				return &UnknownError{errors.New("one try got no answer, and the next was refused: " + refusal.Detail)}
			}
			return refusal
		}
		failure, ok := errors.AsType[*transient](err)
		if !ok {
			return &UnknownError{err}
		}
		if delays == nil {
			delays = backoff.NewExponentialBackOff(
				backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
		}
		delay := delays.NextBackOff() + failure.after
		if ctx.Err() == nil && delay > time.Until(deadline) {
			return &UnknownError{err}
		}
		select {
		case <-ctx.Done():
			return &UnknownError{fmt.Errorf("%w (%w)", ctx.Err(), err)}
		case <-time.After(delay):
		}
	}
}

// ask makes a call, with retries, and decodes its answer.
func ask[Answer any](ctx context.Context, c *Client, silent []job.Code, call call) (answer Answer, err error) {
	err = c.retry(ctx, silent, func() (err error) {
		answer, err = tryOnce[Answer](ctx, c, call)
		return err
	})
	return answer, err
}

func tryOnce[Answer any](ctx context.Context, c *Client, call call) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout+call.wait)
	defer cancel()
	request, err := c.newRequest(ctx, call)
	if err != nil {
		return answer, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return answer, &transient{cause: fmt.Sprintf("%s: %v", c.config.URL, errors.Unwrap(err))}
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return answer, failureOf(response)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer, &transient{cause: "the answer was cut short: " + err.Error()}
	}
	if json.Unmarshal(body, &answer) != nil {
		return answer, errForeign
	}
	return answer, nil
}

func (c *Client) newRequest(ctx context.Context, call call) (*http.Request, error) {
	method := http.MethodGet
	if call.body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, c.config.URL+call.path, bytes.NewReader(call.body))
	if err != nil {
		return nil, err
	}
	request.GetBody = nil // net/http must not repeat a POST unseen: retry needs to know of every try
	request.Header.Set("Authorization", "Bearer "+c.config.Token)
	request.Header.Set("Content-Type", "application/json")
	if call.wait > 0 {
		request.Header.Set("Prefer", "wait="+strconv.Itoa(int(call.wait.Seconds())))
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	return request, nil
}

var errForeign = errors.New("the answer is not from Onceward's API; check the URL")

// failureOf classifies an answer that is not 2xx. Only Onceward's own problems are refusals, and a proxy's size limit.
func failureOf(response *http.Response) error {
	var problem job.Error
	err := json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&problem)
	status := response.StatusCode
	switch {
	case mayPass(status):
		cause := "HTTP " + strconv.Itoa(status)
		if problem.Detail != "" {
			cause += ": " + problem.Detail
		}
		return &transient{cause: cause, after: retryAfter(response.Header.Get("Retry-After"))}
	case err == nil && problem.Code.Errorf("").Status == status:
		return &problem
	case status == http.StatusRequestEntityTooLarge:
		return job.TooLarge.Errorf("the request is too large for a proxy in front of Onceward")
	default:
		return fmt.Errorf("HTTP %d: %w", status, errForeign)
	}
}

func mayPass(status int) bool {
	return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

func retryAfter(header string) time.Duration {
	if at, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(at), 0), 24*time.Hour)
	}
	seconds, _ := strconv.ParseUint(header, 10, 16) // zero if malformed, the largest if past it
	return time.Duration(seconds) * time.Second
}
