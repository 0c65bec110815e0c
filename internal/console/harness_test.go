package console_test

import (
	"context"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/console"
	"github.com/onceward/onceward/internal/operations"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/internal/tokens"
	"github.com/onceward/onceward/producer"
	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier/redact"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// obliging gives the outcome that a job's params ask for, and echoes its payload.
type obliging struct{}

func (obliging) Send(_ context.Context, order supplier.Order) job.Answer {
	answer := job.Answer{Outcome: job.Outcome(order.Params["outcome"])}
	if answer.Outcome == "" {
		answer.Outcome, answer.SupplierID = job.Placed, "S-"+order.DispatchID.String()
	}
	answer.Receipt = &job.Receipt{Status: http.StatusOK, Body: string(order.Payload)}
	return answer
}

func (obliging) Lookup(context.Context, supplier.Order) job.Report { return job.Report{} }

// site is a console over a real ledger, with no worker until work is called.
type site struct {
	t         *testing.T
	ledger    *dedupe.Ledger
	tokens    *tokens.Store
	producer  *producer.Producer
	suppliers supplier.Set
	broker    producer.Broker
	handler   http.Handler
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newSite(t *testing.T) *site {
	t.Parallel()
	entry := func(op job.Operation) supplier.Entry {
		return supplier.Entry{Supplier: obliging{}, Policy: job.Policy{Breaker: job.Breaker{Off: true}, Operations: map[string]job.Operation{"": op}}}
	}
	s := &site{t: t, broker: producer.Broker{URL: testenv.NATS(t)}, suppliers: supplier.Set{
		"acme": entry(job.Operation{}), "slow": entry(job.Operation{Tracked: true, Lookup: true, AbsenceWait: time.Hour}),
	}}
	database := testenv.Database(t)
	must(dedupe.Migrate(t.Context(), database))
	s.ledger = must(dedupe.Open(t.Context(), database, dedupe.Options{Policies: must(s.suppliers.Policies())}))
	t.Cleanup(s.ledger.Close)
	s.producer = must(producer.New(s.ledger, s.suppliers, s.broker))
	t.Cleanup(s.producer.Close)
	s.tokens = tokens.New(s.ledger.DB())
	redactors := map[string]*redact.Redactor{"acme": must(redact.New([]string{"email"}, nil))}
	s.handler = console.New(console.Config{Operations: operations.New(s.ledger, redactors), Tokens: s.tokens, TraceURL: "https://jaeger.example/"})
	return s
}

func (s *site) work() {
	var running sync.WaitGroup
	running.Go(func() {
		if err := consumer.Run(s.t.Context(), s.ledger, consumer.Config{Suppliers: s.suppliers, Broker: s.broker}); err != nil {
			s.t.Error(err)
		}
	})
	s.t.Cleanup(running.Wait)
}

func order(key string, outcome job.Outcome) job.Request {
	return job.Request{IdempotencyKey: key, Supplier: "acme", Payload: []byte(`{"sku":"A1"}`), Params: map[string]string{"outcome": string(outcome)}}
}

// submit returns the job once it is in the state.
func (s *site) submit(tenant string, request job.Request, state job.State) job.Job {
	s.t.Helper()
	result := must(s.producer.Submit(s.t.Context(), producer.Caller{Tenant: tenant, Name: "panel"}, []job.Request{request}))[0]
	if result.Error != nil {
		s.t.Fatal(result.Error)
	}
	return s.await(result.Job.ID, state)
}

func (s *site) await(id job.ID, state job.State) (j job.Job) {
	s.t.Helper()
	testenv.Eventually(s.t, "a job to be "+string(state), func() bool {
		j = *must(s.ledger.Get(s.t.Context(), dedupe.Scope{AllTenants: true}, id))
		return j.State == state
	})
	return j
}

// person is a browser with a session. The empty tenant is all tenants.
type person struct {
	*site
	token string
}

func (s *site) person(name, tenant string, roles ...tokens.Role) person {
	return person{s, must(s.tokens.Create(s.t.Context(), tokens.Principal{Name: name, Tenant: tenant, AllTenants: tenant == "", Roles: roles}))}
}

func (p person) get(path string) page { return p.send(http.MethodGet, path, nil) }

func (p person) send(method, path string, form url.Values, headers ...string) page {
	r := httptest.NewRequestWithContext(p.t.Context(), method, path, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.AddCookie(&http.Cookie{Name: "onceward_console", Value: p.token})
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	p.handler.ServeHTTP(w, r)
	return page{w, p.t}
}

// act posts an action's form for the job as given. Further fields come as name, value.
func (p person) act(j job.Job, action, reason string, fields ...string) page {
	form := url.Values{"action": {action}, "reason": {reason}, "version": {strconv.Itoa(j.Version)}}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return p.send(http.MethodPost, pathOf(j), form)
}

func pathOf(j job.Job) string { return "/console/jobs/" + j.ID.String() }

type page struct {
	*httptest.ResponseRecorder
	t *testing.T
}

func (p page) source() string { return html.UnescapeString(p.Body.String()) }

func (p page) is(status int, texts ...string) page {
	p.t.Helper()
	if p.Code != status {
		p.t.Fatalf("status %d, want %d:\n%s", p.Code, status, p.source())
	}
	for _, text := range texts {
		if !strings.Contains(p.source(), text) {
			p.t.Fatalf("the page lacks %q:\n%s", text, p.source())
		}
	}
	return p
}

func (p page) lacks(texts ...string) page {
	p.t.Helper()
	for _, text := range texts {
		if strings.Contains(p.source(), text) {
			p.t.Fatalf("the page shows %q:\n%s", text, p.source())
		}
	}
	return p
}

func (p page) location() string {
	p.t.Helper()
	return p.is(http.StatusSeeOther).Header().Get("Location")
}

// all returns the pattern's group in each match.
func (p page) all(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.source(), -1) {
		found = append(found, match[1])
	}
	return found
}
