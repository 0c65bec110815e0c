package campaign

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
)

const (
	concurrency = 16
	timeout     = 2 * time.Second
	// freeze outlasts a lease. A request that it holds back still leaves five seconds before absenceWait is over, so the
	// campaign stays inside what docs/guarantees.md promises.
	freeze      = timeout + job.LeaseMargin + time.Second
	absenceWait = freeze - timeout + 5*time.Second
	// lookupLag makes the first lookup of a new order miss it.
	lookupLag = 2 * time.Second
)

// The suppliers, by what they offer against doubt.
const (
	deduplicating = "deduplicating"
	proving       = "absence-proof"
	weak          = "weak-lookup"
	bare          = "nothing"
)

var supplierNames = []string{deduplicating, proving, weak, bare}

var commonSettings = []string{
	`send: {url: "$URL/orders", id: order.id, rules: [{body: {error: "out of stock"}, outcome: rejected, conclusive: true}]}`,
	`headers: {X-Worker: "${` + nameVariable + `}"}`,
	fmt.Sprint("timeout: ", timeout), fmt.Sprint("concurrency: ", concurrency),
	"retry: {attempts: 1000, first: 200ms, longest: 1s}", "breaker: {after: 10, wait: 200ms}",
}

const lookupSetting = `lookup: {url: "$URL/orders/by-reference/{dispatch_id}", id: order.id, absent: {status: [404]}`

var ownSettings = map[string][]string{
	deduplicating: {
		"dedupes_for: 24h", "status: {field: order.status, map: {completed: [done], failed: [error]}}",
		`webhook: {secret: "` + webhookSecret + `", supplier_id: id, dispatch_id: reference, status: status, version: version}`,
	},
	proving: {fmt.Sprintf("%s, absence_is_proof_after: %v}", lookupSetting, absenceWait)},
	weak:    {lookupSetting + "}"},
}

// market is the four suppliers.
type market struct {
	suppliers map[string]fleet.Supplier
	webhooks  *webhooks
	storm     atomic.Pointer[storm]
	ambush    atomic.Pointer[ambush]
}

// storm makes half of all requests meet one of its behaviours.
type storm struct {
	behaviours []fakesupplier.Behaviour
	hits       atomic.Int64
}

// ambush holds back the answers to one worker, so that a fault finds its slots full.
type ambush struct {
	worker string
	held   map[string]*atomic.Int64 // by supplier
	over   chan struct{}
}

func startMarket(t *testing.T, apiURL string) *market {
	m := &market{suppliers: map[string]fleet.Supplier{}}
	for _, name := range supplierNames {
		options := fakesupplier.Options{LookupLag: lookupLag, Behave: m.behave}
		if name == deduplicating {
			options.DedupesFor, options.Behave = job.Forever, m.behaveAndReport
		}
		supplier := fakesupplier.New(options)
		server := httptest.NewServer(m.ambushed(name, supplier))
		t.Cleanup(server.Close)
		m.suppliers[name] = fleet.Supplier{Supplier: supplier, URL: server.URL}
	}
	m.webhooks = newWebhooks(t, m.suppliers[deduplicating].Supplier, apiURL+"/v1/webhooks/"+deduplicating)
	return m
}

func (m *market) config() string {
	var config strings.Builder
	config.WriteString("suppliers:\n")
	for name, supplier := range m.suppliers {
		config.WriteString(supplier.Block(name, append(ownSettings[name], commonSettings...)...))
	}
	return config.String()
}

func (m *market) behave(request fakesupplier.Request) fakesupplier.Behaviour {
	if fate := fateIn(request.Body); fate.behave != nil {
		return fate.behave(request)
	}
	if s := m.storm.Load(); s != nil && rand.N(2) == 0 {
		s.hits.Add(1)
		return s.behaviours[rand.N(len(s.behaviours))]
	}
	return fakesupplier.Answer
}

func (m *market) behaveAndReport(request fakesupplier.Request) fakesupplier.Behaviour {
	behaviour := m.behave(request)
	if behaviour <= fakesupplier.ActThenNUL {
		go m.webhooks.report(request)
	}
	return behaviour
}

func (m *market) ambushed(name string, supplier http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		supplier.ServeHTTP(w, r) // The answer stays in the server's buffer until this function returns.
		if a := m.ambush.Load(); a != nil && r.Header.Get("X-Worker") == a.worker {
			a.held[name].Add(1)
			defer a.held[name].Add(-1)
			select {
			case <-a.over:
			case <-r.Context().Done():
			}
		}
	}
}

func (m *market) layAmbush(worker string) *ambush {
	a := &ambush{worker: worker, held: map[string]*atomic.Int64{}, over: make(chan struct{})}
	for _, name := range supplierNames {
		a.held[name] = new(atomic.Int64)
	}
	m.ambush.Store(a)
	return a
}

// sprung reports whether all the worker's slots for some supplier wait for their answers.
func (a *ambush) sprung() bool {
	for _, held := range a.held {
		if held.Load() >= concurrency {
			return true
		}
	}
	return false
}

func (m *market) requests() (total int) {
	for _, supplier := range m.suppliers {
		total += supplier.Totals().Requests
	}
	return total
}
