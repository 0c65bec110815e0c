package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
)

func TestRetentionKeepsUnfinishedJobsAndEveryKey(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	config := fmt.Sprintf("retention: 1s\nsuppliers:\n  acme: {send: {url: %q, id: order.id}}\n", acme.URL+"/orders")
	tried := map[job.State]fakesupplier.Behaviour{
		job.Sending: fakesupplier.Hang, job.Retrying: fakesupplier.Throttle, job.OutcomeUnknown: fakesupplier.HangUp,
		job.Suspended: fakesupplier.Deny, job.Accepted: fakesupplier.Answer,
	}
	for state, behaviour := range tried {
		config += fmt.Sprintf(`  %s: {send: {url: "%s/orders", id: order.id}, timeout: 5m, retry: {first: 1h}, status: {field: order.status, map: {completed: [done]}}}`+"\n",
			state, fleet.NewSupplier(t, fakesupplier.Options{Behave: fakesupplier.Always(behaviour)}).URL)
	}
	f := fleet.Start(t, config)

	held, scheduled := fleet.Request("acme", "held"), fleet.Request("acme", "scheduled")
	held.RequiresApproval, scheduled.RunAt = true, time.Now().Add(time.Hour)
	unfinished := f.SubmitAll(held, scheduled)
	for state := range tried {
		unfinished = append(unfinished, f.Await(f.Submit(string(state), string(state)).ID, state))
	}
	events := map[job.ID]int{}
	for _, j := range unfinished {
		events[j.ID] = len(f.History(j.ID).Events)
	}

	// It finishes last, so the pass that prunes it finds all the others old enough.
	finished := f.Await(f.Submit("acme", "finished").ID, job.Completed)
	pruned := f.AwaitJob(finished.ID, "pruned", func(j job.Job) bool { return j.Payload == nil })
	if pruned.Receipt != nil || len(f.History(finished.ID).Events) > 1 {
		t.Errorf("the pruned job keeps its receipt or history: %+v", pruned)
	}
	for _, before := range unfinished {
		if j := f.Get(before.ID); j.State != before.State || j.Payload == nil || len(f.History(j.ID).Events) < events[j.ID] {
			t.Errorf("retention touched a job that was %s: %+v", before.State, j)
		}
	}

	changed := fleet.Request("acme", "finished")
	changed.Payload = []byte(`{"order":"another"}`)
	results, err := f.Client.SubmitBatch(t.Context(), []job.Request{fleet.Request("acme", "finished"), changed})
	if err != nil {
		t.Fatal(err)
	}
	if again := results[0]; again.Status != http.StatusOK || again.Job.ID != finished.ID || again.Job.State != job.Completed || again.Job.SupplierID != finished.SupplierID {
		t.Errorf("the replay got %d %+v", again.Status, again.Job)
	}
	if results[1].Status != http.StatusUnprocessableEntity {
		t.Errorf("other content under the pruned key got %d", results[1].Status)
	}
	f.Await(f.Submit("acme", "later").ID, job.Completed)
	if totals := acme.Totals(); totals.Requests != 2 {
		t.Errorf("the supplier has %+v", totals)
	}
}
