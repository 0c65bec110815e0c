package campaign

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/local"
	"github.com/onceward/onceward/internal/testenv"
)

// database is the campaign's own PostgreSQL. The fleet reaches it through the proxy.
type database struct {
	t       *testing.T
	options local.PostgresOptions
	server  *local.Postgres
	url     string
	proxy   *testenv.PostgresProxy
}

func startDatabase(t *testing.T) *database {
	d := &database{t: t, options: local.PostgresOptions{Dir: t.TempDir(), Port: quietPort(t), Settings: map[string]string{
		"max_connections": "200", "shared_buffers": "512MB",
		"autovacuum_naptime": "3s", // The server seldom lives for the default minute.
	}}}
	d.start()
	t.Cleanup(func() { check(t, d.server.Kill()) })
	d.url = d.server.URL()
	d.proxy = testenv.ProxyPostgres(t, d.url)
	return d
}

func (d *database) start() {
	server, err := local.StartPostgres(d.t.Context(), d.options)
	check(d.t, err)
	d.server = server
}

// prepare adds a switch that fails writes as a full disk does: unlike a read-only server, it still grants row locks.
func (d *database) prepare() {
	d.exec(`CREATE TABLE disk_full ();
		CREATE FUNCTION refuse_when_full() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF EXISTS (SELECT FROM disk_full) THEN RAISE disk_full; END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER refuse_when_full BEFORE INSERT OR UPDATE ON onceward.inbox EXECUTE FUNCTION refuse_when_full()`)
}

func (d *database) exec(statements ...string) {
	conn, err := pgx.Connect(d.t.Context(), d.url+"&default_transaction_read_only=off")
	check(d.t, err)
	defer conn.Close(d.t.Context())
	for _, sql := range statements {
		_, err = conn.Exec(d.t.Context(), sql)
		check(d.t, err)
	}
}

// query reads rows into structs, by position. The server must be up.
func query[Row any](d *database, sql string) []Row {
	conn, err := pgx.Connect(d.t.Context(), d.url)
	check(d.t, err)
	defer conn.Close(d.t.Context())
	rows, _ := conn.Query(d.t.Context(), sql) // CollectRows returns its error.
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
	check(d.t, err)
	return found
}

func (d *database) crash() {
	check(d.t, d.server.Kill())
	d.start()
}

// dropCommitAnswers drops one answer, then two in a row and so on, which also hits the repeats of a transaction.
func (d *database) dropCommitAnswers() {
	for n := 1; n <= 6; n++ {
		wanted := d.proxy.Dropped() + n
		d.proxy.DropCommitAnswers(n)
		testenv.Eventually(d.t, "commits to drop the answers of", func() bool { return d.proxy.Dropped() >= wanted })
		time.Sleep(50 * time.Millisecond)
	}
}

func (d *database) turnReadOnly() {
	d.exec("ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")
	time.Sleep(outage)
	d.exec("ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()")
}

func (d *database) fillDisk() {
	d.exec("INSERT INTO disk_full DEFAULT VALUES")
	time.Sleep(outage)
	d.exec("DELETE FROM disk_full")
}
