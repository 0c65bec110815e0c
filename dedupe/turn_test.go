package dedupe

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/testenv"
)

func (b *bench) acceptMany(n int) []job.ID {
	batch := make([]*Submission, n)
	for i := range batch {
		batch[i] = order(fmt.Sprint("key-", i), fmt.Sprintf(`{"n":%d}`, i))
	}
	return b.accept(batch...)
}

func TestATurnStartsOnlyWhatItHasSlotsFor(t *testing.T) {
	b := newBench(t, job.Policy{Concurrency: 3})
	ids := b.acceptMany(6)
	turn := offer(ids...)
	turn.Busy, turn.Overdue[1] = 1, 4
	grant := must(b.lane("one").Take(t.Context(), turn))(t)
	equal(t, "calls", len(grant.Calls), 2)
	equal(t, "claims", grant.Claimed[1], 4)
	equal(t, "the payload", string(grant.Calls[1].Jobs[0].Payload), `{"n":1}`)
	equal(t, "sending jobs", must(b.Overview(t.Context(), shop))(t).Jobs[job.Sending], 2)
	equal(t, "parked jobs that another worker starts", len(b.take(b.lane("two"), &Turn{})), 2)
}

func TestARedeliveredJobIsNotStartedAgain(t *testing.T) {
	b := newBench(t, job.Policy{})
	id := b.acceptMany(1)[0]
	equal(t, "first calls", len(b.take(b.lane("one"), offer(id, id, job.ID{1}))), 1)
	equal(t, "later calls", len(b.take(b.lane("two"), offer(id))), 0)
	equal(t, "redeliveries", b.duplicates(id)[job.QueueRedelivery], 2)
}

func TestAnyAnswerCanBeRecorded(t *testing.T) {
	b := newBench(t, job.Policy{})
	id, wild := b.acceptMany(1)[0], "\x00\xff"+strings.Repeat("é", 20_000)
	b.send(id, job.Answer{Outcome: job.Placed, Evidence: job.Evidence{
		SupplierID: wild, Status: wild, Detail: wild, Result: job.Values{wild: []byte(wild)}, Receipt: &job.Receipt{Status: 70_000, Body: wild},
	}})
	got := b.job(id)
	equal(t, "the state", got.State, job.Completed)
	equal(t, "the receipt", got.Receipt.Body, wild[:maxReceipt])
}

func TestAnAnswerIsRecordedOnARowThatChangedMeanwhile(t *testing.T) {
	b := newBench(t, tracked)
	id, lane := b.acceptMany(1)[0], b.lane("worker")
	calls := b.take(lane, offer(id))
	must(0, b.Report(t.Context(), job.Webhook{Supplier: "acme", EventID: "1", DispatchID: b.job(id).DispatchID, Report: done}))(t)
	calls[0].Answer = placed("o1")
	b.take(lane, &Turn{Ended: calls})
	equal(t, "the state", b.job(id).State, job.Completed)
	equal(t, "events", len(must(b.History(t.Context(), shop, id))(t).Events), 3)
}

func TestAnEarlyReportWaitsForItsSupplierID(t *testing.T) {
	b := newBench(t, tracked)
	id := b.acceptMany(1)[0]
	b.reportDone("1", "o1")
	b.reportDone("1", "o1")
	b.send(id, placed("o1"))
	b.reportDone("1", "o1")
	equal(t, "the state", b.job(id).State, job.Completed)
	equal(t, "redeliveries", b.duplicates(id)[job.WebhookRedelivery], 2)
}

func TestALostCommitAnswerIsRepeatedNotGuessed(t *testing.T) {
	direct := newBench(t, job.Policy{})
	proxy := testenv.ProxyPostgres(t, direct.url)
	b := openBench(t, proxy.URL, job.Policy{})
	b.send(b.accept(order("prepares the statements", `{}`))[0], placed("o0"))

	proxy.DropCommitAnswers(1)
	submission := order("a", `{"n":1}`)
	id := b.accept(submission)[0]
	equal(t, "the job is new", submission.New, true)

	lane := b.lane("worker")
	proxy.DropCommitAnswers(1)
	calls := b.take(lane, offer(id))
	equal(t, "calls", len(calls), 1)

	calls[0].Answer = placed("o1")
	proxy.DropCommitAnswers(1)
	b.take(lane, &Turn{Ended: calls})

	got := b.job(id)
	equal(t, "answers dropped", proxy.Dropped(), 3)
	equal(t, "the job", fmt.Sprint(got.State, " ", got.Attempts), "completed 1")
	equal(t, "events", len(must(b.History(t.Context(), shop, id))(t).Events), 2)
	equal(t, "duplicates", len(b.duplicates(id)), 0)
	equal(t, "completed jobs", must(b.Overview(t.Context(), shop))(t).Jobs[job.Completed], 2)
}

func TestAnExpiredLeaseIsUnclearUntilTheLateAnswer(t *testing.T) {
	b := newBench(t, job.Policy{Timeout: time.Millisecond})
	id, frozen := b.acceptMany(1)[0], b.lane("frozen")
	calls := b.take(frozen, offer(id))
	testenv.Eventually(t, "the lease ends", func() bool {
		equal(t, "calls of another worker", len(b.take(b.lane("other"), &Turn{})), 0)
		return b.job(id).State == job.OutcomeUnknown
	})
	calls[0].Answer = placed("o1")
	b.take(frozen, &Turn{Ended: calls})
	equal(t, "the state", b.job(id).State, job.Completed)
}

func TestOnlyJobsThatTheBrokerHasPassedArePublishedAgain(t *testing.T) {
	b := newBench(t, job.Policy{})
	ids := b.acceptMany(republishBatch + 2)
	b.take(b.lane("worker"), offer(ids[0]))
	testenv.Eventually(t, "the jobs have waited", func() bool { return b.agenda().Unclaimed(job.Normal) })
	agenda := b.agenda()
	republish := func(head time.Time) int {
		return must(b.Republish(t.Context(), "acme", job.Normal, agenda, head, func(time.Time, []job.ID) error { return nil }))(t)
	}
	equal(t, "jobs published while their message waits", republish(b.job(ids[1]).CreatedAt), 0)
	equal(t, "jobs published after a loss", republish(agenda.Now), republishBatch+1)
	equal(t, "jobs published by the next worker to notice", republish(agenda.Now), 0)
}

func TestAPauseHoldsEveryLane(t *testing.T) {
	b := newBench(t, job.Policy{})
	id, lane := b.acceptMany(1)[0], b.lane("worker")
	must(0, b.Pause(t.Context(), "acme", "oncall", "maintenance"))(t)
	equal(t, "calls while paused", len(b.take(lane, offer(id))), 0)
	equal(t, "who paused", must(b.Suppliers(t.Context()))(t)[0].PausedBy, "oncall")
	must(0, b.Resume(t.Context(), "acme"))(t)
	lane.Learn(b.agenda())
	equal(t, "calls afterwards", len(b.take(lane, offer(id))), 1)
}

func TestAProbeIsNotOneOfTheJobsThatOpenedTheBreaker(t *testing.T) {
	for name, parked := range map[string]bool{"unclaimed": false, "parked": true} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, job.Policy{DedupesFor: job.Forever, Breaker: job.Breaker{Wait: time.Nanosecond}, Retry: job.Retry{First: time.Nanosecond}})
			lane := b.lane("worker")
			b.take(lane, &Turn{Ended: b.take(lane, offer(b.acceptMany(10)...)), Stopping: true})
			good := b.accept(order("good", `{}`))[0]
			if parked {
				b.take(lane, &Turn{Offered: [3][]job.ID{1: {good}}, Overdue: [3]int{1: 1}, Stopping: true})
			}
			testenv.Eventually(t, "the job has waited", func() bool { return parked || b.agenda().Unclaimed(job.Normal) })
			lane.Learn(b.agenda())
			probes := b.take(lane, &Turn{})
			equal(t, "the one probe is the job that was never tried", len(probes) == 1 && probes[0].Jobs[0].ID == good, true)
		})
	}
}
