package dedupe

import (
	"fmt"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

// Record is a job's row in jobs together with its row in the inbox.
type Record struct {
	rules.Job
	Tenant, Key, Supplier string
	DispatchID            job.DispatchID
	CreatedAt             time.Time
	SubmittedBy           string
	Trace                 trace.SpanContext
	Payload               []byte // only where it was asked for
	Params, Metadata      map[string]string
	BusinessKey           string
	Revision              int
	RequiresApproval      bool
	SourceEventID         string

	seq int32 // of the inbox row; zero before it is inserted
}

// options are the rarely used terms of a job, stored as one JSON value.
type options struct {
	Params           map[string]string `json:"params,omitempty"`
	Priority         job.Priority      `json:"priority,omitzero"`
	RunAt            time.Time         `json:"run_at,omitzero"`
	ExpiresAt        time.Time         `json:"expires_at,omitzero"`
	RequiresApproval bool              `json:"requires_approval,omitzero"`
	SourceEventID    string            `json:"source_event_id,omitzero"`
}

// recordColumns selects from jobs j and inbox i what a scanner reads; the payload, or NULL, must follow.
const recordColumns = `i.id, i.seq, i.state, i.version, i.attempts, i.updated_at, i.last_sent_at, i.work, i.due_at, i.deadline,
	coalesce(i.supplier_id, ''), i.facts, j.dispatch_id, j.created_at, j.tenant, j.key, j.supplier, j.operation, j.submitted_by,
	j.fingerprint, j.trace, j.options, j.metadata, coalesce(j.business_key, ''), j.revision, `

// scanner reads records. Its targets are set up once, and the record that it returns lasts until the next row.
type scanner struct {
	record                                       Record
	lastSentAt, dueAt, deadline                  pgtype.Timestamptz
	facts, fingerprint, trace, options, metadata pgtype.DriverBytes
	id, dispatchID                               pgtype.UUID
	targets                                      []any
}

func newScanner(extra ...any) *scanner {
	s := &scanner{}
	r := &s.record
	s.targets = append([]any{
		&s.id, &r.seq, (*string)(&r.State), &r.Version, &r.Attempts, &r.UpdatedAt, &s.lastSentAt, (*int16)(&r.Work), &s.dueAt, &s.deadline,
		&r.SupplierID, &s.facts, &s.dispatchID, &r.CreatedAt, &r.Tenant, &r.Key, &r.Supplier, &r.Operation, &r.SubmittedBy,
		&s.fingerprint, &s.trace, &s.options, &s.metadata, &r.BusinessKey, &r.Revision, &r.Payload,
	}, extra...)
	return s
}

func (s *scanner) scan(row pgx.CollectableRow) (*Record, error) {
	r := &s.record
	*r = Record{}
	if err := row.Scan(s.targets...); err != nil {
		return nil, err
	}
	r.ID, r.DispatchID, r.Trace = s.id.Bytes, s.dispatchID.Bytes, decodeTrace(s.trace)
	copy(r.Fingerprint[:], s.fingerprint)
	r.CreatedAt, r.UpdatedAt = r.CreatedAt.UTC(), r.UpdatedAt.UTC()
	r.LastSentAt, r.DueAt, r.Deadline = timeOf(s.lastSentAt), timeOf(s.dueAt), timeOf(s.deadline)
	err := decode(s.facts, &r.Facts)
	if err == nil {
		err = decode(s.metadata, &r.Metadata)
	}
	if err == nil && s.options != nil {
		var o options
		err = decode(s.options, &o)
		r.Params, r.Priority, r.RunAt, r.ExpiresAt = o.Params, o.Priority, o.RunAt, o.ExpiresAt
		r.RequiresApproval, r.SourceEventID = o.RequiresApproval, o.SourceEventID
	}
	if err != nil { // which could quote a supplier's result
		return nil, fmt.Errorf("job %s has a row that is not valid JSON", r.ID)
	}
	return r, nil
}

// View is the job as the API shows it, without payload or receipt.
func (r *Record) View() *job.Job {
	view := &job.Job{
		ID: r.ID, State: r.State, Version: r.Version, Tenant: r.Tenant, IdempotencyKey: r.Key, Supplier: r.Supplier,
		DispatchID: r.DispatchID, Fingerprint: r.Fingerprint, Attempts: r.Attempts, CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt,
		SupplierID: r.SupplierID, SupplierStatus: r.SupplierStatus, Result: r.Result, Reason: r.Reason, Owner: r.Owner, Flag: r.Flag,
		InDoubt: r.InDoubt(), LastSentAt: r.LastSentAt, Approval: r.Approval, SupersededBy: r.SupersededBy,
		SourceEventID: r.SourceEventID, PlacedTwice: len(r.OtherIDs) > 0,
		Operation: r.Operation, Params: r.Params, BusinessKey: r.BusinessKey, Revision: r.Revision,
		RequiresApproval: r.NeedsApproval || r.Lineage.AfterPlaced,
		RunAt:            r.RunAt, ExpiresAt: r.ExpiresAt, Priority: r.Priority, Metadata: r.Metadata,
	}
	if r.Attempt != nil {
		view.LastSentAt = r.Attempt.StartedAt
	} else if r.State.InTransit() && !r.Lineage.Behind {
		view.NextAttemptAt = r.NextAttemptAt()
	}
	if r.Work == rules.Ask {
		view.NextCheckAt = r.DueAt
	}
	if r.Trace.HasTraceID() {
		view.TraceID = r.Trace.TraceID().String()
	}
	return view
}

// stored is the form of every JSON column. It takes whatever text a supplier's answer holds.
var stored = json.JoinOptions(jsonv1.FormatDurationAsNano(true), json.Deterministic(true),
	jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// encode returns nil, which is stored as NULL, for a value with nothing in it.
func encode[T any](value *T) ([]byte, error) {
	if reflect.ValueOf(value).Elem().IsZero() {
		return nil, nil
	}
	text, err := json.Marshal(value, stored)
	if len(text) <= len("{}") {
		return nil, err
	}
	return text, err
}

// factsEncoder encodes once what most jobs that a turn starts have in common: that attempt, and no other fact.
type factsEncoder struct {
	attempt rules.Attempt
	text    []byte
}

func (e *factsEncoder) encode(facts *rules.Facts) (_ []byte, err error) {
	others := *facts
	if others.Attempt = nil; facts.Attempt == nil || !reflect.ValueOf(&others).Elem().IsZero() {
		return encode(facts)
	}
	if e.text == nil || e.attempt != *facts.Attempt {
		e.attempt = *facts.Attempt
		e.text, err = encode(facts)
	}
	return e.text, err
}

func decode[T any](text []byte, value *T) error {
	if len(text) == 0 {
		return nil
	}
	return json.Unmarshal(text, value, stored)
}

func encodeTrace(span trace.SpanContext) []byte {
	if !span.IsValid() {
		return nil
	}
	traceID, spanID := span.TraceID(), span.SpanID()
	return append(append(append(make([]byte, 0, 25), traceID[:]...), spanID[:]...), byte(span.TraceFlags()))
}

func decodeTrace(b []byte) trace.SpanContext {
	if len(b) != 25 {
		return trace.SpanContext{}
	}
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(b[:16]), SpanID: trace.SpanID(b[16:24]), TraceFlags: trace.TraceFlags(b[24]), Remote: true,
	})
}

func timeOf(t pgtype.Timestamptz) time.Time {
	if !t.Valid {
		return time.Time{}
	}
	return t.Time.UTC()
}
