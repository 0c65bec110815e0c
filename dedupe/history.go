package dedupe

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

const (
	maxHistory       = 1000 // the latest events that are read
	maxLookalikes    = 1000 // that are counted
	namedLookalikes  = 10
	lookalikesWithin = time.Hour
)

// Get returns a job with its payload and receipt.
func (l *Ledger) Get(ctx context.Context, scope Scope, id job.ID) (*job.Job, error) {
	r, receipt, err := l.get(ctx, scope, id, "j.payload")
	if err != nil {
		return nil, err
	}
	view := r.View()
	view.Payload, view.Receipt = r.Payload, receipt
	return view, nil
}

func (l *Ledger) get(ctx context.Context, scope Scope, id job.ID, payload string) (*Record, *job.Receipt, error) {
	var status int
	var answer []byte
	records, err := postgres.Query(ctx, l.db, newScanner(&status, &answer).scan, `SELECT `+recordColumns+payload+`, coalesce(h.status, 0), h.answer
		FROM onceward.jobs j JOIN onceward.inbox i ON i.id = j.id LEFT JOIN (
			SELECT status, answer FROM onceward.history WHERE job_id = $1 AND answer IS NOT NULL ORDER BY position DESC LIMIT 1) h ON true
		WHERE j.id = $1`, [16]byte(id))
	if err != nil {
		return nil, nil, err
	}
	if len(records) == 0 || !scope.Sees(records[0].Tenant) {
		return nil, nil, errNoJob
	}
	return records[0], receiptOf(status, answer), nil
}

func receiptOf(status int, answer []byte) *job.Receipt {
	if answer == nil {
		return nil
	}
	return &job.Receipt{Status: status, Body: string(answer)}
}

// History returns a job's story. The answers in it are not redacted.
func (l *Ledger) History(ctx context.Context, scope Scope, id job.ID) (job.History, error) {
	r, _, err := l.get(ctx, scope, id, "NULL::bytea")
	if err != nil {
		return job.History{}, err
	}
	events, err := postgres.Query(ctx, l.db, scanEvent, `SELECT at, kind, actor, state, detail, attempt, started_at, basis, outcome, status, answer
		FROM onceward.history WHERE job_id = $1 AND position < $2 ORDER BY position DESC LIMIT $3`,
		[16]byte(id), (r.Version+1)*eventsPerWrite, maxHistory)
	if err != nil {
		return job.History{}, err
	}
	events = append(events, job.Event{At: r.CreatedAt, Kind: job.KindSubmitted, Actor: r.SubmittedBy})
	slices.Reverse(events)
	if r.Attempt != nil {
		inFlight := r.Attempt.Event(job.KindAttempt, job.Answer{})
		inFlight.At, inFlight.State = r.Attempt.StartedAt, r.State
		events = append(events, inFlight)
	}
	duplicates, err := postgres.Query(ctx, l.db, func(row pgx.CollectableRow) (d job.Duplicate, err error) {
		err = row.Scan(&d.Cause, &d.Count, &d.FirstAt, &d.LastAt, &d.LastBy)
		d.FirstAt, d.LastAt = d.FirstAt.UTC(), d.LastAt.UTC()
		return d, err
	}, "SELECT cause, count, first_at, last_at, last_by FROM onceward.duplicates WHERE job_id = $1 ORDER BY first_at", [16]byte(id))
	if err != nil {
		return job.History{}, err
	}
	lookalikes, err := l.lookalikes(ctx, r)
	if lookalikes.Count > 0 {
		duplicates = append(duplicates, lookalikes)
		traceObservation(Observation{Job: r, Duplicate: job.Lookalike}) // only reading finds them
	}
	return job.History{Events: events, Duplicates: duplicates}, err
}

func scanEvent(row pgx.CollectableRow) (e job.Event, err error) {
	var startedAt pgtype.Timestamptz
	var status int
	var answer []byte
	err = row.Scan(&e.At, &e.Kind, &e.Actor, &e.State, &e.Detail, &e.Attempt, &startedAt, &e.AllowedBy, &e.Outcome, &status, &answer)
	e.At, e.StartedAt, e.Answer = e.At.UTC(), timeOf(startedAt), receiptOf(status, answer)
	if e.Attempt > 0 {
		e.Worker = e.Actor
	}
	return e, err
}

func (l *Ledger) lookalikes(ctx context.Context, r *Record) (job.Duplicate, error) {
	from, to := r.CreatedAt.Add(-lookalikesWithin), r.CreatedAt.Add(lookalikesWithin)
	type other struct {
		ID [16]byte
		At time.Time
		By string
	}
	others, err := postgres.Query(ctx, l.db, pgx.RowToStructByPos[other], `SELECT * FROM (
			SELECT id, created_at, submitted_by FROM onceward.jobs
			WHERE likeness = ANY ($1) AND tenant = $2 AND fingerprint = $3 AND created_at BETWEEN $4 AND $5 AND id <> $6 LIMIT $7
		) found ORDER BY id`,
		[]int64{r.likeness(from), r.likeness(r.CreatedAt), r.likeness(to)}, r.Tenant, r.Fingerprint[:], from, to, [16]byte(r.ID), maxLookalikes)
	if len(others) == 0 {
		return job.Duplicate{}, err
	}
	last := others[len(others)-1]
	found := job.Duplicate{Cause: job.Lookalike, Count: int64(len(others)), FirstAt: others[0].At.UTC(), LastAt: last.At.UTC(), LastBy: last.By}
	for _, o := range others[:min(len(others), namedLookalikes)] {
		found.Jobs = append(found.Jobs, o.ID)
	}
	return found, nil
}
