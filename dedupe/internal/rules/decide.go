// Package rules decides what every event means for a job. It does no I/O and reads no clock.
//
// An event changes a job's facts; settle then derives the state and the next work from the facts alone.
package rules

import (
	"reflect"
	"sync"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// System is the actor of events that no person, worker or supplier caused.
const System = "onceward"

// Event is something that happened to a job.
type Event interface {
	apply(d *decision) error
}

// Decision is a job's next status and what must be committed with it.
type Decision struct {
	Status
	Changed   bool
	History   []job.Event
	Duplicate job.Cause // empty if the event was none
	Notify    bool      // the panel must be told
	Call      bool      // a Start or Inquiry was granted: once this is committed, call the supplier
}

// Decide applies one event. It never modifies its arguments. Only an Action can be refused, with a *job.Error.
func Decide(j Job, event Event, policy *job.Policy, now time.Time) (Decision, error) {
	d := decisions.Get().(*decision)
	defer decisions.Put(d)
	*d = decision{Job: j, policy: policy, now: now, inBroker: j.Work.IsBroker()}
	d.op, d.opKnown = policy.Operations[j.Operation]
	if d.Attempt != nil && !now.Before(d.Attempt.LeaseEnd) && !answers(event, d.Attempt.Token) {
		d.expireLease()
	}
	if err := event.apply(d); err != nil {
		return Decision{Status: j.Status}, err
	}
	d.settle()
	return d.conclude(&j.Status), nil
}

var decisions = sync.Pool{New: func() any { return new(decision) }}

// decision is a Decide in progress. It replaces slices, maps and pointers and never writes through them.
type decision struct {
	Job
	policy  *job.Policy
	op      job.Operation
	opKnown bool
	now     time.Time

	inBroker  bool // the job still waits for its message
	heard     bool // this event is that message
	history   []job.Event
	duplicate job.Cause
	call      bool
}

func (d *decision) record(event job.Event) {
	event.At = d.now
	d.history = append(d.history, event)
}

func (d *decision) conclude(before *Status) Decision {
	if before.Work.IsBroker() && !d.Work.IsBroker() && !d.heard {
		d.Unheard = true
	}
	moved := d.State != before.State
	flagged := d.Flag != before.Flag && d.Flag != ""
	routine := d.State == job.Sending || d.State == job.Queued && before.State == "" ||
		before.State == job.Sending && d.State.InTransit()
	if len(d.history) == 0 && (moved && !routine || flagged) {
		d.record(job.Event{Kind: job.KindRule, Actor: System, Detail: d.Reason})
	}
	for i := range d.history {
		d.history[i].State = d.State
	}
	visible := moved || len(d.history) > 0
	if visible {
		d.Version++
		d.UpdatedAt = d.now
	}
	return Decision{
		Status:    d.Status,
		Changed:   visible || d.Work != before.Work || !reflect.DeepEqual(d.Status, *before),
		History:   d.history,
		Duplicate: d.duplicate,
		Notify:    moved && !d.State.InTransit() || len(d.OtherIDs) > len(before.OtherIDs),
		Call:      d.call,
	}
}

// Submit is a job's first event.
type Submit struct {
	RequiresApproval bool
	Lineage          Lineage
	RestoredSince    time.Time // set while a restore's lost jobs may be submitted again
	HasBusinessKey   bool
}

func (e Submit) apply(d *decision) error {
	d.NeedsApproval, d.Lineage = e.RequiresApproval, e.Lineage
	if !e.RestoredSince.IsZero() {
		return Restore{Since: e.RestoredSince, anyKey: e.HasBusinessKey}.apply(d)
	}
	d.inBroker = !d.RunAt.After(d.now)
	return nil
}

// Delivery is the job's message, from the broker. The first one claims the job for the inbox.
type Delivery struct{}

func (Delivery) apply(d *decision) error {
	if !d.inBroker && !d.Unheard {
		d.duplicate = job.QueueRedelivery
	}
	d.inBroker, d.heard, d.Unheard = false, true, false
	return nil
}

// Tick is time passing: a lease or a deadline may have run out.
type Tick struct{}

func (Tick) apply(*decision) error { return nil }

// Republish notes that the job's lost message is about to be published again. Call says whether to.
type Republish struct{}

func (Republish) apply(d *decision) error {
	d.inBroker = d.inBroker && !d.DueAt.After(d.UpdatedAt) // a job that is lost twice goes on without the broker
	d.settle()
	if d.Work.IsBroker() {
		d.DueAt, d.call = d.now, true
	}
	return nil
}

// Restore says that the database lost whatever happened after Since.
type Restore struct {
	Since time.Time
	// anyKey says that a lost job may have carried this business key under another idempotency key. Its dispatch ID
	// was then another one too, so neither the supplier's deduplication nor a lookup can settle the doubt.
	anyKey bool
}

func (e Restore) apply(d *decision) error {
	if d.Placed() || d.State.Final() {
		return nil
	}
	if d.Attempt != nil {
		d.expireLease()
	}
	presumed := d.newAttempt() // numbered like the next one, so that no earlier attempt's answer speaks for it
	presumed.StartedAt, presumed.LeaseEnd = e.Since, d.now
	d.ArrivedAt = Earliest(d.ArrivedAt, e.Since)
	d.Trouble = "it may have been sent in the time that a database restore lost"
	if e.anyKey {
		presumed.Wait = 0
		d.Trouble += ", perhaps under another key"
		d.Stop = &Stop{job.Suspended, "only a person can tell whether its business key was placed"}
	}
	d.doubt(presumed)
	if d.Approval != nil {
		d.withdrawApproval("the approval was withdrawn after a database restore")
	}
	d.record(job.Event{Kind: job.KindRestored, Actor: System, Detail: "restored from " + e.Since.UTC().Format(time.RFC3339)})
	return nil
}
