package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

// deliverSigned posts to the API as GitHub would.
func deliverSigned(t *testing.T, f *fleet.Fleet, path, secret, deliveryID, body string) {
	t.Helper()
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	answer := f.Call(http.MethodPost, f.URL+path, body, "X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)), "X-GitHub-Delivery", deliveryID)
	if answer.Status/100 != 2 {
		t.Fatalf("%s: %d %s", path, answer.Status, answer.Body)
	}
}

// spanSink keeps OTLP requests as they came. Protobuf holds strings as they are, so they can be searched.
type spanSink struct {
	mu       sync.Mutex
	received strings.Builder
}

func (s *spanSink) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = io.Copy(&s.received, r.Body)
}

func (s *spanSink) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received.String()
}

// indiscreetSupplier quotes each request in its answer, and fails in the way that the request names.
func indiscreetSupplier(w http.ResponseWriter, r *http.Request) {
	request, _ := httputil.DumpRequest(r, true)
	status := http.StatusOK
	switch r.Header.Get("X-Way") {
	case "reject":
		status = http.StatusBadRequest
	case "deny":
		status = http.StatusUnauthorized
	case "fail":
		status = http.StatusInternalServerError
	case "redirect":
		w.Header().Set("Location", "/canary-location")
		status = http.StatusFound
	case "garble":
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, "canary-not-http\r\n\r\n")
		conn.Close()
		return
	}
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"order":{"id":"canary-id","status":"canary-status","pin":"canary-pin"},"error":"canary-error","request":%q}`, request)
}

func TestCanariesReachNoLogSpanOrMetric(t *testing.T) {
	t.Parallel()
	var spans spanSink
	collector, supplier := httptest.NewServer(&spans), httptest.NewServer(http.HandlerFunc(indiscreetSupplier))
	t.Cleanup(collector.Close)
	t.Cleanup(supplier.Close)
	gone := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(gone.Close)
	f := fleet.New(t, strings.NewReplacer("SUPPLIER", supplier.URL, "GONE", gone.URL).Replace(`
suppliers:
  acme:
    headers: {Authorization: "Bearer ${IN_HEADER}"}
    breaker: {after: 0}
    send:
      url: "SUPPLIER/${IN_URL}/{params.account}?key=${IN_URL}"
      headers: {X-Way: "{params.way}"}
      fields: {key: "${IN_FIELD}"}
      id: order.id
      rules: [{status: [400], body: {error: "error$"}, outcome: rejected}]
    lookup: {url: "GONE/{dispatch_id}?key=${IN_URL}", id: order.id}
    status: {field: order.status, map: {failed: [canary-failed]}}
    result: {pin: order.pin}
    webhook: {scheme: github, secret: "${IN_FIELD}", dispatch_id: reference, status: status}
  oauth:
    oauth2: {token_url: "SUPPLIER/token?key=${IN_URL}", client_id: shop, client_secret: "${IN_FIELD}"}
    retry: {attempts: 1}
    send: {url: "SUPPLIER/orders", id: order.id}
tenants:
  shop: {notify: {url: "GONE/notify?key=${IN_URL}", secret: whsec_canaryAAcanaryAAcanaryAAcanaryAA}}`))
	f.Env = []string{
		"IN_HEADER=canary-header", "IN_URL=canary-url", "IN_FIELD=canary-field", "ONCEWARD_LOG_LEVEL=debug",
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_EXPORTER_OTLP_HEADERS=authorization=canary-collector", "OTEL_BSP_SCHEDULE_DELAY=50",
	}
	api, worker := f.API(), f.Worker()

	submit := func(supplier, way string) job.Job {
		request := job.Request{
			Supplier: supplier, IdempotencyKey: "canary-key-" + way, BusinessKey: "canary-business-" + way, Payload: []byte(`{"card":"canary-payload"}`),
			Params: map[string]string{"way": way, "account": "canary-param"}, Metadata: map[string]string{"customer": "canary-metadata"},
		}
		if supplier == "oauth" {
			request.Params = nil
		}
		return f.SubmitAll(request, request)[0]
	}
	placed, unknown := submit("acme", "place"), submit("acme", "fail")
	for _, way := range []string{"reject", "deny", "redirect", "garble"} {
		submit("acme", way)
	}
	submit("oauth", "token")
	jobs := f.AwaitAll(job.Accepted, job.Failed, job.Suspended, job.OutcomeUnknown)
	f.Call(http.MethodPost, f.URL+"/v1/jobs?canary-query", `{"canary-malformed`, "Authorization", "Bearer "+f.Token, "Idempotency-Key", "canary-bad")
	f.Call(http.MethodGet, f.URL+"/v1/jobs", "", "Authorization", "Bearer canary-token")
	deliverSigned(t, f, "/v1/webhooks/acme", "canary-field", "canary-delivery", fmt.Sprintf(`{"reference":"%s","status":"canary-failed"}`, placed.DispatchID))
	f.Await(placed.ID, job.Failed)
	if _, err := f.Client.Act(t.Context(), unknown.ID, job.Lookup, job.Action{Reason: "canary-reason"}); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the last spans", func() bool {
		return strings.Contains(spans.String(), string(job.KindLookup)) && strings.Contains(spans.String(), string(job.KindWebhook))
	})

	seen := map[string]string{
		"the API's metrics":    awaitSeries(t, f, api, "onceward_database_up 1"),
		"the worker's metrics": awaitSeries(t, f, worker, "onceward_database_up 1"),
	}
	api.Stop()
	worker.Stop()
	seen["the spans"], seen["the API's log"], seen["the worker's log"] = spans.String(), api.Log()+api.Stdout(), worker.Log()+worker.Stdout()
	for _, j := range jobs {
		if !strings.Contains(seen["the spans"], j.DispatchID.String()) {
			t.Errorf("no span of %s was searched", j.IdempotencyKey)
		}
	}
	secrets := []string{"canary", f.Token}
	for _, server := range []string{f.DatabaseURL, f.NATSURL} {
		u, _ := url.Parse(server)
		password, _ := u.User.Password()
		secrets = append(secrets, password)
	}
	for place, text := range seen {
		for _, secret := range secrets {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("in %s: %q", place, text[max(0, at-200):min(len(text), at+100)])
			}
		}
	}
}

func TestDeadCollectorStopsNoJob(t *testing.T) {
	t.Parallel()
	var asked atomic.Bool
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		asked.Store(true)
		<-r.Context().Done()
	}))
	t.Cleanup(silent.Close)
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.New(t, acme.Config())
	// A job or a shutdown that waited for an export would wait for an hour.
	f.Env = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + silent.URL, "OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000",
		"OTEL_BSP_MAX_QUEUE_SIZE=16", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=4",
	}
	api, worker := f.API(), f.Worker()
	f.SubmitAll(fleet.Requests("acme", "order", 300)...)
	f.AwaitAll(job.Completed)
	testenv.Eventually(t, "an export", asked.Load)
	api.Stop()
	worker.Stop()
	if totals := acme.Totals(); totals.Orders != 300 || totals.Duplicates != 0 {
		t.Errorf("the supplier has %+v", totals)
	}
}
