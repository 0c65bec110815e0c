package rules_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

// script plays scenarios. Steps are separated by ";" or a new line, and each reads
//
//	verb [argument] [option[=value]]... [> expectation...]
//
// The verbs are in event and set; the expectations are the words of describe, and "!word" for an absent one.
// An action that is refused fails the test, unless the refusal's code is expected.
type script struct {
	*ledger
	started []rules.Token
	asked   rules.Report
	last    rules.Event
}

func play(t *testing.T, scenarios map[string]string) {
	for name, text := range scenarios {
		t.Run(name, func(t *testing.T) {
			s := script{ledger: newLedger(t)}
			for i, line := range strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == '\n' }) {
				if got, ok := s.step(line); !ok {
					t.Fatalf("step %d, %q: got %v (%s)", i+1, strings.TrimSpace(line), got, s.Reason)
				}
			}
		})
	}
}

// words are a step's argument and options. An option without a value is "true".
type words map[string]string

func (w words) has(name string) bool { return w[name] != "" }

func (s *script) duration(text string) time.Duration {
	if text == "forever" {
		return job.Forever
	}
	d, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return d
}

// at is a time given as a duration since the scenario began.
func (s *script) at(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	return epoch.Add(s.duration(text))
}

func (s *script) step(line string) (got []string, ok bool) {
	command, expected, _ := strings.Cut(line, ">")
	fields, w := strings.Fields(command), words{}
	for _, field := range fields[1:] {
		name, value, _ := strings.Cut(field, "=")
		w[name] = cmp.Or(value, "true")
	}
	if fields[0] == "set" {
		s.set(w)
		return nil, true
	}
	if s.State == "" && fields[0] != "submit" {
		s.apply(rules.Submit{})
	}
	s.last = s.event(fields[0], append(fields, "")[1], w)
	d, err := s.try(s.last)
	switch e := s.last.(type) {
	case rules.Start:
		if d.Call {
			s.started = append(s.started, e.Token)
		}
	case rules.Inquiry:
		s.asked = s.question()
	}
	got, want := s.describe(d), strings.Fields(expected)
	if refusal, refused := errors.AsType[*job.Error](err); refused {
		return []string{string(refusal.Code), refusal.Detail}, slices.Equal(want, []string{string(refusal.Code)})
	}
	return got, !slices.ContainsFunc(want, func(word string) bool {
		word, absent := strings.CutPrefix(word, "!")
		return slices.Contains(got, word) == absent
	})
}

func (s *script) set(w words) {
	for name, value := range w {
		s.configure(func(op *job.Operation) {
			number, _ := strconv.Atoi(value)
			switch name {
			case "window":
				s.policy.DedupesFor = s.duration(value)
			case "attempts":
				s.policy.Retry.Attempts = number
			case "within":
				s.policy.Retry.Within = s.duration(value)
			case "approval":
				s.policy.RequiresApproval = true
			case "webhook":
				s.policy.Webhook, op.Tracked = true, true
			case "poll":
				op.PollEvery, op.Tracked = s.duration(value), value != "0"
			case "overdue":
				op.Within = s.duration(value)
			case "route":
				op.Route = job.Route(number)
			case "lookup":
				op.Lookup = value == "true"
			case "absence":
				op.Lookup, op.AbsenceWait = true, s.duration(value)
			case "operation": // the configuration knows only the default one
				s.Operation = strings.TrimPrefix(value, "default")
			default:
				s.t.Fatalf("no setting %q", name)
			}
		})
	}
}

func (s *script) event(verb, argument string, w words) rules.Event {
	evidence := job.Evidence{SupplierID: w["id"], Status: cmp.Or(w["status"], w["phase"]), Phase: job.Phase(w["phase"])}
	if w.has("pin") {
		evidence.Result = job.Values{"pin": []byte(w["pin"])}
	}
	attempt := func() rules.Token { // the latest, or of=N
		n, _ := strconv.Atoi(w["of"])
		return s.started[cmp.Or(n, len(s.started))-1]
	}
	lineage := rules.Lineage{Behind: w.has("behind"), AfterPlaced: w.has("after_placed"), Previous: w["previous"]}
	if w.has("at") {
		s.now = s.at(w["at"])
	} else if verb == "start" || verb == "ask" {
		s.awaitDue()
	}
	switch verb {
	case "submit":
		s.RunAt, s.ExpiresAt = s.at(w["run_at"]), s.at(w["expires_at"])
		return rules.Submit{RequiresApproval: w.has("approval"), Lineage: lineage, RestoredSince: s.at(w["restored"]), HasBusinessKey: w.has("business_key")}
	case "deliver":
		return rules.Delivery{}
	case "republish":
		return rules.Republish{}
	case "tick":
		return rules.Tick{}
	case "again":
		return s.last
	case "start":
		return rules.Start{Token: s.token(), Worker: "worker"}
	case "release":
		return rules.Release{Token: attempt()}
	case "answer":
		return rules.Answer{Token: attempt(), Answer: job.Answer{
			Outcome: job.Outcome(argument), Evidence: evidence,
			Conclusive: w.has("conclusive"), NeverLeft: w.has("never_left"), RetryAfter: s.duration(w["retry_after"]),
		}}
	case "ask":
		return rules.Inquiry{}
	case "found", "absent", "nothing":
		report := s.asked
		report.Finding, report.Evidence, report.Witnessed = job.Finding(strings.TrimPrefix(verb, "nothing")), evidence, !w.has("unwitnessed")
		return report
	case "webhook":
		return rules.Report{Kind: job.KindWebhook, Report: job.Report{Finding: job.Found, Evidence: evidence, Version: w["version"]}}
	case "hint":
		return rules.Report{Kind: job.KindWebhook, Report: job.Report{Finding: job.Hint}}
	case "restore":
		return rules.Restore{Since: s.at(argument)}
	case "lineage":
		return lineage
	case "supersede":
		return rules.Supersede{By: job.ID{2}, Actor: "panel"}
	}
	action := s.action(job.Verb(verb), job.Action{Outcome: job.Resolution(argument), SupplierID: w["id"], ValidUntil: s.at(w["until"])})
	switch w["with"] {
	case "no_reason":
		action.Reason = " "
	case "no_version":
		action.Version = 0
	case "old_version":
		action.Version--
	case "other_content":
		action.Fingerprint = job.Fingerprint{2}
	}
	return action
}

func (s *script) describe(d rules.Decision) []string {
	got := []string{
		string(d.State), fmt.Sprint("attempts=", d.Attempts), "id=" + d.SupplierID, "status=" + d.SupplierStatus,
		"pin=" + string(d.Result["pin"]), "previous=" + d.Lineage.Previous,
		fmt.Sprint("due=", d.DueAt.Sub(epoch)), fmt.Sprint("deadline=", d.Deadline.Sub(epoch)), string(d.Duplicate), string(d.Flag),
	}
	for word, holds := range map[string]bool{
		"idle": d.Work == rules.Idle, "broker": d.Work.IsBroker(), "send": d.Work.IsSend(), "lease": d.Work == rules.Lease, "ask": d.Work == rules.Ask,
		"doubt": d.InDoubt(), "person": d.NeedsPerson(), "finished": d.Finished(), "bare": string(s.encode(d.Facts)) == "{}",
		"call": d.Call, "notify": d.Notify, "same": !d.Changed, "quiet": len(d.History) == 0, "duplicate": d.Duplicate != "",
	} {
		if holds {
			got = append(got, word)
		}
	}
	if d.Attempt != nil {
		got = append(got, "by="+string(d.Attempt.Basis))
	}
	for _, event := range d.History {
		got = append(got, "+"+string(event.Kind))
	}
	return got
}
