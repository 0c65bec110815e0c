package testenv

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/local"
)

var (
	postgres  *local.Postgres // Nil until a test needs it.
	databases atomic.Int64
)

var startPostgres = sync.OnceValue(func() (err error) {
	postgres, err = local.StartPostgres(context.Background(), local.PostgresOptions{
		Dir:      filepath.Join(scratch, "postgres"),
		Settings: map[string]string{"max_connections": "500"},
	})
	return err
})

func stopPostgres() error {
	if postgres == nil {
		return nil
	}
	return postgres.Kill() // The data is about to be deleted, so a checkpoint would be wasted.
}

// Database returns the URL of a new, empty database that is private to the test and dropped after it.
func Database(t testing.TB) string {
	t.Helper()
	u, err := url.Parse(sharedPostgres(t).URL())
	if err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprintf("test_%d", databases.Add(1))
	if err := administer("CREATE DATABASE " + name + " TEMPLATE template0"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := administer("DROP DATABASE IF EXISTS " + name + " WITH (FORCE)"); err != nil {
			t.Error(err)
		}
	})
	u.Path = "/" + name
	return u.String()
}

// PostgresBinary returns the path of a program, such as "pg_dump", that matches the server behind Database.
func PostgresBinary(t testing.TB, name string) string {
	t.Helper()
	return sharedPostgres(t).Binary(name)
}

func sharedPostgres(t testing.TB) *local.Postgres {
	t.Helper()
	requireMain(t)
	if err := startPostgres(); err != nil {
		t.Fatal(err)
	}
	return postgres
}

func administer(sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, postgres.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := conn.Exec(ctx, sql).Close(); err != nil {
		return fmt.Errorf("%s: %w", sql, err)
	}
	return nil
}
