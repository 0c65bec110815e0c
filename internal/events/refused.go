package events

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/internal/postgres"
)

// Refused events are listed for this long, and at most this many of a source's are kept.
const (
	keepRefusedFor = 30 * 24 * time.Hour
	maxRefused     = 1000
)

// Refusal says why an event did not start a job.
type Refusal struct {
	Job   string `json:"job,omitzero"` // its name under the source's jobs; empty if the event as a whole is unusable
	Cause string `json:"cause"`
}

// Refused is one refusal of one verified event.
type Refused struct {
	ReceivedAt time.Time `json:"received_at"`
	Tenant     string    `json:"tenant"`
	Source     string    `json:"source"`
	EventID    string    `json:"event_id"`
	Refusal
}

// ListRefused returns a scope's latest refusals, newest first.
func ListRefused(ctx context.Context, db *postgres.DB, scope dedupe.Scope) ([]Refused, error) {
	return postgres.Query(ctx, db, func(row pgx.CollectableRow) (r Refused, err error) {
		err = row.Scan(&r.ReceivedAt, &r.Tenant, &r.Source, &r.EventID, &r.Refusal)
		r.ReceivedAt = r.ReceivedAt.UTC()
		return r, err
	}, `SELECT received_at, tenant, source, event_id, refusal FROM onceward.events, jsonb_array_elements(refusals) refusal
		WHERE refusals IS NOT NULL AND received_at > now() - $3::interval AND ($1 OR tenant = $2) ORDER BY received_at DESC LIMIT $4`,
		scope.AllTenants, scope.Tenant, keepRefusedFor, maxRefused)
}

// pruneJobless bounds what a source's events leave behind when they start nothing. Each new one makes room for itself.
func pruneJobless(tx *postgres.Tx, id identity) {
	tx.Queue(`DELETE FROM onceward.events WHERE ctid = ANY (ARRAY(
		SELECT ctid FROM onceward.events WHERE tenant = $1 AND source = $2 AND started IS NULL AND received_at <= greatest(now() - $3::interval, (
			SELECT received_at FROM onceward.events WHERE tenant = $1 AND source = $2 AND started IS NULL
			ORDER BY received_at DESC OFFSET $4 LIMIT 1))
		FOR UPDATE SKIP LOCKED))`, id.tenant, id.source, keepRefusedFor, maxRefused)
}
