package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

const (
	reviewedDraft    = `{"summary":"Corrected by a researcher: 3 of 5 agreed","score":0.60}`
	regeneratedDraft = `{"summary":"Drafted again: all agreed","score":1.00}`

	repositoryLookup = `lookup: {url: "REPOSITORY/orders/by-reference/{dispatch_id}", id: order.id}`
)

// publishing is a fleet that saves reviewed summaries in a repository.
type publishing struct {
	*fleet.Fleet
	t          *testing.T
	repository fleet.Supplier
	worker     *fleet.Process
}

// startPublishing takes further lines of the repository's configuration.
func startPublishing(t *testing.T, options fakesupplier.Options, settings ...string) *publishing {
	t.Parallel()
	p := &publishing{t: t, repository: fleet.NewSupplier(t, options)}
	p.Fleet = fleet.New(t, strings.ReplaceAll(`
suppliers:
  repository:
    requires_approval: true
    timeout: 3s
    send: {url: "REPOSITORY/orders", id: order.id, fields: {replaces: "{previous.supplier_id}"}}
    `+strings.Join(settings, "\n    ")+`
sources:
  drafts:
    tenant: shop
    scheme: github
    secret: hush
    jobs:
      publish: {supplier: repository, business_key: "interview:{interview}", revision: revision, payload: draft}
`, "REPOSITORY", p.repository.URL))
	p.API()
	p.worker = p.Worker()
	return p
}

func (p *publishing) deliver(eventID string, revision int, draft string) fleet.Response {
	body := fmt.Sprintf(`{"interview":42,"revision":%d,"draft":%s}`, revision, draft)
	mac := hmac.New(sha256.New, []byte("hush"))
	mac.Write([]byte(body))
	answer := p.Call("POST", p.URL+"/v1/events/drafts", body, "X-GitHub-Delivery", eventID, "X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac.Sum(nil)))
	if answer.Status != 200 {
		p.t.Errorf("event %s: %d %s", eventID, answer.Status, answer.Body)
	}
	return answer
}

// propose delivers a draft as the highest revision, and returns its job.
func (p *publishing) propose(revision int, draft string) job.Job {
	p.t.Helper()
	p.deliver(fmt.Sprint("event-", revision), revision, draft)
	newest := p.Jobs()[0]
	if newest.Revision != revision {
		p.t.Fatalf("the newest job is revision %d, not %d", newest.Revision, revision)
	}
	return newest
}

func (p *publishing) act(j job.Job, verb job.Verb, action job.Action) job.Job {
	p.t.Helper()
	after, err := p.Client.Act(p.t.Context(), j.ID, verb, action)
	if err != nil {
		p.t.Fatalf("%s: %v", verb, err)
	}
	return after
}

func (p *publishing) approve(j job.Job) job.Job {
	p.t.Helper()
	return p.act(j, job.Approve, job.Action{Fingerprint: j.Fingerprint})
}

func (p *publishing) awaitWrites(n int) {
	p.t.Helper()
	testenv.Eventually(p.t, fmt.Sprint(n, " writes"), func() bool { return p.repository.Totals().Requests >= n })
}

// wantStored stops the worker, which finishes what it has begun, and compares every write that the repository got.
func (p *publishing) wantStored(records int, writes ...string) {
	p.t.Helper()
	p.worker.Stop()
	var got []string
	for _, request := range p.repository.Requests() {
		got = append(got, request.Body)
	}
	if totals := p.repository.Totals(); totals.Orders != records || !slices.Equal(got, writes) {
		p.t.Errorf("%d records from the writes %q\nwant %d from %q", totals.Orders, got, records, writes)
	}
}

func replacing(draft string, previous job.Job) string {
	return fmt.Sprintf(`%s,"replaces":%q}`, strings.TrimSuffix(draft, "}"), previous.SupplierID)
}

func TestPublishOnceForRepeatedAndEquivalentEvents(t *testing.T) {
	p := startPublishing(t, fakesupplier.Options{})
	for _, eventID := range []func(int) string{func(int) string { return "first" }, func(i int) string { return fmt.Sprint("other-", i) }} {
		var deliveries sync.WaitGroup
		for i := range 16 {
			deliveries.Go(func() { p.deliver(eventID(i), 1, reviewedDraft) })
		}
		deliveries.Wait()
	}
	jobs := p.Jobs()
	if len(jobs) != 1 {
		t.Fatalf("%d jobs", len(jobs))
	}
	p.Await(p.approve(jobs[0]).ID, job.Completed)
	counts := map[job.Cause]int64{}
	for _, duplicate := range p.History(jobs[0].ID).Duplicates {
		counts[duplicate.Cause] = duplicate.Count
	}
	if counts[job.EventRedelivery] != 15 || counts[job.SameBusinessKey] != 16 {
		t.Errorf("duplicates: %v", counts)
	}
	p.wantStored(1, reviewedDraft)
}

func TestPublishFindsTheOriginalAndCompletesOnlyOnceConfirmed(t *testing.T) {
	p := startPublishing(t, fakesupplier.Options{Behave: fakesupplier.Script(fakesupplier.ActThenHangUp)}, repositoryLookup,
		`status: {field: order.status, map: {completed: [stored]}, poll: {url: "REPOSITORY/orders/{supplier_id}", every: 1s}}`)
	found := p.Await(p.approve(p.propose(1, reviewedDraft)).ID, job.Accepted)
	original := p.repository.Entry(found.DispatchID).OrderIDs[0]
	asked := func() int { totals := p.repository.Totals(); return totals.Polls + totals.Lookups }
	before := asked()
	testenv.Eventually(t, "two more questions", func() bool { return asked() >= before+2 })
	if pending := p.Get(found.ID); pending.State != job.Accepted || pending.SupplierID != original {
		t.Errorf("before the confirmation: %s as %q, want accepted as %q", pending.State, pending.SupplierID, original)
	}
	p.repository.SetStatus(original, "stored")
	p.Await(found.ID, job.Completed)
	p.wantStored(1, reviewedDraft)
}

func TestPublishRepeatsIDAndBytesAfterAKill(t *testing.T) {
	p := startPublishing(t, fakesupplier.Options{DedupesFor: time.Hour, Behave: fakesupplier.Script(fakesupplier.ActThenHang)}, "dedupes_for: 1h")
	approved := p.approve(p.propose(1, reviewedDraft))
	p.awaitWrites(1)
	p.worker.Kill()
	p.worker = p.Worker()
	p.Await(approved.ID, job.Completed)
	if entry := p.repository.Entry(approved.DispatchID); len(entry.Requests) != 2 {
		t.Errorf("%d writes carried the dispatch ID, want 2", len(entry.Requests))
	}
	p.wantStored(1, reviewedDraft, reviewedDraft)
}

func TestPublishTheApprovedBytesAndNotARegeneratedDraft(t *testing.T) {
	p := startPublishing(t, fakesupplier.Options{})
	p.worker.Stop()
	first := p.approve(p.propose(1, reviewedDraft))
	p.deliver("event-1", 1, regeneratedDraft)
	if answer := p.deliver("regenerated", 1, regeneratedDraft); !strings.Contains(answer.Body, "submit a higher revision") {
		t.Errorf("another draft under the approved revision: %s", answer.Body)
	}
	p.worker = p.Worker()
	first = p.Await(first.ID, job.Completed)

	second := p.propose(2, regeneratedDraft)
	if _, err := p.Client.Act(t.Context(), second.ID, job.Approve, job.Action{Fingerprint: first.Fingerprint}); err == nil {
		t.Error("the first draft's fingerprint approved the second")
	}
	p.wantStored(1, reviewedDraft)
	p.worker = p.Worker()
	p.Await(p.approve(second).ID, job.Completed)
	if history := p.Get(first.ID); history.SupersededBy != second.ID || history.State != job.Completed {
		t.Errorf("the first revision is %s and superseded by %s", history.State, history.SupersededBy)
	}
	p.wantStored(2, reviewedDraft, replacing(regeneratedDraft, first))
}

func TestPublishReconcilesBeforeWritingAfterTheDedupeWindow(t *testing.T) {
	const window = 9 * time.Second
	p := startPublishing(t, fakesupplier.Options{DedupesFor: window, Behave: fakesupplier.Script(fakesupplier.ActThenHang)},
		"dedupes_for: "+window.String(), repositoryLookup)
	approved := p.approve(p.propose(1, reviewedDraft))
	p.awaitWrites(1)
	p.worker.Kill()
	time.Sleep(window)
	p.worker = p.Worker()
	p.Await(approved.ID, job.Completed)
	p.wantStored(1, reviewedDraft)
}

func TestPublishWaitsBehindDoubt(t *testing.T) {
	p := startPublishing(t, fakesupplier.Options{LookupLag: time.Hour, Behave: fakesupplier.Always(fakesupplier.ActThenFail)}, repositoryLookup)
	first := p.Await(p.approve(p.propose(1, reviewedDraft)).ID, job.OutcomeUnknown)
	p.repository.Behave(nil)
	second := p.approve(p.propose(2, regeneratedDraft))
	before := p.repository.Totals().Lookups
	p.act(first, job.Lookup, job.Action{})
	testenv.Eventually(t, "a lookup that finds nothing", func() bool { return p.repository.Totals().Lookups > before })
	p.wantStored(1, reviewedDraft)
	if first, second = p.Get(first.ID), p.Get(second.ID); first.State != job.OutcomeUnknown || second.State != job.Queued {
		t.Fatalf("the revisions are %s and %s", first.State, second.State)
	}

	first = p.act(first, job.Resolve, job.Action{
		Outcome: job.ResolvedPlaced, SupplierID: p.repository.Entry(first.DispatchID).OrderIDs[0], Version: first.Version, Reason: "seen in the repository",
	})
	p.worker = p.Worker()
	p.Await(second.ID, job.Completed)
	p.wantStored(2, reviewedDraft, replacing(regeneratedDraft, first))
}

func TestPublishNothingWithoutAStandingApproval(t *testing.T) {
	p := startPublishing(t, fakesupplier.Options{Behave: fakesupplier.Always(fakesupplier.Deny)})
	draft := p.Await(p.approve(p.propose(1, reviewedDraft)).ID, job.Suspended)
	p.repository.Behave(nil)
	p.act(draft, job.Revoke, job.Action{Reason: "the interviewee withdrew"})
	if resumed := p.act(draft, job.Resume, job.Action{Reason: "the credentials are mended"}); resumed.State != job.AwaitingApproval {
		t.Errorf("resumed after a revocation: %s", resumed.State)
	}
	p.wantStored(0, reviewedDraft)

	validUntil := time.Now().Add(3 * time.Second)
	p.act(draft, job.Approve, job.Action{Fingerprint: draft.Fingerprint, ValidUntil: validUntil})
	time.Sleep(time.Until(validUntil))
	p.worker = p.Worker()
	p.Await(draft.ID, job.AwaitingApproval)
	p.wantStored(0, reviewedDraft)
}

func TestPublishIsNotRepeatedInDoubtAfterARevocation(t *testing.T) {
	p := startPublishing(t, fakesupplier.Options{DedupesFor: time.Hour, Behave: fakesupplier.Script(fakesupplier.Hang)},
		"dedupes_for: 1h", "retry: {first: 5m}")
	approved := p.approve(p.propose(1, reviewedDraft))
	p.awaitWrites(1)
	p.worker.Kill()
	p.act(approved, job.Revoke, job.Action{Reason: "the interviewee withdrew"})
	p.worker = p.Worker()
	p.Await(approved.ID, job.OutcomeUnknown)
	p.wantStored(0, reviewedDraft)
}
