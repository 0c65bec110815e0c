//go:build external

package console_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/console"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of every page in light, dark and phone width")

// markup leaves an element with the class "injected" wherever it is not escaped.
const markup = `"></title></pre><img class=injected src=x>`

func TestExternalConsoleInChromium(t *testing.T) {
	acme := fleet.NewSupplier(t, fakesupplier.Options{Behave: fakesupplier.Always(fakesupplier.ActThenHangUp)})
	rude := serve(t, http.StatusBadGateway, markup)
	f := fleet.New(t, fmt.Sprintf(`suppliers:
  acme: {send: {url: "%s/orders", id: order.id}, redact: [email]}
  rude: {send: {url: "%s", id: id}}`, acme.URL, rude))
	f.API()
	replica := f.API()
	f.Worker()

	unknown := f.Await(f.Submit("acme", "order-1").ID, job.OutcomeUnknown)
	acme.Behave(nil)
	first := job.Request{IdempotencyKey: "post-1", Supplier: "acme", BusinessKey: "post", Payload: []byte(`{"title":"Draft","email":"a@secret.example"}`)}
	f.Await(f.SubmitAll(first)[0].ID, job.Completed)
	second := first
	second.IdempotencyKey, second.Revision, second.Payload = "post-2", 2, []byte(`{"title":"Final\u202e","email":"a@secret.example"}`)
	held := f.Await(f.SubmitAll(second)[0].ID, job.AwaitingApproval)
	marked := fleet.Request("rude", markup)
	marked.BusinessKey, marked.Metadata = markup, map[string]string{markup: markup}
	marked.Payload = fmt.Appendf(nil, `{"in_payload":%q,"long":%q}`, markup, strings.Repeat("x", 300))
	hostile := f.Await(f.SubmitAll(marked)[0].ID, job.OutcomeUnknown)

	b := newBrowser(t)
	b.open(f.URL + "/console/")
	b.look("sign-in")

	// The link signs in, and leaves its token nowhere.
	token := f.NewToken("on-call", "", "operate", "approve")
	b.follow(console.SignInLink(f.URL, token))
	if traces := b.eval(`location.href + document.referrer + document.cookie + navigation.entries().map(e => e.url)`); strings.Contains(traces, token) {
		t.Errorf("a script or the address bar has the token: %s", traces)
	}
	for name, path := range map[string]string{
		"overview": "/console/", "queue": "/console/queue", "jobs": "/console/jobs", "search": "/console/jobs?q=" + url.QueryEscape(markup),
		"unknown": pathOf(unknown), "approval": pathOf(held), "markup": pathOf(hostile),
		"suppliers": "/console/suppliers", "events": "/console/events", "missing": "/console/nothing",
	} {
		b.open(replica.URL + path) // which never saw the sign-in
		b.shows("Sign out")
		b.look(name)
	}

	// HTML stays text.
	b.open(f.URL + pathOf(hostile))
	for _, selector := range []string{"title", "h1", "#content", ".timeline pre", ".details"} {
		if text := b.eval(fmt.Sprintf("document.querySelector(%q).textContent", selector)); !strings.Contains(text, markup) {
			t.Errorf("%s does not hold the markup as text: %s", selector, text)
		}
	}

	// A form on another site is refused. That site differs only in its port, so the browser does send the cookie.
	b.open(serve(t, http.StatusOK, fmt.Sprintf(`<form method=post action=%q><input name=action value=not_placed>
		<input name=reason value=forged><input name=version value=%d><button>Go</button></form>`, f.URL+pathOf(unknown), unknown.Version)))
	if status := b.load(chromedp.Click("button")); status != http.StatusForbidden || f.Get(unknown.ID).Version != unknown.Version {
		t.Fatalf("a cross-site post got %d, and the job is %s", status, f.Get(unknown.ID).State)
	}

	// An unknown job is found and resolved by keyboard.
	orderID := acme.Entry(unknown.DispatchID).OrderIDs[0]
	b.open(f.URL + "/console/")
	b.load(chromedp.SendKeys("input[name=q]", unknown.DispatchID.String()+kb.Enter))
	b.shows("Whether acme placed the order")
	b.load(chromedp.Focus("#placed summary"), chromedp.KeyEvent(kb.Enter+kb.Tab+orderID+kb.Tab+"seen in their dashboard"+kb.Enter))
	b.shows("on-call recorded the outcome")
	if j := f.Get(unknown.ID); j.State != job.Completed || j.SupplierID != orderID || len(acme.Entry(j.DispatchID).Requests) != 1 {
		t.Errorf("the job is %s with the supplier ID %q, and the supplier saw %+v", j.State, j.SupplierID, acme.Entry(j.DispatchID))
	}

	// Another is approved, and only then sent.
	b.open(f.URL + pathOf(held))
	b.shows(`"title": "Draft"`, `"title": "Final\u202e"`, "[redacted]", "values that you cannot see")
	before := len(acme.Entry(held.DispatchID).Requests)
	b.load(chromedp.SendKeys("#approve input[name=reason]", "read it"), chromedp.Click("#approve button"))
	if f.Await(held.ID, job.Completed); before != 0 || len(acme.Entry(held.DispatchID).Requests) != 1 {
		t.Errorf("the supplier saw %d requests before the approval, and then %+v", before, acme.Entry(held.DispatchID))
	}

	// Another tenant sees none of it.
	b.load(chromedp.Click(".account button"))
	if status := b.open(f.URL + pathOf(held)); status != http.StatusUnauthorized {
		t.Errorf("after signing out, a job's page has the status %d", status)
	}
	if status := b.load(chromedp.SendKeys("input[name=token]", f.NewToken("stranger", "other", "operate")+kb.Enter)); status != http.StatusNotFound {
		t.Errorf("another tenant's job has the status %d", status)
	}
	b.open(f.URL + "/console/jobs")
	b.shows("No jobs yet")
}

func serve(t *testing.T, status int, page string) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, page)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	// Chromium's sandbox does not start as root, which CI is.
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox, chromedp.WSURLReadTimeout(time.Minute))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx}
}

func (b browser) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// load runs steps that lead to another page, and returns its status.
func (b browser) load(steps ...chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	response, err := chromedp.RunResponse(b.ctx, steps...)
	b.check(err)
	return int(response.Status)
}

func (b browser) open(url string) int {
	b.t.Helper()
	return b.load(chromedp.Navigate(url))
}

// follow opens a sign-in link, and waits for the page that its script leads to.
func (b browser) follow(link string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("location.href = %q", link))
	testenv.Eventually(b.t, "the overview", func() bool {
		state, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.title + document.readyState"))
		return err == nil && state == "Overview · Oncewardcomplete" // it fails between two pages
	})
}

func (b browser) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	b.check(err)
	return text
}

func (b browser) shows(texts ...string) {
	b.t.Helper()
	shown := b.eval("document.body.innerText")
	for _, text := range texts {
		if !strings.Contains(shown, text) {
			b.t.Fatalf("the page lacks %q:\n%s", text, shown)
		}
	}
}

// look checks that the page is styled, fits a phone and a desk, labels its fields and holds nothing injected.
func (b browser) look(name string) {
	b.t.Helper()
	for _, screen := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 360}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: screen.scheme}},
		})
		b.check(err)
		b.check(chromedp.Do(b.ctx, chromedp.EmulateViewport(screen.width, 800)))
		if faults := b.eval(`[...document.querySelectorAll("body *")].filter(e =>
			e.matches(".injected") || e.getBoundingClientRect().right > innerWidth + 1 ||
			e.matches("main") && getComputedStyle(e).display != "grid" ||
			e.matches("input:not([type=hidden]), select") && !e.labels.length && !e.ariaLabel).map(e => e.cloneNode().outerHTML)`); faults != "" {
			b.t.Errorf("%s, %s: injected, too wide, unstyled or without a label: %s", name, screen.name, faults)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.check(err)
			b.check(os.WriteFile(filepath.Join(*screenshots, name+"-"+screen.name+".png"), picture, 0o600))
		}
	}
}
