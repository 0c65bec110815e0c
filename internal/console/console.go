// Package console is the operators' web interface. It renders on the server, and reads and acts only through
// operations, so a token may do here exactly what it may do in the API.
package console

import (
	"bytes"
	"embed"
	"errors"
	"html/template"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/operations"
	"github.com/onceward/onceward/internal/tokens"
)

// Config is what the console works with.
type Config struct {
	Operations *operations.Operations
	Tokens     *tokens.Store
	// TraceURL is the address of Jaeger's web interface, or any address with {trace_id} in it. Without it there is no link.
	TraceURL string
}

const (
	root         = "/console/"
	maxFormBytes = 64 << 10
)

var headers = map[string]string{
	"Content-Security-Policy":    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cross-Origin-Opener-Policy": "same-origin",
	"X-Frame-Options":            "DENY",
	"X-Content-Type-Options":     "nosniff",
	"Cache-Control":              "no-store",
	"Referrer-Policy":            "same-origin", // no-referrer would also blank the Origin, which tells our posts from others'
}

//go:embed assets
var assets embed.FS

//go:embed templates
var templates embed.FS

func parsePage(name string) *template.Template {
	return template.Must(template.New("layout.html").Funcs(functions).ParseFS(templates, "templates/layout.html", "templates/"+name+".html"))
}

type console struct{ Config }

// New returns the handler for everything under /console/.
func New(config Config) http.Handler {
	c, mux := &console{config}, http.NewServeMux()
	mux.Handle("GET /console/assets/{file}", http.StripPrefix(root, http.FileServerFS(assets)))
	mux.HandleFunc("GET /console/sign-in", c.signInForm)
	mux.HandleFunc("POST /console/sign-in", c.signIn)
	mux.HandleFunc("POST /console/sign-out", signOut)
	for pattern, page := range map[string]func(*visit) error{
		"GET /console/{$}":                      c.overview,
		"GET /console/queue":                    c.queue,
		"GET /console/search":                   c.search,
		"GET /console/jobs":                     c.jobs,
		"GET /console/jobs/{id}":                c.job,
		"POST /console/jobs/{id}":               c.act,
		"GET /console/suppliers":                c.suppliers,
		"POST /console/suppliers/{name}/pause":  c.pause,
		"POST /console/suppliers/{name}/resume": c.resume,
		"GET /console/events":                   c.refusedEvents,
		"/console/":                             func(*visit) error { return job.NotFound.Errorf("there is no such page") },
	} {
		mux.Handle(pattern, c.signedIn(page))
	}

	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(&visit{w: w, r: r}).fail(job.Forbidden.Errorf("this form was sent from another site, so nothing was done"))
	}))
	protected := protection.Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		if r.ParseForm() != nil {
			(&visit{w: w, r: r}).fail(job.Invalid.Errorf("the address or the form is malformed, or the form is larger than %d KiB", maxFormBytes>>10))
			return
		}
		protected.ServeHTTP(w, r)
	})
}

// visit is one request. Its exported parts are what the layout shows around a page.
type visit struct {
	w        http.ResponseWriter
	r        *http.Request
	overview dedupe.Overview

	Who           tokens.Principal // zero until signed in
	RestoredSince time.Time
	Page          any
}

func (v *visit) NoWorker() bool { return v.overview.Workers == 0 }

func (v *visit) Search() string { return v.r.Form.Get("q") }

type section struct {
	Name, Path, Icon string
	Count            int64
	Current          bool
}

func (v *visit) Sections() []section {
	sections := []section{
		{Name: "Overview", Path: root, Icon: "chart"},
		{Name: "Needs a person", Path: root + "queue", Icon: "person", Count: sum(v.overview.Jobs, waitingStates)},
		{Name: "Jobs", Path: root + "jobs", Icon: "list"},
	}
	if operations.MayManageSuppliers(v.Who) {
		sections = append(sections, section{Name: "Suppliers", Path: root + "suppliers", Icon: "box"})
	}
	if v.Who.Has(tokens.Operate) {
		sections = append(sections, section{Name: "Refused events", Path: root + "events", Icon: "cancelled"})
	}
	for i, s := range sections {
		sections[i].Current = v.r.URL.Path == s.Path || strings.HasPrefix(v.r.URL.Path, s.Path+"/")
	}
	return sections
}

// show writes a whole page or, if its template fails, none of it.
func (v *visit) show(status int, page *template.Template, data any) {
	var body bytes.Buffer
	v.Page = data
	if err := page.Execute(&body, v); err != nil {
		slog.Error("cannot render a console page", "route", v.r.Pattern, "error", err)
		http.Error(v.w, "The page could not be rendered.", http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = body.WriteTo(v.w) // fails only if the browser has gone
}

func (v *visit) redirect(to string) { http.Redirect(v.w, v.r, to, http.StatusSeeOther) }

var problemPage = parsePage("problem")

func (v *visit) fail(err error) {
	problem := v.problemOf(err)
	v.show(problem.Status, problemPage, problem)
}

// problemOf returns what a person may be told of an error, and logs what they may not.
func (v *visit) problemOf(err error) *job.Error {
	if problem, refused := errors.AsType[*job.Error](err); refused {
		return problem
	}
	if v.r.Context().Err() == nil {
		slog.Warn("a console request failed", "route", v.r.Pattern, "error", err)
	}
	return job.Unavailable.Errorf("the database does not answer; try again in a moment")
}
