package hooks

import (
	"errors"
	"reflect"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
)

func webhook(t testing.TB, config WebhookConfig) *Webhook {
	hook, err := NewWebhook("acme", config, map[string]job.Phase{"done": job.PhaseCompleted})
	if err != nil {
		t.Fatal(err)
	}
	return hook
}

func TestReports(t *testing.T) {
	const full = `{"type":"order","id":12345678901234567890,"ref":"01000000000000000000000000000000","s":"done","v":3,"pin":"007"}`
	standard := senders["standard"]
	config := WebhookConfig{
		Signature: standard.signature(), When: map[string]string{"type": "^order$"},
		SupplierID: "id", DispatchID: "ref", Status: "s", Version: "v", Result: map[string]string{"pin": "pin"},
	}
	for body, want := range map[string]job.Webhook{
		full: {DispatchID: job.DispatchID{1}, Report: job.Report{Finding: job.Found, Version: "3", Evidence: job.Evidence{
			SupplierID: "12345678901234567890", Status: "done", Phase: job.PhaseCompleted, Result: job.Values{"pin": []byte(`"007"`)}}}},
		`{"type":"order","id":"a","ref":"by phone","s":"new"}`: {Report: job.Report{Finding: job.Found, Evidence: job.Evidence{SupplierID: "a", Status: "new"}}},
		`{"type":"order","id":"\u0000","s":"done"}`:            {},
		`{"type":"refund","id":"a","s":"done"}`:                {},
	} {
		want.Supplier, want.EventID = "acme", "msg_1"
		if got, err := webhook(t, config).Parse(standard.sign("new", stamp(0), body), []byte(body), now); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", body, got, err)
		}
	}

	config.Signature = Signature{Scheme: Hint, EventID: "v"} // an unsigned ID could shadow a later report
	want := job.Webhook{Supplier: "acme", EventID: digest([]byte(full)), DispatchID: job.DispatchID{1},
		Report: job.Report{Finding: job.Hint, Evidence: job.Evidence{SupplierID: "12345678901234567890"}}}
	if got, err := webhook(t, config).Parse(nil, []byte(full), now); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("a hint: got %+v, %v", got, err)
	}
	if _, err := webhook(t, config).Parse(nil, []byte(full[:40]), now); !errors.Is(err, job.Invalid) {
		t.Errorf("half a report: got %v", err)
	}
}
