package dedupe

import (
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

const (
	askBatch     = 2000 // jobs that one turn asks about
	probeChoices = 64   // due jobs, of which the least tried becomes a probe
)

// fill gives the free slots to the sources of work. Their order turns, so that none starves.
func (t *turn) fill() (err error) {
	step := func(source func(job.Priority) error, priority job.Priority) {
		if err == nil {
			err = source(priority)
		}
	}
	rounds := t.lane.rounds
	asksFirst, offeredFirst := rounds%4 == 1, (rounds+rounds/16)%2 == 1
	if asksFirst {
		err = t.ask()
	}
	for _, priority := range t.lane.order() {
		if offeredFirst {
			step(t.startOffered, priority)
		}
		step(t.startDue, priority)
		if !offeredFirst {
			step(t.startOffered, priority)
		}
	}
	for _, priority := range job.Priorities {
		step(t.park, priority)
	}
	if !asksFirst && err == nil {
		err = t.ask()
	}
	return err
}

func (t *turn) room() int { return min(t.sends, t.calls) }

// scan queues a read of the work that is due by a time, and of when the next falls due. It reports whether any may be.
func (t *turn) scan(found *[]*row, work rules.Work, by time.Time, limit int) bool {
	from := t.next[work]
	if limit <= 0 || !due(from, by) {
		return false
	}
	var rows []*row
	t.readDue(&rows, t.lane.supplier, work, from, by, limit, work.IsSend() || work.IsBroker())
	column := "due_at"
	if work == deadlines {
		column = "deadline"
	}
	t.tx.Queue("SELECT "+column+" FROM onceward.inbox_open WHERE "+dueRange(work)+" LIMIT 1",
		t.lane.supplier, work, by.Add(time.Microsecond), by.Add(lookAhead)).Query(func(upcoming pgx.Rows) error {
		*found, t.next[work] = append(*found, rows...), time.Time{}
		if len(rows) == limit {
			t.next[work] = rows[limit-1].scannedAt(work, from)
		} else if upcoming.Next() {
			return upcoming.Scan(&t.next[work])
		}
		return nil
	})
	return true
}

// scannedAt is the time under which a scan from a time found the row.
func (r *row) scannedAt(work rules.Work, from time.Time) time.Time {
	switch work {
	case deadlines:
		return rules.Latest(from, r.stored.deadline)
	case r.stored.work:
		return r.stored.dueAt
	}
	return from // the change held an older copy
}

// startDue starts the jobs that wait in the inbox, after any whose message is given up.
func (t *turn) startDue(priority job.Priority) error {
	now := t.lane.now()
	if err := t.startScanned(rules.Broker.At(priority), t.lane.forsaken(priority, now)); err != nil {
		return err
	}
	return t.startScanned(rules.Send.At(priority), now)
}

func (t *turn) startScanned(work rules.Work, by time.Time) error {
	limit, probing := t.room(), t.gate.BreakerOpen(t.lane.policy)
	if probing {
		limit *= probeChoices
	}
	var rows []*row
	if !t.scan(&rows, work, by, limit) {
		return nil
	}
	if err := t.flush(); err != nil {
		return err
	}
	if probing {
		slices.SortStableFunc(rows, func(a, b *row) int { return a.Attempts - b.Attempts })
	}
	for _, r := range rows[:min(len(rows), t.room())] {
		t.start(r)
	}
	return nil
}

func (t *turn) startOffered(priority job.Priority) error {
	offered := t.Offered[priority.Rank()]
	if offered = offered[:min(len(offered), t.room())]; len(offered) == 0 {
		return nil
	}
	t.readIDs(offered, true)
	if err := t.flush(); err != nil {
		return err
	}
	for _, id := range offered[:min(len(offered), t.room())] {
		if r := t.claim(id, priority); r != nil {
			t.start(r)
		}
	}
	return nil
}

func (t *turn) park(priority job.Priority) error {
	rank := priority.Rank()
	if t.Overdue[rank] <= t.Claimed[rank] {
		return nil
	}
	overdue := t.Offered[rank][t.Claimed[rank]:t.Overdue[rank]]
	t.readIDs(overdue, false)
	if err := t.flush(); err != nil {
		return err
	}
	for _, id := range overdue {
		t.claim(id, priority)
	}
	t.Parked[rank] = true
	return nil
}

// claim applies a job's message. It returns nil if the message names no job of this supplier.
func (t *turn) claim(id job.ID, priority job.Priority) *row {
	t.Claimed[priority.Rank()]++
	r := t.byID[id]
	if r == nil || r.Supplier != t.lane.supplier {
		return nil
	}
	if r.Work == rules.Broker.At(priority) {
		queue := &t.lane.queues[priority.Rank()]
		queue.reached = rules.Latest(queue.reached, r.DueAt)
		if r.Trace.IsSampled() {
			t.Traced = append(t.Traced, &r.Record)
		}
	}
	t.apply(r, rules.Delivery{}, t.lane.worker)
	return r
}

func (t *turn) start(r *row) {
	l := t.lane
	if !t.apply(r, rules.Start{Token: l.token, Worker: l.worker}, l.worker).Call {
		return
	}
	t.Calls = append(t.Calls, &Call{Kind: job.KindAttempt, Jobs: []*Record{&r.Record}, StartBy: t.tx.Flushed.Add(job.LeaseMargin), row: r, token: l.token})
	t.sends, t.calls = t.sends-1, t.calls-1
	if t.gate.BreakerOpen(l.policy) {
		t.gate.StartProbe(l.policy, l.token, t.tx.Now)
	}
}

// ask starts the lookups and polls that are due. Polls that can share a call do.
func (t *turn) ask() error {
	l, perCall := t.lane, 1
	for _, op := range l.policy.Operations {
		perCall = max(perCall, op.PollBatch)
	}
	var rows []*row
	if !t.scan(&rows, rules.Ask, l.now(), min(min(t.calls, l.askSlots()-t.Asking)*perCall, max(askBatch, perCall))) {
		return nil
	}
	if err := t.flush(); err != nil {
		return err
	}
	var calls []*Call
	for _, r := range rows {
		op := l.policy.Operations[r.Operation]
		shared := slices.IndexFunc(calls, func(c *Call) bool {
			return c.Kind == job.KindPoll && r.Polls(op) && len(c.Jobs) < op.PollBatch &&
				c.Jobs[0].Operation == r.Operation && maps.Equal(c.Jobs[0].Params, r.Params)
		})
		switch {
		case shared < 0 && len(calls) >= min(t.calls, l.askSlots()-t.Asking):
		case !t.apply(r, rules.Inquiry{}, l.worker).Call:
		case shared >= 0:
			calls[shared].Jobs = append(calls[shared].Jobs, &r.Record)
		case r.Polls(op):
			calls = append(calls, &Call{Kind: job.KindPoll, Jobs: []*Record{&r.Record}, began: t.tx.Now})
		default:
			calls = append(calls, &Call{Kind: job.KindLookup, Jobs: []*Record{&r.Record}, began: t.tx.Now})
		}
	}
	t.Calls, t.calls = append(t.Calls, calls...), t.calls-len(calls)
	return t.summonWitnesses(calls)
}

// summonWitnesses gives each lookup whose "not found" could be proof the jobs to test that lookup with.
func (t *turn) summonWitnesses(calls []*Call) error {
	wanted := map[*Call][]job.ID{}
	var ids []job.ID
	for _, call := range calls {
		r := call.Jobs[0]
		op, witness := t.lane.policy.Operations[r.Operation], t.gate.Witnesses[r.Operation]
		if due(r.AbsenceProvableAt(op), call.began) && witness.Route == op.Route && !witness.At.IsZero() {
			wanted[call] = slices.Compact([]job.ID{witness.Older, witness.Newer})
			ids = append(ids, wanted[call]...)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	t.readIDs(ids, false)
	err := t.flush()
	for call, ids := range wanted {
		for _, id := range ids {
			if r := t.byID[id]; r != nil && r.Placed() {
				call.Witnesses = append(call.Witnesses, &r.Record)
			}
		}
	}
	return err
}
