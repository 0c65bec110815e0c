package rules_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

func TestWorkersShareTheRate(t *testing.T) {
	const lateBy = 20 * time.Millisecond // every timer and commit
	for _, rate := range []float64{0.1, 1, 3, 7, 50, 5000} {
		policy := job.Policy{Limit: job.Limit{PerSecond: rate}}.WithDefaults()
		var gate rules.Gate
		var calls []time.Time
		wakeAt := [3]time.Time{epoch, epoch, epoch}
		for now := epoch; now.Sub(epoch) < time.Minute; now = now.Add(time.Millisecond) {
			for worker := range wakeAt {
				if now.Before(wakeAt[worker]) {
					continue
				}
				n, retryAt := gate.Calls(&policy, fmt.Sprint(worker), 0, now)
				if !retryAt.After(now) {
					t.Fatalf("at %v/s, a worker would spin", rate)
				}
				n = min(n, 64)
				gate.Charge(&policy, fmt.Sprint(worker), n, n, now)
				for range n {
					calls = append(calls, now)
				}
				wakeAt[worker] = retryAt.Add(lateBy)
			}
		}
		if float64(len(calls)) < 0.9*60*rate {
			t.Errorf("at %v/s, only %d calls in a minute", rate, len(calls))
		}
		// Any run of calls may be ahead of the rate by one burst, and no more.
		burst, lowest := max(1, rate), math.Inf(1)
		for i, at := range calls {
			ahead := float64(i) - at.Sub(epoch).Seconds()*rate
			if lowest = min(lowest, ahead); ahead-lowest > burst {
				t.Fatalf("at %v/s, call %d is %.1f calls ahead", rate, i, ahead-lowest)
			}
		}
	}
}

func TestIdleTimeSavesUpOneBurstAtMost(t *testing.T) {
	for _, rate := range []float64{0.001, 1, 3, 50} {
		policy, gate := job.Policy{Limit: job.Limit{PerSecond: rate}}.WithDefaults(), rules.Gate{PaidUntil: epoch}
		if n, _ := gate.Calls(&policy, "a", 0, epoch.Add(24*time.Hour)); n < 1 || float64(n) > max(1, rate) {
			t.Errorf("at %v/s, a burst of %d", rate, n)
		}
	}
}

func TestWorkersShareTheCallsInFlight(t *testing.T) {
	policy := job.Policy{Limit: job.Limit{InFlight: 10}}.WithDefaults()
	var gate rules.Gate
	expect := func(why, worker string, inFlight int, now time.Time, want int) {
		t.Helper()
		if n, retryAt := gate.Calls(&policy, worker, inFlight, now); n != want || !retryAt.After(now) {
			t.Fatalf("%s: %d calls and look again at %v, want %d", why, n, retryAt, want)
		}
	}
	gate.Charge(&policy, "a", 7, 7, epoch)
	expect("another holds 7", "b", 0, epoch, 3)
	gate.Charge(&policy, "b", 3, 3, epoch)
	expect("all are held", "c", 0, epoch, 0)
	expect("2 of its own ended", "a", 5, epoch, 2)
	gate.Charge(&policy, "a", 0, 0, epoch)
	expect("the first is done", "c", 0, epoch.Add(policy.Lease()-1), 7)
	expect("the second died", "c", 0, epoch.Add(policy.Lease()), 10)
	if gate.Charge(&policy, "c", 1, 1, epoch.Add(policy.Lease())); len(gate.Holders) != 1 {
		t.Errorf("lapsed holders are kept: %v", gate.Holders)
	}
}

func TestBreaker(t *testing.T) {
	policy, now := job.Policy{}.WithDefaults(), epoch
	var gate rules.Gate
	observe := func(token rules.Token, outcomes ...job.Outcome) {
		for _, outcome := range outcomes {
			gate.Observe(&policy, token, outcome, now)
		}
	}
	expectFlow := func(why string) {
		t.Helper()
		if n, _ := gate.Sends(&policy, now); n != math.MaxInt {
			t.Fatalf("%s: %d sends", why, n)
		}
	}
	probeAfter := func(wait time.Duration, token rules.Token) {
		t.Helper()
		if n, retryAt := gate.Sends(&policy, now); n != 0 || retryAt.Sub(now) != wait {
			t.Fatalf("%d sends, and more after %v; want none for %v", n, retryAt.Sub(now), wait)
		}
		now = now.Add(wait)
		if n, _ := gate.Sends(&policy, now); n != 1 {
			t.Fatalf("%d probes after %v", n, wait)
		}
		gate.StartProbe(&policy, token, now)
	}
	four := []job.Outcome{job.Unclear, job.NotExecuted, job.Denied, ""}
	observe(1, four...)
	observe(1, job.Rejected)
	observe(1, four...)
	expectFlow("no five failures in a row")
	observe(1, job.Unclear, job.Placed) // what was in flight when it opened does not close it
	for _, seconds := range []int{30, 60, 120, 240, 480, 900, 900} {
		probeAfter(time.Duration(seconds)*time.Second, 2)
		observe(2, job.Unclear, job.Unclear)
	}
	probeAfter(15*time.Minute, 3)
	probeAfter(policy.Lease(), 4) // the probe's worker died
	observe(4, job.Placed)
	expectFlow("the probe was placed")

	policy.Breaker.Off = true
	observe(5, append(four, four...)...)
	expectFlow("the breaker is off")
	gate.Paused = true
	if n, _ := gate.Sends(&policy, now); n != 0 {
		t.Errorf("%d sends while paused", n)
	}
}

func TestWitnessesAgeAndFollowTheRoute(t *testing.T) {
	var gate rules.Gate
	for i, step := range []struct {
		minute int
		route  job.Route
		older  byte
	}{{0, 1, 0}, {1, 1, 0}, {2, 1, 0}, {4, 1, 2}, {4, 2, 4}} {
		op := job.Operation{Route: step.route, AbsenceWait: 2 * time.Minute}
		gate.NotePlaced(&rules.Job{ID: job.ID{byte(i)}}, op, epoch.Add(time.Duration(step.minute)*time.Minute))
		if got := gate.Witnesses[""]; got.Older[0] != step.older || got.Route != step.route {
			t.Errorf("after job %d the witness is %+v, want job %d", i, got, step.older)
		}
	}
}
