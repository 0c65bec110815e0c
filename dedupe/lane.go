package dedupe

import (
	"time"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

const (
	// brokerPatience is how long a job may wait for a message that should have come, before a lane takes it without one.
	brokerPatience = 10 * time.Second
	// rest follows a turn that changed nothing, so that work which cannot be taken makes no hot loop.
	rest = 10 * time.Millisecond
)

// Lane is one worker's view of one supplier's work. It says when a Turn is worth taking, and is for one goroutine.
type Lane struct {
	ledger           *Ledger
	supplier, worker string
	policy           *job.Policy

	gate      rules.Gate
	readAt    time.Time // the database's clock when the gate was read
	readLocal time.Time // and this process's clock a little later
	next      schedule
	restUntil time.Time
	queues    [len(job.Priorities)]queueProgress
	rounds    int // turns that made calls

	// A turn keeps its token until a commit is confirmed. unconfirmed holds the jobs that it may have started.
	token       rules.Token
	unconfirmed map[job.ID]bool
	failed      bool
}

// queueProgress is how far the broker has come with one priority.
type queueProgress struct {
	heardAt time.Time // when it last offered a job, or could not be blamed for offering none
	reached time.Time // when the latest job that it offered was published
}

// NewLane returns a lane for a supplier that the ledger knows. It starts from a Scout's first agenda.
func (l *Ledger) NewLane(supplier, worker string, first *Agenda) *Lane {
	lane := &Lane{ledger: l, supplier: supplier, worker: worker, policy: l.Policy(supplier), token: newToken()}
	lane.Learn(first)
	for i := range lane.queues {
		lane.queues[i].heardAt = first.Now
	}
	return lane
}

// Learn takes in what a Scout saw.
func (l *Lane) Learn(agenda *Agenda) {
	if agenda.Now.After(l.readAt) {
		l.gate, l.readAt, l.readLocal = agenda.gate, agenda.Now, time.Now()
	}
	for work, at := range agenda.next {
		if l.next[work] = rules.Earliest(l.next[work], at); rules.Work(work).IsBroker() {
			l.next[work] = at
		}
	}
}

// now is never ahead of the database's clock.
func (l *Lane) now() time.Time { return l.readAt.Add(time.Since(l.readLocal)) }

// Open reports whether messages are worth pulling. An open breaker's probes need none.
func (l *Lane) Open() bool { return !l.gate.Paused && !l.gate.BreakerOpen(l.policy) }

// Backlog reports whether claimed jobs of this priority already wait for a slot.
func (l *Lane) Backlog(priority job.Priority) bool {
	return due(l.next[rules.Send.At(priority)], l.now())
}

func due(at, now time.Time) bool { return !at.IsZero() && !at.After(now) }

// forsaken is the time before which an unclaimed job is taken without its message: the broker has passed it, or is
// silent. A probe takes any, since the jobs that opened the breaker may be at fault themselves.
func (l *Lane) forsaken(priority job.Priority, now time.Time) time.Time {
	switch queue := l.queues[priority.Rank()]; {
	case l.gate.BreakerOpen(l.policy):
		return now
	case now.Sub(queue.heardAt) > brokerPatience:
		return now.Add(-brokerPatience)
	default:
		return queue.reached.Add(-brokerPatience)
	}
}

// Wait is how long until a turn can do something, if nothing new arrives. It is at most a minute.
func (l *Lane) Wait(t *Turn) time.Duration {
	now := l.now()
	_, probeAt := l.gate.Sends(l.policy, now)
	var sendAt time.Time
	for rank, priority := range job.Priorities {
		if len(t.Offered[rank]) > 0 || !l.Open() {
			l.queues[rank].heardAt = now
		}
		if len(t.Offered[rank]) > 0 {
			sendAt = rules.Earliest(sendAt, now)
		} else if due(l.next[rules.Broker.At(priority)], l.forsaken(priority, now)) {
			sendAt = rules.Earliest(sendAt, rules.Latest(now, l.restUntil))
		}
		sendAt = rules.Earliest(sendAt, l.dueAt(rules.Send.At(priority)))
	}
	if len(t.Ended) > 0 || t.Overdue != [len(job.Priorities)]int{} || l.failed {
		return 0
	}
	if t.Stopping {
		return time.Minute
	}
	callAt := notBefore(sendAt, probeAt)
	if l.gate.Paused {
		callAt = time.Time{}
	}
	if t.Asking < l.askSlots() {
		callAt = rules.Earliest(callAt, l.dueAt(rules.Ask))
	}
	if t.Busy == l.policy.Concurrency {
		callAt = time.Time{}
	} else if calls, retryAt := l.gate.Calls(l.policy, l.worker, t.Busy, l.readAt); calls == 0 {
		callAt = notBefore(callAt, retryAt)
	}
	at := now.Add(time.Minute)
	for _, other := range [...]time.Time{callAt, l.dueAt(rules.Lease), l.dueAt(deadlines)} {
		at = rules.Earliest(at, other)
	}
	return max(0, at.Sub(now))
}

func (l *Lane) dueAt(work rules.Work) time.Time { return notBefore(l.next[work], l.restUntil) }

// notBefore delays a time, unless it is none.
func notBefore(at, limit time.Time) time.Time {
	if at.IsZero() {
		return at
	}
	return rules.Latest(at, limit)
}

// askSlots leaves half the slots to sends, however slow lookups are.
func (l *Lane) askSlots() int { return max(1, l.policy.Concurrency/2) }

// order is the priorities in the order that this round serves them: high first, but not every time.
func (l *Lane) order() [len(job.Priorities)]job.Priority {
	switch {
	case l.rounds%16 == 15:
		return [...]job.Priority{job.Low, job.High, job.Normal}
	case l.rounds%8 == 6:
		return [...]job.Priority{job.Normal, job.High, job.Low}
	}
	return job.Priorities
}
