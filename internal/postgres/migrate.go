package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/onceward/onceward/migrations"
)

const versionTable = "onceward.schema_version"

// Migrate creates or upgrades the schema and returns how many migrations it applied. Concurrent calls take turns.
func (db *DB) Migrate(ctx context.Context) (int, error) {
	// The lock belongs to a transaction on a connection of its own, since a session's lock does not survive a pooler.
	guard, err := pgx.ConnectConfig(ctx, db.pool.Config().ConnConfig)
	if err != nil {
		return 0, err
	}
	defer func() { _ = guard.Close(context.WithoutCancel(ctx)) }()
	_, err = guard.Exec(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0;
		SELECT pg_advisory_xact_lock(hashtext('onceward.migrate'), 0)`)
	if err != nil {
		return 0, err
	}
	// CREATE SCHEMA IF NOT EXISTS would need the right to create one even where it exists.
	_, err = db.pool.Exec(ctx, `DO $$ BEGIN IF to_regnamespace('onceward') IS NULL THEN CREATE SCHEMA onceward; END IF; END $$`)
	if err != nil {
		return 0, err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(db.pool), migrations.Files,
		goose.WithTableName(versionTable), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return 0, err
	}
	defer func() { _ = provider.Close() }()
	applied, err := provider.Up(ctx)
	return len(applied), err
}

// CheckSchema reports a schema that is older than this program. A newer one is fine: migrations run before a roll-out.
func (db *DB) CheckSchema(ctx context.Context) error {
	files, err := fs.Glob(migrations.Files, "*.sql")
	if err != nil {
		return err
	}
	versions, err := Query(ctx, db, pgx.RowTo[int], "SELECT coalesce(max(version_id), 0) FROM "+versionTable)
	switch state := sqlState(err); {
	case state == "42P01" || state == "3F000":
		return errors.New("the database has no onceward schema; run `onceward migrate`")
	case err != nil:
		return err
	case versions[0] < len(files):
		return fmt.Errorf("the schema is at version %d and this program needs %d; run `onceward migrate`", versions[0], len(files))
	}
	return nil
}
