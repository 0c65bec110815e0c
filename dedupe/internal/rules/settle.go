package rules

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/onceward/onceward/dedupe/job"
)

// settle derives the state, the reason and the next work from the facts. Settling twice changes nothing.
func (d *decision) settle() {
	work, dueAt := d.Work, d.DueAt
	d.Work, d.DueAt, d.Deadline, d.Reason, d.Flag = Idle, time.Time{}, time.Time{}, "", ""
	d.NeedsApproval = d.NeedsApproval || d.policy.RequiresApproval && !d.Placed()

	switch {
	case d.Placed():
		d.settlePlaced()
	case d.Attempt != nil:
		d.State = job.Sending
	case d.InDoubt():
		d.settleDoubt()
	default:
		d.settleUnplaced()
	}

	switch {
	case d.Attempt != nil:
		d.Work, d.DueAt = Lease, d.Attempt.LeaseEnd
	case !d.wantsAsk():
	case d.Work == Idle || !d.AskAt.After(Latest(d.DueAt, d.now)):
		d.Work, d.DueAt = Ask, d.AskAt
	default: // the send comes first, unless the breaker or a backlog holds it up
		d.Deadline = Earliest(d.Deadline, d.AskAt)
	}
	// Work that is due keeps its place in the queue, and new work is never dated back: workers look only so far behind.
	if d.Work != Idle && !d.DueAt.After(d.now) {
		d.DueAt = d.now
		if work == d.Work {
			d.DueAt = Earliest(dueAt, d.now)
		}
	}

	d.Owner = ""
	if d.NeedsPerson() && d.State != job.AwaitingApproval {
		d.Owner = cmp.Or(d.policy.Owner, "operators")
	}
}

func (d *decision) settleUnplaced() {
	state, reason := d.bar()
	switch {
	case state == job.AwaitingApproval:
		d.State, d.Reason = state, reason
	case state != "":
		d.State, d.Reason, d.Stop = state, reason, &Stop{state, reason}
	case d.Lineage.Behind:
		d.State, d.Reason = d.waitingState(), behindReason
	default:
		d.awaitSend()
	}
	d.watchTerms()
}

// watchTerms sets the deadline at which the job or its approval expires.
func (d *decision) watchTerms() {
	if !d.State.Final() {
		d.Deadline = d.ExpiresAt
	}
	if d.State.InTransit() && d.Approval != nil {
		d.Deadline = Earliest(d.Deadline, d.Approval.ValidUntil)
	}
}

func (d *decision) settleDoubt() {
	_, reason := d.bar()
	if reason = cmp.Or(d.resendBar(), reason); reason != "" {
		d.State, d.Reason = job.OutcomeUnknown, d.Trouble+"; not sent again: "+reason
		return
	}
	d.awaitSend()
	d.watchTerms()
	if d.window() != job.Forever {
		d.Deadline = Earliest(d.Deadline, d.lastResendAt().Add(time.Microsecond))
	}
}

func (d *decision) awaitSend() {
	d.State, d.Reason = d.waitingState(), d.Trouble
	d.Work, d.DueAt = Send.At(d.Priority), d.NextAttemptAt()
	if d.inBroker && d.State == job.Queued {
		d.Work = Broker.At(d.Priority)
	}
}

func (d *decision) waitingState() job.State {
	if d.Attempts == 0 && !d.InDoubt() {
		return job.Queued
	}
	return job.Retrying
}

const behindReason = "an earlier revision is being sent, is in doubt, or is not yet confirmed"

// bar returns why the job may not be sent, and the state that this gives a job that is certainly unplaced.
func (d *decision) bar() (job.State, string) {
	switch {
	case d.Stop != nil && d.Stop.State.Final():
		return d.Stop.State, d.Stop.Reason
	case !d.SupersededBy.IsZero():
		return job.Cancelled, "superseded by a higher revision"
	case !d.ExpiresAt.IsZero() && !d.now.Before(d.ExpiresAt):
		return job.Cancelled, "expired at " + d.ExpiresAt.UTC().Format(time.RFC3339)
	case d.Stop != nil:
		return d.Stop.State, d.Stop.Reason
	case d.Spent >= d.policy.Retry.Attempts:
		return job.Suspended, d.withTrouble(fmt.Sprintf("all %d attempts are spent", d.Spent))
	case d.Spent > 0 && Latest(d.now, d.NotBefore).Sub(d.SpentSince) > d.policy.Retry.Within:
		return job.Suspended, d.withTrouble(fmt.Sprintf("the next attempt would come more than %v after the first", d.policy.Retry.Within))
	}
	if reason := d.approvalBar(); reason != "" {
		return job.AwaitingApproval, reason
	}
	return "", ""
}

func (d *decision) withTrouble(reason string) string {
	if d.InDoubt() || d.Trouble == "" {
		return reason
	}
	return reason + "; the last: " + d.Trouble
}

func (d *decision) approvalBar() string {
	switch {
	case d.Approval == nil && d.NeedsApproval:
		return cmp.Or(d.Withdrawn, "it needs approval")
	case d.Approval == nil && d.Lineage.AfterPlaced:
		return "an earlier revision was placed, so this one needs approval"
	case d.Approval == nil:
		return ""
	case !d.Approval.ValidUntil.IsZero() && !d.now.Before(d.Approval.ValidUntil):
		return "the approval expired"
	case d.opKnown && d.ApprovedRoute != d.op.Route:
		return "the supplier's route changed after the approval"
	}
	return ""
}

// resendBar returns why a job in doubt could be acted on twice, or to no purpose, if it were sent again.
func (d *decision) resendBar() string {
	switch {
	case d.window() == 0:
		return "the supplier does not deduplicate"
	case d.opKnown && slices.ContainsFunc(d.Doubts, func(a Attempt) bool { return a.Route != d.op.Route }):
		return "the supplier's route changed since"
	case Latest(d.now, d.NextAttemptAt()).After(d.lastResendAt()):
		return "another attempt would not fit in the supplier's dedupe window"
	case d.Refused:
		return "the supplier refuses it, which says nothing of the earlier attempt"
	case d.Lineage.Behind:
		return behindReason
	}
	return ""
}

// window is the shortest dedupe window that today's policy or any attempt in doubt knew.
func (d *decision) window() time.Duration {
	window := d.policy.DedupesFor
	for _, doubt := range d.Doubts {
		window = min(window, doubt.Window)
	}
	return window
}

// lastResendAt is the latest start of an attempt whose whole lease fits in the window.
func (d *decision) lastResendAt() time.Time {
	return d.ArrivedAt.Add(job.UsableWindow(d.window()) - d.policy.Lease())
}

// delay is the wait after the nth failure. Its jitter comes from the job's ID, which keeps Decide pure, and only shortens it.
func (d *decision) delay(n int, first, longest time.Duration) time.Duration {
	waits := backoff.ExponentialBackOff{InitialInterval: first, Multiplier: 2, MaxInterval: longest, Clock: stoppedClock{}}
	waits.Reset()
	wait := first
	for range min(n, 64) {
		wait = waits.NextBackOff()
	}
	mixed := (binary.BigEndian.Uint64(d.ID[8:]) + uint64(n)) * 0x9e3779b97f4a7c15
	return (wait - wait/1024*time.Duration(mixed>>56)).Truncate(time.Microsecond) // as the database stores it
}

type stoppedClock struct{}

func (stoppedClock) Now() time.Time { return time.Time{} }
