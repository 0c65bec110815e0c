package httpsupplier_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier"
)

const (
	dispatch = "0102030405060708090a0b0c0d0e0f10"
	canary   = "canary/s3cret+<&>" // the variable CANARY
	basic    = `send: {url: "@URL/orders", id: id}`
)

func TestMain(m *testing.M) {
	if err := os.Setenv("CANARY", canary); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// server is a supplier that keeps every request that arrived.
type server struct {
	*httptest.Server
	mu       sync.Mutex
	handler  http.HandlerFunc
	requests []arrival
}

type arrival struct {
	*http.Request
	body string
}

func serve(t *testing.T, handler http.HandlerFunc) *server {
	s := &server{handler: handler}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		s.mu.Lock()
		s.requests = append(s.requests, arrival{r, string(body)})
		handler := s.handler
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) set(handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

func (s *server) arrived() []arrival {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func (s *server) last() arrival {
	all := s.arrived()
	return all[len(all)-1]
}

// answer takes header names and values in pairs.
func answer(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// raw writes the bytes, which may be none, and hangs up.
func raw(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, text)
			conn.Close()
		}
	}
}

// parse reads the members of one supplier's block, in which @URL is the origin.
func parse(origin, block string) (*httpsupplier.Supplier, error) {
	loaded, err := config.Parse([]byte("suppliers: {acme: {" + strings.NewReplacer("@URL", origin, "\n", " ", "\t", "").Replace(block) + "}}"))
	if err != nil {
		return nil, err
	}
	return loaded.Suppliers["acme"].Supplier.(*httpsupplier.Supplier), nil
}

func load(t testing.TB, origin, block string) *httpsupplier.Supplier {
	t.Helper()
	s, err := parse(origin, block)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func order(payload string) supplier.Order {
	id, _ := job.ParseDispatchID(dispatch)
	return supplier.Order{DispatchID: id, Payload: []byte(payload)}
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// sendOnce sends an order to a supplier that gives this answer, and requires exactly one request.
func sendOnce(t *testing.T, block string, o supplier.Order, handler http.HandlerFunc) (job.Answer, arrival) {
	t.Helper()
	remote := serve(t, handler)
	got := load(t, remote.URL, block).Send(within(t, time.Minute), o)
	if n := len(remote.arrived()); n != 1 {
		t.Fatalf("%d requests arrived, want 1; the answer is %+v", n, got)
	}
	return got, remote.last()
}

// equal compares the values in pairs: got, want.
func equal(t testing.TB, pairs ...any) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !reflect.DeepEqual(pairs[i], pairs[i+1]) {
			t.Errorf("pair %d: got %#v, want %#v", i/2+1, pairs[i], pairs[i+1])
		}
	}
}

func refused(t testing.TB, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got error %v, want one with %q", err, cause)
	}
}
