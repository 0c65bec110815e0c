package api

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/dedupe/job"
)

const everyField = `{"idempotency_key":"k","supplier":"s","operation":"o","params":{"a":"\u00e9"},"payload":{"n": 1.10},"business_key":"b",
	"revision":2,"requires_approval":true,"run_at":"2030-01-01T00:00:00Z","expires_at":"2030-01-02T00:00:00Z","priority":"low",
	"metadata":{"m":"1"},"traceparent":"t"}`

func TestEveryFieldOfARequestIsRead(t *testing.T) {
	var r job.Request
	equal(t, "the error", decodeRequest([]byte(everyField), &r), nil)
	for field, value := range reflect.ValueOf(r).Fields() {
		equal(t, field.Name+" is unset", value.IsZero(), false)
	}
}

// FuzzDecodeRequest holds the parser to the library's strict decoding, and a batch's item to the single call.
func FuzzDecodeRequest(f *testing.F) {
	f.Add([]byte(everyField))
	for _, bad := range badJobs {
		if len(bad.fields) < 1000 {
			f.Add([]byte("{" + bad.fields + "}"))
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var got, want job.Request
		before := bytes.Clone(body)
		err := decodeRequest(body, &got)
		equal(t, "the body", string(body), string(before))
		if _, refusal := errors.AsType[*job.Error](err); err != nil && !refusal {
			t.Fatalf("not a refusal: %v", err)
		}
		if jsontext.Value(body).IsValid(syntaxOnly) && bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) < 9000 {
			b, batchErr := decodeBatch([]byte(`{"jobs":[` + string(body) + "," + order + "]}"))
			if batchErr != nil || len(b.results) != 2 || b.results[1].Error != nil || (b.results[0].Error == nil) != (err == nil) {
				t.Fatalf("alone: %v; in a batch: %v, %v", err, batchErr, b.results)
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

func FuzzDecodeBatch(f *testing.F) {
	f.Add([]byte(`{"jobs":[` + everyField + `,7,{"a":[]}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		b, err := decodeBatch(body)
		if err != nil {
			return
		}
		open := 0
		for _, result := range b.results {
			if result.Error == nil {
				open++
			}
		}
		equal(t, "places for results", open, len(b.requests))
		equal(t, "the body is JSON", jsontext.Value(body).IsValid(syntaxOnly), true)
	})
}

func FuzzParseFilter(f *testing.F) {
	f.Add("state=failed&metadata.a=b&limit=5&since=2030-01-01T00:00:00Z")
	f.Add("until=0001-01-01T00:00:00Z")
	f.Fuzz(func(t *testing.T, query string) {
		filter, err := parseFilter(query)
		if err == nil && strings.Trim(query, "&") != "" && reflect.DeepEqual(filter, must(parseFilter(""))) {
			t.Fatalf("%q was taken for no filter", query)
		}
	})
}

func FuzzQuotedKey(f *testing.F) {
	f.Add(`a"\\b`)
	f.Fuzz(func(t *testing.T, key string) {
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"`
		equal(t, quoted, must(idempotencyKey([]string{quoted}, "")), key)
	})
}

const typicalFields = `"supplier":"acme","payload":{"sku":"A1","quantity":2,"customer":{"name":"A. Buyer","email":"buyer@example.com"}}`

func BenchmarkDecodeRequest(b *testing.B) {
	body := []byte("{" + typicalFields + "}")
	var r job.Request
	for b.Loop() {
		if err := decodeRequest(body, &r); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkDecodeBatchOf1000(b *testing.B) {
	body := []byte(batchOf(1000, typicalFields))
	for b.Loop() {
		must(decodeBatch(body))
	}
}

func BenchmarkEncodeJob(b *testing.B) {
	now := time.Now().UTC()
	queued := &job.Job{
		ID: job.ID{1}, State: job.Queued, Version: 1, Tenant: "shop", IdempotencyKey: "order-1042", Supplier: "acme",
		CreatedAt: now, UpdatedAt: now, NextAttemptAt: now,
	}
	for b.Loop() {
		if err := encode(queued, func([]byte) {}); err != nil {
			b.Fatal(err)
		}
	}
}
