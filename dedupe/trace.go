package dedupe

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedupe/job"
)

// Attributes that a sampler must see to keep every duplicate and every unknown outcome.
const (
	AttributeDuplicate = attribute.Key("onceward.duplicate")
	AttributeUnknown   = attribute.Key("onceward.outcome_unknown")
)

// Tracer makes Onceward's spans, with the global provider.
func Tracer() trace.Tracer { return otel.Tracer("github.com/onceward/onceward") }

// Attributes are what every span of the job carries. They hold no payload and no user's key.
func (r *Record) Attributes() []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("onceward.job.id", r.ID.String()),
		attribute.String("onceward.dispatch.id", r.DispatchID.String()),
		attribute.String("onceward.tenant", r.Tenant),
		attribute.String("onceward.supplier", r.Supplier),
	}
}

// StartSpan begins a span in the job's trace, whichever process began that.
func (r *Record) StartSpan(name string, kind trace.SpanKind, at time.Time, more ...attribute.KeyValue) trace.Span {
	_, span := Tracer().Start(trace.ContextWithRemoteSpanContext(context.Background(), r.Trace), name,
		trace.WithSpanKind(kind), trace.WithTimestamp(at), trace.WithAttributes(append(r.Attributes(), more...)...))
	return span
}

// traceObservation makes the span for something committed. Only then is it known whether a sampler must keep it.
func traceObservation(seen Observation) {
	r, event := seen.Job, seen.Event
	unknown := event.State == job.OutcomeUnknown
	if !r.Trace.IsSampled() && !unknown && seen.Duplicate == "" {
		return
	}
	name, kind, start, end := string(event.Kind), trace.SpanKindInternal, event.At, event.At
	attributes := []attribute.KeyValue{attribute.String("onceward.job.state", string(r.State))}
	if event.Kind == "" {
		name, start, end = "duplicate", time.Now(), time.Now()
	} else {
		attributes = append(attributes, attribute.String("onceward.actor", event.Actor))
	}
	if event.Attempt > 0 {
		kind, start = trace.SpanKindClient, event.StartedAt
		attributes = append(attributes, attribute.Int("onceward.attempt", event.Attempt),
			attribute.String("onceward.attempt.outcome", string(event.Outcome)), attribute.String("onceward.attempt.allowed_by", string(event.AllowedBy)))
	}
	if event.Answer != nil && event.Answer.Status != 0 {
		attributes = append(attributes, attribute.Int("http.response.status_code", event.Answer.Status))
	}
	if unknown {
		attributes = append(attributes, AttributeUnknown.Bool(true))
	}
	if seen.Duplicate != "" {
		attributes = append(attributes, AttributeDuplicate.Bool(true), attribute.String("onceward.duplicate.cause", string(seen.Duplicate)))
	}
	span := r.StartSpan(name, kind, start, attributes...)
	if seen.from.IsValid() && seen.from.TraceID() != r.Trace.TraceID() {
		span.AddLink(trace.Link{SpanContext: seen.from})
	}
	if event.Attempt > 0 && event.Outcome != job.Placed && event.Outcome != job.Exists {
		span.SetStatus(codes.Error, event.Detail)
	}
	span.End(trace.WithTimestamp(end))
}
