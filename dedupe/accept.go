package dedupe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

// Submission is a validated request on its way into the ledger, and then its result.
type Submission struct {
	Tenant, Actor string
	Request       *job.Request // with Revision set if it has a business key
	Fingerprint   job.Fingerprint
	Trace         trace.SpanContext // of the job, if it is new
	From          trace.SpanContext // of the caller
	SourceEventID string
	// Refusal applies only if the job would be new: a change of configuration must not disown an accepted job.
	Refusal *job.Error

	// Accept sets either Job or Err.
	Job *Record
	New bool
	Err *job.Error

	dispatchID job.DispatchID
	idTail     uint64 // the end of the job's ID, by which a repeated write knows its own job
}

// AwaitsMessage reports whether the job is one that workers learn of through the broker.
func (r *Record) AwaitsMessage() bool { return r.Work.IsBroker() }

// Accept commits the submissions together, and sets each one's result. After an error any of them may exist.
func (l *Ledger) Accept(ctx context.Context, submissions []*Submission) error {
	nonce := rand.Uint64() >> 16
	for i, s := range submissions {
		s.dispatchID = l.dispatchID(s.Tenant, s.Request.IdempotencyKey)
		s.idTail = 1<<63 | uint64(i)&0x3fff<<48 | (nonce+uint64(i>>14))&(1<<48-1)
	}
	return l.acceptApart(ctx, submissions)
}

// acceptApart halves a batch until a value that the database refuses stands alone.
func (l *Ledger) acceptApart(ctx context.Context, submissions []*Submission) error {
	err := l.transact(ctx, false, func(c *change) error { return c.accept(submissions) })
	if !postgres.BadData(err) {
		return err
	}
	if half := len(submissions) / 2; half > 0 {
		return cmp.Or(l.acceptApart(ctx, submissions[:half]), l.acceptApart(ctx, submissions[half:]))
	}
	submissions[0].Job, submissions[0].Err = nil, job.Invalid.Errorf("the job holds a value that PostgreSQL cannot store")
	return nil
}

// intake is the state of one accept.
type intake struct {
	*change
	known         map[job.DispatchID]*row
	restoredSince time.Time
	inserts       []insert
}

// insert is a row for jobs: a new job, or a key that stands for an existing one.
type insert struct {
	*Submission
	alias bool
}

func (c *change) accept(submissions []*Submission) error {
	in := intake{change: c, known: make(map[job.DispatchID]*row, len(submissions)), inserts: make([]insert, 0, len(submissions))}
	c.expect(len(submissions))
	if err := in.readKnown(submissions); err != nil {
		return err
	}
	for _, s := range submissions {
		s.Job, s.New, s.Err = nil, false, nil
		var r *row
		if r = in.known[s.dispatchID]; r != nil {
			s.Err = in.replay(s, r)
		} else if r, s.Err = in.admit(s); s.Err == nil {
			in.known[s.dispatchID] = r
			in.inserts = append(in.inserts, insert{s, !s.New})
		}
		if s.Err == nil {
			s.Job = &r.Record
		}
	}
	return in.writeJobs()
}

func (in *intake) readKnown(submissions []*Submission) error {
	keys := postgres.Columns{Expect: len(submissions)}
	var lineages []lineageKey
	for _, s := range submissions {
		keys.Row().UUID(s.dispatchID)
		if s.Request.BusinessKey != "" {
			lineages = append(lineages, s.lineage())
		}
	}
	in.lockLineages(lineages)
	var key, since = pgtype.UUID{}, pgtype.Timestamptz{}
	in.read(func(r *row) { in.known[key.Bytes] = r }, newScanner(&key), `SELECT `+recordColumns+`NULL::bytea, k.dispatch_id
		FROM (SELECT unnest($1::uuid[]) id) wanted JOIN onceward.jobs k ON k.dispatch_id = wanted.id,
			LATERAL (SELECT * FROM onceward.jobs WHERE id = coalesce(k.alias_of, k.id) OFFSET 0) j,
			LATERAL (SELECT * FROM onceward.inbox WHERE id = j.id LIMIT 1) i`, keys.Args()...)
	in.readLineages(lineages)
	in.tx.Queue("SELECT restored_since FROM onceward.installation WHERE only_row").QueryRow(func(row pgx.Row) error { return row.Scan(&since) })
	err := in.tx.Flush()
	in.restoredSince = timeOf(since)
	return err
}

func (in *intake) replay(s *Submission, r *row) *job.Error {
	switch {
	case r.Fingerprint != s.Fingerprint:
		return job.KeyReused.Errorf("this idempotency key belongs to job %s, which has other content; a new order needs a new key", r.ID)
	case binary.BigEndian.Uint64(r.ID[8:]) == s.idTail:
		s.New = true
	case s.SourceEventID != "":
		in.meetDuplicate(r, job.EventRedelivery, s.Actor, s.From)
	default:
		in.meetDuplicate(r, job.ClientRetry, s.Actor, s.From)
	}
	return nil
}

// admit finds or makes the job for a key that is not known yet.
func (in *intake) admit(s *Submission) (*row, *job.Error) {
	request := s.Request
	var earlier []*row
	if request.BusinessKey != "" {
		earlier = in.lineages[s.lineage()]
	}
	for _, r := range earlier {
		if r.Revision == request.Revision && r.Fingerprint == s.Fingerprint {
			in.meetDuplicate(r, job.SameBusinessKey, s.Actor, s.From)
			return r, nil
		} else if r.Revision == request.Revision {
			return nil, job.Conflict.Errorf("job %s is revision %d of this business key and has other content; submit a higher revision", r.ID, r.Revision)
		}
	}
	if head := highest(earlier); head != nil && head.Revision > request.Revision {
		return nil, job.Conflict.Errorf("this business key is already at revision %d (job %s); a lower one is never sent", head.Revision, head.ID)
	}
	if s.Refusal != nil {
		return nil, s.Refusal
	}

	r := in.hold(s.record(in.tx.Now))
	for _, previous := range earlier {
		if previous.SupersededBy.IsZero() {
			in.apply(previous, rules.Supersede{By: r.ID, Actor: s.Actor}, "")
		}
	}
	in.apply(r, rules.Submit{
		RequiresApproval: request.RequiresApproval, Lineage: lineageAfter(earlier),
		RestoredSince: in.restoredSince, HasBusinessKey: request.BusinessKey != "",
	}, "")
	if request.BusinessKey != "" {
		in.lineages[s.lineage()] = append(earlier, r)
	}
	s.New = true
	return r, nil
}

func (s *Submission) lineage() lineageKey {
	return lineageKey{s.Tenant, s.Request.Supplier, s.Request.Operation, s.Request.BusinessKey}
}

func (s *Submission) record(now time.Time) *Record {
	q := s.Request
	return &Record{
		Job: rules.Job{
			ID: newID(now, s.idTail), Operation: q.Operation, Fingerprint: s.Fingerprint, Priority: q.Priority,
			RunAt: q.RunAt.UTC(), ExpiresAt: q.ExpiresAt.UTC(),
		},
		Tenant: s.Tenant, Key: q.IdempotencyKey, Supplier: q.Supplier, DispatchID: s.dispatchID, CreatedAt: now, SubmittedBy: s.Actor,
		Trace: s.Trace, Params: q.Params, Metadata: q.Metadata, BusinessKey: q.BusinessKey, Revision: q.Revision,
		RequiresApproval: q.RequiresApproval, SourceEventID: s.SourceEventID,
	}
}

var insertJobs = postgres.Insert("onceward.jobs", `id uuid, dispatch_id uuid, created_at timestamptz, tenant text, key text, supplier text,
	operation text, submitted_by text, fingerprint bytea,
	likeness bigint, payload bytea, trace bytea, options bytea, metadata jsonb, business_key text, revision int, alias_of uuid`)

// writeJobs inserts plainly: if another process took a key since it was read, the unique index makes this a lost race.
func (in *intake) writeJobs() error {
	if in.careful { // two batches that wait for each other's keys must take them in one order
		slices.SortFunc(in.inserts, func(a, b insert) int { return bytes.Compare(a.dispatchID[:], b.dispatchID[:]) })
	}
	columns := postgres.Columns{Expect: len(in.inserts)}
	for _, s := range in.inserts {
		r := s.Job
		columns.Row().UUID(newID(in.tx.Now, s.idTail)).UUID(s.dispatchID).Time(in.tx.Now).Text(r.Tenant).Text(s.Request.IdempotencyKey).
			Text(r.Supplier).Text(r.Operation).Text(s.Actor).Bytes(s.Fingerprint[:])
		if s.alias {
			columns.Bigint(0).Bytes(nil).Bytes(nil).Bytes(nil).JSON(nil).TextOrNull("").Int(0).UUID(r.ID)
			continue
		}
		rare, metadata, err := r.encodeTerms()
		if err != nil {
			return err
		}
		columns.Bigint(r.likeness(r.CreatedAt)).Bytes(s.Request.Payload).Bytes(encodeTrace(r.Trace)).Bytes(rare).
			JSON(metadata).TextOrNull(r.BusinessKey).Int(r.Revision).UUID(job.ID{})
	}
	in.queue(insertJobs, &columns)
	return nil
}

func (r *Record) encodeTerms() (rare, metadata []byte, err error) {
	if len(r.Metadata) > 0 {
		if metadata, err = encode(&r.Metadata); err != nil {
			return nil, nil, err
		}
	}
	rare, err = encode(&options{r.Params, r.Priority, r.RunAt, r.ExpiresAt, r.RequiresApproval, r.SourceEventID})
	return rare, metadata, err
}

// newID makes a version 7 UUID. The tail holds its variant, its place in the batch and random bits.
func newID(now time.Time, tail uint64) job.ID {
	var id job.ID
	fraction := uint64(now.UnixMicro()%1000) * 4096 / 1000
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli())<<16|0x7000|fraction)
	binary.BigEndian.PutUint64(id[8:], tail)
	return id
}

// likeness is equal for one tenant's jobs with the same content in the same hour. The hour comes first, so that the
// index grows at its end.
func (r *Record) likeness(at time.Time) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(r.Tenant))
	hash.Write(r.Fingerprint[:8])
	return at.Unix()/3600<<40 | int64(hash.Sum64()&(1<<40-1))
}
