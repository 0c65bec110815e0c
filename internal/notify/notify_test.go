package notify

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/onceward/onceward/internal/postgres"
	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var secrets = []string{secret("the old secret of the tests"), secret("the new secret of the tests")}

func secret(text string) string { return "whsec_" + base64.StdEncoding.EncodeToString([]byte(text)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type table struct {
	t  testing.TB
	db *postgres.DB
}

func newTable(t testing.TB) table {
	db := must(postgres.Open(t.Context(), testenv.Database(t)))
	t.Cleanup(db.Close)
	must(db.Migrate(t.Context()))
	return table{t, db}
}

func (tb table) sql(query string, args ...any) []int {
	return must(postgres.Query(tb.t.Context(), tb.db, pgx.RowTo[int], query, args...))
}

func (tb table) add(tenant string, n int) {
	tb.sql(`INSERT INTO onceward.notifications (job_id, version, tenant, body, created_at, due_at)
		SELECT gen_random_uuid(), 2, $1, convert_to('{"n":' || n || '}', 'UTF8'), now(), now() FROM generate_series(1, $2) n`, tenant, n)
}

func (tb table) count(where string) int {
	return tb.sql("SELECT count(*) FROM onceward.notifications WHERE " + where)[0]
}

func (tb table) awaitNone(where string) {
	tb.t.Helper()
	testenv.Eventually(tb.t, "no row with "+where, func() bool { return tb.count(where) == 0 })
}

func (tb table) run(targets map[string]Target) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- Run(ctx, tb.db, targets) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			tb.t.Error(err)
		}
	})
	tb.t.Cleanup(stop)
	return stop
}

// panel verifies each call with every secret, and answers with its status; with none it hangs.
type panel struct {
	Target
	status, calls atomic.Int64
	received      sync.Map // message IDs
}

func newPanel(t testing.TB, status int64) *panel {
	p := &panel{}
	p.status.Store(status)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for _, secret := range secrets {
			if err := must(standard.NewWebhook(secret)).Verify(body, r.Header); err != nil || r.URL.Path != "/hook" {
				t.Errorf("%s: %v", r.URL.Path, err)
			}
		}
		status := int(p.status.Load())
		if p.calls.Add(1); status == 0 {
			<-r.Context().Done()
			return
		} else if status/100 == 2 {
			p.received.Store(r.Header.Get("webhook-id"), true)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	p.Target = Target{server.URL + "/hook?key=SECRET", secrets}
	return p
}

func (p *panel) distinct() (n int) {
	for range p.received.Range {
		n++
	}
	return n
}

func TestWorkersShareABacklog(t *testing.T) {
	t.Parallel()
	tb, shop := newTable(t), newPanel(t, 204)
	tb.add("shop", 2000)
	tb.add("left", 1)
	for range 3 {
		tb.run(map[string]Target{"shop": shop.Target})
	}
	tb.awaitNone("tenant = 'shop'")
	if shop.distinct() != 2000 || shop.calls.Load() != 2000 || tb.count("attempts = 0") != 1 {
		t.Errorf("%d notifications in %d calls; %d of an unknown tenant left alone", shop.distinct(), shop.calls.Load(), tb.count("attempts = 0"))
	}
}

func TestAReceiverThatWasDownMissesNone(t *testing.T) {
	for _, status := range []int64{503, 410, 302, 307} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			tb, shop, began := newTable(t), newPanel(t, status), time.Now()
			tb.add("shop", 200)
			tb.run(map[string]Target{"shop": shop.Target})
			testenv.Eventually(t, "two failed rounds", func() bool { return tb.count("attempts > 0") > firstRound })
			if calls, most := shop.calls.Load(), firstRound*int64(1+time.Since(began)/failurePause); calls > most {
				t.Errorf("%d calls to a failing receiver, of at most %d", calls, most)
			}
			shop.status.Store(200)
			tb.awaitNone("true")
			if shop.distinct() != 200 {
				t.Errorf("received %d of 200", shop.distinct())
			}
		})
	}
}

func TestSilentReceiversHoldUpNobodyAndShutdownHandsBack(t *testing.T) {
	t.Parallel()
	tb, silent, shop := newTable(t), newPanel(t, 0), newPanel(t, 200)
	targets := map[string]Target{"shop": shop.Target}
	for i := range 10 { // more than the pool has connections
		targets[fmt.Sprint("silent", i)] = silent.Target
		tb.add(fmt.Sprint("silent", i), 2)
	}
	stop := tb.run(targets)
	testenv.Eventually(t, "the calls to hang", func() bool { return silent.calls.Load() >= 20 })
	tb.add("shop", 50)
	tb.awaitNone("tenant = 'shop'")
	stop()
	if due := tb.count("due_at <= now() AND attempts = 0"); due != 20 {
		t.Errorf("%d of the 20 calls that hung were still open, and handed back", due)
	}
}

func TestALeaseOutlivesItsWorkerAndEnds(t *testing.T) {
	t.Parallel()
	tb := newTable(t)
	tb.add("shop", 3)
	claim := func() int { return len(must(newQueue(tb.db).exchange(t.Context(), "shop", nil, 10))) }
	first, second := claim(), claim()
	tb.sql("UPDATE onceward.notifications SET due_at = due_at - $1::interval", lease)
	if got := [...]int{first, second, claim()}; got != [...]int{3, 0, 3} {
		t.Errorf("claimed %v", got)
	}
}

func TestGivingUpTakesThreeDaysAndManyTries(t *testing.T) {
	t.Parallel()
	tb, shop := newTable(t), newPanel(t, 500)
	for _, row := range [][2]int{{73, 50}, {71, 50}, {73, 0}} {
		tb.sql(`INSERT INTO onceward.notifications (job_id, version, tenant, body, created_at, due_at, attempts)
			VALUES (gen_random_uuid(), 1, 'shop', '{}', now() - $1::int * interval '1 hour', now(), $2)`, row[0], row[1])
	}
	tb.run(map[string]Target{"shop": shop.Target})
	tb.awaitNone("attempts IN (0, 50)")
	if tb.count("true") != 2 || tb.count("attempts = 51 AND created_at > now() - interval '72 hours'") != 1 {
		t.Errorf("%d rows are left; want all but the old one that failed often", tb.count("true"))
	}
	if first, late := retryDelay(0), retryDelay(5000); first < time.Second || first > 2*time.Second || late < 45*time.Minute || late > time.Hour {
		t.Errorf("the first retry comes after %v, and a late one after %v", first, late)
	}
}

func TestAFailureNeverQuotesTheURL(t *testing.T) {
	failing, hangingUp := newPanel(t, 500), httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangingUp.Close()
	for _, url := range []string{failing.URL, hangingUp.URL + "/SECRET", "http://SECRET\x00"} {
		err := must(newReceiver(newClient(), Target{url, secrets})).call(t.Context(), &notification{body: []byte("{}")})
		if err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: %v", url, err)
		}
	}
}

func BenchmarkDeliver(b *testing.B) {
	tb, shop := newTable(b), newPanel(b, 200)
	tb.add("shop", b.N)
	b.ResetTimer()
	tb.run(map[string]Target{"shop": shop.Target})
	testenv.Eventually(b, "every call", func() bool { return shop.calls.Load() >= int64(b.N) })
}
