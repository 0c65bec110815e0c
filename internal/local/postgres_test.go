package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that says %q", err, text)
	}
}

func waitFor(t *testing.T, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !cond(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for: " + what)
		}
	}
}

func runPostgres(t *testing.T, opts PostgresOptions) *Postgres {
	t.Helper()
	p, err := StartPostgres(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { must(t, p.Stop()) })
	return p
}

// wantValue runs sql and checks the first value of its last statement.
func wantValue(t *testing.T, databaseURL, sql, want string) {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), databaseURL)
	must(t, err)
	defer conn.Close(t.Context())
	results, err := conn.Exec(t.Context(), sql).ReadAll()
	must(t, err)
	if got := string(results[len(results)-1].Rows[0][0]); got != want {
		t.Fatalf("%s: got %q, want %q", sql, got, want)
	}
}

func TestPostgresKeepsDataThroughStopAndCrash(t *testing.T) {
	t.Parallel()
	opts := PostgresOptions{Dir: t.TempDir()}
	p := runPostgres(t, opts)
	opts.Port = p.Port()
	address := p.URL()
	wantValue(t, address, "CREATE TABLE kept (n int); INSERT INTO kept VALUES (1) RETURNING n", "1")

	restart := func(stop func() error, wantRecovery bool) {
		must(t, stop())
		p = runPostgres(t, opts)
		log, err := os.ReadFile(filepath.Join(opts.Dir, "postgres.log"))
		must(t, err)
		if strings.Contains(string(log), "automatic recovery") != wantRecovery {
			t.Fatalf("want recovery: %t, but the log says:\n%s", wantRecovery, log)
		}
	}
	restart(p.Stop, false)
	wantValue(t, address, "INSERT INTO kept VALUES (2) RETURNING n", "2")
	restart(p.Kill, true)
	wantValue(t, address, "SELECT sum(n) FROM kept", "3")
}

func TestPostgresIsPrivateAndDurable(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := runPostgres(t, PostgresOptions{Dir: dir, Settings: map[string]string{"max_connections": "23"}})
	for setting, want := range map[string]string{
		"max_connections": "23", "listen_addresses": "127.0.0.1", "unix_socket_directories": "",
		"server_encoding": "UTF8", "fsync": "on", "synchronous_commit": "on", "full_page_writes": "on",
	} {
		wantValue(t, p.URL(), "SHOW "+setting, want)
	}

	_, err := pgconn.Connect(t.Context(), strings.Replace(p.URL(), p.password, "wrong", 1))
	wantError(t, err, "password authentication failed")
	info, err := os.Stat(filepath.Join(dir, passwordFile))
	must(t, err)
	if info.Mode().Perm() != 0o600 {
		t.Errorf("the password file has mode %s", info.Mode())
	}
	if out, err := exec.Command(p.Binary("pg_dump"), p.URL()).CombinedOutput(); err != nil {
		t.Errorf("pg_dump: %v: %s", err, out)
	}
}

func TestPostgresRunsBelowAPrivateFolder(t *testing.T) {
	private := filepath.Join(t.TempDir(), `it's "private" $HOME [é]`)
	must(t, os.Mkdir(private, 0o700))
	t.Chdir(private)
	t.Setenv("PGDATESTYLE", "German")

	p := runPostgres(t, PostgresOptions{Dir: "my data"})
	must(t, os.Unsetenv("PGDATESTYLE"))
	wantValue(t, p.URL(), "CHECKPOINT; SHOW DateStyle", "ISO, MDY")
	info, err := os.Stat(private)
	must(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("the parent folder's mode became %s", info.Mode())
	}
}

func TestPostgresOpensACopyOfItsFolder(t *testing.T) {
	t.Parallel()
	original, copied := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	p := runPostgres(t, PostgresOptions{Dir: original})
	wantValue(t, p.URL(), "CREATE TABLE kept AS SELECT 7 n; TABLE kept", "7")
	must(t, p.Stop())
	must(t, exec.Command("cp", "-R", original, copied).Run())
	wantValue(t, runPostgres(t, PostgresOptions{Dir: copied}).URL(), "TABLE kept", "7")
}

func TestPostgresStartsAfterACancelledInitdb(t *testing.T) {
	t.Parallel()
	opts := PostgresOptions{Dir: t.TempDir()}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() {
		_, err := StartPostgres(ctx, opts)
		result <- err
	}()
	waitForInitdb(t, opts.Dir)
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want a cancellation", err)
	}
	wantValue(t, runPostgres(t, opts).URL(), "SELECT 1", "1")
}

func waitForInitdb(t *testing.T, dir string) {
	t.Helper()
	waitFor(t, "initdb to begin", func() bool {
		files, _ := filepath.Glob(filepath.Join(dir, stagingPrefix+"*", "PG_VERSION"))
		return len(files) > 0
	})
}

func TestPostgresNamesTheCauseOfAFailedStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start := func(opts PostgresOptions) error {
		opts.Dir = dir
		_, err := StartPostgres(t.Context(), opts)
		return err
	}
	port := takenPort(t)
	wantError(t, start(PostgresOptions{Port: port}), fmt.Sprint("cannot listen on the port ", port))
	wantError(t, start(PostgresOptions{Settings: map[string]string{"no_such_setting": "1"}}), "no_such_setting")

	p := runPostgres(t, PostgresOptions{Dir: dir})
	wantError(t, start(PostgresOptions{}), "in use")
	must(t, p.Stop())

	must(t, os.Remove(filepath.Join(dir, passwordFile)))
	wantError(t, start(PostgresOptions{}), "without its password")

	must(t, os.WriteFile(filepath.Join(dir, dataFolder, "PG_VERSION"), []byte("13\n"), 0o600))
	wantError(t, start(PostgresOptions{}), "written by PostgreSQL 13")
}

func takenPort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().(*net.TCPAddr).Port
}

func listening(t *testing.T, serverURL string) bool {
	t.Helper()
	u, err := url.Parse(serverURL)
	must(t, err)
	conn, err := net.Dial("tcp", u.Host)
	if err == nil {
		conn.Close()
	}
	return err == nil
}
