package dedupe

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

func TestFilters(t *testing.T) {
	b := newBench(t, job.Policy{})
	a := b.accept(order("a", `{"n":1}`, func(s *Submission) { s.Request.Metadata = map[string]string{"model": "m'1"} }))[0]
	bee := b.accept(order("bé", `{"n":2}`, revision("report", 1)))[0]
	c := b.accept(order("c", `{"n":3}`))[0]
	b.accept(order("a", `{"n":4}`, func(s *Submission) { s.Tenant = "other" }))
	b.send(a, placed("o1"))
	b.send(c, job.Answer{})

	for name, tc := range map[string]struct {
		scope  Scope
		filter job.Filter
		want   string
	}{
		"all":          {shop, job.Filter{}, "c bé a"},
		"no scope":     {Scope{}, job.Filter{}, ""},
		"oldest":       {shop, job.Filter{OldestFirst: true}, "a bé c"},
		"ids":          {shop, job.Filter{IDs: []job.ID{a, c}}, "c a"},
		"keys":         {shop, job.Filter{IdempotencyKeys: []string{"a", "bé", "none"}}, "bé a"},
		"any tenant's": {everyone, job.Filter{IdempotencyKeys: []string{"a"}}, "a a"},
		"dispatch id":  {shop, job.Filter{DispatchID: b.job(bee).DispatchID}, "bé"},
		"supplier id":  {shop, job.Filter{SupplierID: "o1", Supplier: "acme"}, "a"},
		"business key": {shop, job.Filter{BusinessKey: "report"}, "bé"},
		"states":       {shop, job.Filter{States: []job.State{job.Queued, job.Completed}}, "bé a"},
		"open state":   {shop, job.Filter{States: []job.State{job.OutcomeUnknown}}, "c"},
		"attention":    {shop, job.Filter{Attention: true}, "c"},
		"metadata":     {shop, job.Filter{Metadata: map[string]string{"model": "m'1"}}, "a"},
		"times":        {shop, job.Filter{Since: b.job(bee).CreatedAt, Until: b.job(c).CreatedAt}, "bé"},
		"wide times":   {shop, job.Filter{Since: time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC), Until: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}, "c bé a"},
		"cursor":       {shop, job.Filter{Cursor: c.String()}, "bé a"},
		"ref: id":      {shop, job.Filter{Ref: c.String()}, "c"},
		"ref: key":     {shop, job.Filter{Ref: "bé"}, "bé"},
		"ref: order":   {everyone, job.Filter{Ref: "o1"}, "a"},
		"ref: sent as": {shop, job.Filter{Ref: b.job(c).DispatchID.String()}, "c"},
	} {
		var keys []string
		for _, j := range must(b.List(t.Context(), tc.scope, tc.filter))(t).Jobs {
			keys = append(keys, j.IdempotencyKey)
		}
		equal(t, name, strings.Join(keys, " "), tc.want)
	}
	for _, bad := range []job.Filter{{Limit: 1001}, {Limit: -1}, {Cursor: "x"}, {Ref: "\x00"}, {States: []job.State{"done"}}} {
		if _, err := b.List(t.Context(), shop, bad); !errors.Is(err, job.Invalid) {
			t.Errorf("%+v gave %v", bad, err)
		}
	}
}

func TestPagesCoverEveryJobOnceAndBoundTheirBytes(t *testing.T) {
	b := newBench(t, job.Policy{})
	var batch []*Submission
	for i := range 100 {
		batch = append(batch, order(fmt.Sprint(i), `{"text":"`+strings.Repeat("x", 200<<10)+`"}`))
	}
	b.accept(batch...)
	for filter, want := range map[*job.Filter]string{{Limit: 50}: "[50 50]", {Limit: 1000, IncludePayload: true}: "[82 18]"} {
		var sizes []int
		for more := true; more; more = filter.Cursor != "" {
			page := must(b.List(t.Context(), shop, *filter))(t)
			sizes, filter.Cursor = append(sizes, len(page.Jobs)), page.Next
		}
		equal(t, "pages", fmt.Sprint(sizes), want)
	}
}

func TestPagesReachJobsBeyondAGlance(t *testing.T) {
	b := newBench(t, job.Policy{})
	var batch []*Submission
	for i := range 6 * glancePages {
		batch = append(batch, order(fmt.Sprint(i), `{}`))
	}
	ids := b.accept(batch...)
	for _, i := range []int{0, 1, 3 * glancePages, len(ids) - 1} {
		b.act(ids[i], job.Cancel, "")
	}
	for oldestFirst, want := range map[bool]string{true: "[0 1 60 119]", false: "[119 60 1 0]"} {
		var keys []string
		filter := job.Filter{States: []job.State{job.Cancelled}, Limit: 1, OldestFirst: oldestFirst}
		for more := true; more; more = filter.Cursor != "" {
			page := must(b.List(t.Context(), shop, filter))(t)
			keys, filter.Cursor = append(keys, page.Jobs[0].IdempotencyKey), page.Next
		}
		equal(t, "keys", fmt.Sprint(keys), want)
	}
}

func TestCountsAreTheSameBeforeAndAfterFolding(t *testing.T) {
	b := newBench(t, job.Policy{})
	ids := b.acceptMany(3)
	b.accept(order("key-0", `{"n":0}`), order("a", `{}`, func(s *Submission) { s.Tenant = "other" }))
	b.send(ids[0], placed("o1"))
	b.send(ids[1], job.Answer{})
	must(0, b.Heartbeat(t.Context(), "worker", []string{"acme"}))(t)
	for range 2 {
		const all = "{4 2 map[completed:1 outcome_unknown:1 queued:2] map[client_retry:1]}"
		overview, suppliers := must(b.Overview(t.Context(), shop))(t), must(b.Suppliers(t.Context()))(t)
		equal(t, "the tenant's counts", fmt.Sprint(overview.Counts), "{3 1 map[completed:1 outcome_unknown:1 queued:1] map[client_retry:1]}")
		equal(t, "the oldest unknown job", must(b.Overview(t.Context(), everyone))(t).Oldest[job.OutcomeUnknown], b.job(ids[1]).CreatedAt)
		equal(t, "all counts", fmt.Sprint(must(b.Overview(t.Context(), everyone))(t).Counts), all)
		equal(t, "the supplier's counts", fmt.Sprint(suppliers[0].Counts), all)
		equal(t, "workers", overview.Workers+suppliers[0].Workers, 2)
		for scope, want := range map[Scope]int64{shop: 3, everyone: 4, {}: 0} {
			var submitted int64
			for _, minute := range must(b.Minutes(t.Context(), scope, time.Now().Add(-time.Hour)))(t) {
				submitted += minute.Submitted
			}
			equal(t, "jobs in the chart", submitted, want)
		}
		must(0, b.foldCounts(t.Context()))(t)
	}
}

func TestPruningKeepsKeysAndUnfinishedJobs(t *testing.T) {
	b := newBench(t, job.Policy{Concurrency: 1000})
	ids, lane := b.acceptMany(pruneBatch+2), b.lane("worker")
	calls := b.take(lane, offer(ids...))
	for i, call := range calls[1:] {
		call.Answer = placed(fmt.Sprint(i))
	}
	b.take(lane, &Turn{Ended: calls})
	stranger := must(Open(t.Context(), b.url, Options{}))(t)
	defer stranger.Close()
	equal(t, "jobs pruned by a process that does not know their supplier", must(stranger.Prune(t.Context(), time.Microsecond))(t), 0)
	equal(t, "young jobs pruned", must(b.Prune(t.Context(), time.Hour))(t), 0)
	equal(t, "old jobs pruned", must(b.Prune(t.Context(), time.Microsecond))(t), pruneBatch+1)
	equal(t, "jobs pruned twice", must(b.Prune(t.Context(), time.Microsecond))(t), 0)
	equal(t, "the unknown job's payload", string(b.job(ids[0]).Payload), `{"n":0}`)
	pruned := b.job(ids[1])
	equal(t, "a pruned job", fmt.Sprint(pruned.State, len(pruned.Payload), pruned.Receipt), "completed0 <nil>")
	equal(t, "its key's job", b.accept(order("key-1", `{"n":1}`))[0], ids[1])
}
