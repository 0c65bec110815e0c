package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/tokens"
)

func TestEveryCallNeedsATokenOrASignature(t *testing.T) {
	s := newSite(t, suppliers+repoSource)
	fill := strings.NewReplacer("{id}", s.submit("a").ID.String(), "{name}", "acme", "{supplier}", "tracked", "{source}", "repo")
	for path, methods := range s.routes() {
		for method := range methods {
			if path != "/openapi.json" {
				s.as("").call(method+" "+fill.Replace(path), "{}").want(401)
			}
		}
	}
	equal(t, "the challenge", s.as(s.token+"x").call("GET /v1/jobs", "").want(401).header.Get("WWW-Authenticate"), "Bearer")
}

func TestRoles(t *testing.T) {
	s := newSite(t, suppliers)
	path := pathOf(s.submit("a"))
	allowed := map[string][]tokens.Role{
		"POST /v1/jobs": {tokens.Submit}, "POST /v1/jobs/batch": {tokens.Submit}, "POST " + path + "/cancel": {tokens.Submit, tokens.Operate},
		"POST " + path + "/approve": {tokens.Approve}, "POST " + path + "/revoke": {tokens.Approve},
		"POST " + path + "/resolve": {tokens.Operate}, "POST " + path + "/resume": {tokens.Operate}, "POST " + path + "/lookup": {tokens.Operate},
		"GET /v1/events": {tokens.Operate}, "GET /v1/jobs": tokens.Roles, "GET " + path: tokens.Roles, "GET " + path + "/history": tokens.Roles,
		"GET /v1/suppliers": nil, "POST /v1/suppliers/acme/pause": nil, "POST /v1/suppliers/acme/resume": nil,
	}
	for _, role := range tokens.Roles {
		holder := s.as(s.newToken("shop", role))
		for call, roles := range allowed {
			equal(t, fmt.Sprint(role, " is forbidden to ", call), holder.call(call, "").status == 403, !slices.Contains(roles, role))
		}
	}
	s.as(s.newToken("", tokens.Approve)).call("GET /v1/suppliers", "").want(403)
}

func TestTenantsAreApart(t *testing.T) {
	s := newSite(t, suppliers)
	mine, other := s.submit("a"), s.as(s.newToken("other", tokens.Roles...))
	other.call("GET "+pathOf(mine), "").want(404)
	other.call("GET "+pathOf(mine)+"/history", "").want(404)
	for _, verb := range job.Verbs {
		other.call("POST "+pathOf(mine)+"/"+string(verb), "").want(404)
	}
	equal(t, "listed", keysOf(other.call("GET /v1/jobs?ref="+mine.ID.String(), "")), "")
	equal(t, "by status", keysOf(other.call("POST /v1/jobs/status", fmt.Sprintf(`{"ids":["%s"],"idempotency_keys":["a"]}`, mine.ID))), "")
	other.submit("a")
	equal(t, "all tenants", keysOf(s.as(s.newToken("", tokens.Operate)).call("GET /v1/jobs?idempotency_key=a", "")), "a a")
}

func TestUnknownCallsAreProblems(t *testing.T) {
	s := newSite(t, suppliers)
	for _, call := range []string{"GET /v1/nothing", "GET /v1/jobs/", "GET /v1/jobs/order-1", "POST /v1/webhooks/acme", "POST /v1/events/none"} {
		s.call(call, "").want(404, "not_found")
	}
	equal(t, "Allow", s.call("DELETE /v1/jobs", "").want(405).header.Get("Allow"), "GET, POST")
}

func TestActions(t *testing.T) {
	s := newSite(t, suppliers)
	held := s.submit("a", `"requires_approval":true`)
	cancel, approve := "POST "+pathOf(held)+"/cancel", "POST "+pathOf(held)+"/approve"
	s.call(cancel, `{"dry_run":true}`).want(200, `"cancelled"`)
	s.call(cancel+"?dry_run=true", "").want(400, "no query")
	s.call(cancel, `{"dryrun":true}`).want(400, "unknown field")
	s.call(cancel, `{"dry_run":true,"dry_run":false}`).want(400, "repeats")
	s.call(cancel, `{"version":9}`).want(409)
	s.call(approve, `{}`).want(400, "fingerprint")
	s.call(approve, `{"fingerprint":7}`).want(400, "fingerprint")
	for _, other := range []string{"abc", strings.Repeat("0", 64), strings.Repeat("1", 64), held.Fingerprint.String()[:63] + "x"} {
		s.call(approve, `{"fingerprint":"`+other+`"}`).want(409, "not this job's")
	}
	s.call(approve, fmt.Sprintf(`{"fingerprint":"%s","version":%d}`, held.Fingerprint, held.Version)).want(200, `"queued"`, `"by":"tester"`)

	operator := s.as(s.newToken("", tokens.Operate))
	operator.call("POST /v1/suppliers/acme/pause", `{"dry_run":true}`).want(400)
	operator.call("POST /v1/suppliers/nobody/pause", "").want(404)
	operator.call("POST /v1/suppliers/tracked/pause", `{"reason":"audit"}`).want(200, `"name":"tracked"`, `"paused":true`, `"audit"`)
	operator.call("GET /v1/suppliers", "").want(200, `"name":"acme"`, `"queued":1`, `"paused_by":"tester"`)
	operator.call("POST /v1/suppliers/tracked/resume", `{"reason":"done"}`).want(200, `"paused":false`)
}
