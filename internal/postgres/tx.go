package postgres

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Timeout bounds one transaction or query, waiting for a connection included.
const Timeout = 15 * time.Second

// settings are local to each transaction, so they hold behind a pooler too.
//   - A commit waits for the disk and for any synchronous standby, whatever the server's default.
//   - A frozen process cannot hold its locks for long.
//   - Statements are planned once, and by index even if the table was empty then.
const settings = `SELECT
	set_config('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true),
	set_config('idle_in_transaction_session_timeout', '2s', true), set_config('lock_timeout', $1, true),
	set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true)`

// endStalled frees the locks of an Onceward process that froze or was cut off in the middle of a message. PostgreSQL does
// not count such a session as idle, and would wait hours for it. To its process this is one more unconfirmed commit.
const endStalled = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE datname = current_database() AND usename = session_user AND application_name = current_setting('application_name')
		AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite') AND state_change < now() - interval '5 seconds'`

const lockTimeout = "55P03"

// Patience is how long a transaction waits for a lock before it counts as having lost a race.
type Patience string

// The patiences.
const (
	Hasty   Patience = "100ms" // for a first try that takes locks in any order: shorter than deadlock detection
	Patient Patience = "3s"
)

// Tx is a READ COMMITTED transaction whose statements travel together: they are queued, and sent by Flush or the commit.
type Tx struct {
	// Now is the database's clock at the end of the latest Flush, and Flushed the local clock just before it began.
	Now, Flushed time.Time

	ctx   context.Context
	conn  *pgxpool.Conn
	queue *pgx.Batch
}

// Transact runs work and commits what it queued. After an error that is not a LostRace or work's own, the commit may
// or may not have happened.
func (db *DB) Transact(ctx context.Context, patience Patience, work func(*Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := db.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // which closes a connection that is still in a transaction
	tx := &Tx{ctx: ctx, conn: conn, queue: &pgx.Batch{}}
	tx.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	tx.Queue(settings, string(patience))
	if err = work(tx); err == nil {
		tx.Queue("COMMIT")
		err = tx.send()
	}
	if server := conn.Conn().PgConn(); server.IsClosed() {
		db.pool.Reset() // whatever broke this connection probably broke the idle ones
	} else if server.TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK")
	}
	if patience == Patient && sqlState(err) == lockTimeout {
		_, _ = conn.Exec(ctx, endStalled) // the next lock timeout tries again
	}
	return err
}

// Queue adds a statement. Callbacks set on the result run when it is sent; act on their rows only after the commit.
func (tx *Tx) Queue(sql string, args ...any) *pgx.QueuedQuery { return tx.queue.Queue(sql, args...) }

// Each queues a query, and calls scan for each of its rows when it is sent.
func (tx *Tx) Each(scan func(pgx.Rows) error, sql string, args ...any) {
	tx.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := scan(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

// Flush sends the queued statements in one round trip and reads the clock.
func (tx *Tx) Flush() error {
	tx.Queue("SELECT clock_timestamp()").QueryRow(func(row pgx.Row) error { return row.Scan(&tx.Now) })
	tx.Flushed = time.Now()
	err := tx.send()
	tx.Now = tx.Now.UTC()
	return err
}

func (tx *Tx) send() error {
	queue := tx.queue
	tx.queue = &pgx.Batch{}
	return tx.conn.SendBatch(tx.ctx, queue).Close()
}

// ErrLostRace is for work that sees by itself that another transaction came first.
var ErrLostRace = errors.New("another transaction came first")

// LostRace reports whether another transaction came first. Nothing was committed, and reading again will help.
func LostRace(err error) bool {
	switch sqlState(err) {
	case "40001", "40P01", "23505", lockTimeout: // serialization failure, deadlock, unique violation
		return true
	}
	return errors.Is(err, ErrLostRace)
}

// BadData reports whether the database refused a value, so that the same write can never succeed.
func BadData(err error) bool {
	state := sqlState(err)
	return strings.HasPrefix(state, "22") || strings.HasPrefix(state, "54") || state == "23514" || state == "23502"
}

func sqlState(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}
