package httpsupplier_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier"
)

func TestLookup(t *testing.T) {
	const (
		direct = `id: id, absent: {status: 404}`
		listed = `item: 'data.#(ref=="{dispatch_id}")', id: id, absent: {status: 200, body: {data.#: "^0$"}}`
		mine   = `{"ref":"` + dispatch + `","id":7}`
	)
	for name, c := range map[string]struct {
		lookup  string
		handler http.HandlerFunc
		finding job.Finding
	}{
		"found":                {direct, answer(200, mine), job.Found},
		"absent":               {direct, answer(404, ""), job.Absent},
		"404 without absent":   {`id: id`, answer(404, ""), ""},
		"no ID":                {direct, answer(200, `{}`), ""},
		"an error with an ID":  {direct, answer(500, mine), ""},
		"a redirect":           {direct, answer(302, "", "Location", "/login"), ""},
		"no answer":            {direct, raw(""), ""},
		"a cut 404":            {direct, raw("HTTP/1.1 404 No\r\nContent-Length: 9\r\n\r\n"), ""},
		"in a list":            {listed, answer(200, `{"data":[{"ref":"other","id":6},`+mine+`]}`), job.Found},
		"an empty list":        {listed, answer(200, `{"data":[]}`), job.Absent},
		"an ignored filter":    {listed, answer(200, `{"data":[{"ref":"other","id":6}]}`), ""},
		"a maintenance page":   {`id: id, absent: {status: 200}`, answer(200, "<h1>Back soon</h1>"), ""},
		"nothing at all":       {`id: id, absent: {status: 200}`, answer(200, " [ ]\n"), job.Absent},
		"a mistyped ID":        {`id: di, absent: {status: 200}`, answer(200, mine), ""},
		"an error as a 200":    {`id: id, absent: {status: 200}`, answer(200, `{"error":"slow down"}`), ""},
		"listed without an ID": {`item: 'data.#(ref=="{dispatch_id}")', id: di, absent: {body: {ok: "true"}}`, answer(200, `{"ok":true,"data":[`+mine+`]}`), ""},
		"an unusable ID":       {`id: id, absent: {status: 200}`, answer(200, `{"id":{"a":1}}`), ""},
	} {
		t.Run(name, func(t *testing.T) {
			remote := serve(t, c.handler)
			got := load(t, remote.URL, basic+`, lookup: {url: "@URL/find", fields: {ref: "{dispatch_id}"}, `+c.lookup+`}`).Lookup(t.Context(), order(""))
			equal(t, got.Finding, c.finding, len(remote.arrived()), 1, remote.last().Method+" "+remote.last().RequestURI, "GET /find?ref="+dispatch)
			if c.finding == job.Found {
				equal(t, got.SupplierID, "7", got.Receipt.Body, mine)
			}
		})
	}
}

func TestAbsenceIsProofOnlyWithBothSettings(t *testing.T) {
	for settings, want := range map[string]time.Duration{
		`absent: {status: 404}`: 0, `absence_is_proof_after: 2m`: 0, `absent: {status: 404}, absence_is_proof_after: 2m`: 2 * time.Minute,
	} {
		s := load(t, "https://acme.example", basic+`, lookup: {url: "@URL/{dispatch_id}", id: id, `+settings+`}`)
		equal(t, s.Entry().Policy.Operations[""].AbsenceWait, want)
	}
}

const tracked = basic + `, result: {left: left}, status: {field: s, map: {completed: done, failed: error, reversed: refunded, review: held}, poll: `

func placedOrders(ids ...string) (orders []supplier.Order) {
	for _, id := range ids {
		orders = append(orders, supplier.Order{SupplierID: id})
	}
	return orders
}

func TestPollOne(t *testing.T) {
	remote := serve(t, nil)
	s := load(t, remote.URL, tracked+`{url: "@URL/orders/{supplier_id}"}}`)
	for word, phase := range map[string]job.Phase{"done": job.PhaseCompleted, "error": job.PhaseFailed, "refunded": job.PhaseReversed, "held": job.PhaseReview, "new": ""} {
		remote.set(answer(200, `{"s":"`+word+`","left":3}`))
		got := s.Poll(t.Context(), placedOrders("a/1"))[0]
		equal(t, got.Finding, job.Found, got.Status, word, got.Phase, phase, string(got.Result["left"]), "3", remote.last().RequestURI, "/orders/a%2F1")
	}
	for _, handler := range []http.HandlerFunc{answer(404, `{"s":"error"}`), answer(500, `{"s":"error"}`), answer(200, `{}`), raw("")} {
		remote.set(handler)
		got := s.Poll(t.Context(), placedOrders("1"))[0]
		equal(t, got.Finding, job.Finding(""), got.Phase, job.Phase(""))
	}
	equal(t, len(remote.arrived()), 9)
}

func TestPollMany(t *testing.T) {
	for item, body := range map[string]string{
		`{supplier_id}`:              `{"9007199254740992":{"s":"error"},"9007199254740993":{"s":"done"},"a.*":{"s":"held"},"4":{"error":"no such order"}}`,
		`o.#(id=="{supplier_id}").x`: `{"o":[{"id":9007199254740992,"x":{"s":"error"}},{"id":9007199254740993,"x":{"s":"done"}},{"id":"a.*","x":{"s":"held"}},{"id":4}]}`,
	} {
		remote := serve(t, answer(200, body))
		s := load(t, remote.URL, tracked+`{url: "@URL", encoding: form, fields: {orders: "{supplier_ids}"}, batch: 100, item: '`+item+`'}}`)
		reports := s.Poll(t.Context(), placedOrders("9007199254740993", "4", "a.*", "5", "6,7"))
		var phases []job.Phase
		for _, report := range reports {
			phases = append(phases, report.Phase)
			equal(t, report.Finding == job.Found, report.Phase != "")
		}
		equal(t, phases, []job.Phase{job.PhaseCompleted, "", job.PhaseReview, "", ""}, reports[0].Receipt.Body, `{"s":"done"}`,
			len(remote.arrived()), 1, remote.last().body, "orders=9007199254740993%2C4%2Ca.%2A%2C5")
	}
}
