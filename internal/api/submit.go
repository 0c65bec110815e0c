package api

import (
	"context"
	"net/http"
	"regexp"
	"strings"

	"go.opentelemetry.io/otel/propagation"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/jobjson"
	"github.com/onceward/onceward/internal/tokens"
	"github.com/onceward/onceward/producer"
)

var replayed = []string{"true"}

func (s *Server) submit(w http.ResponseWriter, r *http.Request, p tokens.Principal) error {
	result, err := s.acceptOne(w, r, p)
	if err != nil {
		return err
	} else if result.Error != nil {
		return result.Error
	}
	// The job is stored, so whatever goes wrong with waiting, the answer is the job.
	if wait := preferredWait(r.Header); wait > 0 && result.Job.State.InTransit() {
		s.waiters.wait(r.Context(), result.Job.ID, wait)
		held := share{budget: s.reads}
		defer held.release()
		if current, err := s.readJob(r.Context(), &held, p, result.Job.ID); err == nil {
			result.Job, current.Payload = current, nil
		}
	}
	if w.Header()["Location"] = []string{"/v1/jobs/" + result.Job.ID.String()}; result.Status == http.StatusOK {
		w.Header()["Idempotent-Replayed"] = replayed
	}
	return answer(w, result.Status, result.Job)
}

func (s *Server) acceptOne(w http.ResponseWriter, r *http.Request, p tokens.Principal) (job.Result, error) {
	if err := p.Require(tokens.Submit); err != nil {
		return job.Result{}, err
	}
	held := share{budget: s.submits}
	defer held.release()
	body, err := held.readBody(w, r, maxBodyBytes, true)
	if err != nil {
		return job.Result{}, err
	}
	requests := make([]job.Request, 1)
	if err = jobjson.ReadRequest(body, &requests[0]); err == nil {
		requests[0].IdempotencyKey, err = idempotencyKey(r.Header["Idempotency-Key"], requests[0].IdempotencyKey)
	}
	if err != nil {
		return job.Result{}, err
	}
	results, err := s.accept(p, firstValue(r.Header["Traceparent"]), requests)
	if err != nil {
		return job.Result{}, err
	}
	return results[0], nil
}

func (s *Server) submitBatch(w http.ResponseWriter, r *http.Request, p tokens.Principal) error {
	if err := p.Require(tokens.Submit); err != nil {
		return err
	}
	held := share{budget: s.submits}
	defer held.release()
	body, err := held.readBody(w, r, job.MaxBatchBytes, true)
	if err != nil {
		return err
	}
	b, err := jobjson.ReadBatch(body)
	if err == nil {
		err = s.acceptBatch(p, firstValue(r.Header["Traceparent"]), b)
	}
	if err != nil {
		return err
	}
	defer held.beginTransfer(w).end()
	return answer(w, http.StatusOK, &job.BatchResults{Results: b.Results})
}

// portionBytes bounds the payloads that are submitted together, since each commit copies them several times.
const portionBytes = 1 << 20

// acceptBatch fills in the batch's results.
func (s *Server) acceptBatch(p tokens.Principal, traceparent string, b jobjson.Batch) error {
	for next, rest := 0, b.Requests; len(rest) > 0; {
		n := 0
		for size := 0; n < len(rest) && size < portionBytes; n++ {
			size += len(rest[n].Payload)
		}
		accepted, err := s.accept(p, traceparent, rest[:n])
		if err != nil {
			return err
		}
		for rest = rest[n:]; len(accepted) > 0; next++ {
			if b.Results[next].Status == 0 {
				b.Results[next], accepted = accepted[0], accepted[1:]
			}
		}
	}
	return nil
}

// accept waits for the commit even if the caller hangs up, because the requests hold their memory until then.
func (s *Server) accept(p tokens.Principal, traceparent string, requests []job.Request) ([]job.Result, error) {
	ctx := context.Background()
	if traceparent != "" {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": traceparent})
	}
	return s.config.Producer.Submit(ctx, producer.Caller{Tenant: p.Tenant, Name: p.Name}, requests)
}

// quotedKey is an RFC 8941 string, but for allowing every character that a bare key may hold.
var (
	quotedKey   = regexp.MustCompile(`^"(?:[^"\\]|\\["\\])*"$`)
	unescapeKey = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// idempotencyKey returns the one key that the headers and the body agree on.
func idempotencyKey(headers []string, key string) (string, error) {
	for _, header := range headers {
		if strings.HasPrefix(header, `"`) {
			if !quotedKey.MatchString(header) {
				return "", job.Invalid.Errorf(`a quoted Idempotency-Key must end with a quote, and escape only \" and \\`)
			}
			header = unescapeKey.Replace(header[1 : len(header)-1])
		}
		if key != "" && key != header {
			return "", job.Invalid.Errorf("the call has two different idempotency keys; send one, in the header or in the body")
		}
		key = header
	}
	return key, nil
}
