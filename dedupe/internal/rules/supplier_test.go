package rules_test

import (
	"strconv"
	"time"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

const orderID = "A"

// supplier is the other side's ledger for one dispatch ID. Each route is an account that knows nothing of the others.
type supplier struct {
	order *order
	keys  map[job.Route]*key
	lag   time.Duration // until a lookup shows an order
	blind bool          // its lookups find nothing, ever
}

// key is the supplier's memory of the dispatch ID. Its window starts with any request, even a refused one.
type key struct {
	since   time.Time
	ordered bool
}

type order struct {
	route  job.Route
	at     time.Time
	phases []job.Phase
}

// request may arrive at any time until its lease ends, whatever its worker has recorded by then.
type request struct {
	rules.Attempt
	ended  bool
	answer job.Answer  // the supplier's
	seen   rules.Event // by the worker
}

// moods are how the supplier treats a request. It gives refusals before it looks at the key.
var moods = []job.Answer{
	{Outcome: job.Placed}, {Outcome: job.NotExecuted}, {Outcome: job.Denied}, {Outcome: job.Rejected}, {Outcome: job.Unclear},
	{Outcome: job.Exists}, {Outcome: job.NotExecuted, RetryAfter: 40 * time.Second}, {Outcome: job.Rejected, Conclusive: true},
}

// receive answers a request, and reports whether it made a second order.
func (s *supplier) receive(r *request, mood job.Answer, window time.Duration, now time.Time) (second bool) {
	k := s.keys[r.Route]
	if k == nil || now.Sub(k.since) >= window {
		k = &key{since: now}
		s.keys[r.Route] = k
	}
	r.ended, r.answer = true, mood
	switch {
	case mood.Outcome != job.Placed && mood.Outcome != job.Exists && (!mood.Conclusive || !k.ordered):
	case k.ordered && mood.Outcome == job.Exists:
	case !k.ordered && s.order != nil:
		return true
	default:
		if !k.ordered {
			k.ordered, s.order = true, &order{route: r.Route, at: now, phases: []job.Phase{""}}
		}
		r.answer = job.Answer{Outcome: job.Placed, Evidence: job.Evidence{SupplierID: orderID}}
	}
	return false
}

// look answers a lookup or a poll.
func (s *supplier) look(question rules.Report, now time.Time) rules.Report {
	question.Finding, question.Witnessed = job.Absent, !s.blind
	if s.order != nil && s.order.route == question.Route && (question.Kind == job.KindPoll || !s.blind && now.Sub(s.order.at) >= s.lag) {
		question.Report = s.order.webhook(false).Report
	}
	return question
}

func (o *order) phase() job.Phase { return o.phases[len(o.phases)-1] }

// move takes the order on. A completed one can only be reversed.
func (o *order) move(to job.Phase) {
	switch from := o.phase(); {
	case from == job.PhaseCompleted && to == job.PhaseFailed:
		o.phases = append(o.phases, job.PhaseReversed)
	case from == "" || from == job.PhaseReview:
		o.phases = append(o.phases, to)
	}
}

func (o *order) webhook(versioned bool) rules.Report {
	report := job.Report{Finding: job.Found, Evidence: job.Evidence{SupplierID: orderID, Phase: o.phase(), Status: "is " + string(o.phase())}}
	if versioned {
		report.Version = strconv.Itoa(len(o.phases))
	}
	return rules.Report{Kind: job.KindWebhook, Report: report}
}
