package rules_test

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

// TestMain fixes the seed. For a longer search: go test -run Promise -rapid.seed=0 -rapid.checks=100000
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"seed": "1", "checks": "2000", "steps": "60", "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// world is a job among unreliable workers and networks, honest operators, and a supplier that keeps its word and no more.
type world struct {
	*ledger
	supplier
	t        *rapid.T
	requests []*request
	reports  []rules.Report // on their way
	consent  consent
	backup   *rules.Job
	backupAt time.Time
	rerouted bool
}

// consent is what people last decided about the job, kept apart from its facts.
type consent struct {
	required, given, superseded bool
	until                       time.Time
	route                       job.Route
}

func pick[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func TestThePromiseHoldsUnderAnyEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		steps := map[string]func(*rapid.T){"": w.audit, "wait": w.wait, "lose an answer": w.loseAnswer}
		// Each run leaves some kinds of step out. With all of them, most jobs would end before anything rare could happen.
		optional := map[string]func(*rapid.T){
			"work": w.work, "arrive": w.arrive, "answer": w.answer, "go through": w.goThrough, "report": w.report,
			"act": w.act, "restore": w.restore, "reroute": w.reroute, "disturb": w.disturb,
		}
		for _, name := range slices.Sorted(maps.Keys(optional)) {
			if rapid.Bool().Draw(t, name) {
				steps[name] = optional[name]
			}
		}
		t.Repeat(steps)
		w.heal()
	})
}

func newWorld(t *rapid.T) *world {
	w := &world{ledger: newLedger(t), t: t, supplier: supplier{keys: map[job.Route]*key{}}}
	w.policy.DedupesFor = pick(t, "window", time.Minute, 0, time.Hour, job.Forever)
	w.policy.Retry.Attempts = pick(t, "attempts", 20, 3)
	w.configure(func(op *job.Operation) {
		switch pick(t, "lookup", "none", "truthful", "weak", "mistyped") {
		case "truthful":
			op.Lookup, op.AbsenceWait, w.lag = true, 30*time.Second, 30*time.Second
		case "weak":
			op.Lookup, w.lag = true, time.Hour
		case "mistyped":
			op.Lookup, op.AbsenceWait, w.blind = true, 30*time.Second, true
		}
		if op.Tracked = pick(t, "tracked", false, true); op.Tracked {
			w.policy.Webhook, op.PollEvery, op.Within = pick(t, "webhook", true, false), pick(t, "poll", 0, time.Minute), pick(t, "within", 0, time.Hour)
		}
	})
	w.RunAt = pick(t, "run_at", time.Time{}, epoch.Add(time.Minute))
	w.ExpiresAt = pick(t, "expires_at", time.Time{}, epoch.Add(2*time.Hour), epoch.Add(2*time.Minute))
	w.consent.required = pick(t, "approval", false, false, true)
	w.apply(rules.Submit{RequiresApproval: w.consent.required})
	return w
}

func (w *world) audit(*rapid.T) {
	var honest bool
	switch w.State {
	case job.Sending, job.OutcomeUnknown:
		honest = true
	case job.Retrying:
		honest = w.InDoubt() || w.unplaced()
	case job.Accepted:
		honest = w.order != nil
	case job.Completed:
		honest = w.order != nil && (!w.op().Tracked || slices.Contains(w.order.phases, job.PhaseCompleted))
	case job.Failed:
		honest = w.unplaced() || w.order != nil && (w.order.phase() == job.PhaseFailed || w.order.phase() == job.PhaseReversed)
	default:
		honest = w.unplaced()
	}
	if !honest || len(w.OtherIDs) > 0 {
		w.t.Fatalf("the job is %s (%s), but the supplier's ledger holds %+v and it may yet get %d requests", w.State, w.Reason, w.order, len(w.travelling()))
	}
}

func (w *world) travelling() []*request {
	return slices.DeleteFunc(slices.Clone(w.requests), func(r *request) bool { return r.ended || !w.now.Before(r.LeaseEnd) })
}

func (w *world) unplaced() bool { return w.order == nil && len(w.travelling()) == 0 }

func (w *world) wait(t *rapid.T) {
	w.now = w.now.Add(time.Duration(pick(t, "seconds", 1, 4, 9, 20, 43, 3200)) * time.Second)
}

// work does what is due next, and now and then what is not, as a worker with a stale read would.
func (w *world) work(t *rapid.T) {
	if stale := pick[rules.Event](t, "stale", nil, nil, nil, rules.Start{Token: w.token()}, rules.Inquiry{}, rules.Tick{}); stale != nil {
		w.offer(stale)
	} else {
		w.doDue()
	}
}

func (w *world) doDue() {
	var event rules.Event = rules.Tick{}
	switch {
	case !w.Deadline.IsZero() && (w.Work == rules.Idle || w.Deadline.Before(w.DueAt)):
		w.now = slices.MaxFunc([]time.Time{w.now, w.Deadline}, time.Time.Compare)
		w.offer(event)
		return
	case w.Work.IsBroker():
		event = rules.Delivery{}
	case w.Work.IsSend():
		event = rules.Start{Token: w.token()}
	case w.Work == rules.Ask:
		event = rules.Inquiry{}
	}
	w.awaitDue()
	work := w.Work
	if w.offer(event); work != rules.Idle && w.Work == work && !w.DueAt.After(w.now) {
		w.t.Fatalf("work %d stays due after %T", work, event)
	}
}

func (w *world) offer(event rules.Event) {
	d := w.apply(event)
	if _, sends := event.(rules.Start); d.Call && sends {
		c, passed := w.consent, func(t time.Time) bool { return !t.IsZero() && !w.now.Before(t) }
		if c.superseded || w.now.Before(w.RunAt) || passed(w.ExpiresAt) || c.required && (!c.given || passed(c.until) || c.route != w.op().Route) {
			w.t.Fatalf("sent at %v, against %+v or its times", w.now, c)
		}
		w.requests = append(w.requests, &request{Attempt: rules.Attempt{Token: w.Attempt.Token, LeaseEnd: w.now.Add(w.policy.Lease()), Route: w.op().Route}})
	} else if d.Call {
		w.reports = append(w.reports, w.look(w.question(), w.now))
	}
}

func (w *world) arrive(t *rapid.T) {
	if travelling := w.travelling(); len(travelling) > 0 {
		r := pick(t, "request", travelling...)
		w.send(r, pick(t, "mood", moods...))
		for _, earlier := range travelling {
			earlier.ended = earlier.ended || r.answer.Conclusive && earlier.Token < r.Token && earlier.Route == r.Route
		}
	}
}

// answer records what a worker saw of some request: on time, late or again.
func (w *world) answer(t *rapid.T) {
	if len(w.requests) == 0 {
		return
	}
	r := w.requests[len(w.requests)-1-rapid.IntRange(0, len(w.requests)-1).Draw(t, "age")]
	if r.seen == nil {
		r.seen = rules.Answer{Token: r.Token, Answer: r.answer}
		switch fate := pick(t, "fate", "timed out", "answered", "released"); {
		case fate == "timed out": // which does not stop the request
			r.seen = rules.Answer{Token: r.Token}
		case !r.ended && fate == "released":
			r.seen, r.ended = rules.Release{Token: r.Token}, true
		case !r.ended:
			r.seen, r.ended = rules.Answer{Token: r.Token, Answer: job.Answer{Outcome: job.NotExecuted, NeverLeft: true}}, true
		}
	}
	w.apply(r.seen)
}

// goThrough makes whole attempts common, which single steps alone would make rare.
func (w *world) goThrough(t *rapid.T) {
	w.doDue()
	w.arrive(t)
	w.answer(t)
}

// loseAnswer is the fault that matters most: the supplier acts, and the worker times out.
func (w *world) loseAnswer(*rapid.T) {
	w.doDue()
	for _, r := range w.travelling() {
		if r.seen == nil {
			w.send(r, job.Answer{Outcome: job.Placed})
			r.seen = rules.Answer{Token: r.Token}
			w.apply(r.seen)
		}
	}
}

func (w *world) report(t *rapid.T) {
	if w.order != nil && w.op().Tracked {
		w.order.move(pick(t, "phase", "", job.PhaseReview, job.PhaseCompleted, job.PhaseFailed))
		if w.policy.Webhook {
			w.reports = append(w.reports, w.order.webhook(pick(t, "versioned", true, false)))
		}
	}
	hint := rules.Report{Kind: job.KindWebhook, Report: job.Report{Finding: job.Hint}}
	report := hint
	if n := len(w.reports); n > 0 {
		report = pick(t, "report", w.reports[n-1], w.reports[rapid.IntRange(0, n-1).Draw(t, "earlier")], hint)
	}
	if report.Kind != job.KindWebhook && pick(t, "cut off", false, false, true) {
		report.Report = job.Report{}
	}
	w.apply(report)
}

func (w *world) act(t *rapid.T) {
	w.decide(pick(t, "verb", job.Approve, job.Resume, job.Resolve, job.Lookup, job.Revoke, job.Cancel), pick(t, "until", time.Time{}, w.now.Add(30*time.Second)))
}

// decide is a person's action. A resolution tells the truth, or is left for later.
func (w *world) decide(verb job.Verb, until time.Time) {
	action := job.Action{ValidUntil: until}
	switch {
	case w.unplaced():
		action.Outcome = job.ResolvedNotPlaced
	case w.order == nil:
	case w.State != job.Accepted:
		action.Outcome, action.SupplierID = job.ResolvedPlaced, orderID
	case w.order.phase() == job.PhaseCompleted:
		action.Outcome = job.ResolvedCompleted
	case w.order.phase() == job.PhaseFailed || w.order.phase() == job.PhaseReversed:
		action.Outcome = job.ResolvedFailed
	}
	if _, err := w.try(w.action(verb, action)); err == nil && (verb == job.Approve || verb == job.Revoke) {
		w.consent.given, w.consent.until, w.consent.route = verb == job.Approve, until, w.op().Route
	}
}

// restore takes a backup, or goes back to it.
func (w *world) restore(*rapid.T) {
	if w.backup == nil {
		w.backup, w.backupAt = new(w.Job), w.now
		return
	}
	w.Job, w.backup, w.requests, w.reports, w.consent.given = *w.backup, nil, nil, nil, false
	w.apply(rules.Restore{Since: w.backupAt})
}

// reroute drops the backup, since a restore presumes today's route.
func (w *world) reroute(*rapid.T) {
	w.configure(func(op *job.Operation) { op.Route = 3 - op.Route })
	w.backup, w.rerouted = nil, true
}

func (w *world) disturb(t *rapid.T) {
	switch pick(t, "how", "stranger", "redeliver", "republish", "supersede") {
	case "redeliver":
		w.apply(rules.Delivery{})
	case "republish":
		w.apply(rules.Republish{})
	case "stranger": // a worker that does not know the operation
		known := w.policy.Operations
		w.policy.Operations = nil
		d := w.apply(pick[rules.Event](t, "event", rules.Start{Token: w.token()}, rules.Inquiry{}, rules.Tick{}))
		if w.policy.Operations = known; d.Call {
			t.Fatalf("a worker calls an operation that it does not know")
		}
	case "supersede":
		w.apply(rules.Supersede{By: job.ID{2}})
		w.backup, w.consent.superseded = nil, true
	}
}

// heal ends the faults. Workers alone must then settle all that evidence can settle, and people the rest.
func (w *world) heal() {
	w.requests, w.reports = nil, nil
	for range 6 {
		for i := 0; i < 25 && (w.Work != rules.Idle || !w.Deadline.IsZero()); i++ {
			w.doDue()
			for _, r := range w.requests {
				w.send(r, job.Answer{Outcome: job.Placed})
				w.apply(rules.Answer{Token: r.Token, Answer: r.answer})
			}
			for _, report := range w.reports {
				w.apply(report)
			}
			w.requests, w.reports = nil, nil
			w.audit(w.t)
		}
		if w.Finished() {
			return
		}
		if w.State == job.OutcomeUnknown && w.op().AbsenceWait > 0 && !w.blind && !w.rerouted {
			w.t.Fatalf("a truthful lookup left the job unknown: %s", w.Reason)
		}
		if w.order != nil {
			w.order.move(job.PhaseCompleted)
		}
		for _, verb := range []job.Verb{job.Resolve, job.Resume, job.Approve} {
			w.decide(verb, time.Time{})
		}
	}
	w.t.Fatalf("the job never finished: %+v", w.Status)
}

func (w *world) send(r *request, mood job.Answer) {
	if second := w.receive(r, mood, w.policy.DedupesFor, w.now); second {
		w.t.Fatalf("the supplier acted twice")
	}
}
