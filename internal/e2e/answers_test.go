package e2e

import (
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
)

// sendSentinel has a job go through, so that anything due before it has been sent too.
func sendSentinel(f *fleet.Fleet, acme fleet.Supplier, key string) {
	acme.Behave(nil)
	f.Await(f.Submit("acme", key).ID, job.Completed)
}

func wantRequests(t *testing.T, acme fleet.Supplier, j job.Job, want int) {
	t.Helper()
	if got := len(acme.Entry(j.DispatchID).Requests); got != want {
		t.Errorf("job %s (%s) made %d requests, want %d", j.IdempotencyKey, j.State, got, want)
	}
}

func TestOddAnswerGetsOneRequestAndTrueState(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{Latency: 20 * time.Millisecond})
	f := fleet.Start(t, "suppliers:\n"+acme.Block("acme", "timeout: 3s", noBreaker, quickRetry)+
		acme.Block("ruled", `send: {url: "$URL/orders", id: order.id, rules: [{body: {error: "out of stock"}, outcome: rejected}]}`))

	var jobs []job.Job
	for _, c := range []struct {
		key, supplier string
		behaviour     fakesupplier.Behaviour
		want          job.State
	}{
		{"hangs up", "acme", fakesupplier.ActThenHangUp, job.OutcomeUnknown},
		{"hangs", "acme", fakesupplier.ActThenHang, job.OutcomeUnknown},
		{"fails", "acme", fakesupplier.ActThenFail, job.OutcomeUnknown},
		{"redirects", "acme", fakesupplier.ActThenRedirect, job.OutcomeUnknown},
		{"error in a 200", "acme", fakesupplier.ErrorIn200, job.OutcomeUnknown},
		{"error in a 200 with a rule", "ruled", fakesupplier.ErrorIn200, job.Failed},
		{"NUL bytes", "acme", fakesupplier.ActThenNUL, job.OutcomeUnknown},
		{"escaped NUL", "acme", fakesupplier.ActThenEscapedNUL, job.Completed},
		{"rejects", "acme", fakesupplier.Reject, job.Failed},
		{"denies", "acme", fakesupplier.Deny, job.Suspended},
	} {
		// Jobs just before it leave idle connections, on each of which net/http would repeat the request.
		acme.Behave(func(r fakesupplier.Request) fakesupplier.Behaviour {
			if r.Body == string(fleet.Request(c.supplier, c.key).Payload) {
				return c.behaviour
			}
			return fakesupplier.Answer
		})
		warmers := fleet.Requests(c.supplier, "before it "+c.key, 40)
		submitted := f.SubmitAll(append(warmers, fleet.Request(c.supplier, c.key))...)
		ended, err := f.Client.Wait(t.Context(), submitted[len(warmers)].ID)
		if err != nil || ended.State != c.want {
			t.Errorf("%s: the job is %s (%s), want %s; error %v", c.key, ended.State, ended.Reason, c.want, err)
		}
		jobs = append(jobs, ended)
	}
	sendSentinel(f, acme, "sentinel")
	for _, j := range jobs {
		wantRequests(t, acme, j, 1)
		f.History(j.ID) // It holds the answer.
	}
	acme.Audit(f.AwaitAll(job.Completed, job.Failed, job.Suspended, job.OutcomeUnknown)...)
	if followed := acme.Totals().Redirected; followed > 0 {
		t.Errorf("a redirect was followed %d times", followed)
	}
}

func TestRetriesHonourRetryAfterAndTheBudget(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{Behave: fakesupplier.Always(fakesupplier.Throttle)})
	f := fleet.Start(t, acme.Config("owner: payments", "retry: {attempts: 3, first: 10ms}"))
	suspended := f.Await(f.Submit("acme", "order").ID, job.Suspended)
	requests := acme.Entry(suspended.DispatchID).Requests
	if len(requests) != 3 || suspended.Owner != "payments" {
		t.Fatalf("suspended after %d requests, with the owner %q", len(requests), suspended.Owner)
	}
	for i := range requests[1:] {
		if gap := requests[i+1].At.Sub(requests[i].At); gap < time.Second {
			t.Errorf("a retry came %v after Retry-After: 1", gap)
		}
	}
	acme.Behave(nil)
	f.MustRun("jobs", "resume", "--all", "--supplier=acme", "--reason=the quota was raised")
	acme.Audit(f.Await(suspended.ID, job.Completed))
}
