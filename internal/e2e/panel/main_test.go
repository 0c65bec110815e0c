// Package panel_test runs all that stands on a panel's side against real servers.
package panel_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// shop is a fleet whose one supplier, demo, places every request that reaches it.
type shop struct {
	*fleet.Fleet
	demo fleet.Supplier
	t    testing.TB
}

// idleShop has an API and no worker. Its configuration ends with more.
func idleShop(t testing.TB, more string) shop {
	demo := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.New(t, fmt.Sprintf("suppliers:\n  demo:\n    breaker: {after: 0}\n    send: {url: %q, id: order.id}\n%s", demo.URL+"/orders", more))
	f.API()
	return shop{f, demo, t}
}

func openShop(t testing.TB) shop {
	s := idleShop(t, "")
	s.Worker()
	return s
}

// wantOrders waits for every job to complete, and checks the supplier's ledger.
func (s shop) wantOrders(count int) {
	s.t.Helper()
	if jobs, ledger := s.AwaitAll(job.Completed), s.demo.Totals(); len(jobs) != count || ledger.Orders != count || ledger.Duplicates != 0 {
		s.t.Errorf("want %d orders; there are %d jobs, and the supplier has %+v", count, len(jobs), ledger)
	}
}

// wantOutput runs a command, and checks its exit status and that its output has each of the parts.
func (s shop) wantOutput(code int, args []string, parts ...string) string {
	s.t.Helper()
	result := s.Run(args...)
	for _, part := range parts {
		if output := result.Stdout + result.Stderr; result.Code != code || !strings.Contains(output, part) {
			s.t.Errorf("%q: want status %d and %q, got %d and\n%s", args, code, part, result.Code, output)
		}
	}
	return result.Stdout
}

// relay passes a call on to the API, and returns the answer that the caller has yet to get.
type relay func() *httptest.ResponseRecorder

// A fault handles one call in the place of a sound network.
type fault func(http.ResponseWriter, *http.Request, relay)

func deliver(w http.ResponseWriter, _ *http.Request, pass relay) {
	answer := pass()
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

func dropAnswer(_ http.ResponseWriter, _ *http.Request, pass relay) {
	pass()
	panic(http.ErrAbortHandler)
}

func delayAnswer(_ http.ResponseWriter, r *http.Request, pass relay) {
	pass()
	<-r.Context().Done()
}

func cutAnswer(w http.ResponseWriter, _ *http.Request, pass relay) {
	answer := pass()
	w.Header().Set("Content-Length", fmt.Sprint(answer.Body.Len()))
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Next(10))
}

func badGateway(w http.ResponseWriter, _ *http.Request, pass relay) {
	pass()
	http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
}

// proxy returns the URL of a proxy to the API, whose first calls meet the faults in turn.
func (s shop) proxy(faults ...fault) string {
	target, _ := url.Parse(s.URL)
	api := httputil.NewSingleHostReverseProxy(target)
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handle := deliver
		if call := int(calls.Add(1)); call <= len(faults) {
			handle = faults[call-1]
		}
		handle(w, r, func() *httptest.ResponseRecorder {
			answer := httptest.NewRecorder()
			api.ServeHTTP(answer, r)
			return answer
		})
	}))
	s.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		if int(calls.Load()) < len(faults) {
			s.t.Errorf("only %d of %d faults were met", calls.Load(), len(faults))
		}
	})
	return server.URL
}

// announce closes reached once the API has answered.
func announce(reached chan<- struct{}, next fault) fault {
	return func(w http.ResponseWriter, r *http.Request, pass relay) {
		next(w, r, func() *httptest.ResponseRecorder {
			defer close(reached)
			return pass()
		})
	}
}

func await(t testing.TB, what string, event <-chan struct{}) {
	t.Helper()
	testenv.Eventually(t, what, func() bool {
		select {
		case <-event:
			return true
		default:
			return false
		}
	})
}

func file(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
