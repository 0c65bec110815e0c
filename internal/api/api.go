// Package api serves the HTTP API and the NATS intake. It decodes and answers; the producer and the operations decide.
package api

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/hooks"
	"github.com/onceward/onceward/internal/operations"
	"github.com/onceward/onceward/internal/tokens"
	"github.com/onceward/onceward/producer"
)

// Config is what the API serves.
type Config struct {
	Producer   *producer.Producer
	Operations *operations.Operations
	Tokens     *tokens.Store
	Ledger     *dedupe.Ledger
	Webhooks   map[string]*hooks.Webhook // by supplier
	Sources    map[string]*hooks.Source
}

// Server is the handler for /v1/ and /openapi.json. The http.Server around it must bound the time to read a request and
// to write its answer, allowing for MaxWait, and call EndWaits when it shuts down.
type Server struct {
	config  Config
	mux     *http.ServeMux
	waiters *waiters
	// Each kind of call has a budget of its own, so that readers and strangers cannot crowd out submits.
	submits, reads, signed *budget
}

// New returns a Server, which starts nothing until it is called.
func New(config Config) *Server {
	s := &Server{
		config: config, mux: http.NewServeMux(), waiters: newWaiters(config.Ledger),
		submits: newBudget(submitBudget), reads: newBudget(readBudget), signed: newBudget(signedBudget),
	}
	for path, methods := range s.routes() {
		s.mux.Handle(path, methods)
	}
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, job.NotFound.Errorf("there is no such call; /openapi.json lists them"))
	})
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// EndWaits answers every call that is waiting for a job, and lets no later one wait.
func (s *Server) EndWaits() { s.waiters.end() }

// handler writes an answer, or returns why not.
type handler func(http.ResponseWriter, *http.Request) error

// tokenHandler is a handler for a caller with a valid token.
type tokenHandler func(http.ResponseWriter, *http.Request, tokens.Principal) error

// methods holds the handlers of one path.
type methods map[string]handler

func (s *Server) routes() map[string]methods {
	const get, post = http.MethodGet, http.MethodPost
	routes := map[string]methods{
		"/v1/jobs":                    {post: s.plain(s.submit), get: s.authenticated(s.list)},
		"/v1/jobs/batch":              {post: s.plain(s.submitBatch)},
		"/v1/jobs/status":             {post: s.plain(withBody(s, s.status))},
		"/v1/jobs/{id}":               {get: s.plain(s.get)},
		"/v1/jobs/{id}/history":       {get: s.plain(s.history)},
		"/v1/suppliers":               {get: s.plain(withBody(s, s.suppliers))},
		"/v1/suppliers/{name}/pause":  {post: s.plain(withBody(s, s.pause))},
		"/v1/suppliers/{name}/resume": {post: s.plain(withBody(s, s.resume))},
		"/v1/events":                  {get: s.plain(withBody(s, s.refusedEvents))},
		"/v1/events/{source}":         {post: s.event},
		"/v1/webhooks/{supplier}":     {post: s.webhook},
		"/openapi.json":               {get: serveOpenAPI},
	}
	for _, verb := range job.Verbs {
		routes["/v1/jobs/{id}/"+string(verb)] = methods{post: s.plain(s.act(verb))}
	}
	return routes
}

func (m methods) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	handle := m[r.Method]
	if handle == nil {
		allowed := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
		w.Header().Set("Allow", allowed)
		refuse(w, r, &job.Error{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Detail: "this path takes " + allowed})
	} else if err := handle(w, r); err != nil {
		refuse(w, r, err)
	}
}

func (s *Server) authenticated(next tokenHandler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		p, err := s.config.Tokens.Authenticate(r.Context(), bearer(firstValue(r.Header["Authorization"])))
		if err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			return err
		}
		return next(w, r, p)
	}
}

// plain is authenticated for a call without parameters. To ignore them would be to act on ?dry_run=true.
func (s *Server) plain(next tokenHandler) handler {
	return s.authenticated(func(w http.ResponseWriter, r *http.Request, p tokens.Principal) error {
		if r.URL.RawQuery != "" {
			return job.Invalid.Errorf("this call takes no query parameters")
		}
		return next(w, r, p)
	})
}

func bearer(authorization string) string {
	if scheme, secret, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(secret)
	}
	return ""
}

func firstValue(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}
