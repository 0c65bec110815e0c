package httpsupplier_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

func TestDefaultOutcomes(t *testing.T) {
	for outcome, statuses := range map[job.Outcome][]int{
		job.Placed:      {200, 201, 202},
		job.NotExecuted: {429},
		job.Denied:      {401, 402, 403},
		job.Rejected:    {400, 404, 405, 410, 413, 415, 422},
		job.Unclear:     {204, 300, 304, 406, 408, 409, 423, 425, 499, 500, 501, 502, 503, 504},
	} {
		for _, status := range statuses {
			got, _ := sendOnce(t, basic, order(`{}`), answer(status, `{"id":12345678901234567890123}`))
			id := map[bool]string{true: "12345678901234567890123"}[outcome == job.Placed]
			equal(t, got.Outcome, outcome, got.SupplierID, id, got.Receipt.Status, status, got.Conclusive || got.NeverLeft, false)
		}
	}
}

func TestRules(t *testing.T) {
	const block = `send: {url: "@URL", id: id, rules: [
		{status: [400], body: {code: "^1007001$"}, outcome: exists},
		{status: [402], header: {Idempotent-Replayed: "true"}, outcome: rejected, conclusive: true},
		{body: {error: "(?i)not enough funds"}, outcome: denied},
		{status: [200], body: {state: declined}, outcome: rejected},
		{status: [503], body: {"errors.#.code": "^busy$"}, outcome: not_executed},
		{body: {error: "."}, outcome: rejected},
		{body: {"@this": "^OK$"}, outcome: placed}]}`
	for name, c := range map[string]struct {
		handler    http.HandlerFunc
		outcome    job.Outcome
		conclusive bool
	}{
		"exists":                      {answer(400, `{"code":1007001}`), job.Exists, false},
		"another code":                {answer(400, `{"code":10070011}`), job.Rejected, false},
		"a replayed refusal":          {answer(402, `{}`, "Idempotent-Replayed", "true"), job.Rejected, true},
		"no header":                   {answer(402, `{}`), job.Denied, false},
		"the first match wins":        {answer(200, `{"error":"Not enough funds"}`), job.Denied, false},
		"a later match":               {answer(200, `{"error":"bad link"}`), job.Rejected, false},
		"no status: a 4xx":            {answer(409, `{"error":"bad link"}`), job.Rejected, false},
		"no status: never a 3xx":      {answer(302, `{"error":"bad link"}`), job.Unclear, false},
		"no status: never a 5xx":      {answer(500, `{"error":"bad link"}`), job.Unclear, false},
		"a 5xx by its status":         {answer(503, `{"errors":[{"code":"a"},{"code":"busy"}]}`), job.NotExecuted, false},
		"null matches nothing":        {answer(200, `{"error":null,"id":7}`), job.Placed, false},
		"a refusal that has an ID":    {answer(200, `{"error":false,"id":7}`), job.Unclear, false},
		"the same, under its status":  {answer(200, `{"state":"declined","id":7}`), job.Rejected, false},
		"text":                        {answer(200, `OK`), job.Placed, false},
		"half an answer says nothing": {answer(200, `{"error":"bad link","id`), job.Unclear, false},
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := sendOnce(t, block, order(`{}`), c.handler)
			equal(t, got.Outcome, c.outcome, got.Conclusive, c.conclusive)
		})
	}
}

func TestExistsLeavesTheIDToALookup(t *testing.T) {
	const block = `send: {url: "@URL", id: id, rules: [{status: 409, outcome: exists}]}`
	for more, id := range map[string]string{"": "7", `, lookup: {url: "@URL/{dispatch_id}", id: id}`: ""} {
		got, _ := sendOnce(t, block+more, order(`{}`), answer(409, `{"id":7}`))
		equal(t, got.Outcome, job.Exists, got.SupplierID, id)
	}
}

func TestRetryAfter(t *testing.T) {
	const suppliersClock = "Wed, 21 Oct 2015 07:28:00 GMT"
	for text, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "0.5": time.Second / 2, "1e99": (1<<31 - 1) * time.Second, "-1": 0, "NaN": 0, "soon": 0,
		"Wed, 21 Oct 2015 07:29:30 GMT": 90 * time.Second, "Wed, 21 Oct 2015 07:00:00 GMT": 0,
	} {
		got, _ := sendOnce(t, basic, order(`{}`), answer(429, "", "Retry-After", text, "Date", suppliersClock))
		equal(t, got.Outcome, job.NotExecuted, got.RetryAfter, want)
	}
}

func TestAPlacedAnswerGivesStatusAndResult(t *testing.T) {
	got, _ := sendOnce(t, basic+`, status: {field: state, map: {completed: done}}, result: {pin: card.pin, left: left, none: missing}`,
		order(`{}`), answer(201, `{"id":"a","state":"done","card":{"pin":"0042"},"left":1.10}`))
	equal(t, got.Status, "done", got.Phase, job.PhaseCompleted, got.Result, job.Values{"pin": []byte(`"0042"`), "left": []byte("1.10")})
}
