package metrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func openLedger(t *testing.T) *dedupe.Ledger {
	url, policy := testenv.Database(t), job.Policy{}.WithDefaults()
	if _, err := dedupe.Migrate(t.Context(), url); err != nil {
		t.Fatal(err)
	}
	ledger, err := dedupe.Open(t.Context(), url, dedupe.Options{Policies: map[string]*job.Policy{"acme": &policy}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(ledger.Close)
	return ledger
}

func get(t *testing.T, handler http.Handler) string {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if answer.Code != http.StatusOK {
		t.Fatalf("status %d: %s", answer.Code, answer.Body)
	}
	return answer.Body.String()
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile("../../" + path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestDeploymentAndManualNameWhatIsServed(t *testing.T) {
	ledger, m, names := openLedger(t), New(), regexp.MustCompile(`onceward_[a-z_]*[a-z]\b`)
	handler, page := m.Handler(ledger), ""
	m.WatchBroker(&nats.Conn{})
	testenv.Eventually(t, "a reading", func() bool {
		page = get(t, handler)
		return strings.Contains(page, "onceward_database_up 1")
	})
	served := names.FindAllString(page, -1)
	const manual = "docs/observability.md"
	for _, path := range []string{manual, "docs/operations.md", "deploy/monitoring/alerts.yml", "deploy/monitoring/dashboard.json", "deploy/kubernetes/scaling.yaml"} {
		named := names.FindAllString(read(t, path), -1)
		if len(named) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range named {
			if !slices.Contains(served, name) {
				t.Errorf("%s names %s, which is not served", path, name)
			}
		}
	}
	for _, family := range regexp.MustCompile(`# TYPE (onceward_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(read(t, manual), "`"+family[1]+"`") {
			t.Errorf("%s lacks %s", manual, family[1])
		}
	}
}

func TestALostBrokerAndAnOldNotificationShow(t *testing.T) {
	ledger := openLedger(t)
	conn, err := nats.Connect(testenv.NATS(t))
	if err == nil {
		err = ledger.DB().Transact(t.Context(), postgres.Patient, func(tx *postgres.Tx) error {
			tx.Queue(`INSERT INTO onceward.notifications (job_id, version, tenant, body, created_at, due_at)
				VALUES (gen_random_uuid(), 1, 'shop', '', now() - interval '1 day 3600 seconds', now())`)
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	m := New()
	m.WatchBroker(conn)
	handler := m.Handler(ledger)
	await := func(sample string) {
		testenv.Eventually(t, sample, func() bool { return strings.Contains(get(t, handler), "\n"+sample) })
	}
	await("onceward_fleet_oldest_notification_age_seconds 90")
	await("onceward_broker_up 1")
	conn.Close()
	await("onceward_broker_up 0")
}

func TestScrapeOutlivesTheDatabase(t *testing.T) {
	ledger, m := openLedger(t), New()
	handler, page := m.Handler(ledger), ""
	get(t, handler)
	m.Observe(dedupe.Observation{Job: &dedupe.Record{Supplier: "acme"}, Event: job.Event{Kind: job.KindAttempt, Outcome: "invented"}})
	ledger.Close()
	testenv.Eventually(t, "the loss to show", func() bool {
		page = get(t, handler)
		return strings.Contains(page, "onceward_database_up 0")
	})
	if strings.Contains(page, "onceward_fleet_") || !strings.Contains(page, `onceward_attempts_total{outcome="unclear",supplier="acme"} 1`) {
		t.Errorf("want the process's own counts and no stale reading, got:\n%s", page)
	}
}

func TestWhatReachedTheSupplierIsNotCountedAsStopped(t *testing.T) {
	m, acme := New(), &dedupe.Record{Supplier: "acme"}
	m.Observe(dedupe.Observation{Job: acme, Event: job.Event{Kind: job.KindAttempt, Outcome: job.Placed}, Duplicate: job.SupplierResend})
	m.Observe(dedupe.Observation{Job: acme, Event: job.Event{Kind: job.KindPlacedTwice}})
	counted := regexp.MustCompile(`(?m)^onceward_\w+_total.* [^0]$`).FindAllString(get(t, m.Handler(openLedger(t))), -1)
	want := []string{
		`onceward_attempts_total{outcome="placed",supplier="acme"} 1`, `onceward_placed_twice_total{supplier="acme"} 1`,
		`onceward_resends_total{cause="supplier_resend",supplier="acme"} 1`,
	}
	if !slices.Equal(counted, want) {
		t.Errorf("counted %q", counted)
	}
}

func TestScrapesShareOneReading(t *testing.T) {
	f := fleet{ledger: openLedger(t)}
	f.refresh()
	first := f.readAt
	for range 100 {
		f.refresh()
	}
	if f.readAt != first && f.readAt.Sub(first) < freshFor {
		t.Errorf("read again after %v", f.readAt.Sub(first))
	}
}

func BenchmarkObserve(b *testing.B) {
	m, now := New(), time.Now()
	completed := dedupe.Observation{
		Job: &dedupe.Record{Supplier: "acme", CreatedAt: now}, Completed: true,
		Event: job.Event{Kind: job.KindAttempt, Outcome: job.Placed, StartedAt: now, At: now.Add(time.Second)},
	}
	for b.Loop() {
		m.Observe(completed)
	}
}
