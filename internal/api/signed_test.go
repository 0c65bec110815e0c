package api

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/events"
	"github.com/onceward/onceward/internal/postgres"
	"github.com/onceward/onceward/internal/tokens"
)

const (
	repoSource = `
sources:
  repo:
    tenant: shop
    scheme: github
    secret: hush
    jobs:
      announce: {supplier: acme, when: {action: "^published$"}, payload: release}
      publish: {supplier: tracked, when: {action: "^published$"}, payload: release, business_key: "release:{release.id}"}
`
	published = `{"action":"published","release":{"id":7,"price":1.10}}`
)

// renamedJobs gives the same events other idempotency keys.
var renamedJobs = strings.NewReplacer("announce:", "tell:", "publish:", "save:").Replace(suppliers + repoSource)

func (s *site) sql(query string) []int {
	return must(postgres.Query(s.t.Context(), s.config.Ledger.DB(), pgx.RowTo[int], query))
}

func (s *site) jobCount() int {
	return len(decoded[job.Page](s.call("GET /v1/jobs", "").want(200)).Jobs)
}

func TestAWebhookMovesItsJobAndMakesNone(t *testing.T) {
	s := newSite(t, suppliers)
	s.work()
	placed := decoded[job.Job](s.call("POST /v1/jobs", `{"supplier":"tracked","payload":{}}`, "Idempotency-Key", "a", "Prefer", "wait=60"))
	report := fmt.Sprintf(`{"id":%q,"status":"done"}`, placed.SupplierID)
	s.call("POST /v1/webhooks/tracked", report, "X-Hub-Signature-256", "sha256=00").want(401)
	s.deliver("/v1/webhooks/tracked", "1", "not JSON").want(400)
	s.deliver("/v1/webhooks/tracked", "2", `{"ping":true}`).want(200)
	s.deliver("/v1/webhooks/tracked", "3", `{"id":"unknown","status":"done"}`).want(200)
	s.call("GET "+pathOf(placed), "").want(200, `"state":"accepted"`)
	for range 3 {
		s.deliver("/v1/webhooks/tracked?from=supplier", "4", report).want(200)
		s.call("GET "+pathOf(placed), "").want(200, `"state":"completed"`)
	}
	equal(t, "redeliveries", s.duplicates(placed.ID, job.WebhookRedelivery), 2)
	equal(t, "jobs", s.jobCount(), 1)
}

func TestAnEventStartsItsJobsOnce(t *testing.T) {
	s := newSite(t, suppliers+repoSource)
	sites := []*site{s, s.another(renamedJobs)}
	answers := make([]response, 26)
	var deliveries sync.WaitGroup
	for i := range 24 {
		deliveries.Go(func() {
			answers[i] = sites[i%2].deliver("/v1/events/repo", "e1", strings.Replace(published, "7", fmt.Sprint(i), 1))
		})
	}
	deliveries.Wait()
	answers[24], answers[25] = s.deliver("/v1/events/repo", "e1", `{"action":"deleted"}`), s.deliver("/v1/events/repo", "e1", "not JSON")
	for _, answer := range answers {
		equal(t, "the answer", answer.want(200).body, answers[0].body)
	}
	equal(t, "jobs", s.jobCount(), 2)
	for _, started := range decoded[events.Outcome](answers[0]).Jobs {
		equal(t, "redeliveries", s.duplicates(started.ID, job.EventRedelivery), int64(len(answers)-1))
		s.call("GET /v1/jobs/"+started.ID.String(), "").want(200, `"source_event_id":"e1"`, `"price":1.10`)
	}
	equal(t, "events that still hold a payload", s.sql("SELECT count(plan) FROM onceward.events")[0], 0)
}

func TestAnInterruptedEventIsFinishedAsItBegan(t *testing.T) {
	s := newSite(t, suppliers+repoSource)
	s.sql("ALTER TABLE onceward.events ADD CONSTRAINT cannot_finish CHECK (started IS NULL)")
	s.deliver("/v1/events/repo", "e1", published).want(503)
	s.sql("ALTER TABLE onceward.events DROP CONSTRAINT cannot_finish")
	s.another(renamedJobs).deliver("/v1/events/repo", "e1", published).want(200, `"job":"announce"`, `"job":"publish"`)
	equal(t, "jobs", s.jobCount(), 2)
}

func TestRefusedEventsAreListedUntilTheyAreMended(t *testing.T) {
	s := newSite(t, suppliers+repoSource)
	const elsewhere = `{"action":"published","draft":{"id":8}}`
	s.deliver("/v1/events/repo", "ignored", `{"action":"deleted"}`).want(200, `"jobs":[]`, `"refused":[]`)
	s.deliver("/v1/events/repo", "garbled", "\x00\xff").want(200, "not JSON")
	s.deliver("/v1/events/repo", "half", `{"action":"published","release":{}}`).want(200, `"jobs":[{"job":"announce"`, `"refused":[{"job":"publish"`)
	s.deliver("/v1/events/repo", "moved", elsewhere).want(200, `"jobs":[]`, "no object at release")
	listed := func(s *site) (ids string) {
		for _, refused := range decoded[refusedList](s.call("GET /v1/events", "").want(200, `"events":[`)).Events {
			ids += refused.EventID + " "
		}
		return ids
	}
	equal(t, "refused", listed(s), "moved moved half garbled ")
	equal(t, "another tenant's", listed(s.as(s.newToken("other", tokens.Operate))), "")

	s.another(suppliers+strings.ReplaceAll(repoSource, "release", "draft")).deliver("/v1/events/repo", "moved", elsewhere).want(200, `"refused":[]`)
	equal(t, "refused after a redelivery", listed(s), "half garbled ")
	equal(t, "jobs", s.jobCount(), 3)
}

func TestEventsThatStartNothingArePruned(t *testing.T) {
	s := newSite(t, suppliers+repoSource)
	s.deliver("/v1/events/repo", "started", published).want(200)
	s.deliver("/v1/events/repo", "old", "not JSON").want(200)
	s.sql("UPDATE onceward.events SET received_at = now() - interval '31 days'")
	s.deliver("/v1/events/repo", "new", "not JSON").want(200)
	equal(t, "events after a month", s.sql("SELECT count(*) FROM onceward.events")[0], 2)

	s.sql(`INSERT INTO onceward.events (tenant, source, event_id, received_at, refusals)
		SELECT 'shop', 'repo', n, now() - n * interval '1 minute', '[{"cause": "none"}]' FROM generate_series(1, 1500) n`)
	s.deliver("/v1/events/repo", "newest", "not JSON").want(200)
	equal(t, "events after a flood", s.sql("SELECT count(*) FROM onceward.events")[0], 1+1000)
	s.another(renamedJobs).deliver("/v1/events/repo", "started", published).want(200, `"job":"announce"`)
}
