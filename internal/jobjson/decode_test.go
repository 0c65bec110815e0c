package jobjson

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/dedupe/job"
)

const everyField = `{"idempotency_key":"k","supplier":"s","operation":"o","params":{"a":"\u00e9"},"payload":{"n": 1.10},"business_key":"b",
	"revision":2,"requires_approval":true,"run_at":"2030-01-01T00:00:00Z","expires_at":"2030-01-02T00:00:00Z","priority":"low",
	"metadata":{"m":"1"},"traceparent":"t"}`

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestEveryFieldOfARequestIsRead(t *testing.T) {
	var r job.Request
	equal(t, "the error", ReadRequest([]byte(everyField), &r), nil)
	for field, value := range reflect.ValueOf(r).Fields() {
		equal(t, field.Name+" is unset", value.IsZero(), false)
	}
}

// FuzzReadRequest holds the parser to the library's strict decoding, and a batch's item to the single call.
func FuzzReadRequest(f *testing.F) {
	f.Add([]byte(everyField))
	for _, odd := range []string{`"supplier":"again"`, `"Priority":"low"`, `"params":{"a":null}`, `"metadata":{"a":"","a":""}`,
		`"business_key":"\ud83d"`, `"revision":1.5`, `"run_at":null`, `"operation":[`} {
		f.Add([]byte("{" + typicalFields + "," + odd + "}"))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var got, want job.Request
		before := bytes.Clone(body)
		err := ReadRequest(body, &got)
		equal(t, "the body", string(body), string(before))
		if _, refusal := errors.AsType[*job.Error](err); err != nil && !refusal {
			t.Fatalf("not a refusal: %v", err)
		}
		if jsontext.Value(body).IsValid(syntaxOnly) && bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) < 9000 {
			b, batchErr := ReadBatch([]byte(`{"jobs":[` + string(body) + ",{" + typicalFields + "}]}"))
			if batchErr != nil || len(b.Results) != 2 || b.Results[1].Error != nil || (b.Results[0].Error == nil) != (err == nil) {
				t.Fatalf("alone: %v; in a batch: %v, %v", err, batchErr, b.Results)
			}
		}
		if err != nil || !jsontext.Value(got.Payload).IsValid() { // the producer refuses such a payload
			return
		}
		if err := json.Unmarshal(body, &want, json.RejectUnknownMembers(true)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nthe library: %+v, %v", got, want, err)
		}
	})
}

func FuzzReadBatch(f *testing.F) {
	f.Add([]byte(`{"jobs":[` + everyField + `,7,{"a":[]}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		b, err := ReadBatch(body)
		if err != nil {
			return
		}
		open := 0
		for _, result := range b.Results {
			if result.Error == nil {
				open++
			}
		}
		equal(t, "places for results", open, len(b.Requests))
		equal(t, "the body is JSON", jsontext.Value(body).IsValid(syntaxOnly), true)
	})
}

const typicalFields = `"supplier":"acme","payload":{"sku":"A1","quantity":2,"customer":{"name":"A. Buyer","email":"buyer@example.com"}}`

func BenchmarkReadRequest(b *testing.B) {
	body := []byte("{" + typicalFields + "}")
	var r job.Request
	for b.Loop() {
		if err := ReadRequest(body, &r); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkReadBatchOf1000(b *testing.B) {
	body := []byte(`{"jobs":[` + strings.Repeat("{"+typicalFields+"},", 999) + "{" + typicalFields + "}]}")
	for b.Loop() {
		if _, err := ReadBatch(body); err != nil {
			b.Fatal(err)
		}
	}
}
