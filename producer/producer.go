// Package producer is the one way in: it validates requests, commits them to the ledger in groups, and tells the workers.
package producer

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/batch"
	"github.com/onceward/onceward/internal/stream"
	"github.com/onceward/onceward/supplier"
)

// Broker says how to reach NATS: its URL, the stream's Replicas, and nats.Options for credentials and TLS.
type Broker = stream.Config

// Caller is who submits.
type Caller struct {
	Tenant        string
	Name          string // shown in the history
	SourceEventID string // set when a source's event starts the jobs
}

// Producer is safe for concurrent use. Concurrent calls share commits.
type Producer struct {
	ledger    *dedupe.Ledger
	suppliers supplier.Set
	commits   *batch.Group[*dedupe.Submission]
	publisher *publisher
}

// New returns a producer for the suppliers whose policies the ledger was opened with. The broker need not be up.
func New(ledger *dedupe.Ledger, suppliers supplier.Set, broker Broker) (*Producer, error) {
	jobs, err := stream.Connect(broker)
	if err != nil {
		return nil, err
	}
	p := &Producer{ledger: ledger, suppliers: suppliers, publisher: startPublisher(jobs)}
	p.commits = batch.New(p.commit)
	return p, nil
}

// Close publishes what is waiting and disconnects from the broker.
func (p *Producer) Close() { p.publisher.stop() }

var errUnavailable = job.Unavailable.Errorf("the database did not confirm the commit; repeat the call with the same key")

// Submit answers each request, in order. Every job in the answer is durable. The error is a *job.Error; if it is
// job.Unavailable any of the jobs may exist, and the call must be repeated with the same keys.
//
// The requests belong to Submit from the call on. A single job continues the trace in ctx; each of many starts its own.
func (p *Producer) Submit(ctx context.Context, caller Caller, requests []job.Request) ([]job.Result, error) {
	if len(requests) > job.MaxBatch {
		return nil, job.TooLarge.Errorf("a batch holds at most %d jobs", job.MaxBatch)
	}
	if !job.ValidName(caller.Tenant) || !job.ValidText(caller.Name, job.MaxLabelBytes) || !job.ValidText(caller.SourceEventID, job.MaxLabelBytes) {
		return nil, job.Invalid.Errorf("the caller needs a tenant of 1 to 64 letters, digits, - or _, and a name and event ID in UTF-8")
	}
	all, spans := make([]dedupe.Submission, len(requests)), make([]trace.Span, len(requests))
	valid, size, tracer := make([]*dedupe.Submission, 0, len(requests)), 0, dedupe.Tracer()
	for i := range requests {
		s := &all[i]
		*s = dedupe.Submission{Tenant: caller.Tenant, Actor: caller.Name, SourceEventID: caller.SourceEventID, Request: &requests[i]}
		if s.Fingerprint, s.Err = validate(s.Request); s.Err == nil {
			s.Refusal = p.refusal(caller.Tenant, s.Request)
			spans[i] = startAccept(ctx, tracer, s, len(requests) == 1)
			valid, size = append(valid, s), size+sizeOf(s.Request)
		}
	}
	if len(valid) > 0 {
		if err := p.commits.Do(ctx, valid, size); errors.Is(err, batch.ErrOverloaded) {
			return nil, err
		} else if err != nil {
			return nil, errUnavailable
		}
	}
	results := make([]job.Result, len(all))
	for i := range all {
		results[i] = resultOf(&all[i], spans[i])
	}
	return results, nil
}

func (p *Producer) commit(submissions []*dedupe.Submission) error {
	if err := p.ledger.Accept(context.Background(), submissions); err != nil {
		slog.Warn("cannot accept jobs", "error", err)
		return err
	}
	p.publisher.announce(submissions)
	return nil
}

// refusal is why today's configuration allows no such new job.
func (p *Producer) refusal(tenant string, request *job.Request) *job.Error {
	policy := p.ledger.Policy(request.Supplier)
	if policy == nil || !policy.Serves(tenant) {
		return job.Invalid.Errorf("unknown supplier %q", request.Supplier)
	}
	if _, known := policy.Operations[request.Operation]; !known {
		return job.Invalid.Errorf("supplier %s has no operation %q", request.Supplier, request.Operation)
	}
	if checker, checks := p.suppliers[request.Supplier].Supplier.(supplier.Checker); checks {
		if err := checker.Check(request); err != nil {
			return job.Invalid.Errorf("%v", err)
		}
	}
	return nil
}

var serverSpan = trace.WithSpanKind(trace.SpanKindServer)

// startAccept begins the job's first span. It is ended, and so exported, only if the job turns out to be new.
func startAccept(ctx context.Context, tracer trace.Tracer, s *dedupe.Submission, alone bool) (span trace.Span) {
	if s.Request.Traceparent != "" {
		ctx, alone = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": s.Request.Traceparent}), true
	}
	if s.From = trace.SpanContextFromContext(ctx); alone || !s.From.IsValid() {
		_, span = tracer.Start(ctx, "accept", serverSpan)
	} else {
		_, span = tracer.Start(context.Background(), "accept", serverSpan, trace.WithLinks(trace.Link{SpanContext: s.From}))
	}
	s.Trace = span.SpanContext()
	return span
}

func resultOf(s *dedupe.Submission, span trace.Span) job.Result {
	switch {
	case s.Err != nil:
		return s.Err.Result()
	case !s.New:
		return job.Result{Status: http.StatusOK, Job: s.Job.View()}
	case span.IsRecording():
		span.SetAttributes(s.Job.Attributes()...)
		span.End()
	}
	return job.Result{Status: http.StatusAccepted, Job: s.Job.View()}
}
