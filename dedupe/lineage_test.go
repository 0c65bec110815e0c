package dedupe

import (
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/testenv"
)

func TestARevisionWaitsForTheOneBeingSent(t *testing.T) {
	b := newBench(t, job.Policy{})
	lane := b.lane("worker")
	calls := b.take(lane, offer(b.accept(order("a", `{"v":1}`, revision("r", 1)))...))
	second := b.accept(order("b", `{"v":2}`, revision("r", 2)))[0]
	equal(t, "calls for the second revision", len(b.take(lane, offer(second))), 0)
	calls[0].Answer = placed("first")
	equal(t, "calls once the first is placed", len(b.take(lane, &Turn{Ended: calls})), 0)
	equal(t, "the second revision", b.job(second).State, job.AwaitingApproval)

	b.act(second, job.Approve, "")
	calls = b.take(b.lane("worker"), &Turn{})
	equal(t, "what it follows", calls[0].Jobs[0].Lineage.Previous, "first")
}

func TestARevisionSeesAnEarlierOneThatSettledDuringItsBatch(t *testing.T) {
	b := newBench(t, job.Policy{})
	proxy := testenv.ProxyPostgres(t, b.url)
	api, lane := openBench(t, proxy.URL, job.Policy{}), b.lane("worker")
	calls := b.take(lane, offer(api.accept(order("a", `{"v":1}`, revision("report", 1)))...))
	api.accept(order("b", `{"v":2}`, revision("report", 2)))
	proxy.Stall("report", func() {
		time.Sleep(300 * time.Millisecond) // for the server to read the replayed job first
		calls[0].Answer = job.Answer{Outcome: job.Rejected}
		b.take(lane, &Turn{Ended: calls, Stopping: true})
	})
	third := api.accept(order("a", `{"v":1}`, revision("report", 1)), order("c", `{"v":3}`, revision("report", 3)))[1]
	equal(t, "calls for the third revision", len(b.take(b.lane("other"), offer(third))), 1)
}

func TestAReportThatComesWhileARevisionIsSentReachesIt(t *testing.T) {
	b := newBench(t, tracked)
	b.send(b.accept(order("a", `{"v":1}`, revision("r", 1)))[0], placed("record"))
	b.reportDone("first", "record")
	second, lane := b.accept(order("b", `{"v":2}`, revision("r", 2)))[0], b.lane("worker")
	b.act(second, job.Approve, "")
	calls := b.take(lane, offer(second))
	b.reportDone("second", "record")
	b.reportDone("second", "record")
	calls[0].Answer = placed("record")
	b.take(lane, &Turn{Ended: calls})
	equal(t, "the second revision", b.job(second).State, job.Completed)
}

func TestARevisionLearnsItsPredecessorAfterARestore(t *testing.T) {
	b := newBench(t, tracked)
	b.send(b.accept(order("a", `{"v":1}`, revision("r", 1)))[0], placed("record"))
	second := b.accept(order("b", `{"v":2}`, revision("r", 2)))[0]
	equal(t, "jobs put in doubt", must(b.Restored(t.Context(), time.Now().Add(-time.Minute)))(t), 1)
	b.reportDone("first", "record")
	b.act(second, job.Resolve, job.ResolvedNotPlaced)
	b.act(second, job.Resume, "")
	b.act(second, job.Approve, "")
	equal(t, "what it follows", b.take(b.lane("worker"), offer(second))[0].Jobs[0].Lineage.Previous, "record")
}
