package rules_test

import (
	"bytes"
	"errors"
	"reflect"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

var (
	epoch       = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	fingerprint = job.Fingerprint{1}
	stored      = json.JoinOptions(jsonv1.FormatDurationAsNano(true), json.Deterministic(true))
)

// ledger keeps one job as the database would, and checks what must hold after any event at all.
type ledger struct {
	rules.Job
	t      interface{ Fatalf(string, ...any) }
	policy job.Policy
	now    time.Time
	tokens rules.Token
}

// newLedger has a supplier that promises nothing, and a lease of 10 s.
func newLedger(t interface{ Fatalf(string, ...any) }) *ledger {
	policy := job.Policy{Timeout: 10*time.Second - job.LeaseMargin, Operations: map[string]job.Operation{"": {Route: 1}}}
	return &ledger{t: t, now: epoch, policy: policy.WithDefaults(), Job: rules.Job{ID: job.ID{15: 1}, Fingerprint: fingerprint}}
}

func (l *ledger) op() job.Operation { return l.policy.Operations[""] }

func (l *ledger) configure(change func(*job.Operation)) {
	op := l.op()
	change(&op)
	l.policy.Operations[""] = op
}

func (l *ledger) token() rules.Token {
	l.tokens++
	return l.tokens
}

func (l *ledger) action(verb job.Verb, action job.Action) rules.Action {
	action.Reason, action.Version, action.Fingerprint = "checked", l.Version, fingerprint
	return rules.Action{Action: action, Verb: verb, Actor: "operator", Token: l.token()}
}

// question is the Report, still without its finding, of an Inquiry that was granted just now.
func (l *ledger) question() rules.Report {
	report := rules.Report{Kind: job.KindLookup, StartedAt: l.now, Attempts: l.Attempts, Route: l.op().Route, Witnessed: true}
	if l.Polls(l.op()) {
		report.Kind = job.KindPoll
	}
	return report
}

func (l *ledger) awaitDue() {
	if l.DueAt.After(l.now) {
		l.now = l.DueAt
	}
}

func (l *ledger) apply(event rules.Event) rules.Decision {
	d, err := l.try(event)
	if err != nil {
		l.t.Fatalf("%T was refused: %v", event, err)
	}
	return d
}

func (l *ledger) try(event rules.Event) (rules.Decision, error) {
	before := l.encode(l.Facts)
	d, err := rules.Decide(l.Job, event, &l.policy, l.now)
	require := func(ok bool, what string) {
		if !ok {
			l.t.Fatalf("%s\nevent  %T%+[2]v\nbefore %+v\nafter  %+v", what, event, l.Status, d)
		}
	}
	require(bytes.Equal(before, l.encode(l.Facts)), "Decide modified its argument")
	require(d.Changed != reflect.DeepEqual(d.Status, l.Status), "Changed is wrong")
	if err != nil {
		_, isAction := event.(rules.Action)
		_, isRefusal := errors.AsType[*job.Error](err)
		require(isAction && isRefusal && !d.Changed, "only an action can be refused, and then nothing changes")
		return d, err
	}
	require(d.Valid(), "the status is not valid")
	require(d.Version == l.Version+1 || d.State == l.State && len(d.History) == 0, "the version did not rise")
	require(d.Notify || d.State == l.State || d.State.InTransit(), "the panel is not told")
	require(d.Placed() || !l.Placed(), "a placed job moved backwards")
	require(d.Deadline.IsZero() || d.Deadline.After(l.now), "a passed deadline would be met again and again")
	require(d.Work != rules.Lease || d.DueAt.After(l.now), "an ended lease would be met again and again")
	require(d.Owner != "" || d.State != job.Suspended && d.State != job.OutcomeUnknown && d.Flag == "", "nobody owns it")
	waitsForOthers := d.Lineage.Behind && d.State.InTransit() || d.State == job.Accepted && (l.policy.Webhook || !d.Deadline.IsZero())
	require(d.Finished() || d.NeedsPerson() || d.Work != rules.Idle || waitsForOthers, "the job is stuck")

	var facts rules.Facts
	require(json.Unmarshal(l.encode(d.Facts), &facts, stored) == nil && reflect.DeepEqual(facts, d.Facts), "the facts do not survive storage")
	next := l.Job
	next.Status = d.Status
	again, _ := rules.Decide(next, rules.Tick{}, &l.policy, l.now)
	require(!again.Changed, "the job had not settled")
	if _, isAnswer := event.(rules.Answer); isAnswer {
		again, _ = rules.Decide(next, event, &l.policy, l.now)
		require(!again.Changed && again.Duplicate == "", "recording the answer twice changed something")
	}
	l.Job = next
	return d, nil
}

func (l *ledger) encode(facts rules.Facts) []byte {
	text, err := json.Marshal(facts, stored)
	if err != nil {
		l.t.Fatalf("storing %+v: %v", facts, err)
	}
	return text
}
