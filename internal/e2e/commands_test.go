package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/local"
	"github.com/onceward/onceward/internal/testenv"
)

func TestServerCommandsNameTheCause(t *testing.T) {
	t.Parallel()
	f := fleet.New(t, fleet.NewSupplier(t, fakesupplier.Options{}).Config())
	taken := strings.TrimPrefix(f.API().URL, "http://")
	unmigrated := testenv.Database(t)
	const password = "hunter2"
	for _, c := range []struct{ env, args, want string }{
		{"ONCEWARD_DATABASE_URL=", "migrate", "set ONCEWARD_DATABASE_URL"},
		{"ONCEWARD_DATABASE_URL=postgres://me:" + password + "@127.0.0.1:port/x", "worker", "malformed"},
		{"ONCEWARD_DATABASE_URL=" + unmigrated, "api", "onceward migrate"},
		{"ONCEWARD_DATABASE_URL=" + unmigrated, "check", "onceward migrate"},
		{"ONCEWARD_NATS_URL=", "worker", "set ONCEWARD_NATS_URL"},
		{"ONCEWARD_NATS_URL=nats://me:" + password + "@127.0.0.1:port", "worker", "malformed"},
		{"ONCEWARD_NATS_URL=" + strings.Replace(f.NATSURL, "@", password+"@", 1), "check", "Authorization Violation"},
		{"ONCEWARD_NATS_CREDENTIALS=missing.creds", "worker", "missing.creds"},
		{"ONCEWARD_NATS_CA=missing.pem", "worker", "missing.pem"},
		{"ONCEWARD_NATS_CERT=client.pem", "worker", "--nats-key"},
		{"ONCEWARD_CONFIG=", "worker", "set ONCEWARD_CONFIG"},
		{"ONCEWARD_CONFIG=missing.yaml", "check", "missing.yaml"},
		{"ONCEWARD_LISTEN=" + taken, "api", "--listen"},
		{"ONCEWARD_LOG_LEVEL=loud", "migrate", "log-level"},
		{"ONCEWARD_PPROF=:0", "worker", "loopback"},
		{"ONCEWARD_LISTEN=0.0.0.0:0", "dev", "loopback"},
		{"", "token create --name a --role submit", "--all-tenants"},
		{"", "token create --name a --tenant t --role boss", "submit"},
		{"", "token revoke nobody", "no token has"},
		{"", "restored", "--since"},
		{"", "restored --since 2999-01-01T00:00:00Z", "future"},
	} {
		result := f.Spawn(strings.Fields(c.env), strings.Fields(c.args)...).Wait()
		if result.Code == 0 || !strings.Contains(result.Stderr, c.want) || strings.Contains(result.Stderr+result.Stdout, password) {
			t.Errorf("%s onceward %s: want a failure that says %q, got %+v", c.env, c.args, c.want, result)
		}
	}
}

func TestConcurrentMigrations(t *testing.T) {
	t.Parallel()
	env := []string{"ONCEWARD_DATABASE_URL=" + testenv.Database(t)}
	idle := 0
	for _, migration := range []*fleet.Process{fleet.Spawn(t, env, "migrate"), fleet.Spawn(t, env, "migrate"), fleet.Spawn(t, env, "migrate")} {
		if result := migration.Wait(); result.Code != 0 {
			t.Errorf("migrate ended with %+v", result)
		} else if strings.Contains(result.Stdout, "applied 0 ") {
			idle++
		}
	}
	if idle != 2 {
		t.Errorf("%d of three migrations found nothing to do", idle)
	}
}

func TestTokenCommands(t *testing.T) {
	t.Parallel()
	f := fleet.New(t, fleet.NewSupplier(t, fakesupplier.Options{}).Config())
	f.API()
	printed := f.MustRun("token", "create", "--tenant", "shop", "--role", "submit", "--role", "approve", "--name", "till")
	secret := strings.TrimSuffix(printed, "\n")
	status := func() int {
		return f.Call(http.MethodGet, f.URL+"/v1/jobs", "", "Authorization", "Bearer "+secret).Status
	}
	if status() != http.StatusOK {
		t.Fatalf("token create printed %q", printed)
	}
	for _, list := range []string{f.MustRun("token", "list"), f.MustRun("token", "list", "--json")} {
		if !strings.Contains(list, "till") || strings.Contains(list, secret) {
			t.Errorf("token list printed %s", list)
		}
	}
	f.MustRun("token", "revoke", "till")
	testenv.Eventually(t, "the token to be refused", func() bool { return status() == http.StatusUnauthorized })
}

func TestCheckSaysWhatSettingsGuarantee(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.New(t, acme.Config())
	for _, want := range []string{"acme", "outcome_unknown", "PostgreSQL answers", "NATS answers"} {
		if said := f.MustRun("check"); !strings.Contains(said, want) {
			t.Errorf("check does not say %q: %s", want, said)
		}
	}
	if alone := fleet.Spawn(t, nil, "check", "--config-only", "--config", f.ConfigPath).Wait(); alone.Code != 0 {
		t.Errorf("without servers: %+v", alone)
	}
	f.Configure(acme.Config("dedupes_four: 24h"))
	if typo := f.Run("check"); typo.Code == 0 || !strings.Contains(typo.Stderr, "dedupes_four") {
		t.Errorf("with a mistyped key: %+v", typo)
	}
	if requests := acme.Totals().Requests; requests > 0 {
		t.Errorf("check made %d requests", requests)
	}
}

func TestAPIStopsInOrder(t *testing.T) {
	t.Parallel()
	f := fleet.New(t, fleet.NewSupplier(t, fakesupplier.Options{}).Config())
	lingering := f.API("ONCEWARD_SHUTDOWN_DELAY=10m")
	lingering.Signal(syscall.SIGTERM)
	testenv.Eventually(t, "readiness to end", func() bool { return f.Call(http.MethodGet, lingering.URL+"/readyz", "").Status == 503 })
	f.Submit("acme", "while it lingers")

	api := f.API("ONCEWARD_LOG_FORMAT=json", "ONCEWARD_PPROF=127.0.0.1:0")
	for _, url := range []string{api.URL + "/healthz", api.URL + "/readyz", api.URL + "/metrics", api.AwaitLog(`http://[^"]+/debug/pprof/`)[0] + "heap"} {
		if response := f.Call(http.MethodGet, url, ""); response.Status != http.StatusOK {
			t.Errorf("%s answers %d", url, response.Status)
		}
	}
	if response := f.Call(http.MethodGet, api.URL+"/debug/pprof/", ""); response.Status == http.StatusOK {
		t.Error("the API's own port serves profiles")
	}
	waiting := make(chan fleet.Response, 1)
	go func() {
		waiting <- f.Call(http.MethodPost, api.URL+"/v1/jobs", `{"supplier": "acme", "payload": {}}`,
			"Authorization", "Bearer "+f.Token, "Idempotency-Key", "waiting", "Prefer", "wait=60", "Content-Type", "application/json")
	}()
	testenv.Eventually(t, "the waiting call's job", func() bool { return len(f.Jobs(job.Queued)) == 2 })
	api.Stop()
	if response := <-waiting; response.Status != http.StatusAccepted {
		t.Errorf("a call that waited through the shutdown got %d", response.Status)
	}
	for line := range strings.Lines(api.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this log line is not JSON: %s", line)
		}
	}
}

func TestProcessesOutliveTheDatabase(t *testing.T) {
	t.Parallel()
	options := local.PostgresOptions{Dir: t.TempDir()}
	startPostgres := func() *local.Postgres {
		server, err := local.StartPostgres(t.Context(), options)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Stop() }) // It may have been killed.
		options.Port = server.Port()
		return server
	}
	server := startPostgres()
	acme := fleet.NewSupplier(t, fakesupplier.Options{Latency: 50 * time.Millisecond})
	f := fleet.Attach(t, acme.Config("concurrency: 4"), server.URL(), testenv.NATS(t))
	processes := []*fleet.Process{f.API(), f.Worker()}
	f.SubmitAll(fleet.Requests("acme", "order", 100)...)
	acme.AwaitRequests(10)
	if err := server.Kill(); err != nil {
		t.Fatal(err)
	}

	for _, p := range processes {
		if ready, alive := f.Call(http.MethodGet, p.URL+"/readyz", ""), f.Call(http.MethodGet, p.URL+"/healthz", ""); ready.Status != 503 || alive.Status != 200 {
			t.Errorf("without a database /readyz answers %d and /healthz %d", ready.Status, alive.Status)
		}
	}
	refused := postAtOnce(f, processes[:1], 1, func(int) (string, string) { return "refused", `{"supplier": "acme", "payload": {}}` })[0]
	if refused.Status != 503 || refused.Header.Get("Retry-After") == "" {
		t.Errorf("without a database a job gets %+v", refused)
	}
	startPostgres()
	acme.Audit(f.AwaitAll(job.Completed)...)
	if requests := acme.Totals().Requests; requests != 100 {
		t.Errorf("100 jobs made %d requests", requests)
	}
}
