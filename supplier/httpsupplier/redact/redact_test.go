package redact_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/redact"
)

func redactor(t testing.TB) *redact.Redactor {
	r, err := redact.New([]string{"user.email", "cards.#.pin", "*_token", `a\.b`}, map[string][]string{
		"email": {"user.email"}, "user": {"user"}, "name": {"user.name"}, "pins": {"cards.#.pin"}, "piped": {"user|@values"},
	})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func short(text []byte) string { return strings.ReplaceAll(string(text), redact.Hidden, "X") }

func TestJSON(t *testing.T) {
	for body, want := range map[string]string{
		`{"user":{"email":"a","name":"b"},"n":1.10}`: `{"user":{"email":X,"name":"b"},"n":1.10}`,
		`{"cards":[{"pin":1},{"pin":{"a":2}},3]}`:    `{"cards":[{"pin":X},{"pin":X},3]}`,
		`{"user":{"\u0065mail":1,"email":2}}`:        `{"user":{"\u0065mail":X,"email":X}}`,
		` {"api_token":1,"a.b":2,"a":{"b":3}}`:       `{"api_token":X,"a.b":X,"a":{"b":3}}`,
		`{"user":{"email":"cut`:                      `X`,
		`email=a`:                                    `X`,
	} {
		if got := short([]byte(redactor(t).Receipt(&job.Receipt{Body: body}).Body)); got != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestResultsAreHiddenLikeTheirSources(t *testing.T) {
	const value = `{"email":1}`
	for name, want := range map[string]string{"email": "X", "user": `{"email":X}`, "name": value, "pins": "X", "piped": "X", "removed": "X"} {
		if got := short(redactor(t).Values(job.Values{name: []byte(value)})[name]); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestAPathThatCannotBeHiddenIsRefused(t *testing.T) {
	for _, path := range []string{"", "a..b", "a|b", "@this", `a.#(b=1).c`} {
		if _, err := redact.New([]string{path}, nil); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"user":{"email":"a"},"cards":[{"pin":1}]}`))
	f.Add([]byte("\ufeff [ 1, {} ] "))
	r := redactor(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		shown := r.JSON(body)
		if len(body) > 0 && !json.Valid(shown) {
			t.Fatalf("not JSON: %s", shown)
		}
		var top, user map[string]json.RawMessage
		if json.Unmarshal(shown, &top) == nil && json.Unmarshal(top["user"], &user) == nil && user["email"] != nil && short(user["email"]) != "X" {
			t.Errorf("not hidden: %s", shown)
		}
	})
}
