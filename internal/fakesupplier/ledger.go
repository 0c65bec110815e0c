package fakesupplier

import (
	"slices"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// Pending is an order's status until SetStatus changes it.
const Pending = "pending"

// Request is one request for an order, as it arrived.
type Request struct {
	DispatchID string
	Number     int // 1 for the dispatch ID's first
	At         time.Time
	Body       string
	Behaviour  Behaviour
}

// Order is one thing that the supplier did, and charges for.
type Order struct {
	ID, DispatchID string
	At             time.Time
	Status         string
}

// Entry is all that happened under one dispatch ID. More than one order is a duplicate.
type Entry struct {
	Requests []Request
	OrderIDs []string
}

// Totals sum up the ledger.
type Totals struct {
	Requests, Orders int
	Duplicates       int // orders beyond the first of their dispatch ID
	PeakInFlight     int // requests for orders, at one time
	Redirected       int // requests that followed a redirect
	Lookups, Polls   int // calls
	LargestPoll      int // order IDs in one call
}

// Totals returns the totals so far.
func (s *Supplier) Totals() Totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.totals
}

// Entry returns a copy of a dispatch ID's entry, which is empty if no request carried it.
func (s *Supplier) Entry(id job.DispatchID) Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.entries[id.String()]
	if entry == nil {
		return Entry{}
	}
	return Entry{slices.Clone(entry.Requests), slices.Clone(entry.OrderIDs)}
}

// Requests returns every request for an order, oldest first.
func (s *Supplier) Requests() []Request {
	s.mu.Lock()
	requests := make([]Request, 0, s.totals.Requests)
	for _, entry := range s.entries {
		requests = append(requests, entry.Requests...)
	}
	s.mu.Unlock()
	slices.SortFunc(requests, func(a, b Request) int { return a.At.Compare(b.At) })
	return requests
}

// SetStatus changes what lookups and polls say of an order, which must exist.
func (s *Supplier) SetStatus(orderID, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orders[orderID].Status = status
}
