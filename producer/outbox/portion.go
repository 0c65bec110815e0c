package outbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/jobjson"
	"github.com/onceward/onceward/producer/client"
)

// A drain keeps no position in the table, so a row that commits late is simply there for a later portion.
const (
	// The timeout frees the rows of a drain that froze or lost its network. A cursor locks only the rows it fetches.
	beginPortion = `BEGIN ISOLATION LEVEL READ COMMITTED;
		SET LOCAL idle_in_transaction_session_timeout = '2min';
		DECLARE waiting CURSOR FOR
			SELECT id, idempotency_key, CASE WHEN octet_length(request::text) <= 1048576 THEN request::text END
			FROM onceward_outbox WHERE error IS NULL ORDER BY id FOR UPDATE SKIP LOCKED`
	fetchRows  = `FETCH 250 FROM waiting`
	settleRows = `WITH taken AS (DELETE FROM onceward_outbox WHERE id = ANY($1))
		UPDATE onceward_outbox SET error = refused.error
		FROM unnest($2::bigint[], $3::text[]) AS refused (id, error) WHERE onceward_outbox.id = refused.id`

	holdFor = 90 * time.Second // longer than a client tries by default, shorter than the database waits
	// unprepared statements are planned for the table's size of the moment, and pass through any PgBouncer.
	unprepared = pgx.QueryExecModeExec
)

// portion is some rows, locked by a transaction of their own.
type portion struct {
	tx       pgx.Tx
	deadline time.Time
	ids      []int64 // of requests
	requests []job.Request

	results        []job.Result // of requests
	taken, refused []int64
	causes         []string // of refused
}

// lock returns the oldest rows that no drain holds, or nil if there are none.
func (d *Drain) lock(ctx context.Context) (*portion, error) {
	p := &portion{deadline: time.Now().Add(holdFor)}
	ctx, cancel := context.WithDeadline(ctx, p.deadline)
	defer cancel()
	var err error
	if p.tx, err = d.Pool.BeginTx(ctx, pgx.TxOptions{BeginQuery: beginPortion}); sqlState(err) == unknownTable {
		return nil, ErrNoTable
	} else if err != nil {
		return nil, err
	}
	if err := p.fetch(ctx); err != nil || len(p.ids)+len(p.refused) == 0 {
		p.tx.Rollback(ctx)
		return nil, err
	}
	return p, nil
}

// submit hands the rows over. After an error some of them may have no verdict.
func (d *Drain) submit(ctx context.Context, p *portion) (err error) {
	ctx, cancel := context.WithDeadline(ctx, p.deadline)
	defer cancel()
	p.results, err = d.Client.SubmitBulk(ctx, p.requests)
	return err
}

// settle ends the rows' transaction, and adds those that have a verdict to the tally.
func (d *Drain) settle(ctx context.Context, p *portion, tally *client.Tally) error {
	ctx, cancel := context.WithDeadline(ctx, p.deadline)
	defer cancel()
	defer p.tx.Rollback(ctx)
	settled := *tally
	settled.Refused += len(p.refused)
	for i, result := range p.results {
		settled.Add(result)
		if result.Error == nil {
			p.taken = append(p.taken, p.ids[i])
		} else if result.Error.Code != job.Unavailable {
			p.refuse(p.ids[i], result.Error)
		}
	}
	if settled == *tally {
		return nil
	}
	if _, err := p.tx.Exec(ctx, settleRows, unprepared, p.taken, p.refused, p.causes); err != nil {
		return err
	}
	if err := p.tx.Commit(ctx); err != nil {
		return err
	}
	if *tally = settled; len(p.refused) > 0 {
		d.log().WarnContext(ctx, "refused rows stay in onceward_outbox with their error",
			"rows", len(p.refused), "first_id", p.refused[0], "first_error", p.causes[0])
	}
	return nil
}

func (p *portion) fetch(ctx context.Context) error {
	var id int64
	var key string
	var body []byte
	for size := 0; len(p.ids)+len(p.refused) < client.FullBatch && size < client.FullBatchBytes; {
		rows, _ := p.tx.Query(ctx, fetchRows, unprepared) // ForEachRow reports the error
		fetched, err := pgx.ForEachRow(rows, []any{&id, &key, &body}, func() error {
			size += len(body)
			if request, err := decode(key, body); err != nil {
				p.refuse(id, err)
			} else {
				p.ids, p.requests = append(p.ids, id), append(p.requests, request)
			}
			return nil
		})
		if err != nil || fetched.RowsAffected() == 0 {
			return err
		}
	}
	return nil
}

func (p *portion) refuse(id int64, cause error) {
	// A NUL, which no text column takes, would fail this portion and every later one.
	p.refused, p.causes = append(p.refused, id), append(p.causes, strings.ReplaceAll(cause.Error(), "\x00", `\u0000`))
}

func decode(key string, body []byte) (request job.Request, err error) {
	switch err := jobjson.ReadRequest(body, &request); {
	case body == nil:
		return request, fmt.Errorf("the request is over 1 MiB; a payload is at most %d bytes", job.MaxPayloadBytes)
	case !utf8.Valid(body):
		return request, errors.New("the request is not UTF-8: add client_encoding=UTF8 to the drain's database URL")
	case err != nil:
		return request, fmt.Errorf("the request is not a body for POST /v1/jobs: %w", err)
	case request.IdempotencyKey != "" && request.IdempotencyKey != key:
		return request, errors.New("the request names another idempotency_key than its row")
	}
	request.IdempotencyKey = key
	return request, nil
}
