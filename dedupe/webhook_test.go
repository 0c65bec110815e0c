package dedupe

import (
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

func TestAReportOfALostJobWaitsUntilItIsSubmittedAgain(t *testing.T) {
	for name, supplierID := range map[string]string{"with the supplier's ID": "order-7", "without": ""} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, tracked)
			must(b.Restored(t.Context(), time.Now().Add(-time.Minute)))(t)
			hook := job.Webhook{Supplier: "acme", EventID: "event", DispatchID: b.dispatchID("shop", "lost"), Report: done}
			hook.Report.SupplierID = supplierID
			must(0, b.Report(t.Context(), hook))(t)

			ids := b.accept(order("lost", `{"v":1}`), order("other", `{"v":2}`))
			equal(t, "the lost job", b.job(ids[0]).State, job.Completed)
			equal(t, "its supplier ID", b.job(ids[0]).SupplierID, supplierID)
			equal(t, "another job", b.job(ids[1]).State, job.OutcomeUnknown)
			must(0, b.Report(t.Context(), hook))(t)
			equal(t, "redeliveries", b.duplicates(ids[0])[job.WebhookRedelivery], 1)
		})
	}
}

func TestAReportForASharedSupplierIDThatNoPollCanCheckGoesToAPerson(t *testing.T) {
	b := newBench(t, job.Policy{Webhook: true, Operations: map[string]job.Operation{"": {Tracked: true}, "refill": {}}})
	ids := b.accept(order("order", `{"v":1}`), order("refill", `{"v":2}`, func(s *Submission) { s.Request.Operation = "refill" }))
	b.send(ids[0], placed("7"))
	b.send(ids[1], placed("7"))
	b.reportDone("event", "7")
	equal(t, "the order", b.job(ids[0]).State, job.Accepted)
	equal(t, "its flag", b.job(ids[0]).Flag, job.Review)
	equal(t, "the refill's flag", b.job(ids[1]).Flag, "")
	b.act(ids[0], job.Resolve, job.ResolvedCompleted)
	equal(t, "its flag once resolved", b.job(ids[0]).Flag, "")
}

func TestAnEarlierRevisionsLateReportOnlyTriggersAPoll(t *testing.T) {
	b := newBench(t, job.Policy{Webhook: true, Operations: map[string]job.Operation{"": {Tracked: true, PollEvery: time.Hour}}})
	first := b.accept(order("a", `{"v":1}`, revision("r", 1)))[0]
	b.send(first, placed("record"))
	b.act(first, job.Resolve, job.ResolvedCompleted)
	second := b.accept(order("b", `{"v":2}`, revision("r", 2)))[0]
	b.act(second, job.Approve, "")
	b.send(second, placed("record"))
	b.reportDone("about the first", "record")
	equal(t, "the second revision", b.job(second).State, job.Accepted)
	equal(t, "a poll is due soon", b.job(second).NextCheckAt.Sub(b.job(second).UpdatedAt) < time.Minute, true)
}

func TestAReversalThatMayBeAnothersFlagsACompletedJob(t *testing.T) {
	b := newBench(t, tracked)
	ids := b.accept(order("a", `{"v":1}`), order("b", `{"v":2}`))
	b.send(ids[0], placed("7"))
	b.reportDone("done", "7")
	b.send(ids[1], placed("7"))
	reversal := job.Report{Finding: job.Found, Evidence: job.Evidence{SupplierID: "7", Status: "refunded", Phase: job.PhaseReversed}}
	must(0, b.Report(t.Context(), job.Webhook{Supplier: "acme", EventID: "reversal", Report: reversal}))(t)
	equal(t, "the completed job", b.job(ids[0]).State, job.Completed)
	equal(t, "jobs that wait for a person", len(must(b.List(t.Context(), shop, job.Filter{Attention: true}))(t).Jobs), 2)
	b.act(ids[0], job.Resolve, job.ResolvedFailed)
	equal(t, "once resolved", b.job(ids[0]).State, job.Failed)
	equal(t, "its flag", b.job(ids[0]).Flag, "")
}

func TestALostJobsReportEndsNoOtherHolderOfItsSupplierID(t *testing.T) {
	for name, placedFirst := range map[string]bool{"placed before the report": true, "placed after it": false} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, tracked)
			other := b.accept(order("other", `{"v":1}`))[0]
			hook := job.Webhook{Supplier: "acme", EventID: "event", DispatchID: b.dispatchID("shop", "lost"), Report: done}
			hook.Report.SupplierID = "7"
			if placedFirst {
				b.send(other, placed("7"))
			}
			must(0, b.Report(t.Context(), hook))(t)
			if !placedFirst {
				b.send(other, placed("7"))
			}
			must(b.Restored(t.Context(), time.Now().Add(-time.Minute)))(t)
			equal(t, "the lost job", b.job(b.accept(order("lost", `{"v":2}`))[0]).State, job.Completed)
			equal(t, "the other job", b.job(other).State, job.Accepted)
		})
	}
}
