package api

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/testenv"
)

// announce sends the headers of a call that promises a body, and returns the first answer to them.
func (s *site) announce(path string, length int) (status int, conn net.Conn) {
	conn = must(net.Dial("tcp", strings.TrimPrefix(s.url, "http://")))
	s.t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", path, s.token, length)
	return must(http.ReadResponse(bufio.NewReader(conn), nil)).StatusCode, conn
}

func (s *site) awaitFullBudgets() {
	for b, size := range map[*budget]int64{s.submits: submitBudget, s.reads: readBudget, s.signed: signedBudget} {
		testenv.Eventually(s.t, "every share to be given back", func() bool { return b.TryAcquire(size) })
		b.Release(size)
	}
}

func TestALargeBodyIsRefusedBeforeItIsSent(t *testing.T) {
	s := newSite(t, suppliers)
	for path, limit := range map[string]int{
		"/v1/jobs": maxBodyBytes, "/v1/jobs/batch": job.MaxBatchBytes, "/v1/jobs/status": maxBodyBytes, "/v1/webhooks/tracked": maxBodyBytes,
	} {
		status, _ := s.announce(path, limit+1)
		equal(t, path, status, 413)
	}
}

func TestABodyOfUnknownLengthIsBoundedToo(t *testing.T) {
	s := newSite(t, suppliers)
	padded := func(size int) io.Reader {
		return io.MultiReader(strings.NewReader(order + strings.Repeat(" ", size-len(order))))
	}
	s.stream("POST /v1/jobs", padded(maxBodyBytes+1), "Idempotency-Key", "k").want(413)
	s.stream("POST /v1/jobs", padded(maxBodyBytes), "Idempotency-Key", "k").want(202)
	s.awaitFullBudgets()
}

func TestOverloadIsRefusedAndPasses(t *testing.T) {
	s := newSite(t, suppliers)
	status, slow := s.announce("/v1/jobs/batch", job.MaxBatchBytes)
	equal(t, "the largest batch", status, 100)
	status, _ = s.announce("/v1/jobs/batch", job.MaxBatchBytes)
	equal(t, "a second one", status, 503)
	stored := s.submit("small")
	slow.Close()
	s.awaitFullBudgets()

	rest := share{budget: s.submits}
	for rest.take(callCost) == nil {
	}
	refused := s.call("POST /v1/jobs", order, "Idempotency-Key", "k").want(503, "overloaded")
	equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	s.call("GET "+pathOf(stored), "").want(200)

	rest.release()
	s.awaitFullBudgets()
	s.submit("k")
}

func TestASlowUploadYieldsToOtherCalls(t *testing.T) {
	s := newSite(t, suppliers)
	status, _ := s.announce("/v1/jobs/batch", job.MaxBatchBytes)
	equal(t, "the slow batch", status, 100)
	batch := batchOf(1, order[1:len(order)-1]) + strings.Repeat(" ", 4<<20)
	testenv.Eventually(t, "another batch to pass", func() bool {
		status, conn := s.announce("/v1/jobs/batch", len(batch))
		conn.Close()
		return status == 100
	})
	s.call("POST /v1/jobs/batch", batch).want(200)
	s.awaitFullBudgets()
}

func TestManyStalledSendersYieldToAWebhook(t *testing.T) {
	s := newSite(t, suppliers)
	for range signedBudget / cost(firstRead) {
		s.announce("/v1/webhooks/tracked", maxBodyBytes)
	}
	testenv.Eventually(t, "a webhook to pass", func() bool {
		return s.deliver("/v1/webhooks/tracked", "1", `{"id":"7","status":"done"}`+strings.Repeat(" ", 2*firstRead)).status == 200
	})
}

func TestIdleSendersDoNotUseUpTheWebhooksBudget(t *testing.T) {
	s := newSite(t, suppliers)
	for range 2 * signedBudget / maxBodyBytes {
		status, _ := s.announce("/v1/webhooks/tracked", maxBodyBytes)
		equal(t, "an idle sender", status, 100)
	}
	s.deliver("/v1/webhooks/tracked", "1", `{"id":"7","status":"done"}`+strings.Repeat(" ", maxBodyBytes/2)).want(200)
}

func TestTooManyWaiters(t *testing.T) {
	s := newSite(t, suppliers)
	queued := s.submit("a")
	for range maxWaiters {
		go s.waiters.wait(t.Context(), queued.ID, MaxWait)
	}
	s.awaitWaiters(maxWaiters)
	s.call("GET "+pathOf(queued), "", "Prefer", "wait=60").want(200, `"queued"`)
	s.call("POST /v1/jobs", order, "Idempotency-Key", "b", "Prefer", "wait=60").want(202)
	s.call("POST "+pathOf(queued)+"/cancel", "").want(200)
	s.awaitWaiters(0)
}

func TestWithoutTheDatabaseEveryCallIsUnavailable(t *testing.T) {
	s := newSite(t, suppliers+repoSource)
	stored := s.submit("a")
	s.config.Ledger.Close()
	s.call("POST /v1/jobs", order, "Idempotency-Key", "k").want(503)
	s.call("GET "+pathOf(stored), "").want(503)
	s.as(s.token+"x").call("GET /v1/jobs", "").want(503)
	s.deliver("/v1/webhooks/tracked", "1", `{"id":"7","status":"done"}`).want(503)
	s.deliver("/v1/events/repo", "1", published).want(503)
	s.awaitFullBudgets()
}
