// Package outbox lets a panel commit a job in the same transaction as its own order, in its own PostgreSQL.
// A Drain then hands the committed jobs to Onceward.
package outbox

import (
	"context"
	"database/sql"
	_ "embed"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/propagation"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/producer/client"
)

// Schema creates the table onceward_outbox in the first schema of the search path. It is safe to repeat.
//
//go:embed table.sql
var Schema string

const insertRow = `INSERT INTO onceward_outbox (idempotency_key, request) VALUES ($1, $2)`

// Add puts a job in the outbox. It is submitted if, and only if, the transaction commits.
// A request that could never be sent intact gets a *job.Error, and leaves the transaction usable.
func Add(ctx context.Context, tx pgx.Tx, request job.Request) error {
	body, err := marshal(ctx, request)
	if err == nil {
		_, err = tx.Exec(ctx, insertRow, request.IdempotencyKey, body)
	}
	return err
}

// AddSQL is Add for database/sql.
func AddSQL(ctx context.Context, tx *sql.Tx, request job.Request) error {
	body, err := marshal(ctx, request)
	if err == nil {
		_, err = tx.ExecContext(ctx, insertRow, request.IdempotencyKey, body)
	}
	return err
}

func marshal(ctx context.Context, request job.Request) (string, error) {
	if request.Traceparent == "" {
		trace := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, trace)
		request.Traceparent = trace.Get("traceparent")
	}
	body, err := client.Marshal(request)
	return string(body), err
}
