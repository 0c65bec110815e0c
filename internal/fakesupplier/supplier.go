// Package fakesupplier is an HTTP supplier that keeps its own ledger, so that tests and demonstrations are judged by
// what a supplier did and not by what Onceward believes.
//
//	POST /orders                    places an order for the dispatch ID in Idempotency-Key: {"order": …}
//	GET  /orders/by-reference/{id}  finds an order by its dispatch ID: {"order": …}, or 404
//	GET  /orders/{id}               reports on an order: {"order": …}, or 404
//	GET  /orders?ids=A,B            reports on many: {"A": …, "B": {"error": …}}
//
// An order is {"id", "reference", "status", "requests", "orders"}; the last two count for its dispatch ID.
package fakesupplier

import (
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

// Options say what kind of supplier this is. The zero Options place every request at once, repeats too.
type Options struct {
	DedupesFor   time.Duration // a repeat within this time of an order gets that order
	LookupLag    time.Duration // lookups miss an order for this long
	Latency      time.Duration // between acting on a request and answering it
	ForgetBodies bool          // keep no request bodies, for long runs
	Behave       Behave        // nil: always Answer
}

// Supplier is an http.Handler, safe for concurrent use.
type Supplier struct {
	mux      *http.ServeMux
	idPrefix string // keeps the order IDs of two suppliers, or two runs, apart

	mu       sync.Mutex
	options  Options
	entries  map[string]*Entry // by dispatch ID
	orders   map[string]*Order // by their own ID
	totals   Totals
	inFlight int
}

// New returns a supplier with an empty ledger.
func New(options Options) *Supplier {
	s := &Supplier{
		mux: http.NewServeMux(), idPrefix: strings.ToLower(rand.Text()[:6]) + "-",
		options: options, entries: map[string]*Entry{}, orders: map[string]*Order{},
	}
	s.mux.HandleFunc("POST /orders", s.send)
	s.mux.HandleFunc("GET /orders/by-reference/{id}", s.lookup)
	s.mux.HandleFunc("GET /orders/{id}", s.poll)
	s.mux.HandleFunc("GET /orders", s.pollMany)
	s.mux.HandleFunc(redirectTarget, s.redirected)
	return s
}

func (s *Supplier) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Behave changes how later requests are treated.
func (s *Supplier) Behave(behave Behave) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options.Behave = behave
}

// report is an order as the supplier's answers show it.
type report struct {
	ID        string `json:"id,omitzero"`
	Reference string `json:"reference,omitzero"`
	Status    string `json:"status,omitzero"`
	Requests  int    `json:"requests,omitzero"`
	Orders    int    `json:"orders,omitzero"`
	Error     string `json:"error,omitzero"`
}

type answer struct {
	Order report `json:"order,omitzero"`
	Error string `json:"error,omitzero"`
}

const noSuchOrder = "no such order"

// report needs the lock.
func (s *Supplier) report(order *Order) report {
	if order == nil {
		return report{Error: noSuchOrder}
	}
	entry := s.entries[order.DispatchID]
	return report{ID: order.ID, Reference: order.DispatchID, Status: order.Status, Requests: len(entry.Requests), Orders: len(entry.OrderIDs)}
}

func (s *Supplier) lookup(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.totals.Lookups++
	var found *Order
	if entry := s.entries[r.PathValue("id")]; entry != nil && len(entry.OrderIDs) > 0 {
		if order := s.orders[entry.OrderIDs[0]]; time.Since(order.At) >= s.options.LookupLag {
			found = order
		}
	}
	order := s.report(found)
	s.mu.Unlock()
	writeOrder(w, order)
}

func (s *Supplier) poll(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.totals.Polls++
	order := s.report(s.orders[r.PathValue("id")])
	s.mu.Unlock()
	writeOrder(w, order)
}

func (s *Supplier) pollMany(w http.ResponseWriter, r *http.Request) {
	orders := map[string]report{}
	s.mu.Lock()
	s.totals.Polls++
	for id := range strings.SplitSeq(r.URL.Query().Get("ids"), ",") {
		orders[id] = s.report(s.orders[id])
	}
	s.totals.LargestPoll = max(s.totals.LargestPoll, len(orders))
	s.mu.Unlock()
	write(w, http.StatusOK, orders)
}

func writeOrder(w http.ResponseWriter, order report) {
	if order.Error != "" {
		write(w, http.StatusNotFound, answer{Error: order.Error})
		return
	}
	write(w, http.StatusOK, answer{Order: order})
}

func write[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body) // The caller may have gone.
}
