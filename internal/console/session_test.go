package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/internal/tokens"
)

func TestSignInAndOut(t *testing.T) {
	s := newSite(t)
	nobody, operator := person{site: s}, s.person("on-call", "shop", tokens.Operate)
	signIn := func(token, next string, headers ...string) page {
		return nobody.send("POST", "/console/sign-in", url.Values{"token": {token}, "next": {next}}, headers...)
	}
	for _, path := range []string{"/console/", "/console/queue", "/console/jobs?state=failed", "/console/suppliers", "/console/events"} {
		nobody.get(path).is(401, `name="next" value="`+path+`"`).lacks("Sign out")
	}
	if wrong := signIn("ow_wrong", "").is(401, "unknown or revoked").lacks("ow_wrong"); len(wrong.Result().Cookies()) > 0 {
		t.Error("a wrong token set a cookie")
	}

	for _, headers := range [][]string{nil, {"Origin", "https://example.com"}, {"X-Forwarded-Proto", "https"}} {
		cookie := signIn(" "+operator.token+"\n", "", headers...).is(303).Result().Cookies()[0]
		if cookie.Value != operator.token || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Secure != (headers != nil) {
			t.Errorf("with the headers %v the cookie is %v", headers, cookie)
		}
	}
	for next, want := range map[string]string{
		"/console/jobs?state=failed": "/console/jobs?state=failed", "https://other.example/console/jobs": "/console/jobs",
		"": "/console/", "//other.example": "/console/", `/console/../\other.example`: "/console/", "/console/%2e%2e//other.example": "/console/",
	} {
		if got := signIn(operator.token, next).location(); got != want {
			t.Errorf("next=%q leads to %q, want %q", next, got, want)
		}
	}
	nobody.get("/console/sign-in").is(200, "data-automatic")
	operator.get("/console/sign-in").is(200, "You are signed in").lacks("data-automatic")
	if cookie := operator.send("POST", "/console/sign-out", nil).is(303).Result().Cookies()[0]; cookie.MaxAge >= 0 || cookie.Value != "" {
		t.Errorf("signing out leaves the cookie %v", cookie)
	}

	operator.get("/console/").is(200, "on-call").lacks(operator.token)
	if err := s.tokens.Revoke(t.Context(), "on-call"); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the session to end", func() bool { return operator.get("/console/").Code == 401 })
}

func TestGuards(t *testing.T) {
	s := newSite(t)
	operator, queued := s.person("on-call", "shop", tokens.Operate), s.submit("shop", order("order-1", ""), job.Queued)
	cancel := url.Values{"action": {"cancel"}, "reason": {"unwanted"}, "version": {"1"}}
	for _, headers := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.example"}} {
		for _, path := range []string{pathOf(queued), "/console/sign-in", "/console/sign-out"} {
			operator.send("POST", path, cancel, headers...).is(403, "another site")
		}
	}
	operator.get(pathOf(queued) + "?done=cancel&" + cancel.Encode()).is(200).lacks("cancelled the job")
	person{site: s}.act(queued, "cancel", "unwanted").is(401, "nothing was done")
	operator.act(queued, "cancel", strings.Repeat("x", 1<<20)).is(400, "64 KiB")
	operator.act(queued, "cancel", " ").is(400, "Give a reason")
	operator.act(queued, "cancel", "unwanted", "version", "0").is(400, "which version")
	operator.act(queued, "retry", "again").is(400, "no such action")
	if now := s.await(queued.ID, job.Queued); now.Version != queued.Version {
		t.Errorf("a refused request changed the job to version %d", now.Version)
	}

	for path, status := range map[string]int{"/console/": 200, "/console/assets/console.css": 200, "/console/nothing": 404, "/console/jobs/1": 404} {
		policy := operator.get(path).is(status).Header().Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", path, policy)
		}
	}
}

func TestTenantsAreApart(t *testing.T) {
	s := newSite(t)
	held := order("private-key", "")
	held.RequiresApproval = true
	j, other := s.submit("shop", held, job.AwaitingApproval), s.person("stranger", "other", tokens.Roles...)
	for _, path := range []string{"/console/", "/console/queue", "/console/jobs", "/console/jobs?q=" + j.DispatchID.String()} {
		other.get(path).is(200).lacks("private-key", j.ID.String())
		s.person("fleet", "", tokens.Operate).get(path).is(200, "private-key")
	}
	other.get(pathOf(j)).is(404).lacks("private-key")
	other.act(j, "cancel", "not mine").is(404).lacks("private-key")
	other.get("/console/suppliers").is(403)
	other.send("POST", "/console/suppliers/acme/pause", url.Values{"reason": {"no"}}).is(403)
	s.await(j.ID, job.AwaitingApproval)
}
