package api

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
)

func TestAKeyGivesOneJob(t *testing.T) {
	s := newSite(t, suppliers)
	first := s.call("POST /v1/jobs", order, "Idempotency-Key", `a"b\c`).want(202)
	created := decoded[job.Job](first)
	equal(t, "Location", first.header.Get("Location"), pathOf(created))
	equal(t, "a new job's Idempotent-Replayed", first.header.Get("Idempotent-Replayed"), "")

	inBody := `{ "payload": {"\u0073ku": "A1"}, "supplier": "acme", "idempotency_key": "a\"b\\c", "business_key": null }`
	for _, again := range []response{
		s.call("POST /v1/jobs", order, "Idempotency-Key", `"a\"b\\c"`),
		s.call("POST /v1/jobs", inBody),
		s.call("POST /v1/jobs", inBody, "Idempotency-Key", `a"b\c`),
	} {
		equal(t, "the job", decoded[job.Job](again.want(200)).ID, created.ID)
		equal(t, "Idempotent-Replayed", again.header.Get("Idempotent-Replayed"), "true")
	}
	s.call("POST /v1/jobs", `{"supplier":"acme","payload":{}}`, "Idempotency-Key", `a"b\c`).want(422, "key_reused")
	s.call("POST /v1/jobs", inBody, "Idempotency-Key", "other").want(400, "two different")
	s.call("POST /v1/jobs", order, "Idempotency-Key", "one", "Idempotency-Key", "two").want(400, "two different")
	s.call("POST /v1/jobs", order).want(400, "key is missing")
	for _, key := range []string{`"open`, `"a"b"`, `"\n"`, `""`, "\xff", strings.Repeat("k", 256)} {
		s.call("POST /v1/jobs", order, "Idempotency-Key", key).want(400)
	}
	equal(t, "jobs", keysOf(s.call("GET /v1/jobs", "")), `a"b\c`)
}

// badJobs are the members of jobs that must be refused, with a word of the cause. No cause may quote SECRET.
var badJobs = []struct {
	fields string
	status int
	cause  string
}{
	{`"supplier":"acme","payload":{},"colour":"SECRET"`, 400, `unknown field \"colour\"`},
	{`"Supplier":"acme","payload":{}`, 400, "unknown field"},
	{`"supplier":"acme","supplier":"tracked","payload":{}`, 400, "supplier is repeated"},
	{`"supplier":"acme","payload":{},"p\u0061yload":{}`, 400, "payload is repeated"},
	{`"supplier":7,"payload":{}`, 400, "supplier must be a string"},
	{`"supplier":"nobody","payload":{}`, 400, "unknown supplier"},
	{`"supplier":"acme"`, 400, "payload must be"},
	{`"supplier":"acme","payload":"SECRET"`, 400, "payload must be"},
	{`"supplier":"acme","payload":{"SECRET":1,"SECRET":2}`, 400, "repeats"},
	{`"supplier":"acme","payload":{"a":"SECRET` + "\xff" + `"}`, 400, "UTF-8"},
	{`"supplier":"acme","payload":` + strings.Repeat(`{"a":`, 65) + "1" + strings.Repeat("}", 65), 400, "deeper"},
	{`"supplier":"acme","payload":{"a":"` + strings.Repeat("SECRET", 44_000) + `"}`, 413, "limit"},
	{`"supplier":"acme","payload":{},"business_key":"` + "\xff" + `"`, 400, "business_key must be"},
	{`"supplier":"acme","payload":{},"business_key":"\ud800"`, 400, "business_key must be"},
	{`"supplier":"acme","payload":{},"business_key":"b","revision":0`, 400, "revision must be"},
	{`"supplier":"acme","payload":{},"business_key":"b","revision":1.5`, 400, "revision must be"},
	{`"supplier":"acme","payload":{},"requires_approval":"SECRET"`, 400, "true or false"},
	{`"supplier":"acme","payload":{},"run_at":"SECRET"`, 400, "RFC 3339"},
	{`"supplier":"acme","payload":{},"params":{"a":null}`, 400, "params must be"},
	{`"supplier":"acme","payload":{},"params":[]`, 400, "params must be"},
	{`"supplier":"acme","payload":{},"metadata":{"a":1}`, 400, "metadata must be"},
	{`"supplier":"acme","payload":{},"metadata":{"a":"1","a":"2"}`, 400, "metadata must be"},
}

func TestABadJobIsRefusedAndLeavesItsKeyUnused(t *testing.T) {
	s := newSite(t, suppliers)
	for _, bad := range badJobs {
		if r := s.call("POST /v1/jobs", "{"+bad.fields+"}", "Idempotency-Key", "k").want(bad.status, bad.cause); strings.Contains(r.body, "SECRET") {
			t.Errorf("the refusal quotes a value: %s", r.body)
		}
	}
	for _, body := range []string{"", "[]", "null", order[:20], order + order, order + "x", `{"supplier":"acme",}`, strings.Repeat("[", 100_000)} {
		s.call("POST /v1/jobs", body, "Idempotency-Key", "k").want(400)
	}
	s.submit("k")
}

func TestABadItemNeverFailsItsNeighbours(t *testing.T) {
	s := newSite(t, suppliers)
	items := []string{"null", `"text"`}
	for i, bad := range badJobs {
		items = append(items, fmt.Sprintf(`{"idempotency_key":"bad-%d",%s},{"idempotency_key":"good-%[1]d",%[3]s`, i, bad.fields, order[1:]))
	}
	results := decoded[job.BatchResults](s.call("POST /v1/jobs/batch", `{"jobs":[`+strings.Join(items, ",")+`]}`).want(200)).Results
	equal(t, "results", len(results), 2+2*len(badJobs))
	equal(t, "items that are no objects", [2]int{results[0].Status, results[1].Status}, [2]int{400, 400})
	for i, bad := range badJobs {
		refused, good := results[2+2*i], results[3+2*i]
		equal(t, bad.cause, refused.Error.Status, bad.status)
		equal(t, "its neighbour", fmt.Sprint(good.Status, good.Job.IdempotencyKey), fmt.Sprint(202, "good-", i))
	}
}

func TestALargeBatchKeepsItsOrder(t *testing.T) {
	s := newSite(t, suppliers)
	var items, want, got []string
	for i := range 12 {
		items = append(items, fmt.Sprintf(`{"idempotency_key":"%d","supplier":"acme","payload":{"a":"%s"}},7`, i%10, strings.Repeat("x", portionBytes/5)))
		want = append(want, fmt.Sprint(202-2*(i/10), " ", i%10), "400")
	}
	for _, result := range decoded[job.BatchResults](s.call("POST /v1/jobs/batch", `{"jobs":[`+strings.Join(items, ",")+`]}`).want(200)).Results {
		if got = append(got, fmt.Sprint(result.Status)); result.Job != nil {
			got[len(got)-1] += " " + result.Job.IdempotencyKey
		}
	}
	equal(t, "results", strings.Join(got, ", "), strings.Join(want, ", "))
}

func TestABadBatchIsRefusedWhole(t *testing.T) {
	s := newSite(t, suppliers)
	whole := batchOf(2, order[1:len(order)-1])
	for _, body := range []string{"", "{}", "[]", `{"jobs":null}`, `{"jobs":[],"jobs":[]}`, whole[:len(whole)-1], whole[:len(whole)-1] + `,"dry_run":true}`} {
		s.call("POST /v1/jobs/batch", body).want(400)
	}
	s.call("POST /v1/jobs/batch", batchOf(1001, `"supplier":"acme","payload":{}`)).want(413, "1000")
	s.call("POST /v1/jobs/batch", `{"jobs":[]}`).want(200, `{"results":[]}`)
	equal(t, "jobs", keysOf(s.call("GET /v1/jobs", "")), "")
	equal(t, "new jobs", strings.Count(s.call("POST /v1/jobs/batch", batchOf(1000, `"supplier":"acme","payload":{}`)).body, `"status":202`), 1000)
}

func TestEveryFieldArrivesAndNumbersKeepTheirDigits(t *testing.T) {
	s := newSite(t, suppliers)
	const payload = `{"id":123456789012345678901234567890,"price":1.10,"tiny":1e-400,"zero":-0,"note":"<é\u0000>"}`
	terms := []string{
		`"business_key":"b"`, `"revision":3`, `"requires_approval":true`, `"priority":"low"`, `"metadata":{"a":"","b":"é"}`,
		`"run_at":"2999-01-01T00:00:00Z"`, `"expires_at":"2999-01-02T00:00:00Z"`,
	}
	created := decoded[job.Job](s.call("POST /v1/jobs", `{"supplier":"acme","payload":`+payload+","+strings.Join(terms, ",")+"}",
		"Idempotency-Key", "é +&", "traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01").want(202, terms...))
	equal(t, "the trace", created.TraceID, "0af7651916cd43dd8448eb211c80319c")
	s.call("GET "+pathOf(created), "").want(200, append(terms, payload)...)
	s.call("GET /v1/jobs?include=payload&idempotency_key="+url.QueryEscape("é +&"), "").want(200, payload)
}
