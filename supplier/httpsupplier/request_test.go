package httpsupplier_test

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
)

var placed = answer(200, `{"id":1}`)

func TestBodies(t *testing.T) {
	const payload = `{"n":12345678901234567890.10,"a":{"b":[1e400,{"c":"x&y=é"}]},"no":null,"ok":true}`
	const form = `n=12345678901234567890.10&a[b][0]=1e400&a[b][1][c]=x%26y%3D%C3%A9&no=&ok=true`
	for name, c := range map[string]struct{ send, contentType, body, key string }{
		"json as it is": {``, "application/json", payload, dispatch},
		"json with fields": {`fields: {a: {z: 0.10}, zip: "007"}, dispatch_id: {field: meta.ref},`, "application/json",
			`{"n":12345678901234567890.10,"a":{"b":[1e400,{"c":"x&y=é"}],"z":0.10},"no":null,"ok":true,"zip":"007","meta":{"ref":"` + dispatch + `"}}`, ""},
		"form": {`encoding: form,`, "application/x-www-form-urlencoded", form, dispatch},
		"form with fields": {`encoding: form, fields: {action: add, tags: [a, 2]}, dispatch_id: {header: idempotency-key, field: meta.ref},`,
			"application/x-www-form-urlencoded", form + "&action=add&tags[0]=a&tags[1]=2&meta[ref]=" + dispatch, dispatch},
	} {
		t.Run(name, func(t *testing.T) {
			_, got := sendOnce(t, `send: {`+c.send+` url: "@URL", id: id}`, order(payload), placed)
			body := strings.NewReplacer("%5B", "[", "%5D", "]").Replace(got.body)
			equal(t, got.Method, "POST", got.Header.Get("Content-Type"), c.contentType, body, c.body, got.Header.Get("Idempotency-Key"), c.key)
		})
	}
}

func TestParamsStayText(t *testing.T) {
	const value = `../a b?c=d&e#f%2F{dispatch_id}${CANARY}"é`
	o := order(`{}`)
	o.Params = map[string]string{"p": value}
	_, got := sendOnce(t, `send: {url: "@URL/o/{params.p}/x?q={params.p}", headers: {X-P: "<{params.p}>"}, fields: {f: "{params.p}"}, id: id}`, o, placed)
	equal(t, got.URL.EscapedPath(), "/o/"+url.PathEscape(value)+"/x", got.URL.Query(), url.Values{"q": {value}},
		got.Header.Get("X-P"), "<"+value+">", got.body, `{"f":"`+strings.ReplaceAll(value, `"`, `\"`)+`"}`)
}

func TestPreviousSupplierID(t *testing.T) {
	const block = `send: {url: "@URL?was={previous.supplier_id}", fields: {replaces: "{previous.supplier_id}"}, headers: {If-Match: "{previous.supplier_id}"}, id: id}`
	o := order(`{}`)
	_, got := sendOnce(t, block, o, placed)
	equal(t, got.URL.RawQuery, "was=", got.body, `{}`, len(got.Header["If-Match"]), 0)
	o.PreviousSupplierID = "a/1"
	_, got = sendOnce(t, block, o, placed)
	equal(t, got.URL.RawQuery, "was=a%2F1", got.body, `{"replaces":"a/1"}`, got.Header.Get("If-Match"), "a/1")
}

func TestOperations(t *testing.T) {
	const block = basic + `, headers: {X-Shop: eu}, status: {field: s, map: {completed: done}},
		lookup: {url: "@URL/{dispatch_id}", id: id, absent: {status: 404}, absence_is_proof_after: 2m},
		operations: {refund: {url: "@URL/orders/{params.order}/refund", method: PUT, id: refund.id, status: off}}`
	o := order(`{}`)
	o.Operation, o.Params = "refund", map[string]string{"order": "7"}
	got, request := sendOnce(t, block, o, answer(200, `{"id":7,"refund":{"id":"r1"}}`))
	equal(t, got.SupplierID, "r1", request.Method+" "+request.RequestURI, "PUT /orders/7/refund", request.Header.Get("X-Shop"), "eu")

	// The lookup was written for orders: it may find a refund, but cannot prove one absent.
	ops := load(t, "https://acme.example", block).Entry().Policy.Operations
	equal(t, ops[""].Tracked, true, ops["refund"].Tracked, false, ops[""].AbsenceWait > 0, true, ops["refund"].AbsenceWait > 0, false)
}

// A job accepted under an earlier configuration may fail Check today: Send refuses it too, without a request.
func TestCheck(t *testing.T) {
	remote := serve(t, placed)
	const json, form = `fields: {action: add}, dispatch_id: {field: meta.ref}, url: "@URL"`, `encoding: form, fields: {api_key: k}, url: "@URL?shop=1"`
	for _, c := range []struct{ send, payload, param, cause string }{
		{json, `{"action":"canary"}`, "", `sets "action"`},
		{json, `{"ACTION":"canary"}`, "", `sets "action"`},
		{json, `{"\u0061ction":"canary"}`, "", `sets "action"`},
		{json, `{"meta":{"ref":"canary"}}`, "", `sets "meta.ref"`},
		{json, `{"meta":"canary"}`, "", `sets "meta.ref"`},
		{form, `{"api.key":"canary"}`, "", `sets "api_key"`},
		{form, `{"api_key":["canary"]}`, "", `sets "api_key"`},
		{form, `{"a[b]":1,"c":2,"a":{"b":"canary"}}`, "", "as one"},
		{form, `{"a.b":1,"a_b":"canary"}`, "", "as one"},
		{form, `{"a":1,"a[0]":"canary"}`, "", "as one"},
		{form, `{"a":{"b":{"c":1},"b][c":"canary"}}`, "", "as one"},
		{form, `{"shop":"canary"}`, "", `sets "shop"`},
		{form, `{"` + strings.Repeat("canary", 200) + `":1}`, "", "longer than 1024"},
		{`url: "@URL/{params.p}"`, `{}`, "", "params.p is missing"},
		{`url: "@URL/{params.p}"`, `{}`, "..", "cannot be empty"},
		{`url: "@URL", headers: {X-P: "{params.p}"}`, `{}`, "canary\r\nX-Admin: 1", "control characters"},
	} {
		s, o := load(t, remote.URL, "send: {id: id, "+c.send+"}"), order(c.payload)
		if c.param != "" {
			o.Params = map[string]string{"p": c.param}
		}
		err := s.Check(&job.Request{Payload: o.Payload, Params: o.Params})
		refused(t, err, c.cause)
		got := s.Send(t.Context(), o)
		equal(t, errors.Is(err, job.Invalid), true, got.Outcome, job.Denied, strings.Contains(got.Detail, "canary"), false)
	}
	equal(t, len(remote.arrived()), 0)

	s := load(t, remote.URL, "send: {id: id, "+json+"}")
	equal(t, s.Check(&job.Request{Payload: []byte(`{"meta":{"a":1},"b":{"action":2}}`)}), nil)
	refused(t, s.Check(&job.Request{Payload: []byte(`{}`), Params: map[string]string{"p": "1"}}), `no placeholder for params "p"`)
}

func TestRoute(t *testing.T) {
	const block = `account: eu, timeout: 9s, headers: {Authorization: "Bearer ${KEY}"},
		send: {url: "${HOST}/orders?key=${KEY}&v=1", encoding: json, fields: {action: add, key: "${KEY}"}, dispatch_id: {header: A, field: ref}, id: id},
		lookup: {url: "https://acme.example/find/{dispatch_id}", id: id}`
	route := func(block string) job.Route { return load(t, "", block).Entry().Policy.Operations[""].Route }
	t.Setenv("HOST", "https://acme.example")
	t.Setenv("KEY", "first-secret")
	first := route(block)
	// Stored attempts and approvals hold this number: another one puts every job in doubt out of reach after an upgrade.
	equal(t, first, job.Route(0x86305d0ab3426bfc))
	for _, edit := range [][2]string{
		{"/orders", "/v2/orders"}, {"v=1", "v=2"}, {"/find/", "/search/"}, {"json", "form"}, {"encoding: json", "method: PUT"},
		{"add", "buy"}, {"header: A", "header: B"}, {"header: A,", ""}, {"field: ref", "field: tag"}, {"account: eu", "account: us"},
	} {
		if route(strings.Replace(block, edit[0], edit[1], 1)) == first {
			t.Errorf("%q keeps the route", edit)
		}
	}
	t.Setenv("KEY", "second-secret")
	equal(t, route(block), first, route(strings.NewReplacer("9s", "5s", `action: add, key: "${KEY}"`, `key: "${KEY}", action: add`).Replace(block)), first)
	t.Setenv("HOST", "https://sandbox.acme.example")
	equal(t, route(block) == first, false)
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	const poll = basic + `, status: {field: s, map: {completed: done}, poll: `
	for block, cause := range map[string]string{
		`send: {url: "@URL"}`:                                                          "needs id",
		`send: {url: "ftp://${CANARY}", id: id}`:                                       "valid http",
		`send: {url: "https://{params.h}/", id: id}`:                                   "never in the host",
		`send: {url: "@URL/{order}", id: id}`:                                          "unknown placeholder",
		`send: {url: "@URL/{supplier_id}", id: id}`:                                    "before it is sent",
		`send: {url: "@URL", rules: [{outcome: placed}]}`:                              "needs a status",
		basic + `, headers: {Idempotency-Key: x}`:                                      "not also in headers",
		basic + `, headers: {Content-Length: 1}`:                                       "may be set",
		basic + `, lookup: {url: "@URL/latest", id: id}`:                               "another job's order",
		poll + `{url: "@URL/latest"}}, headers: {X-Trace: "{dispatch_id}"}`:            "another job's status",
		poll + `{url: "@URL/latest"}}`:                                                 "another job's status",
		poll + `{url: "@URL/{supplier_ids}", batch: 2}}`:                               "needs item",
		basic + `, status: {map: {completed: a, failed: a}}`:                           "mapped twice",
		basic + `, lookup: {url: "@URL/{dispatch_id}", id: id, absent: {status: 503}}`: "does not show",
		`dedupes_for: 1h, send: {url: "@URL", id: id, dispatch_id: {field: r}}, operations: {a: {url: "@URL", id: id}}`: "would act twice",
	} {
		_, err := parse("https://acme.example", block)
		refused(t, err, cause)
		equal(t, err != nil && strings.Contains(err.Error(), "s3cret"), false)
	}
}
