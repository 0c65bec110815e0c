package e2e

import (
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

const (
	crashJobs  = 600
	crashKills = 3
	crashSlots = 8

	// lookupProof looks orders up, and takes "not found" as proof a second after the lease.
	lookupProof = `lookup: {url: "$URL/orders/by-reference/{dispatch_id}", id: order.id, absent: {status: [404]}, absence_is_proof_after: 1s}`
	noBreaker   = "breaker: {after: 0}"
	quickRetry  = "retry: {first: 100ms}"
)

func TestWorkersKilledUnderLoad(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		window      time.Duration
		setting     string
		mostUnknown int
	}{
		"deduplicating": {window: time.Hour, setting: "dedupes_for: 1h"},
		"absence proof": {setting: lookupProof},
		"neither":       {mostUnknown: crashKills * crashSlots},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			acme := fleet.NewSupplier(t, fakesupplier.Options{DedupesFor: c.window, Latency: 20 * time.Millisecond})
			f := fleet.New(t, acme.Config("timeout: 5s", "concurrency: 8", noBreaker, c.setting))
			f.API()
			f.SubmitAll(fleet.Requests("acme", "order", crashJobs)...)

			// Each worker dies with a request at the supplier: in turn one that was acted on, and one that was not.
			var killedAt time.Time
			for kill := range crashKills {
				last, trap := []fakesupplier.Behaviour{fakesupplier.ActThenHang, fakesupplier.Hang}[kill%2], 100
				sprung := make(chan struct{})
				acme.Behave(func(fakesupplier.Request) fakesupplier.Behaviour {
					if trap--; trap != 0 {
						return fakesupplier.Answer
					}
					close(sprung)
					return last
				})
				worker := f.Worker()
				select {
				case <-sprung:
				case <-time.After(time.Minute):
					t.Fatal("the worker made too few requests")
				}
				worker.Kill()
				killedAt = time.Now()
			}
			f.Worker()
			f.Worker()

			settled := []job.State{job.Completed}
			if c.mostUnknown > 0 {
				settled = append(settled, job.OutcomeUnknown)
			}
			jobs := f.AwaitAll(settled...)
			unknown := len(f.Jobs(job.OutcomeUnknown))
			t.Logf("settled %v after the last kill, with %d unknown", time.Since(killedAt), unknown)
			acme.Audit(jobs...)
			totals := acme.Totals()
			switch {
			case len(jobs) != crashJobs:
				t.Errorf("%d of %d jobs are left", len(jobs), crashJobs)
			case c.mostUnknown == 0 && totals.Requests == crashJobs:
				t.Error("no job was sent again, so the kills proved nothing")
			case c.mostUnknown > 0 && (unknown < crashKills || unknown > c.mostUnknown || totals.Requests > crashJobs):
				t.Errorf("%d jobs are unknown after %d requests; want %d to %d, and no resend", unknown, totals.Requests, crashKills, c.mostUnknown)
			}
		})
	}
}

func TestSIGTERMLeavesNothingInDoubt(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{Latency: 100 * time.Millisecond})
	f := fleet.New(t, acme.Config("concurrency: 8"))
	f.API()
	f.SubmitAll(fleet.Requests("acme", "order", 200)...)
	for range 3 {
		before := acme.Totals().Requests
		worker := f.Worker()
		acme.AwaitRequests(min(before+20, 200))
		worker.Stop()
		if open := f.Jobs(job.Sending, job.Retrying, job.OutcomeUnknown); len(open) > 0 {
			t.Fatalf("a stopped worker left %d jobs open, one of them %s", len(open), open[0].State)
		}
	}
	f.Worker()
	acme.Audit(f.AwaitAll(job.Completed)...)
	if requests := acme.Totals().Requests; requests != 200 {
		t.Errorf("200 jobs made %d requests", requests)
	}
}

func TestSecondSignalEndsAtOnce(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{Behave: fakesupplier.Always(fakesupplier.ActThenHang)})
	f := fleet.New(t, acme.Config("timeout: 10m"))
	f.API()
	worker := f.Worker()
	f.Submit("acme", "order")
	acme.AwaitRequests(1)

	worker.Signal(syscall.SIGTERM)
	worker.AwaitLog("finishing the sends in flight")
	if ready, alive := f.Call(http.MethodGet, worker.URL+"/readyz", ""), f.Call(http.MethodGet, worker.URL+"/healthz", ""); ready.Status != 503 || alive.Status != 200 {
		t.Errorf("a stopping worker answers /readyz with %d and /healthz with %d", ready.Status, alive.Status)
	}
	testenv.Eventually(t, "the end of the worker", func() bool {
		worker.Signal(syscall.SIGTERM)
		return worker.Exited()
	})
}

func TestLateAnswerOfFrozenWorkerCounts(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{Latency: time.Second})
	f := fleet.New(t, acme.Config("timeout: 3s"))
	f.API()
	frozen := f.Worker()
	acme.Behave(func(fakesupplier.Request) fakesupplier.Behaviour {
		frozen.Signal(syscall.SIGSTOP)
		return fakesupplier.Answer
	})
	id := f.Submit("acme", "order").ID
	acme.AwaitRequests(1)
	f.Worker()
	f.Await(id, job.OutcomeUnknown)

	// On waking, its timeout races the answer in its socket. Either way the job stays true, and is not sent again.
	frozen.Signal(syscall.SIGCONT)
	frozen.Stop()
	acme.Audit(f.Await(id, job.Completed, job.OutcomeUnknown))
	events := f.History(id).Events
	if last := events[len(events)-1]; last.Kind != job.KindLateAnswer || acme.Totals().Requests != 1 {
		t.Errorf("the last event is %s, after %d requests", last.Kind, acme.Totals().Requests)
	}
}
