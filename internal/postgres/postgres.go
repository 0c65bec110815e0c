// Package postgres opens the database and runs every write with the settings that the promise depends on.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	connectTimeout = 5 * time.Second
	defaultConns   = 8
)

// DB is a pool of connections to a database that is fit for Onceward.
type DB struct {
	pool *pgxpool.Pool
}

// Open connects, and refuses a server that could lose commits or mangle text.
func Open(ctx context.Context, url string) (*DB, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || url == "" { // the parser's error may quote the password
		return nil, errors.New("the database URL is missing or malformed; it looks like postgres://USER:PASSWORD@HOST:5432/DATABASE")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = defaultConns
	}
	if _, named := config.ConnConfig.RuntimeParams["application_name"]; !named {
		config.ConnConfig.RuntimeParams["application_name"] = "onceward"
	}
	pooled, err := inspect(ctx, config.ConnConfig)
	if err != nil {
		return nil, err
	}
	if pooled { // a named prepared statement would be missing on the pooler's next server connection
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	config.AfterConnect = acceptArrays
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	return &DB{pool}, nil
}

// inspect checks the server, and reports whether a pooler such as PgBouncer stands in front of it.
func inspect(ctx context.Context, config *pgx.ConnConfig) (pooled bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false, fmt.Errorf("cannot reach PostgreSQL: %w", err)
	}
	defer func() { _ = conn.Close(ctx) }()
	var fsync, encoding string
	var version int
	var backend uint32
	err = conn.QueryRow(ctx, `SELECT current_setting('fsync'), current_setting('server_encoding'),
		current_setting('server_version_num')::int, pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&fsync, &encoding, &version, &backend)
	switch {
	case err != nil:
		return false, fmt.Errorf("cannot query PostgreSQL: %w", err)
	case fsync != "on":
		return false, errors.New("PostgreSQL runs with fsync off, so a power cut could lose or repeat jobs; set fsync = on")
	case encoding != "UTF8":
		return false, fmt.Errorf("the database's encoding is %s; create it with ENCODING 'UTF8'", encoding)
	case version < 150000:
		return false, fmt.Errorf("PostgreSQL %d is too old; use 15 or later", version/10000)
	}
	return backend != conn.PgConn().PID(), nil
}

// Close waits for running queries and closes the connections.
func (db *DB) Close() { db.pool.Close() }

// Ping reports whether the database answers.
func (db *DB) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return db.pool.Ping(ctx)
}

// Query runs a read outside any transaction and scans each row. It is planned afresh for its arguments, which suits
// people's queries; the hot paths use Transact.
func Query[T any](ctx context.Context, db *DB, scan pgx.RowToFunc[T], sql string, args ...any) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	rows, err := db.pool.Query(ctx, sql, append([]any{pgx.QueryExecModeCacheDescribe}, args...)...)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, scan)
}
