package httpsupplier_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

func TestActsAndHangsUpOnAWarmConnection(t *testing.T) {
	const warm = 10
	for name, send := range map[string]string{"json": "", "empty body": "encoding: form,", "get": "method: GET,", "put": "method: PUT,"} {
		t.Run(name, func(t *testing.T) {
			var together, done sync.WaitGroup
			together.Add(warm)
			remote := serve(t, func(w http.ResponseWriter, r *http.Request) {
				together.Done()
				together.Wait()
				answer(200, `{"id":1}`)(w, r)
			})
			s := load(t, remote.URL, `dedupes_for: 24h, send: {`+send+` url: "@URL", id: id}`)
			for range warm {
				done.Go(func() { equal(t, s.Send(t.Context(), order(`{}`)).Outcome, job.Placed) })
			}
			done.Wait()
			remote.set(raw(""))
			got := s.Send(t.Context(), order(`{}`))
			connections := map[string]bool{}
			for _, request := range remote.arrived() {
				connections[request.RemoteAddr] = true
			}
			equal(t, got.Outcome, job.Unclear, got.NeverLeft, false, len(remote.arrived()), warm+1, len(connections), warm)
		})
	}
}

func TestRedirectsAreNeverFollowed(t *testing.T) {
	elsewhere := serve(t, answer(200, `{"id":1}`))
	for _, status := range []int{301, 302, 303, 307, 308} {
		got, _ := sendOnce(t, basic, order(`{}`), answer(status, `{"id":1}`, "Location", elsewhere.URL))
		equal(t, got.Outcome, job.Unclear, got.SupplierID, "")
	}
	equal(t, len(elsewhere.arrived()), 0)
}

func TestOddAnswers(t *testing.T) {
	const head = "HTTP/1.1 200 OK\r\n"
	endless := func(w http.ResponseWriter, _ *http.Request) {
		for _, err := w.Write([]byte(`{"id":1}`)); err == nil; {
			_, err = w.Write([]byte(strings.Repeat(" ", 1<<16)))
		}
	}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		outcome job.Outcome
		detail  string
	}{
		"an error as 200":  {answer(200, `{"error":"no funds"}`), job.Unclear, "HTTP 200 without a usable ID"},
		"a zero ID":        {answer(200, `{"id":0}`), job.Unclear, "HTTP 200 without a usable ID"},
		"NUL bytes":        {answer(200, "\x00\xff\x00"), job.Unclear, "HTTP 200 without a usable ID"},
		"NUL in the ID":    {answer(200, `{"id":"a\u0000b"}`), job.Unclear, "HTTP 200 without a usable ID"},
		"NUL beside it":    {answer(200, `{"id":1,"note":"a\u0000b"}`), job.Placed, "HTTP 200"},
		"a BOM":            {answer(200, "\ufeff"+`{"id":1}`), job.Placed, "HTTP 200"},
		"long":             {answer(200, `{"id":1,"a":"`+strings.Repeat("a", 900_000)+`"}`), job.Placed, "HTTP 200"},
		"endless":          {endless, job.Unclear, "HTTP 200, cut short: the answer is longer than 1 MiB"},
		"an endless head":  {raw(head + strings.Repeat("A: "+strings.Repeat("b", 999)+"\r\n", 2000) + "\r\n" + `{"id":1}`), job.Unclear, "no answer: the connection broke"},
		"cut":              {raw(head + "Content-Length: 99\r\n\r\n" + `{"id":1}`), job.Unclear, "HTTP 200, cut short: the connection broke"},
		"cut, no length":   {raw(head + "\r\n" + `{"id":12`), job.Unclear, "HTTP 200 with broken JSON"},
		"a cut refusal":    {raw("HTTP/1.1 400 Bad\r\nContent-Length: 99\r\n\r\n{"), job.Unclear, "HTTP 400, cut short: the connection broke"},
		"not HTTP":         {raw("hello\r\n"), job.Unclear, "no answer: the connection broke"},
		"interim answers":  {raw("HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n" + head + "\r\n" + `{"id":1}`), job.Placed, "HTTP 200"},
		"another protocol": {raw("HTTP/1.1 101 Switching\r\n\r\n"), job.Unclear, "HTTP 101"},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := sendOnce(t, basic, order(`{}`), c.handler)
			equal(t, got.Outcome, c.outcome, got.Detail, c.detail)
			if got.Receipt != nil && len(got.Receipt.Body) > 16<<10 {
				t.Errorf("the receipt has %d bytes", len(got.Receipt.Body))
			}
		})
	}
}

func TestATimeoutIsUnclear(t *testing.T) {
	for _, afterHead := range []bool{false, true} {
		remote := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if afterHead {
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		})
		s, got := load(t, remote.URL, basic), job.Answer{NeverLeft: true}
		for limit := 100 * time.Millisecond; got.NeverLeft; limit *= 2 { // a loaded machine may not connect in time
			got = s.Send(within(t, limit), order(`{}`))
		}
		equal(t, got.Outcome, job.Unclear, strings.HasSuffix(got.Detail, "timed out"), true)
	}
}

// frozen is the context of a process that woke after its deadline, before any timer fired.
type frozen struct{ context.Context }

func (frozen) Deadline() (time.Time, bool) { return time.Now().Add(-time.Second), true }

func TestWhatNeverLeftIsNotExecuted(t *testing.T) {
	remote := serve(t, answer(200, `{"id":1}`))
	holder, err := net.Dial("tcp", remote.Listener.Addr().String()) // its own port is taken, and does not listen
	if err != nil {
		t.Fatal(err)
	}
	defer holder.Close()
	untrusted := httptest.NewTLSServer(answer(200, `{"id":1}`))
	defer untrusted.Close()
	warm := load(t, remote.URL, "dedupes_for: 24h,"+basic)
	equal(t, warm.Send(t.Context(), order(`{}`)).Outcome, job.Placed)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for cause, got := range map[string]job.Answer{
		"refused or unreachable":             load(t, "http://"+holder.LocalAddr().String(), basic).Send(t.Context(), order(`{}`)),
		"the TLS certificate is not trusted": load(t, untrusted.URL, basic).Send(t.Context(), order(`{}`)),
		"cancelled":                          warm.Send(cancelled, order(`{}`)),
		"timed out":                          warm.Send(frozen{t.Context()}, order(`{}`)),
	} {
		equal(t, got.Outcome, job.NotExecuted, got.NeverLeft, true, got.Detail, "no connection: "+cause)
	}
	equal(t, len(remote.arrived()), 1)
}

func TestConnectionsIdleOnlyBrieflyWithoutDedupe(t *testing.T) {
	for prefix, reused := range map[string]bool{"": false, "dedupes_for: 24h,": true} {
		remote := serve(t, answer(200, `{"id":1}`))
		s := load(t, remote.URL, prefix+basic)
		s.Send(t.Context(), order(`{}`))
		time.Sleep(300 * time.Millisecond) // the idle time is what is tested
		s.Send(t.Context(), order(`{}`))
		equal(t, remote.arrived()[0].RemoteAddr == remote.last().RemoteAddr, reused)
	}
}

func TestSecretsAndPayloadsStayOutOfEvidence(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, "%v %s %s %s ", r.Header, r.RequestURI, url.PathEscape(canary), `canary\/s3cret+<&> canary/s3cret+\u003c\u0026\u003e`)
		fmt.Fprint(w, r.FormValue("key"))
	}
	for _, block := range []string{
		`headers: {X-Auth: "Bearer ${CANARY}"},` + basic,
		`send: {url: "@URL/orders?a=${CANARY}", id: id}`,
		`send: {url: "@URL/${CANARY}/orders", id: id}`,
		`send: {url: "@URL", encoding: form, fields: {key: "${CANARY}"}, id: id}`,
		`headers: {Authorization: "Bearer ` + canary + `"},` + basic,
	} {
		for _, handler := range []http.HandlerFunc{echo, raw(""), raw(canary + "\r\n"), raw("HTTP/1.1 400 Bad\r\nContent-Length: 99\r\n\r\n" + canary[:13])} {
			got, _ := sendOnce(t, block, order(`{"card":"4242"}`), handler)
			if kept := fmt.Sprint(got.Detail, got.Receipt); strings.Contains(kept, "s3cret") || strings.Contains(got.Detail, "4242") {
				t.Errorf("%s keeps %s", block, kept)
			}
		}
	}
}

func TestCredentialsInTheURLBecomeBasicAuth(t *testing.T) {
	remote := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })
	got := load(t, strings.Replace(remote.URL, "//", "//shop:${CANARY}@", 1), basic).Send(t.Context(), order(`{}`))
	user, password, _ := remote.last().BasicAuth()
	equal(t, user, "shop", password, canary, got.Receipt.Body, "Basic [secret]")
}
