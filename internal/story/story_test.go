package story

import (
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

func TestOnlyFailedAndCancelledAllowARefund(t *testing.T) {
	told := map[string]bool{}
	for _, state := range job.States {
		facts := Summary(job.Job{State: state, Supplier: "acme", Attempts: 2})
		if !strings.Contains(facts.Known, "acme") || facts.Next == "" || told[facts.Known] {
			t.Errorf("%s has no words of its own: %+v", state, facts)
		}
		told[facts.Known] = true
		if got, want := strings.Contains(facts.Next, "may refund"), state == job.Failed || state == job.Cancelled; got != want {
			t.Errorf("%s: %q", state, facts.Next)
		}
	}
	if facts := Summary(job.Job{State: job.Cancelled, SupersededBy: job.ID{1}}); strings.Contains(facts.Next, "may refund") {
		t.Errorf("a superseded job: %q", facts.Next)
	}
}

func TestDoubtIsNeverToldAsNotPlaced(t *testing.T) {
	for _, state := range []job.State{job.Sending, job.Retrying, job.OutcomeUnknown} {
		facts := Summary(job.Job{State: state, Supplier: "acme", InDoubt: true})
		if strings.Contains(facts.Known, "not placed") || !strings.Contains(facts.Unknown, "Do not refund") {
			t.Errorf("%s: %+v", state, facts)
		}
	}
}

func TestEvent(t *testing.T) {
	for want, event := range map[string]job.Event{
		"shop submitted the job.":                   {Kind: job.KindSubmitted, Actor: "shop"},
		"oncall resumed the job: funds were added.": {Kind: job.Kind(job.Resume), Actor: "oncall", Detail: "funds were added."},
		"Attempt 1 was made by w1. It is unclear whether the supplier acted (HTTP 502).": {
			Kind: job.KindAttempt, Attempt: 1, Worker: "w1", AllowedBy: job.BasisFirst, Outcome: job.Unclear, Answer: &job.Receipt{Status: 502},
		},
		"Attempt 2 was made by w2, after an operator resumed the job. No answer is recorded yet.": {
			Kind: job.KindAttempt, Attempt: 2, Worker: "w2", AllowedBy: job.BasisResume,
		},
	} {
		if got := Events([]job.Event{event})[0]; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAnAttemptThatWasOvertakenSaysWhenItBegan(t *testing.T) {
	texts := Events([]job.Event{
		{Kind: job.KindSubmitted, At: time.Unix(1, 0)},
		{Kind: job.KindAttempt, Attempt: 1, StartedAt: time.Unix(1, 0), At: time.Unix(2, 0), Outcome: job.Unclear},
		{Kind: job.KindLookup, At: time.Unix(4, 0), State: job.Completed},
		{Kind: job.KindAttempt, Attempt: 2, StartedAt: time.Unix(3, 0), At: time.Unix(5, 0), Outcome: job.Placed},
	})
	if strings.Contains(texts[1], "began") || !strings.HasSuffix(texts[3], "began before the previous step, at 1970-01-01 00:00:03 UTC.") {
		t.Errorf("%q", texts)
	}
}

func TestEveryCauseSaysWhetherItReachedTheSupplier(t *testing.T) {
	for _, cause := range job.Causes {
		origin := Duplicate(job.Duplicate{Cause: cause, Count: 3, LastAt: time.Unix(0, 0), LastBy: "shop"})
		if !strings.Contains(origin.From, "(3 ") || !strings.HasSuffix(origin.From, "1970-01-01 00:00:00 UTC, by shop.") || origin.Fix == "" {
			t.Errorf("%s: %+v", cause, origin)
		}
		if strings.Contains(origin.Reached, "Nothing more reached") != cause.Stopped() {
			t.Errorf("%s: %s", cause, origin.Reached)
		}
	}
}
