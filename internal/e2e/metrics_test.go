package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

// awaitSeries waits until one scrape has a line that starts with each of the series, and returns that page.
func awaitSeries(t *testing.T, f *fleet.Fleet, process *fleet.Process, series ...string) (page string) {
	t.Helper()
	var missing []string
	defer func() {
		if len(missing) > 0 {
			t.Logf("missing: %q", missing)
		}
	}()
	testenv.Eventually(t, "the metrics", func() bool {
		page = f.Call(http.MethodGet, process.URL+"/metrics", "").Body
		missing = slices.DeleteFunc(slices.Clone(series), func(line string) bool { return strings.Contains(page, "\n"+line+"\n") })
		return len(missing) == 0
	})
	return page
}

func TestMetricsTellWhatTheFleetDid(t *testing.T) {
	t.Parallel()
	supplier := func(behave fakesupplier.Behave) string {
		return fmt.Sprintf(`{send: {url: "%s/orders", id: order.id}, breaker: {after: 1, wait: 1h}}`, fleet.NewSupplier(t, fakesupplier.Options{Behave: behave}).URL)
	}
	f := fleet.New(t, fmt.Sprintf("suppliers: {acme: %s, silent: %s, locked: %s}",
		supplier(nil), supplier(fakesupplier.Always(fakesupplier.HangUp)), supplier(fakesupplier.Always(fakesupplier.Deny))))
	api := f.API()
	f.SubmitAll(fleet.Requests("acme", "order", 3)...)
	f.Submit("acme", "order-0")
	f.Submit("silent", "order-silent")
	f.Submit("locked", "order-locked")
	awaitSeries(t, f, api, `onceward_fleet_workers 0`, `onceward_fleet_backlog_jobs{supplier="acme"} 3`, `onceward_fleet_restored 0`,
		`onceward_duplicates_stopped_total{cause="client_retry",supplier="acme"} 1`, `onceward_fleet_oldest_job_age_seconds{state="suspended"} 0`)

	worker := f.Worker()
	f.AwaitAll(job.Completed, job.OutcomeUnknown, job.Suspended)
	if _, err := f.NewClient(f.URL, f.NewToken("oncall", "", "operate")).PauseSupplier(t.Context(), "acme", "maintenance"); err != nil {
		t.Fatal(err)
	}
	page := awaitSeries(t, f, worker,
		`onceward_attempts_total{outcome="placed",supplier="acme"} 3`, `onceward_attempts_total{outcome="unclear",supplier="silent"} 1`,
		`onceward_attempts_total{outcome="denied",supplier="locked"} 1`, `onceward_confirmation_seconds_count{supplier="acme"} 3`,
		`onceward_duplicates_stopped_total{cause="client_retry",supplier="acme"} 0`,
		`onceward_fleet_workers 1`, `onceward_fleet_supplier_workers{supplier="acme"} 1`, `onceward_fleet_submitted_total{supplier="acme"} 3`,
		`onceward_fleet_backlog_jobs{supplier="acme"} 0`, `onceward_fleet_jobs{state="completed",supplier="acme"} 3`,
		`onceward_fleet_jobs{state="outcome_unknown",supplier="silent"} 1`, `onceward_fleet_jobs{state="suspended",supplier="locked"} 1`,
		`onceward_fleet_supplier_paused{supplier="acme"} 1`, `onceward_fleet_breaker_open{supplier="silent"} 1`, `onceward_fleet_breaker_open{supplier="acme"} 0`)
	for _, unwanted := range []string{`_age_seconds{state="outcome_unknown"} 0` + "\n", `_age_seconds{state="suspended"} 0` + "\n", fleet.Tenant, "order-"} {
		if strings.Contains(page, unwanted) {
			t.Errorf("the metrics hold %q", unwanted)
		}
	}

	worker.Stop()
	f.MustRun("restored", "--since", time.Now().Add(-time.Hour).Format(time.RFC3339))
	awaitSeries(t, f, api, `onceward_fleet_workers 0`, `onceward_fleet_restored 1`)
}
