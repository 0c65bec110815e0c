package rules

import (
	"math"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

const (
	longestBreakerWait = 15 * time.Minute
	// burst is how much of a rate may be saved up: enough to make up for a late timer.
	burst = 200 * time.Millisecond
	// inFlightRecheck is how often a worker with nothing in flight looks whether others have freed a slot.
	inFlightRecheck = 50 * time.Millisecond
)

// Gate is what the fleet shares about one supplier. It is stored as JSON. Unlike Decide, its methods change it in place.
type Gate struct {
	Paused      bool   `json:"paused,omitzero"`
	PausedBy    string `json:"paused_by,omitzero"`
	PauseReason string `json:"pause_reason,omitzero"`

	Failures int           `json:"failures,omitzero"` // consecutive
	Wait     time.Duration `json:"wait,omitzero"`     // non-zero while the breaker is open
	ProbeAt  time.Time     `json:"probe_at,omitzero"`
	Probe    Token         `json:"probe,omitzero"`

	PaidUntil time.Time          `json:"paid_until,omitzero"` // the calls so far use up the rate until then
	Holders   map[string]Holder  `json:"holders,omitzero"`    // by worker
	Witnesses map[string]Witness `json:"witnesses,omitzero"`  // by operation
}

// Holder is one worker's share of the calls in flight. It lapses with that worker's last lease.
type Holder struct {
	Calls int       `json:"calls"`
	Until time.Time `json:"until"`
}

// Witness names jobs known to be placed on a route. A lookup that cannot find one of them proves no absence.
// Older has had time to show up in a slow search; Newer takes its place before the supplier can forget it.
type Witness struct {
	Route job.Route `json:"route"`
	Older job.ID    `json:"older"`
	Newer job.ID    `json:"newer"`
	At    time.Time `json:"at"`
}

// BreakerOpen reports whether sends are held back but for probes.
func (g *Gate) BreakerOpen(p *job.Policy) bool { return g.Wait > 0 && !p.Breaker.Off }

// Sends is how many attempts the pause and the breaker allow now; if none, retryAt may say when to look again.
func (g *Gate) Sends(p *job.Policy, now time.Time) (n int, retryAt time.Time) {
	switch {
	case g.Paused:
		return 0, time.Time{}
	case !g.BreakerOpen(p):
		return math.MaxInt, time.Time{}
	case now.Before(g.ProbeAt):
		return 0, g.ProbeAt
	}
	return 1, time.Time{}
}

// Calls is how many more calls the limits allow a worker that has some in flight, and when to look again for more.
func (g *Gate) Calls(p *job.Policy, worker string, inFlight int, now time.Time) (n int, retryAt time.Time) {
	n = math.MaxInt
	if p.Limit.InFlight > 0 {
		n, retryAt = p.Limit.InFlight-inFlight, now.Add(inFlightRecheck)
		for name, holder := range g.Holders {
			if name != worker && now.Before(holder.Until) {
				n -= holder.Calls
			}
		}
	}
	if p.Limit.PerSecond > 0 {
		each := callCost(p)
		start := g.rateStart(each, now)
		if byRate := int(now.Sub(start) / each); byRate <= n {
			n, retryAt = byRate, start.Add(time.Duration(max(byRate, 0)+1)*each)
		}
	}
	return max(n, 0), retryAt
}

func callCost(p *job.Policy) time.Duration {
	return max(1, time.Duration(math.Ceil(float64(time.Second)/p.Limit.PerSecond)))
}

func (g *Gate) rateStart(each time.Duration, now time.Time) time.Time {
	return Latest(g.PaidUntil, now.Add(-max(burst, each+min(each, burst)/2)))
}

// Charge notes that a worker makes this many new calls and then has inFlight.
func (g *Gate) Charge(p *job.Policy, worker string, calls, inFlight int, now time.Time) {
	if each := callCost(p); p.Limit.PerSecond > 0 && calls > 0 {
		g.PaidUntil = g.rateStart(each, now).Add(time.Duration(calls) * each)
	}
	if p.Limit.InFlight == 0 {
		return
	}
	mine := Holder{Calls: inFlight, Until: g.Holders[worker].Until}
	if calls > 0 {
		mine.Until = now.Add(p.Lease())
	}
	holders := map[string]Holder{}
	for name, holder := range g.Holders {
		if name != worker && now.Before(holder.Until) {
			holders[name] = holder
		}
	}
	if inFlight > 0 {
		holders[worker] = mine
	}
	g.Holders = holders
}

// StartProbe notes the one attempt that an open breaker lets through. If its worker dies, another follows.
func (g *Gate) StartProbe(p *job.Policy, token Token, now time.Time) {
	g.Probe, g.ProbeAt = token, now.Add(p.Lease())
}

// Failing reports whether an outcome counts against the breaker.
func Failing(outcome job.Outcome) bool {
	return outcome != job.Placed && outcome != job.Exists && outcome != job.Rejected
}

// Observe feeds an attempt's outcome to the breaker.
func (g *Gate) Observe(p *job.Policy, token Token, outcome job.Outcome, now time.Time) {
	switch open := g.BreakerOpen(p); {
	case p.Breaker.Off || open && token != g.Probe:
	case !Failing(outcome):
		g.CloseBreaker()
	case open:
		g.Wait = min(2*g.Wait, max(longestBreakerWait, p.Breaker.Wait))
		g.Probe, g.ProbeAt = 0, now.Add(g.Wait)
	default:
		if g.Failures++; g.Failures >= p.Breaker.After {
			g.Wait, g.ProbeAt = p.Breaker.Wait, now.Add(p.Breaker.Wait)
		}
	}
}

// CloseBreaker lets sends flow again.
func (g *Gate) CloseBreaker() { g.Failures, g.Wait, g.ProbeAt, g.Probe = 0, 0, time.Time{}, 0 }

// NotePlaced offers a job that was just placed on today's route as a witness.
func (g *Gate) NotePlaced(j *Job, op job.Operation, now time.Time) {
	known := g.Witnesses[j.Operation]
	sameRoute := known.Route == op.Route && !known.At.IsZero()
	if op.AbsenceWait == 0 || sameRoute && now.Sub(known.At) < max(time.Minute, op.AbsenceWait) {
		return
	}
	next := Witness{Route: op.Route, Older: j.ID, Newer: j.ID, At: now}
	if sameRoute {
		next.Older = known.Newer
	}
	if g.Witnesses == nil {
		g.Witnesses = map[string]Witness{}
	}
	g.Witnesses[j.Operation] = next
}
