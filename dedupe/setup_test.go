package dedupe

import (
	"crypto/sha256"
	"encoding/json"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	shop     = Scope{Tenant: "shop"}
	everyone = Scope{AllTenants: true}
)

// bench is a ledger with one supplier, acme, and the means to drive it by hand.
type bench struct {
	*Ledger
	t   *testing.T
	url string
}

func newBench(t *testing.T, policy job.Policy) *bench {
	t.Parallel()
	url := testenv.Database(t)
	must(Migrate(t.Context(), url))(t)
	return openBench(t, url, policy)
}

func openBench(t *testing.T, url string, policy job.Policy) *bench {
	policy = policy.WithDefaults()
	ledger := must(Open(t.Context(), url, Options{Policies: map[string]*job.Policy{"acme": &policy}}))(t)
	t.Cleanup(ledger.Close)
	return &bench{ledger, t, url}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// order is a submission whose content is its payload.
func order(key, payload string, edits ...func(*Submission)) *Submission {
	s := &Submission{
		Tenant: "shop", Actor: "panel", Fingerprint: sha256.Sum256([]byte(payload)),
		Request: &job.Request{IdempotencyKey: key, Supplier: "acme", Payload: json.RawMessage(payload)},
	}
	for _, edit := range edits {
		edit(s)
	}
	return s
}

func revision(key string, n int) func(*Submission) {
	return func(s *Submission) { s.Request.BusinessKey, s.Request.Revision = key, n }
}

// accept returns the ID of each submission's job, zero if it was refused.
func (b *bench) accept(submissions ...*Submission) []job.ID {
	b.t.Helper()
	must(0, b.Accept(b.t.Context(), submissions))(b.t)
	ids := make([]job.ID, len(submissions))
	for i, s := range submissions {
		if s.Job != nil {
			ids[i] = s.Job.ID
		}
	}
	return ids
}

func (b *bench) agenda() *Agenda {
	return &must(b.NewScout([]string{"acme"}).Look(b.t.Context()))(b.t)[0]
}

func (b *bench) lane(worker string) *Lane { return b.NewLane("acme", worker, b.agenda()) }

func offer(ids ...job.ID) *Turn { return &Turn{Offered: [3][]job.ID{1: ids}} }

func (b *bench) take(lane *Lane, turn *Turn) []*Call {
	b.t.Helper()
	return must(lane.Take(b.t.Context(), turn))(b.t).Calls
}

// send claims a job and records this answer to its attempt.
func (b *bench) send(id job.ID, answer job.Answer) {
	b.t.Helper()
	lane := b.lane("worker")
	calls := b.take(lane, offer(id))
	if len(calls) != 1 {
		b.t.Fatalf("%d calls were granted, want 1", len(calls))
	}
	calls[0].Answer = answer
	b.take(lane, &Turn{Ended: calls, Stopping: true})
}

func placed(supplierID string) job.Answer {
	return job.Answer{Outcome: job.Placed, Evidence: job.Evidence{SupplierID: supplierID, Receipt: &job.Receipt{Status: 200, Body: "ok"}}}
}

func (b *bench) job(id job.ID) *job.Job { return must(b.Get(b.t.Context(), everyone, id))(b.t) }

func (b *bench) duplicates(id job.ID) map[job.Cause]int64 {
	counts := map[job.Cause]int64{}
	for _, d := range must(b.History(b.t.Context(), everyone, id))(b.t).Duplicates {
		counts[d.Cause] = d.Count
	}
	return counts
}

func (b *bench) act(id job.ID, verb job.Verb, outcome job.Resolution) {
	b.t.Helper()
	seen := b.job(id)
	must(b.Act(b.t.Context(), shop, "operator", id, verb, job.Action{Reason: "checked", Version: seen.Version, Fingerprint: seen.Fingerprint, Outcome: outcome}))(b.t)
}

var (
	tracked = job.Policy{Webhook: true, Operations: map[string]job.Operation{"": {Tracked: true}}}
	done    = job.Report{Finding: job.Found, Evidence: job.Evidence{Status: "done", Phase: job.PhaseCompleted}}
)

func (b *bench) reportDone(eventID, supplierID string) {
	b.t.Helper()
	hook := job.Webhook{Supplier: "acme", EventID: eventID, Report: done}
	hook.Report.SupplierID = supplierID
	must(0, b.Report(b.t.Context(), hook))(b.t)
}
