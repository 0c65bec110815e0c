package api

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/operations"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/internal/tokens"
	"github.com/onceward/onceward/producer"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const suppliers = `
suppliers:
  acme:
    send: {url: "SUPPLIER/orders", id: order.id}
    redact: [order.reference]
  tracked:
    send: {url: "SUPPLIER/orders", id: order.id}
    status: {field: order.status, map: {completed: [done], failed: [error]}}
    webhook: {scheme: github, secret: hush, supplier_id: id, status: status}
`

// site is an API on a real database and broker, with no worker until work is called.
type site struct {
	*Server
	t                         *testing.T
	url, databaseURL, natsURL string
	settings                  *config.Config
	supplier                  *fakesupplier.Supplier
	supplierURL               string
	token                     string // of the tenant shop, with every role
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t *testing.T, yaml string) *site {
	t.Parallel()
	s := &site{t: t, databaseURL: testenv.Database(t), natsURL: testenv.NATS(t), supplier: fakesupplier.New(fakesupplier.Options{})}
	must(dedupe.Migrate(t.Context(), s.databaseURL))
	s.supplierURL = s.listen(s.supplier)
	s = s.another(yaml)
	s.token = s.newToken("shop", tokens.Roles...)
	return s
}

// another starts a second API on the same database, with its own configuration.
func (s *site) another(yaml string) *site {
	next := *s
	c := must(config.Parse([]byte(strings.ReplaceAll(yaml, "SUPPLIER", s.supplierURL))))
	ledger := must(dedupe.Open(s.t.Context(), s.databaseURL, dedupe.Options{Policies: must(c.Suppliers.Policies())}))
	s.t.Cleanup(ledger.Close)
	jobs := must(producer.New(ledger, c.Suppliers, producer.Broker{URL: s.natsURL}))
	s.t.Cleanup(jobs.Close)
	next.Server = New(Config{
		Producer: jobs, Operations: operations.New(ledger, c.Redactors), Tokens: tokens.New(ledger.DB()), Ledger: ledger,
		Webhooks: c.Webhooks, Sources: c.Sources,
	})
	next.settings, next.url = c, s.listen(next.Server)
	return &next
}

func (s *site) listen(handler http.Handler) string {
	server := httptest.NewServer(handler)
	s.t.Cleanup(server.Close)
	return server.URL
}

func (s *site) work() {
	done := make(chan error)
	go func() {
		done <- consumer.Run(s.t.Context(), s.config.Ledger,
			consumer.Config{Suppliers: s.settings.Suppliers, Broker: consumer.Broker{URL: s.natsURL}, Retention: s.settings.Retention})
	}()
	s.t.Cleanup(func() {
		if err := <-done; err != nil {
			s.t.Error(err)
		}
	})
}

// newToken takes the empty tenant for all tenants.
func (s *site) newToken(tenant string, roles ...tokens.Role) string {
	return must(s.config.Tokens.Create(context.Background(), tokens.Principal{Name: "tester", Tenant: tenant, AllTenants: tenant == "", Roles: roles}))
}

func (s *site) as(token string) *site {
	other := *s
	other.token = token
	return &other
}

type response struct {
	t      *testing.T
	call   string
	status int
	header http.Header
	body   string
}

// call takes "METHOD /path", and headers as name, value, name, value.
func (s *site) call(line, body string, headers ...string) response {
	s.t.Helper()
	return s.stream(line, strings.NewReader(body), headers...)
}

func (s *site) stream(line string, body io.Reader, headers ...string) response {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request := must(http.NewRequestWithContext(s.t.Context(), method, s.url+path, body))
	request.Header.Set("Authorization", "Bearer "+s.token)
	for header := range slices.Chunk(headers, 2) {
		request.Header.Add(header[0], header[1])
	}
	answer := must(http.DefaultTransport.RoundTrip(request))
	defer answer.Body.Close()
	r := response{s.t, line, answer.StatusCode, answer.Header, string(must(io.ReadAll(answer.Body)))}
	wantType := "application/json"
	if r.status >= 400 {
		wantType = "application/problem+json"
	}
	if got := r.header.Get("Content-Type"); got != wantType || !json.Valid([]byte(r.body)) || !utf8.ValidString(r.body) {
		s.t.Errorf("%s: %d with %s: %.300q", line, r.status, got, r.body)
	}
	return r
}

// want checks the status, and that the body holds each of the texts.
func (r response) want(status int, texts ...string) response {
	r.t.Helper()
	if r.status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.body, text) }) {
		r.t.Errorf("%.200s: got %d %.600s\nwant %d with %q", r.call, r.status, r.body, status, texts)
	}
	return r
}

func decoded[T any](r response) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.body), &value); err != nil {
		r.t.Errorf("%s: %v", r.call, err)
	}
	return value
}

const order = `{"supplier":"acme","payload":{"sku":"A1"}}`

// submit makes a new job, with any further fields.
func (s *site) submit(key string, fields ...string) job.Job {
	s.t.Helper()
	body := "{" + strings.Join(append(fields, order[1:]), ",")
	return decoded[job.Job](s.call("POST /v1/jobs", body, "Idempotency-Key", key).want(202))
}

func pathOf(j job.Job) string { return "/v1/jobs/" + j.ID.String() }

func keysOf(r response) string {
	r.t.Helper()
	var keys []string
	for _, j := range decoded[job.Page](r.want(200, `"jobs":[`)).Jobs {
		keys = append(keys, j.IdempotencyKey)
	}
	return strings.Join(keys, " ")
}

func (s *site) duplicates(id job.ID, cause job.Cause) int64 {
	s.t.Helper()
	for _, d := range decoded[job.History](s.call("GET /v1/jobs/"+id.String()+"/history", "").want(200)).Duplicates {
		if d.Cause == cause {
			return d.Count
		}
	}
	return 0
}

// deliver posts as GitHub does, with the secret "hush".
func (s *site) deliver(path, delivery, body string) response {
	s.t.Helper()
	mac := hmac.New(sha256.New, []byte("hush"))
	mac.Write([]byte(body))
	return s.as("").call("POST "+path, body, "X-GitHub-Delivery", delivery, "X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac.Sum(nil)))
}

// batchOf returns a batch of n jobs, each with a key and the given fields.
func batchOf(n int, fields string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(`{"idempotency_key":"order-%d",%s}`, i, fields)
	}
	return `{"jobs":[` + strings.Join(items, ",") + `]}`
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
