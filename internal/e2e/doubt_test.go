package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
)

// weakLookup finds orders, but its "not found" proves nothing.
const weakLookup = `lookup: {url: "$URL/orders/by-reference/{dispatch_id}", id: order.id}`

func TestDroppedAnswerIsSettledWithOneOrder(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options  fakesupplier.Options
		first    fakesupplier.Behaviour
		setting  string
		requests int
	}{
		"by replay":        {fakesupplier.Options{DedupesFor: time.Hour}, fakesupplier.ActThenHangUp, "dedupes_for: 1h", 2},
		"by lookup":        {fakesupplier.Options{}, fakesupplier.ActThenHangUp, weakLookup, 1},
		"by stale lookup":  {fakesupplier.Options{LookupLag: 2 * time.Second}, fakesupplier.ActThenHangUp, weakLookup, 1},
		"by absence proof": {fakesupplier.Options{}, fakesupplier.HangUp, lookupProof, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			acme := fleet.NewSupplier(t, c.options)
			f := fleet.Start(t, acme.Config("timeout: 3s", c.setting))
			sendSentinel(f, acme, "witness")
			acme.Behave(fakesupplier.Script(c.first))
			completed := f.Await(f.Submit("acme", "order").ID, job.Completed)
			acme.Audit(completed)
			wantRequests(t, acme, completed, c.requests)
		})
	}
}

func TestNoSendAfterTheWindow(t *testing.T) {
	t.Parallel()
	const window = 10 * time.Second
	acme := fleet.NewSupplier(t, fakesupplier.Options{DedupesFor: window, Behave: fakesupplier.Always(fakesupplier.ActThenHangUp)})
	f := fleet.Start(t, acme.Config("timeout: 1s", "dedupes_for: 10s", noBreaker, "retry: {attempts: 1000, first: 200ms, longest: 200ms}"))
	unknown := f.Await(f.Submit("acme", "order").ID, job.OutcomeUnknown)
	sendSentinel(f, acme, "sentinel")
	acme.Audit(unknown)
	requests := acme.Entry(unknown.DispatchID).Requests
	if span := requests[len(requests)-1].At.Sub(requests[0].At); span > job.UsableWindow(window) || len(requests) > unknown.Attempts {
		t.Errorf("%d requests over %v, for %d attempts", len(requests), span, unknown.Attempts)
	}
	if !strings.Contains(unknown.Reason, "dedupe window") {
		t.Errorf("the reason is %q", unknown.Reason)
	}
}

func TestWindowThatPassesWithoutWorkerAllowsNoSend(t *testing.T) {
	t.Parallel()
	const window = 8 * time.Second
	acme := fleet.NewSupplier(t, fakesupplier.Options{DedupesFor: window, Behave: fakesupplier.Script(fakesupplier.ActThenHang)})
	f := fleet.New(t, acme.Config("timeout: 2s", "dedupes_for: 8s"))
	f.API()
	worker := f.Worker()
	id := f.Submit("acme", "order").ID
	acme.AwaitRequests(1)
	worker.Kill()
	time.Sleep(window) // The supplier forgets the dispatch ID.

	f.Worker()
	unknown := f.Await(id, job.OutcomeUnknown, job.Completed)
	sendSentinel(f, acme, "sentinel")
	acme.Audit(unknown)
	wantRequests(t, acme, unknown, 1)
}

func TestLookupThatProvesNothingAllowsNoSend(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lag    time.Duration
		lookup string
	}{
		"weak":                  {time.Hour, `lookup: {url: "$URL/orders/by-reference/{dispatch_id}", id: order.id, absent: {status: [404]}}`},
		"mistyped":              {0, strings.Replace(lookupProof, "by-reference", "by-referense", 1)},
		"staler than it claims": {time.Hour, lookupProof},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			acme := fleet.NewSupplier(t, fakesupplier.Options{LookupLag: c.lag})
			f := fleet.Start(t, acme.Config("timeout: 2s", quickRetry, c.lookup))
			sendSentinel(f, acme, "witness")
			acme.Behave(fakesupplier.Script(fakesupplier.ActThenHangUp))
			unknown := f.Await(f.Submit("acme", "order").ID, job.OutcomeUnknown)

			// Ask once more when the lease and the absence wait are over.
			time.Sleep(time.Until(unknown.LastSentAt.Add(2*time.Second + job.LeaseMargin + 1500*time.Millisecond)))
			f.MustRun("jobs", "lookup", "order")
			f.AwaitJob(unknown.ID, "the lookup's answer", func(job.Job) bool {
				events := f.History(unknown.ID).Events
				asked := slices.IndexFunc(events, func(e job.Event) bool { return e.Kind == job.Kind(job.Lookup) })
				return slices.ContainsFunc(events[asked:], func(e job.Event) bool { return e.Kind == job.KindLookup })
			})
			sendSentinel(f, acme, "sentinel")
			if now := f.Get(unknown.ID); now.State != job.OutcomeUnknown {
				t.Errorf("the job became %s", now.State)
			}
			wantRequests(t, acme, unknown, 1)
		})
	}
}

func TestChangedRouteAllowsNoResend(t *testing.T) {
	t.Parallel()
	for _, change := range []string{"url", "account"} {
		t.Run(change, func(t *testing.T) {
			t.Parallel()
			acme := fleet.NewSupplier(t, fakesupplier.Options{DedupesFor: time.Hour, Behave: fakesupplier.Always(fakesupplier.ActThenHangUp)})
			settings := []string{"dedupes_for: 1h", noBreaker, "retry: {attempts: 1000, first: 200ms, longest: 200ms}"}
			f := fleet.New(t, acme.Config(append(settings, "account: live-eu")...))
			f.API()
			worker := f.Worker()
			submitted := f.Submit("acme", "order")
			acme.AwaitRequests(2)
			worker.Stop()
			sent := acme.Totals().Requests

			next := acme
			if change == "url" {
				next = fleet.NewSupplier(t, fakesupplier.Options{DedupesFor: time.Hour})
				f.Configure(next.Config(append(settings, "account: live-eu")...))
			} else {
				f.Configure(acme.Config(append(settings, "account: live-us")...))
			}
			f.Worker()
			unknown := f.Await(submitted.ID, job.OutcomeUnknown, job.Completed)
			sendSentinel(f, next, "sentinel")
			wantRequests(t, acme, unknown, sent)
			if change == "url" {
				wantRequests(t, next, unknown, 0)
			}
		})
	}
}

func TestRefusalDoesNotClearEarlierDoubt(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{DedupesFor: time.Hour})
	f := fleet.Start(t, acme.Config("dedupes_for: 1h", noBreaker, "retry: {attempts: 3, first: 50ms}"))
	for key, refusal := range map[string]fakesupplier.Behaviour{"401": fakesupplier.Deny, "429": fakesupplier.Throttle, "400": fakesupplier.Reject} {
		acme.Behave(fakesupplier.Script(fakesupplier.ActThenHangUp, refusal, refusal))
		ended := f.Await(f.Submit("acme", key).ID, job.OutcomeUnknown, job.Failed, job.Suspended)
		acme.Audit(ended)
		if ended.Attempts < 2 {
			t.Errorf("%s: the job ended before the refusal", key)
		}
		for _, event := range f.History(ended.ID).Events {
			if event.State == job.Failed || event.State == job.Suspended {
				t.Errorf("%s: the job was %s", key, event.State)
			}
		}
		if cancel := f.Run("jobs", "cancel", key); cancel.Code == 0 {
			t.Errorf("%s: a job in doubt was cancelled", key)
		}
	}
}
