package panel_test

import (
	"context"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/producer/client"
	"github.com/onceward/onceward/producer/outbox"
)

// panelDB is a panel's own database, with an outbox.
type panelDB struct {
	*pgxpool.Pool
	url string
	t   testing.TB
}

func newPanelDB(t testing.TB) panelDB {
	url := testenv.Database(t)
	pool, err := pgxpool.New(t.Context(), url)
	check(t, err)
	t.Cleanup(pool.Close)
	db := panelDB{pool, url, t}
	db.exec(outbox.Schema)
	return db
}

func (db panelDB) exec(sql string, args ...any) {
	db.t.Helper()
	_, err := db.Exec(db.t.Context(), sql, args...)
	check(db.t, err)
}

func (db panelDB) fill(prefix string, count int) {
	db.exec(`INSERT INTO onceward_outbox (idempotency_key, request)
		SELECT $1::text || n, format('{"supplier": "demo", "payload": {"order": "%s%s"}}', $1::text, n)::json FROM generate_series(1, $2::int) n`, prefix, count)
}

func (db panelDB) await(condition string) {
	db.t.Helper()
	testenv.Eventually(db.t, condition, func() (holds bool) {
		check(db.t, db.QueryRow(db.t.Context(), "SELECT "+condition).Scan(&holds))
		return holds
	})
}

func (db panelDB) begin() pgx.Tx {
	tx, err := db.Begin(db.t.Context())
	check(db.t, err)
	db.t.Cleanup(func() { tx.Rollback(context.Background()) })
	return tx
}

const drained = "NOT EXISTS (SELECT FROM onceward_outbox WHERE error IS NULL)"

func TestOnlyCommittedRowsAreSentHoweverLateTheyCommit(t *testing.T) {
	t.Parallel()
	s, db := openShop(t), newPanelDB(t)
	drain := s.Spawn(nil, "outbox", "--from", db.url, "--json")
	late, undone := db.begin(), db.begin()
	check(t, outbox.Add(t.Context(), late, fleet.Request("demo", "late")))
	check(t, outbox.Add(t.Context(), undone, fleet.Request("demo", "undone")))
	std := stdlib.OpenDBFromPool(db.Pool)
	defer std.Close()
	prompt, err := std.BeginTx(t.Context(), nil)
	check(t, err)
	check(t, outbox.AddSQL(t.Context(), prompt, fleet.Request("demo", "prompt")))
	check(t, prompt.Commit())
	db.await(drained)
	s.wantOrders(1)

	check(t, undone.Rollback(t.Context()))
	check(t, late.Commit(t.Context()))
	db.await(drained)
	s.wantOrders(2)
	drain.Stop()
	if tally := decode[client.Tally](t, drain.Stdout()); tally != (client.Tally{New: 2}) {
		t.Error(tally)
	}
}

func TestADrainKilledAtAnyPointGivesOneJobARow(t *testing.T) {
	t.Parallel()
	s, db := openShop(t), newPanelDB(t)
	start := func(url string) *fleet.Process { return s.Spawn(nil, "outbox", "--from", db.url, "--url", url) }

	db.fill("before-the-call-", 10)
	called := make(chan struct{})
	drain := start(s.proxy(func(http.ResponseWriter, *http.Request, relay) { close(called); <-t.Context().Done() }))
	await(t, "the call", called)
	drain.Kill()

	db.fill("before-the-answer-", 10)
	stored := make(chan struct{})
	drain = start(s.proxy(announce(stored, delayAnswer)))
	await(t, "the API's commit", stored)
	drain.Kill()

	db.fill("before-the-commit-", 10)
	db.exec(`CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
		CREATE TRIGGER hold AFTER DELETE ON onceward_outbox EXECUTE FUNCTION hold()`)
	hold := db.begin()
	_, err := hold.Exec(t.Context(), "SELECT pg_advisory_xact_lock(1)")
	check(t, err)
	drain = start(s.URL)
	db.await("EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory')")
	drain.Kill()
	check(t, hold.Rollback(t.Context()))

	db.await("count(*) = 30 FROM onceward_outbox")
	start(s.proxy(dropAnswer, badGateway))
	db.await(drained)
	s.wantOrders(30)
}

func TestRefusedRowsStayWithTheirErrorAndHoldUpNoOther(t *testing.T) {
	t.Parallel()
	s, db := openShop(t), newPanelDB(t)
	s.Submit("demo", "taken")
	causes := map[string]string{}
	for _, row := range [][3]string{
		{"taken", `{"supplier": "demo", "payload": {}}`, "content"},
		{"stranger", `{"supplier": "nobody", "payload": {}}`, "nobody"},
		{"nul", `{"supplier": "a\u0000", "payload": {}}`, "supplier"},
		{"typo", `{"supplier": "demo", "payload": {}, "prority": "high"}`, "prority"},
		{"array", `[]`, "not a body"},
		{"twice", `{"supplier": "demo", "payload": {"a": 1, "a": 2}}`, ""},
		{"two-keys", `{"idempotency_key": "x", "supplier": "demo", "payload": {}}`, "another idempotency_key"},
		{"null", `{"supplier": "demo", "payload": {}, "metadata": {"a": null}}`, "null"},
		{"cut", `{"supplier": "demo", "payload": {}, "business_key": "a\ud83d"}`, "business_key must be a string in UTF-8"},
		{"case", `{"Supplier": "demo", "payload": {}}`, "unknown field"},
		{"huge", `{"supplier": "demo", "payload": {"a": "` + strings.Repeat("x", 2<<20) + `"}}`, "over 1 MiB"},
		{"good", `{"supplier": "demo", "payload": {"z":1.10,"a":"<é>"}}`, ""},
	} {
		db.exec("INSERT INTO onceward_outbox (idempotency_key, request) VALUES ($1, $2)", row[0], row[1])
		causes[row[0]] = row[2]
	}
	once := []string{"outbox", "--once", "--from", db.url}
	s.wantOutput(1, once, "1 new, 0 repeated, 11 refused")
	var key, cause string
	rows, _ := db.Query(t.Context(), "SELECT idempotency_key, error FROM onceward_outbox")
	left, err := pgx.ForEachRow(rows, []any{&key, &cause}, func() error {
		if cause == "" || !strings.Contains(cause, causes[key]) {
			t.Errorf("%s: %q", key, cause)
		}
		return nil
	})
	if err != nil || left.RowsAffected() != 11 {
		t.Errorf("%v, %v", left, err)
	}
	s.wantOutput(0, once, "0 new, 0 repeated, 0 refused")

	db.exec(`UPDATE onceward_outbox SET request = '{"supplier": "demo", "payload": {}}', error = NULL WHERE idempotency_key = 'typo'`)
	s.wantOutput(1, []string{"outbox", "--from", db.url, "--token", "wrong"}, "0 new, 0 repeated, 0 refused", "token")
	s.wantOutput(0, once, "1 new")
	s.wantOrders(3)
	for _, request := range s.demo.Requests() {
		if strings.Contains(request.Body, `"z"`) && request.Body != `{"z":1.10,"a":"<é>"}` {
			t.Errorf("the supplier got %s", request.Body)
		}
	}

	db.exec("DROP TABLE onceward_outbox")
	s.wantOutput(1, []string{"outbox", "--from", db.url}, "add --create-table")
	s.wantOutput(0, append(once, "--create-table"), "0 new")
}

func TestDrainsShareATableAndOutliveTheirConnections(t *testing.T) {
	t.Parallel()
	s, db := idleShop(t, ""), newPanelDB(t)
	const rows = 2*client.FullBatch + 500 // a drain holds two portions
	db.fill("order-", rows)
	stored := make(chan struct{})
	stuck := s.Spawn(nil, "outbox", "--from", db.url, "--url", s.proxy(announce(stored, delayAnswer)))
	await(t, "the first drain's call", stored)
	stuck.Signal(syscall.SIGSTOP)
	if other := decode[client.Tally](t, s.MustRun("outbox", "--once", "--json", "--from", db.url)); other.New < 500 || other.Repeated > 0 {
		t.Errorf("beside a frozen drain: %v", other)
	}
	stuck.Kill()

	s.Spawn([]string{"PGAPPNAME=drain"}, "outbox", "--from", db.url)
	db.await(drained)
	db.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'drain'")
	db.fill("later-", 1)
	db.await(drained)
	if jobs := len(s.Jobs()); jobs != rows+1 {
		t.Errorf("%d jobs", jobs)
	}
}
