package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

const (
	statusMap     = "map: {completed: [done], failed: [error], reversed: [refunded], review: [on_hold]}"
	reportSecret  = "whsec_c3RhdHVzLXJlcG9ydC10ZXN0LXNlY3JldC0wMQ=="
	forgedSecret  = "whsec_c3RhdHVzLXJlcG9ydC10ZXN0LXNlY3JldC0wMg=="
	signedReports = "webhook: {scheme: standard, secret: " + reportSecret + ", supplier_id: id, dispatch_id: reference, status: status, version: version}"
)

// statusReport is a webhook from acme. It is signed now and with the right secret, unless its fields say otherwise.
type statusReport struct {
	orderID, reference, status string
	version                    int
	secret                     string
	age                        time.Duration
}

func (r statusReport) post(t *testing.T, f *fleet.Fleet) int {
	t.Helper()
	if r.secret == "" {
		r.secret = reportSecret
	}
	signer, err := standardwebhooks.NewWebhook(r.secret)
	if err != nil {
		t.Fatal(err)
	}
	body := fmt.Sprintf(`{"id": %q, "reference": %q, "status": %q, "version": %d}`, r.orderID, r.reference, r.status, r.version)
	id, at := fmt.Sprint(r.orderID, "-", r.version), time.Now().Add(-r.age)
	signature, err := signer.Sign(id, at, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	return f.Call(http.MethodPost, f.URL+"/v1/webhooks/acme", body,
		"webhook-id", id, "webhook-timestamp", strconv.FormatInt(at.Unix(), 10), "webhook-signature", signature).Status
}

func (r statusReport) deliver(t *testing.T, f *fleet.Fleet) {
	t.Helper()
	if status := r.post(t, f); status/100 != 2 {
		t.Fatalf("the report %+v got the status %d", r, status)
	}
}

// resolveListed resolves a job that waits for a person, which must take it off that list.
func resolveListed(t *testing.T, f *fleet.Fleet, key string, outcome job.Resolution) {
	t.Helper()
	listed := func() []job.Job {
		page, err := f.Client.List(t.Context(), job.Filter{IdempotencyKeys: []string{key}, Attention: true})
		if err != nil {
			t.Fatal(err)
		}
		return page.Jobs
	}
	waiting := listed()
	if len(waiting) != 1 {
		t.Fatalf("%s does not wait for a person", key)
	}
	f.MustRun("jobs", "resolve", key, "--outcome", string(outcome), "--if-version", strconv.Itoa(waiting[0].Version), "--reason", "asked the supplier")
	if len(listed()) > 0 {
		t.Errorf("%s still waits for a person", key)
	}
}

func TestWebhooksCreateNoJobAndMoveNoneBack(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.Start(t, acme.Config("status: {field: order.status, "+statusMap+"}", signedReports))
	accepted := f.Await(f.Submit("acme", "order").ID, job.Accepted)
	order := accepted.SupplierID

	for _, step := range []struct {
		what    string
		report  statusReport
		refused bool
		want    job.State
	}{
		{"forged", statusReport{orderID: order, status: "error", version: 9, secret: forgedSecret}, true, job.Accepted},
		{"stale", statusReport{orderID: order, status: "error", version: 9, age: time.Hour}, true, job.Accepted},
		{"for an unknown order", statusReport{orderID: "nobody's", reference: "0123456789abcdef0123456789abcdef", status: "done", version: 1}, false, job.Accepted},
		{"done", statusReport{orderID: order, status: "done", version: 3}, false, job.Completed},
		{"repeated", statusReport{orderID: order, status: "done", version: 3}, false, job.Completed},
		{"an earlier failure", statusReport{orderID: order, status: "error", version: 2}, false, job.Completed},
		{"an earlier reversal", statusReport{orderID: order, status: "refunded", version: 1}, false, job.Completed},
		{"pending again", statusReport{orderID: order, status: "pending", version: 4}, false, job.Completed},
		{"reversed", statusReport{orderID: order, status: "refunded", version: 5}, false, job.Failed},
	} {
		status := step.report.post(t, f)
		if step.refused && status != http.StatusUnauthorized || !step.refused && status/100 != 2 {
			t.Errorf("%s: status %d", step.what, status)
		}
		if jobs := f.Jobs(); len(jobs) != 1 || jobs[0].State != step.want {
			t.Fatalf("%s: %d jobs, the first %s; want one, %s", step.what, len(jobs), jobs[0].State, step.want)
		}
	}
	if duplicates := f.History(accepted.ID).Duplicates; len(duplicates) != 1 || duplicates[0].Cause != job.WebhookRedelivery || duplicates[0].Count != 1 {
		t.Errorf("want one webhook_redelivery, got %+v", duplicates)
	}
	wantRequests(t, acme, accepted, 1)
}

func TestWebhookBeforeOrWithoutTheAnswer(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{DedupesFor: time.Hour, Behave: fakesupplier.Always(fakesupplier.ActThenHangUp)})
	status := "status: {field: order.status, " + statusMap + "}"
	f := fleet.Start(t, acme.Config(status, signedReports, "dedupes_for: 1h", noBreaker, "retry: {attempts: 1000, first: 200ms, longest: 200ms}"))
	early, byReference := f.Submit("acme", "early"), f.Submit("acme", "by reference")
	testenv.Eventually(t, "both orders", func() bool { return acme.Totals().Orders == 2 })
	orderOf := func(j job.Job) string { return acme.Entry(j.DispatchID).OrderIDs[0] }

	statusReport{orderID: orderOf(byReference), reference: byReference.DispatchID.String(), status: "done", version: 1}.deliver(t, f)
	acme.Audit(f.Await(byReference.ID, job.Completed))

	// This one names only the order, whose ID Onceward has yet to learn.
	statusReport{orderID: orderOf(early), status: "done", version: 2}.deliver(t, f)
	statusReport{orderID: orderOf(early), status: "error", version: 1}.deliver(t, f)
	acme.Behave(nil)
	acme.Audit(f.Await(early.ID, job.Completed, job.Failed))

	statusReport{orderID: "a second order", reference: early.DispatchID.String(), status: "done", version: 1}.deliver(t, f)
	if twice := f.Get(early.ID); !twice.PlacedTwice || twice.SupplierID != orderOf(early) {
		t.Errorf("after a second order's report, placed_twice is %v and supplier_id %q", twice.PlacedTwice, twice.SupplierID)
	}
	if said := f.MustRun("explain", "early"); !strings.Contains(said, "a second order") || !strings.Contains(said, orderOf(early)) {
		t.Errorf("explain does not name both orders: %s", said)
	}
	resolveListed(t, f, "early", job.ResolvedPlaced)
}

func TestPollsFollowOrdersToTheirEnd(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		poll    string
		largest int
	}{
		"one":   {`field: order.status, poll: {url: "$URL/orders/{supplier_id}", every: 1s}`, 0},
		"batch": {`field: status, poll: {url: "$URL/orders?ids={supplier_ids}", every: 1s, batch: 10, item: "{supplier_id}"}`, 10},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			acme := fleet.NewSupplier(t, fakesupplier.Options{})
			f := fleet.Start(t, acme.Config("owner: payments", "status: {within: 3s, "+statusMap+", "+c.poll+"}"))
			f.SubmitAll(fleet.Requests("acme", "order", 40)...)
			jobs := f.AwaitAll(job.Accepted)
			acme.Audit(jobs...)
			ends := []struct {
				status string
				state  job.State
				flag   job.Flag
			}{{"done", job.Completed, ""}, {"error", job.Failed, ""}, {"on_hold", job.Accepted, job.Review}, {"unheard of", job.Accepted, job.Overdue}}
			for i, j := range jobs {
				acme.SetStatus(j.SupplierID, ends[i%len(ends)].status)
			}
			for i, j := range jobs {
				end := ends[i%len(ends)]
				f.AwaitJob(j.ID, fmt.Sprint(end), func(j job.Job) bool {
					return j.SupplierStatus == end.status && j.State == end.state && j.Flag == end.flag && (j.Owner == "payments") == (end.flag != "")
				})
			}
			if totals := acme.Totals(); totals.Requests != len(jobs) || totals.LargestPoll > c.largest || c.largest > 0 && totals.LargestPoll < 2 {
				t.Errorf("the supplier counted %+v", totals)
			}
			resolveListed(t, f, jobs[2].IdempotencyKey, job.ResolvedFailed)
			resolveListed(t, f, jobs[3].IdempotencyKey, job.ResolvedCompleted)
			f.Await(jobs[2].ID, job.Failed)
			f.Await(jobs[3].ID, job.Completed)
		})
	}
}
