package producer

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

func request(payload string, edits ...func(*job.Request)) *job.Request {
	r := &job.Request{IdempotencyKey: "k", Supplier: "acme", Payload: []byte(payload)}
	for _, edit := range edits {
		edit(r)
	}
	return r
}

func fingerprintOf(t *testing.T, r *job.Request) job.Fingerprint {
	t.Helper()
	f, err := validate(r)
	if err != nil {
		t.Fatalf("%s: %v", r.Payload, err)
	}
	return f
}

func TestTheSameContentHasOneFingerprint(t *testing.T) {
	const stored = "44ca803cdf475dae98c1e9b9e1352ca8bc07196e4fe3f40d3a6c2ac6161d8a17"
	for _, r := range []*job.Request{
		request(`{"a":"é/<","b":{"x":1.50,"y":[1,2]}}`),
		request(" {\n\"b\": {\"y\": [1, 2], \"x\": 1.50}, \"\\u0061\": \"\\u00e9\\/\\u003c\"} "),
		request(`{"a":"é/<","b":{"x":1.50,"y":[1,2]}}`, func(r *job.Request) {
			r.IdempotencyKey, r.Revision, r.Priority, r.RunAt, r.Metadata, r.Params = "other", 1, job.Low, time.Now(), map[string]string{"m": "1"}, map[string]string{}
		}),
	} {
		if got := fingerprintOf(t, r).String(); got != stored {
			t.Errorf("%s has the fingerprint %s; stored jobs have %s", r.Payload, got, stored)
		}
	}
}

func TestOtherContentHasAnotherFingerprint(t *testing.T) {
	seen := map[job.Fingerprint]int{}
	for i, r := range []*job.Request{
		request(`{"n":1}`), request(`{"n":1.0}`), request(`{"n":"1"}`), request(`{"n":0}`), request(`{"n":-0}`), request(`{"n":[1,2]}`), request(`{"n":[2,1]}`),
		request(`{"n":9007199254740993}`), request(`{"n":9007199254740992}`), request(`{"n":1e400}`), request(`{"n":"\u0000"}`), request(`{}`),
		request(`{}`, func(r *job.Request) { r.Supplier = "acm" }),
		request(`{}`, func(r *job.Request) { r.Supplier, r.Operation = "acm", "e" }),
		request(`{}`, func(r *job.Request) { r.Params = map[string]string{"a": "bc"} }),
		request(`{}`, func(r *job.Request) { r.Params = map[string]string{"ab": "c"} }),
		request(`{}`, func(r *job.Request) { r.BusinessKey = "b" }),
		request(`{}`, func(r *job.Request) { r.BusinessKey, r.Revision = "b", 2 }),
		request(`{}`, func(r *job.Request) { r.RequiresApproval = true }),
	} {
		f := fingerprintOf(t, r)
		if other, same := seen[f]; same {
			t.Errorf("requests %d and %d have one fingerprint", other, i)
		}
		seen[f] = i
	}
}

func nested(levels int) string {
	return strings.Repeat(`{"a":`, levels-1) + "{}" + strings.Repeat("}", levels-1)
}

func TestRefusalsNameTheCauseAndQuoteNoPayload(t *testing.T) {
	fingerprintOf(t, request(nested(job.MaxPayloadDepth)))
	fingerprintOf(t, request(`{"a":"`+strings.Repeat("[", 100)+`"}`))
	for cause, r := range map[string]*job.Request{
		"key is missing":     request(`{}`, func(r *job.Request) { r.IdempotencyKey = "" }),
		"1 to 255 bytes":     request(`{}`, func(r *job.Request) { r.IdempotencyKey = strings.Repeat("k", 256) }),
		"business_key must":  request(`{}`, func(r *job.Request) { r.BusinessKey = "\x00" }),
		"unknown supplier":   request(`{}`, func(r *job.Request) { r.Supplier = "a.>" }),
		"needs a business":   request(`{}`, func(r *job.Request) { r.Revision = 2 }),
		"revision must":      request(`{}`, func(r *job.Request) { r.BusinessKey, r.Revision = "b", -1 }),
		"priority":           request(`{}`, func(r *job.Request) { r.Priority = "urgent" }),
		"after run_at":       request(`{}`, func(r *job.Request) { r.RunAt, r.ExpiresAt = time.Unix(2, 0), time.Unix(1, 0) }),
		"years":              request(`{}`, func(r *job.Request) { r.RunAt = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC) }),
		"metadata":           request(`{}`, func(r *job.Request) { r.Metadata = map[string]string{"a": "\xff"} }),
		"JSON object":        request(`["canary"]`),
		"repeats a field":    request(`{"canary":1,"canary":2}`),
		"UTF-8 at byte 11":   request("{\"canary\":\"\xff\"}"),
		"deeper than 64":     request(nested(job.MaxPayloadDepth + 1)),
		"the limit is 26214": request(`{"canary":"` + strings.Repeat("x", job.MaxPayloadBytes) + `"}`),
	} {
		_, err := validate(r)
		if err == nil || !strings.Contains(err.Detail, cause) || strings.Contains(err.Detail, "canary") {
			t.Errorf("want a refusal that says %q, got %v", cause, err)
		}
	}
}

func FuzzPayload(f *testing.F) {
	for _, seed := range []string{`{}`, `{"b":[1,-0,2e9],"a":"\ud83d\ude00"}`, `{"a":1}{}`, nested(65)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		plain, err := validate(request(payload))
		if err != nil {
			if !errors.Is(err, job.Invalid) && !errors.Is(err, job.TooLarge) {
				t.Fatal(err)
			}
		} else if spaced, _ := validate(request(" " + payload + "\n")); spaced != plain && len(payload) < job.MaxPayloadBytes-2 {
			t.Error("white space changed the fingerprint")
		}
	})
}
