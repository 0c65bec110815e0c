package dedupe

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

// sweepBatch bounds the leases, and the deadlines, that one turn ends.
const sweepBatch = 500

// Turn is one transaction of a lane. It records the calls that have ended and commits new ones for the slots that are
// free, so no request leaves while outcomes cannot be written.
type Turn struct {
	Ended    []*Call
	Busy     int  // calls still running
	Asking   int  // lookups and polls among them
	Stopping bool // begin nothing new
	// Offered holds the IDs from messages, by the priority's rank. The first Overdue of them are claimed even if no
	// slot is free, and then wait in the inbox for any worker.
	Offered [len(job.Priorities)][]job.ID
	Overdue [len(job.Priorities)]int
}

// Grant is what a Turn committed.
type Grant struct {
	Calls   []*Call
	Claimed [len(job.Priorities)]int // the first this many of Offered; their messages may be acknowledged
	Parked  [len(job.Priorities)]bool
	Traced  []*Record // the claimed jobs whose traces are sampled
}

// Call is a request that the ledger has allowed, and then its result.
type Call struct {
	Kind job.Kind  // KindAttempt, KindLookup or KindPoll
	Jobs []*Record // one, except in a poll
	// StartBy is when the attempt's whole timeout stops fitting in its lease, by this process's clock.
	StartBy time.Time
	// Witnesses are placed jobs. "Not found" is proof only if the same lookup then finds one of them.
	Witnesses []*Record

	Unsent    bool // the attempt was given back
	Answer    job.Answer
	Reports   []job.Report // one for each job
	Witnessed bool

	row   *row // of an attempt
	token rules.Token
	began time.Time
}

// turn is one try at a Turn.
type turn struct {
	*change
	*Turn
	Grant
	lane   *Lane
	gate   *gateRow
	opened bool // the first flush is done
	next   schedule
	swept  []*row
	// sends and calls are how many more may begin. Until the turn is opened they are an estimate.
	sends, calls int
}

// Take commits a turn. After an error, take the same turn again: whatever this one may have started is then given back.
func (l *Lane) Take(ctx context.Context, in *Turn) (Grant, error) {
	var t *turn
	err := l.ledger.transact(ctx, l.failed, func(c *change) error {
		if c.doubtful {
			l.suspect(t)
		}
		t = &turn{change: c, Turn: in, lane: l, next: l.next}
		return t.run()
	})
	l.failed = err != nil
	if l.failed {
		l.suspect(t)
		return Grant{}, err
	}
	l.token, l.unconfirmed = newToken(), nil
	l.gate, l.readAt, l.readLocal, l.next = t.gate.Gate, t.tx.Now, time.Now(), t.next
	if !slices.ContainsFunc(t.rows, func(r *row) bool { return r.changed }) {
		l.restUntil = l.readAt.Add(rest)
	}
	for _, r := range t.rows {
		if r.Supplier == l.supplier {
			l.next[deadlines] = rules.Earliest(l.next[deadlines], r.Deadline)
			if r.Work.IsSend() || r.Work == rules.Ask {
				l.next[r.Work] = rules.Earliest(l.next[r.Work], r.DueAt)
			}
		}
	}
	l.rounds += min(len(t.Calls), 1)
	return t.Grant, nil
}

// suspect notes the attempts of a try whose commit may have happened.
func (l *Lane) suspect(t *turn) {
	if l.unconfirmed == nil {
		l.unconfirmed = map[job.ID]bool{}
	}
	if t != nil {
		for _, call := range t.Calls {
			if call.Kind == job.KindAttempt {
				l.unconfirmed[call.Jobs[0].ID] = true
			}
		}
	}
}

func (t *turn) run() error {
	l := t.lane
	// Where the gate is likely to change, workers queue for it instead of racing.
	contended := t.careful || l.policy.Limit != job.Limit{} || l.gate.Failures > 0 || l.gate.Wait > 0 ||
		slices.ContainsFunc(t.Ended, func(c *Call) bool { return c.Kind == job.KindAttempt && rules.Failing(c.Answer.Outcome) })
	t.expect(2 * len(t.Ended))
	t.history.Expect, t.seen = len(t.Ended), make([]Observation, 0, len(t.Ended))
	t.gate = t.readGate(l.supplier, contended)
	t.readEnded()
	for _, work := range [...]rules.Work{rules.Lease, deadlines} {
		if !t.Stopping {
			t.scan(&t.swept, work, l.now(), sweepBatch)
		}
	}
	t.measure(&l.gate, l.now())
	if contended {
		if err := t.flush(); err != nil {
			return err
		}
	}
	if err := t.fill(); err != nil {
		return err
	}
	if !t.opened {
		if err := t.flush(); err != nil {
			return err
		}
	}
	charged := len(t.Calls)
	for _, call := range t.Calls {
		charged += len(call.Witnesses)
	}
	t.gate.Charge(l.policy, l.worker, charged, t.Busy+len(t.Calls), t.tx.Now)
	return t.writeGate(t.gate)
}

// readEnded reuses the rows that the worker holds, unless an earlier try has found them stale.
func (t *turn) readEnded() {
	ids := slices.Collect(maps.Keys(t.lane.unconfirmed))
	for _, call := range t.Ended {
		for _, held := range call.Jobs {
			if t.careful {
				ids = append(ids, held.ID)
				continue
			}
			if call.row != nil && t.byID[held.ID] == nil {
				t.adopt(call.row) // which spares a copy
			}
			t.hold(held).changed = true
		}
	}
	t.readIDs(ids, false)
}

// flush sends the queued reads. The first, whichever source of work asks for it, also opens the turn.
func (t *turn) flush() error {
	if err := t.tx.Flush(); err != nil || t.opened {
		return err
	}
	return t.open()
}

// open records whatever has ended, and learns from that and the gate how much may begin.
func (t *turn) open() error {
	t.opened = true
	for id := range t.lane.unconfirmed {
		if r := t.byID[id]; r != nil {
			t.apply(r, rules.Release{Token: t.lane.token}, "")
			r.changed = true // so that a commit which is still on its way loses the race
		}
	}
	for _, call := range t.Ended {
		for i, held := range call.Jobs {
			if r := t.byID[held.ID]; r != nil { // else a restore has lost it
				t.record(r, call, i)
			}
		}
	}
	for _, r := range t.swept {
		t.apply(r, rules.Tick{}, t.lane.worker)
	}
	t.measure(&t.gate.Gate, t.tx.Now)
	return t.updateLineages()
}

func (t *turn) record(r *row, call *Call, i int) {
	l, placed := t.lane, r.Placed()
	op := l.policy.Operations[r.Operation]
	switch {
	case call.Unsent:
		t.apply(r, rules.Release{Token: call.token}, "")
	case call.Kind == job.KindAttempt:
		answer := call.Answer
		answer.Evidence = storableEvidence(answer.Evidence)
		if t.apply(r, rules.Answer{Token: call.token, Answer: answer}, l.worker).Changed {
			t.gate.Observe(l.policy, call.token, answer.Outcome, t.tx.Now)
		}
	default:
		report := call.Reports[i]
		report.Evidence = storableEvidence(report.Evidence)
		t.apply(r, rules.Report{
			Report: report, Kind: call.Kind, Actor: l.worker,
			StartedAt: call.began, Attempts: call.Jobs[i].Attempts, Route: op.Route, Witnessed: call.Witnessed,
		}, "")
	}
	if r.Placed() && !placed {
		t.gate.NotePlaced(&r.Job, op, t.tx.Now)
	}
}

// measure sets how many calls the free slots and the gate allow.
func (t *turn) measure(gate *rules.Gate, now time.Time) {
	l := t.lane
	t.sends, _ = gate.Sends(l.policy, now)
	t.calls, _ = gate.Calls(l.policy, l.worker, t.Busy, now)
	t.calls = min(t.calls, l.policy.Concurrency-t.Busy)
	if t.Stopping {
		t.calls = 0
	}
}
