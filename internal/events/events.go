// Package events turns a source's verified events into jobs, once.
//
// The jobs that the first delivery asks for are stored before they are submitted, and every later delivery finishes or
// repeats those, whatever its own bytes or today's configuration would ask for. Only an event that started no job is
// judged afresh, so that its sender can deliver it again once the configuration is mended.
package events

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/hooks"
	"github.com/onceward/onceward/internal/postgres"
	"github.com/onceward/onceward/producer"
)

// Intake stores events and submits their jobs. It is safe for concurrent use, by any number of processes.
type Intake struct {
	Ledger   *dedupe.Ledger
	Producer *producer.Producer
}

// Outcome is what an event did. It is the same for a repeat.
type Outcome struct {
	EventID  string    `json:"event_id"`
	Jobs     []Started `json:"jobs"`
	Refusals []Refusal `json:"refused"`
}

// Started is a job that an event started, or found under its business key.
type Started struct {
	Job            string          `json:"job"` // its name under the source's jobs
	ID             job.ID          `json:"id"`
	IdempotencyKey string          `json:"idempotency_key"`
	Fingerprint    job.Fingerprint `json:"fingerprint"`
}

type identity struct{ tenant, source, event string }

func (id identity) caller() producer.Caller {
	return producer.Caller{Tenant: id.tenant, Name: id.source, SourceEventID: id.event}
}

const thisEvent = "tenant = $1 AND source = $2 AND event_id = $3"

// Receive returns once the event and its jobs are durable. After an error the sender must deliver it again.
func (in Intake) Receive(ctx context.Context, tenant, source string, event hooks.Event) (Outcome, error) {
	id, outcome := identity{tenant, source, event.ID}, Outcome{EventID: event.ID}
	if event.Err != nil {
		event.Jobs = []hooks.EventJob{{Err: event.Err}}
	}
	plan, err := in.store(ctx, id, event.Jobs, &outcome)
	switch {
	case err != nil:
	case len(outcome.Jobs) > 0:
		err = in.countRepeat(ctx, id, outcome.Jobs)
	case len(plan) > 0:
		if outcome, err = in.submit(ctx, id, plan); err == nil {
			err = in.finish(ctx, id, outcome)
		}
	}
	return outcome, err
}

// store keeps this delivery's plan unless an earlier one stands, and returns what stands: a plan, or else an outcome.
// A plan is stored as gob, which keeps a payload's bytes as they are.
func (in Intake) store(ctx context.Context, id identity, wanted []hooks.EventJob, outcome *Outcome) (plan []hooks.EventJob, err error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(wanted); err != nil {
		return nil, err
	}
	var stored []byte
	err = in.Ledger.DB().Transact(ctx, postgres.Patient, func(tx *postgres.Tx) error {
		if len(wanted) > 0 {
			tx.Queue(`INSERT INTO onceward.events AS e (tenant, source, event_id, plan, received_at) VALUES ($1, $2, $3, $4, now())
				ON CONFLICT (tenant, source, event_id) DO UPDATE SET plan = excluded.plan, received_at = excluded.received_at
				WHERE e.plan IS NULL AND e.started IS NULL`, id.tenant, id.source, id.event, encoded.Bytes())
		}
		tx.Each(func(rows pgx.Rows) error { return rows.Scan(&stored, &outcome.Jobs, &outcome.Refusals) },
			"SELECT plan, started, refusals FROM onceward.events WHERE "+thisEvent, id.tenant, id.source, id.event)
		return nil
	})
	if err == nil && stored != nil && gob.NewDecoder(bytes.NewReader(stored)).Decode(&plan) != nil {
		err = errors.New("a row of onceward.events has a plan that cannot be read")
	}
	return plan, err
}

func (in Intake) submit(ctx context.Context, id identity, plan []hooks.EventJob) (Outcome, error) {
	outcome := Outcome{EventID: id.event}
	var names []string
	var requests []job.Request
	for _, planned := range plan {
		if planned.Err != nil {
			outcome.Refusals = append(outcome.Refusals, Refusal{planned.Name, planned.Err.Detail})
		} else {
			names, requests = append(names, planned.Name), append(requests, planned.Request)
		}
	}
	results, err := in.Producer.Submit(ctx, id.caller(), requests)
	for i, result := range results {
		if result.Error != nil {
			outcome.Refusals = append(outcome.Refusals, Refusal{names[i], result.Error.Detail})
		} else {
			outcome.Jobs = append(outcome.Jobs, Started{names[i], result.Job.ID, requests[i].IdempotencyKey, result.Job.Fingerprint})
		}
	}
	return outcome, err
}

// finish puts the outcome in the plan's place, so that no payload outlives its job's retention here.
func (in Intake) finish(ctx context.Context, id identity, outcome Outcome) error {
	return in.Ledger.DB().Transact(ctx, postgres.Patient, func(tx *postgres.Tx) error {
		tx.Queue("UPDATE onceward.events SET plan = NULL, started = $4, refusals = $5 WHERE started IS NULL AND "+thisEvent,
			id.tenant, id.source, id.event, outcome.Jobs, outcome.Refusals)
		if len(outcome.Jobs) == 0 {
			pruneJobless(tx, id)
		}
		return nil
	})
}

var errOnlyRepeats = job.NotFound.Errorf("a repeated event starts no job")

// countRepeat replays each job's key and fingerprint, which the ledger counts as the event's redelivery.
func (in Intake) countRepeat(ctx context.Context, id identity, jobs []Started) error {
	repeats := make([]*dedupe.Submission, len(jobs))
	for i, started := range jobs {
		repeats[i] = &dedupe.Submission{
			Tenant: id.tenant, Actor: id.source, SourceEventID: id.event, Refusal: errOnlyRepeats,
			Request: &job.Request{IdempotencyKey: started.IdempotencyKey}, Fingerprint: started.Fingerprint,
		}
	}
	return in.Ledger.Accept(ctx, repeats)
}
