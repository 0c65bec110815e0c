package console_test

import (
	"fmt"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/events"
	"github.com/onceward/onceward/internal/hooks"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/internal/tokens"
)

func TestListsFilterAndPage(t *testing.T) {
	s := newSite(t)
	operator := s.person("on-call", "shop", tokens.Operate)
	operator.get("/console/jobs").is(200, "No jobs yet")
	operator.get("/console/queue").is(200, "Nothing needs a person")
	var held []string
	for i := range 55 {
		request := order(fmt.Sprint("held-", i), "")
		request.RequiresApproval, request.Metadata = true, map[string]string{"batch": "a&b=c"}
		held = append(held, s.submit("shop", request, job.AwaitingApproval).IdempotencyKey)
	}
	s.submit("shop", order("plain", ""), job.Queued)
	newest := slices.Clone(held)
	slices.Reverse(newest)

	for path, want := range map[string][]string{
		"/console/queue": held, "/console/queue?state=suspended": nil, "/console/jobs?state=queued&supplier=acme": {"plain"},
		"/console/jobs?metadata=" + url.QueryEscape("batch=a&b=c"): newest, "/console/jobs?supplier=slow": nil,
		"/console/jobs?until=2001-01-01T00:00": nil, "/console/jobs?since=2001-01-01T00:00&state=queued": {"plain"},
	} {
		var keys []string
		for next := []string{path}; len(next) > 0; {
			shown := operator.get(next[0]).is(200)
			keys, next = append(keys, shown.all(`class="cover"[^>]*>([^<]*)`)...), shown.all(`rel="next" href="([^"]*)"`)
		}
		if !slices.Equal(keys, want) {
			t.Errorf("%s lists %v, want %v", path, keys, want)
		}
	}
	for query, cause := range map[string]string{"state=lost": "one of", "since=today": "time in UTC", "metadata=x": "takes name=value", "cursor=x": "cursor", "q=%00": "NUL"} {
		operator.get("/console/jobs?"+query).is(400, cause)
	}
}

func TestSearchByAnyID(t *testing.T) {
	s := newSite(t)
	s.work()
	request := order("order #1&2", "")
	request.BusinessKey = "invoice/7"
	j, operator := s.submit("shop", request, job.Completed), s.person("on-call", "shop", tokens.Operate)
	search := func(ref string) string { return operator.get("/console/search?q=" + url.QueryEscape(ref)).location() }
	for _, ref := range []string{j.ID.String(), j.IdempotencyKey, j.BusinessKey, j.DispatchID.String(), j.SupplierID} {
		if got, padded := search(ref), operator.get(search(" "+ref+" ")).location(); got != pathOf(j) || padded != got {
			t.Errorf("searching for %q leads to %s, and with spaces to %s", ref, got, padded)
		}
	}
	operator.get(search("order")).is(200, "No job matches")
	s.submit("shop", order("invoice/7", ""), job.Completed)
	operator.get(search("invoice/7")).is(200, "order #1&2", ">invoice/7</a>")
}

func TestBannersSuppliersAndEvents(t *testing.T) {
	s := newSite(t)
	operator := s.person("on-call", "", tokens.Operate)
	operator.get("/console/jobs").is(200, "No worker is alive").lacks("Restored mode")
	must(s.ledger.Restored(t.Context(), time.Now().Add(-time.Hour)))
	s.work()
	testenv.Eventually(t, "a worker", func() bool { return operator.get("/console/").all("(No worker is alive)") == nil })
	operator.get("/console/jobs").is(200, "Restored mode is on")

	operator.send("POST", "/console/suppliers/acme/pause", url.Values{"reason": {"maintenance"}}).is(303)
	operator.get("/console/suppliers").is(200, "Paused by on-call", "maintenance", "/acme/resume", "/slow/pause").lacks("/acme/pause")
	operator.send("POST", "/console/suppliers/acme/resume", nil).is(303)
	operator.get("/console/suppliers").is(200).lacks("Paused")
	operator.send("POST", "/console/suppliers/none/resume", nil).is(404)

	operator.get("/console/events").is(200, "No event was refused")
	must(events.Intake{Ledger: s.ledger, Producer: s.producer}.Receive(t.Context(), "shop", "repo", hooks.Event{ID: "evt-1", Err: job.Invalid.Errorf("it is not JSON")}))
	operator.get("/console/events").is(200, "evt-1", "It is not JSON.")
	s.person("stranger", "other", tokens.Operate).get("/console/events").is(200).lacks("evt-1")
	s.person("panel", "shop", tokens.Submit).get("/console/events").is(403)
}
