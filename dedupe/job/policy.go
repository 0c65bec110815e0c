package job

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"
)

// Forever is the DedupesFor of a supplier that never forgets a dispatch ID.
const Forever = time.Duration(math.MaxInt64)

// LeaseMargin is how much longer than its timeout an attempt is leased, to leave time for the commits around it.
const LeaseMargin = 4 * time.Second

// Policy is what Onceward may assume of one supplier. The zero Policy is the safe one: no dedupe, no lookup.
type Policy struct {
	Owner            string
	Tenants          []string // empty: all
	RequiresApproval bool
	Timeout          time.Duration // of one attempt; 30s when zero
	Concurrency      int           // per worker; 32 when zero
	DedupesFor       time.Duration // zero: the supplier does not deduplicate
	Limit            Limit
	Retry            Retry
	Breaker          Breaker
	Webhook          bool // status reports may arrive by webhook
	// Operations holds the supplier's endpoints by name. The empty name is the default one, and always exists.
	Operations map[string]Operation
}

// Operation is what Onceward may assume of one endpoint.
type Operation struct {
	Route       Route
	Lookup      bool          // an order can be looked up by its dispatch ID
	AbsenceWait time.Duration // after this long "not found" is proof; zero: never
	Tracked     bool          // a placed job is accepted until a report ends it
	PollEvery   time.Duration // zero: not polled
	PollBatch   int           // jobs in one poll; 1 when zero
	Within      time.Duration // accepted for longer is overdue; zero: never
}

// Route is a hash of where and how a request goes. Doubt and approval do not carry over to another route.
type Route uint64

// Limit bounds the calls to a supplier across the fleet. Zero means no bound.
type Limit struct {
	PerSecond float64
	InFlight  int
}

// Retry is a job's budget. Zero fields are 20 attempts within 24h, waiting from 1s up to 15m.
type Retry struct {
	Attempts               int
	Within, First, Longest time.Duration
}

// Breaker stops sends after consecutive failures. Zero fields are 5 failures and 30s.
type Breaker struct {
	Off   bool
	After int
	Wait  time.Duration
}

// WithDefaults fills in the zero fields.
func (p Policy) WithDefaults() Policy {
	p.Timeout = cmp.Or(p.Timeout, 30*time.Second)
	p.Concurrency = cmp.Or(p.Concurrency, 32)
	p.Retry.Attempts = cmp.Or(p.Retry.Attempts, 20)
	p.Retry.Within = cmp.Or(p.Retry.Within, 24*time.Hour)
	p.Retry.First = cmp.Or(p.Retry.First, min(time.Second, cmp.Or(p.Retry.Longest, time.Second)))
	p.Retry.Longest = cmp.Or(p.Retry.Longest, max(15*time.Minute, p.Retry.First))
	p.Breaker.After = cmp.Or(p.Breaker.After, 5)
	p.Breaker.Wait = cmp.Or(p.Breaker.Wait, 30*time.Second)
	operations := map[string]Operation{"": {PollBatch: 1}}
	for name, op := range p.Operations {
		op.PollBatch = max(op.PollBatch, 1)
		operations[name] = op
	}
	p.Operations = operations
	return p
}

// Validate reports settings that cannot work. It expects the defaults to be filled in.
func (p *Policy) Validate() error {
	switch {
	case min(p.Timeout, p.Retry.Within, p.Retry.First, p.Breaker.Wait) <= 0 || p.DedupesFor < 0:
		return errors.New("durations must be positive")
	case min(p.Concurrency, p.Retry.Attempts, p.Breaker.After) < 1 || p.Limit.PerSecond < 0 || p.Limit.InFlight < 0:
		return errors.New("counts and rates must be positive")
	case p.Retry.Attempts > 1000 || p.Concurrency > 10_000:
		return errors.New("retry.attempts is at most 1000, and concurrency at most 10000")
	case p.Retry.Longest < p.Retry.First:
		return fmt.Errorf("retry.longest (%v) is shorter than retry.first (%v)", p.Retry.Longest, p.Retry.First)
	case p.DedupesFor > 0 && UsableWindow(p.DedupesFor) < p.Lease():
		return fmt.Errorf("dedupes_for (%v) is too short: one attempt (timeout plus %v) must fit in nine tenths of it", p.DedupesFor, LeaseMargin)
	}
	return nil
}

// Lease is how long an attempt is leased.
func (p *Policy) Lease() time.Duration { return p.Timeout + LeaseMargin }

// Serves reports whether the tenant may use the supplier.
func (p *Policy) Serves(tenant string) bool {
	return len(p.Tenants) == 0 || slices.Contains(p.Tenants, tenant)
}

// UsableWindow is the part of a dedupe window that a resend must fit in. The rest allows for the supplier's clock.
func UsableWindow(window time.Duration) time.Duration { return window - window/10 }

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// ValidName reports whether a supplier, operation, source or tenant may be called so. Names become NATS subjects.
func ValidName(name string) bool { return namePattern.MatchString(name) }
