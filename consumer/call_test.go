package consumer

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier"
)

// scripted counts sends, and finds only the orders of one tenant.
type scripted struct {
	sends int
	finds string
}

func (s *scripted) Send(context.Context, supplier.Order) job.Answer {
	s.sends++
	return job.Answer{Outcome: job.Placed}
}

func (s *scripted) Lookup(_ context.Context, order supplier.Order) job.Report {
	if order.Tenant == s.finds {
		return job.Report{Finding: job.Found}
	}
	return job.Report{Finding: job.Absent}
}

func TestAnAttemptThatNoLongerFitsItsLeaseIsNotSent(t *testing.T) {
	for startBy, sends := range map[time.Duration]int{-time.Millisecond: 0, time.Minute: 1} {
		s, call := &scripted{}, &dedupe.Call{Kind: job.KindAttempt, Jobs: []*dedupe.Record{{}}, StartBy: time.Now().Add(startBy)}
		(&lane{supplier: s, policy: &job.Policy{Timeout: time.Second}}).call(t.Context(), call)
		if s.sends != sends || call.Unsent != (sends == 0) {
			t.Errorf("with %v left: %d sends, unsent %v", startBy, s.sends, call.Unsent)
		}
	}
}

func TestAbsenceIsWitnessedOnlyIfAPlacedJobIsFound(t *testing.T) {
	for finds, witnessed := range map[string]bool{"older": true, "newer": true, "nothing": false} {
		call := &dedupe.Call{Kind: job.KindLookup, Jobs: []*dedupe.Record{{}}, Witnesses: []*dedupe.Record{{Tenant: "older"}, {Tenant: "newer"}}}
		(&lane{supplier: &scripted{finds: finds}, policy: &job.Policy{Timeout: time.Second}}).call(t.Context(), call)
		if call.Reports[0].Finding != job.Absent || call.Witnessed != witnessed {
			t.Errorf("a lookup that finds %s gave %+v", finds, call)
		}
	}
}
