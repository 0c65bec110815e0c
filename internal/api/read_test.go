package api

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/internal/tokens"
)

func TestListFilters(t *testing.T) {
	s := newSite(t, suppliers)
	a := s.submit("a", `"metadata":{"x.y":"1"}`)
	b := s.submit("b", `"business_key":"doc"`, `"requires_approval":true`)
	c := s.submit("c")
	for query, want := range map[string]string{
		"":             "c b a",
		"order=oldest": "a b c",
		"limit=2":      "c b",
		"cursor=" + decoded[job.Page](s.call("GET /v1/jobs?limit=2", "")).Next: "a",
		fmt.Sprintf("id=%s&id=%s", a.ID, c.ID):                                 "c a",
		"id=" + job.ID{}.String():                                              "",
		"idempotency_key=a&idempotency_key=b":                                  "b a",
		"dispatch_id=" + b.DispatchID.String():                                 "b",
		"state=queued&state=failed":                                            "c a",
		"business_key=doc":                                                     "b",
		"ref=doc":                                                              "b",
		"attention=true":                                                       "b",
		"metadata.x.y=1":                                                       "a",
		"supplier=tracked":                                                     "",
		"supplier_id=7":                                                        "",
		"since=" + b.CreatedAt.Format(time.RFC3339Nano):                        "c b",
		"until=" + b.CreatedAt.Format(time.RFC3339Nano):                        "a",
	} {
		equal(t, query, keysOf(s.call("GET /v1/jobs?"+query, "")), want)
	}
	for _, query := range []string{
		"status=failed", "state=", "state=done", "supplier", "id=7", "metadata.=1", "metadata.a=", "metadata.a=1&metadata.a=2", "limit=0",
		"limit=1001", "supplier=a&supplier=b", "state=failed;supplier=a", "ref=%zz", "ref=%00", "ref=%ff", "attention=false", "cursor=x",
		"until=0001-01-01T00:00:00Z", "since=yesterday", "dispatch_id=" + strings.Repeat("0", 32),
	} {
		s.call("GET /v1/jobs?"+query, "").want(400)
	}
}

func TestStatusOfMany(t *testing.T) {
	s := newSite(t, suppliers)
	a, b := s.submit("a"), s.submit("b")
	s.submit("c")
	for body, want := range map[string]string{
		fmt.Sprintf(`{"ids":["%s"],"idempotency_keys":["b","none"]}`, a.ID): "a b",
		fmt.Sprintf(`{"ids":["%s"],"idempotency_keys":["b"]}`, b.ID):        "b",
		`{"ids":[]}`: "",
		"":           "",
	} {
		equal(t, body, keysOf(s.call("POST /v1/jobs/status", body)), want)
	}
	s.call("POST /v1/jobs/status", `{"keys":["a"]}`).want(400, "unknown field")
	s.call("POST /v1/jobs/status", `{"ids":["a"]}`).want(400, "ids/0")
	s.call("POST /v1/jobs/status", `{"idempotency_keys":["a"`+strings.Repeat(`,"a"`, 1000)+`]}`).want(413)
}

func TestAReceiptMayHoldAnyBytesAndHistoryIsRedacted(t *testing.T) {
	s := newSite(t, suppliers)
	s.work()
	placed := decoded[job.Job](s.call("POST /v1/jobs", order, "Idempotency-Key", "plain", "Prefer", "wait=60").want(202, `"completed"`))
	reference := `reference\":\"` + placed.DispatchID.String()
	s.call("GET "+pathOf(placed), "").want(200, reference)
	if history := s.call("GET "+pathOf(placed)+"/history", "").want(200, "[redacted]", placed.SupplierID); strings.Contains(history.body, reference) {
		t.Errorf("the history shows a redacted path: %s", history.body)
	}
	withoutAcme := s.another(`suppliers: {other: {send: {url: "SUPPLIER/orders", id: order.id}}}`)
	if history := withoutAcme.call("GET "+pathOf(placed)+"/history", "").want(200); strings.Contains(history.body, reference) {
		t.Errorf("removing the supplier uncovered its secrets: %s", history.body)
	}

	s.supplier.Behave(fakesupplier.Always(fakesupplier.ActThenNUL))
	s.call("GET "+pathOf(s.submit("odd")), "", "Prefer", "wait=60").want(200, `\u0000`+"\ufffd")
}

func (s *site) awaitWaiters(n int) {
	testenv.Eventually(s.t, fmt.Sprint(n, " waiters"), func() bool {
		s.waiters.mu.Lock()
		defer s.waiters.mu.Unlock()
		return len(s.waiters.jobs) == n && s.waiters.polling == (n > 0)
	})
}

func TestWaitingEnds(t *testing.T) {
	s := newSite(t, suppliers)
	first, second := s.submit("first"), s.submit("second")
	s.call("GET "+pathOf(first), "", "Prefer", "wait=1").want(200, `"queued"`)
	s.as(s.newToken("other", tokens.Submit)).call("GET "+pathOf(first), "", "Prefer", "wait=60").want(404)

	var calls sync.WaitGroup
	for range 5 {
		calls.Go(func() { s.call("GET "+pathOf(first), "", "Prefer", "wait=60").want(200, `"cancelled"`) })
	}
	calls.Go(func() {
		s.call("POST /v1/jobs", order, "Idempotency-Key", "second", "Prefer", "wait=60").want(200, second.ID.String(), `"queued"`)
	})
	s.awaitWaiters(6)
	s.call("POST "+pathOf(first)+"/cancel", "").want(200)
	s.awaitWaiters(1)
	s.EndWaits()
	s.awaitWaiters(0)
	calls.Wait()
}

func TestPreferredWait(t *testing.T) {
	for value, want := range map[string]float64{
		"wait=5": 5, "respond-async, Wait = 7;x": 7, `wait="3"`: 3, "wait=99999999999999999999": 60, "wait=-1": 0, "nowait=5": 0, "wait=5s": 0, "": 0,
	} {
		equal(t, value, preferredWait(map[string][]string{"Prefer": {value}}).Seconds(), want)
	}
}
