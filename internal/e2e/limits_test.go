package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

// sendWithThreeWorkers has a backlog sent by workers that are all up, and returns how many of them took part.
func sendWithThreeWorkers(t *testing.T, acme fleet.Supplier, count int, settings ...string) int {
	t.Helper()
	f := fleet.Start(t, acme.Config(settings...))
	f.Worker()
	f.Worker()
	f.SubmitAll(fleet.Requests("acme", "order", count)...)
	acme.AwaitRequests(count)
	jobs := f.AwaitAll(job.Completed)
	acme.Audit(jobs...)
	names := map[string]bool{}
	for some := range slices.Chunk(jobs, 5) {
		events := f.History(some[0].ID).Events
		names[events[len(events)-1].Worker] = true
	}
	return len(names)
}

func TestThreeWorkersShareTheRate(t *testing.T) {
	t.Parallel()
	const rate, count = 50, 400
	acme := fleet.NewSupplier(t, fakesupplier.Options{Latency: 20 * time.Millisecond})
	workers := sendWithThreeWorkers(t, acme, count, "limit: {rate: 50/s}", "concurrency: 8")
	requests := acme.Requests()
	for i, first := range requests {
		for n, last := range requests[i:] {
			if span := last.At.Sub(first.At); float64(n) > rate*(span.Seconds()+1) { // A burst is at most a second's worth.
				t.Fatalf("%d requests came within %v", n+1, span)
			}
		}
	}
	t.Logf("%d workers reached %.1f of %d requests a second", workers, (count-1)/requests[count-1].At.Sub(requests[0].At).Seconds(), rate)
}

func TestThreeWorkersShareTheInFlightLimit(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{Latency: 100 * time.Millisecond})
	workers := sendWithThreeWorkers(t, acme, 200, "limit: {in_flight: 6}", "concurrency: 4")
	if peak := acme.Totals().PeakInFlight; peak > 6 || workers < 2 {
		t.Errorf("%d requests were in flight at once, from %d workers", peak, workers)
	}
}

func TestOutageDoesNotSpoilTheBacklog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		outage fakesupplier.Behaviour
		spoilt job.State
	}{
		"502":                {fakesupplier.BadGateway, job.OutcomeUnknown},
		"expired credential": {fakesupplier.Deny, job.Suspended},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const workers, slots, after, wait = 2, 8, 5, time.Second
			acme := fleet.NewSupplier(t, fakesupplier.Options{Behave: fakesupplier.Always(c.outage)})
			f := fleet.Start(t, acme.Config("concurrency: 8", "breaker: {after: 5, wait: 1s}"))
			f.Worker()
			began := time.Now()
			f.SubmitAll(fleet.Requests("acme", "order", 1000)...)
			testenv.Eventually(t, "a probe", func() bool {
				requests := acme.Requests()
				return len(requests) > after && requests[len(requests)-1].At.Sub(requests[0].At) > 2*wait
			})
			acme.Behave(nil)
			probes := 0
			for due := wait; due < time.Since(began); due = 2*due + wait {
				probes++
			}

			jobs := f.AwaitAll(job.Completed, c.spoilt)
			acme.Audit(jobs...)
			spoilt := len(f.Jobs(c.spoilt))
			t.Logf("%d jobs are %s", spoilt, c.spoilt)
			if most := workers*slots + after + probes; spoilt < after || spoilt > most || acme.Totals().Requests != 1000 {
				t.Errorf("%d jobs are %s, want %d to %d; %d requests", spoilt, c.spoilt, after, most, acme.Totals().Requests)
			}
		})
	}
}

func TestPauseHoldsJobsAndPrioritiesOrderThem(t *testing.T) {
	t.Parallel()
	acme, other := fleet.NewSupplier(t, fakesupplier.Options{Latency: 20 * time.Millisecond}), fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.Start(t, acme.Config("concurrency: 2")+other.Block("other"))
	sendSentinel(f, acme, "before the pause")
	switchSupplier(t, f, "pause")

	const each = 100
	for _, priority := range []job.Priority{job.Low, job.Normal, job.High} {
		requests := fleet.Requests("acme", string(priority), each)
		for i := range requests {
			requests[i].Priority = priority
		}
		f.SubmitAll(requests...)
	}
	f.Await(f.Submit("other", "during the pause").ID, job.Completed)
	if queued, sent := len(f.Jobs(job.Queued)), acme.Totals().Requests-1; queued != 3*each || sent > 0 {
		t.Fatalf("during the pause %d jobs are queued and %d were sent", queued, sent)
	}

	switchSupplier(t, f, "resume")
	f.AwaitAll(job.Completed)
	places := map[job.Priority][]int{}
	for place, request := range acme.Requests()[1:] {
		for _, priority := range job.Priorities {
			if strings.Contains(request.Body, string(priority)) {
				places[priority] = append(places[priority], place)
			}
		}
	}
	high, normal, low := places[job.High], places[job.Normal], places[job.Low]
	if high[each/2] > normal[each/2] || normal[each/2] > low[each/2] {
		t.Errorf("the middle jobs of high, normal and low came in places %d, %d and %d", high[each/2], normal[each/2], low[each/2])
	}
	if low[0] > normal[each-1] {
		t.Error("low starved until all others were sent")
	}
}

func TestSlowSupplierDelaysNoOther(t *testing.T) {
	t.Parallel()
	slow, quick := fleet.NewSupplier(t, fakesupplier.Options{Behave: fakesupplier.Always(fakesupplier.Hang)}), fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.Start(t, "suppliers:\n"+slow.Block("slow", "timeout: 10m")+quick.Block("quick"))
	f.SubmitAll(fleet.Requests("slow", "slow", 1000)...)
	slow.AwaitRequests(32)
	f.SubmitAll(fleet.Requests("quick", "quick", 500)...)
	testenv.Eventually(t, "the quick supplier's jobs", func() bool { return len(f.Jobs(job.Completed)) == 500 })
	if requests := slow.Totals().Requests; requests != 32 {
		t.Errorf("the slow supplier has 32 slots, and got %d requests", requests)
	}
}

func TestRunAtAndExpiresAt(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.New(t, acme.Config())
	f.API()
	later, expiring := fleet.Request("acme", "later"), fleet.Request("acme", "expiring")
	later.RunAt, expiring.ExpiresAt = time.Now().Add(5*time.Second), time.Now().Add(3*time.Second)
	jobs := f.SubmitAll(later, expiring)
	time.Sleep(time.Until(expiring.ExpiresAt))
	f.Worker()

	acme.Audit(f.Await(jobs[0].ID, job.Completed), f.Await(jobs[1].ID, job.Cancelled))
	if requests := acme.Requests(); len(requests) != 1 || requests[0].At.Before(later.RunAt) {
		t.Errorf("want one request after %v, got %v", later.RunAt, requests)
	}
}
