package hooks

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

const release = `{"id":"evt_1","action":"published","by":"ci","release":{"id":9007199254740993,"rev":2,"repo":"a/b"}}`

func source(t testing.TB, signature Signature) *Source {
	s, err := NewSource("repo", SourceConfig{Tenant: "shop", Signature: signature, Jobs: map[string]JobConfig{
		"archive": {Supplier: "store"},
		"publish": {
			Supplier: "acme", When: map[string]string{"action": "^published$"}, Payload: "release", RequiresApproval: true,
			BusinessKey: "release:{release.id}", Revision: "release.rev",
			Params: map[string]setting.Template{"repo": "{release.repo}"}, Metadata: map[string]setting.Template{"by": "{by}", "model": "{model}"},
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func deliver(t testing.TB, s sender, body string) Event {
	event, err := source(t, s.signature()).Parse(s.sign("new", stamp(0), body), []byte(body), now)
	if err != nil {
		t.Fatal(err)
	}
	return event
}

func TestAnEventStartsEachJobThatMatches(t *testing.T) {
	want := Event{ID: "msg_1", Jobs: []EventJob{
		{Name: "archive", Request: job.Request{IdempotencyKey: "event:repo:archive:id:msg_1", Supplier: "store", Payload: []byte(release)}},
		{Name: "publish", Request: job.Request{
			IdempotencyKey: "event:repo:publish:id:msg_1", Supplier: "acme", Payload: []byte(`{"id":9007199254740993,"rev":2,"repo":"a/b"}`),
			BusinessKey: "release:9007199254740993", Revision: 2, RequiresApproval: true,
			Params: map[string]string{"repo": "a/b"}, Metadata: map[string]string{"by": "ci"},
		}},
	}}
	standard := senders["standard"]
	if got := deliver(t, standard, release); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if got := deliver(t, standard, strings.Replace(release, "published", "unpublished", 1)); len(got.Jobs) != 1 || got.Jobs[0].Name != "archive" {
		t.Errorf("got %+v", got)
	}
	if got, err := source(t, standard.signature()).Parse(standard.sign("other", stamp(0), release), []byte(release), now); !errors.Is(err, job.Unauthorized) || got.Jobs != nil {
		t.Errorf("forged: got %+v, %v", got, err)
	}
}

func TestEventIDs(t *testing.T) {
	for name, want := range map[string]string{"standard": "msg_1", "stripe": "evt_1", "github": "d1", "square": digest([]byte(release))} {
		s := senders[name]
		own := deliver(t, s, release).ID
		s.EventID = "release.id"
		if override := deliver(t, s, release).ID; own != want || override != "9007199254740993" {
			t.Errorf("%s: got %s, and %s by event_id", name, own, override)
		}
	}
}

func TestAReplayUnderAnotherUnsignedIDKeepsItsKey(t *testing.T) {
	github := senders["github"]
	header := github.sign("new", "", release)
	header.Set("X-GitHub-Delivery", "d2")
	replay, err := source(t, github.signature()).Parse(header, []byte(release), now)
	if first := deliver(t, github, release); err != nil || replay.Jobs[0].Request.IdempotencyKey != first.Jobs[0].Request.IdempotencyKey {
		t.Errorf("got %+v, %v", replay, err)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for edit, want := range map[[2]string]string{
		{`"release":`, `"other":`}:           "payload: the event has no object at release",
		{`9007199254740993`, `null`}:         "business_key: the event has no text or number at release.id",
		{`9007199254740993`, `[1]`}:          "business_key: the event has no text or number at release.id",
		{`"rev":2`, `"rev":0`}:               "revision: the event has no positive whole number at release.rev",
		{`"rev":2`, `"rev":2.5`}:             "revision: the event has no positive whole number at release.rev",
		{`a/b`, ``}:                          "params.repo: the event has no text or number at release.repo",
		{`a/b`, strings.Repeat("a", 2000)}:   "params.repo: longer than 1024 bytes",
		{`evt_1`, strings.Repeat("a", 2000)}: "the event has no ID of 1 to 255 printable bytes",
		{`}}`, `}`}:                          "the event is not JSON",
	} {
		event := deliver(t, senders["stripe"], strings.Replace(release, edit[0], edit[1], 1))
		got := event.Err
		if got == nil && event.Jobs[0].Err == nil { // one job's refusal leaves the other alone
			got = event.Jobs[1].Err
		}
		if got == nil || got.Detail != want || event.ID == "" {
			t.Errorf("got %+v, want %s", event, want)
		}
	}
}

func TestUnsafeSourcesAreRefused(t *testing.T) {
	signed := senders["github"].signature()
	for want, config := range map[string]SourceConfig{
		"anyone could start jobs": {"shop", Signature{Scheme: Hint}, map[string]JobConfig{"a": {}}},
		"would be the same job":   {"shop", signed, map[string]JobConfig{"a": {BusinessKey: "release"}}},
		"needs business_key":      {"shop", signed, map[string]JobConfig{"a": {Revision: "rev"}}},
		"tenant: is required":     {"", signed, map[string]JobConfig{"a": {}}},
	} {
		if _, err := NewSource("repo", config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzEvent(f *testing.F) {
	for _, seed := range []string{release, "\ufeff " + release, `[]`, `{"id":"` + strings.Repeat("é", 127) + `"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		event := deliver(t, senders["stripe"], body)
		if !document.IsWord(event.ID) || event.Err != nil && event.Jobs != nil {
			t.Errorf("got %+v", event)
		}
		for _, j := range event.Jobs {
			if !document.IsWord(j.Request.IdempotencyKey) || j.Err == nil && !json.Valid(j.Request.Payload) {
				t.Errorf("got %+v", j)
			}
		}
	})
}
