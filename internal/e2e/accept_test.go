package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
)

// postAtOnce submits count bodies at the same moment, in turn to each API.
func postAtOnce(f *fleet.Fleet, apis []*fleet.Process, count int, request func(i int) (key, body string)) []fleet.Response {
	responses, start := make([]fleet.Response, count), make(chan struct{})
	var calls sync.WaitGroup
	for i := range responses {
		calls.Go(func() {
			key, body := request(i)
			<-start
			responses[i] = f.Call(http.MethodPost, apis[i%len(apis)].URL+"/v1/jobs", body,
				"Authorization", "Bearer "+f.Token, "Idempotency-Key", key, "Content-Type", "application/json")
		})
	}
	close(start)
	calls.Wait()
	return responses
}

func TestSimultaneousCopiesMakeOneJob(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.New(t, acme.Config())
	apis := []*fleet.Process{f.API(), f.API()}
	f.Worker()

	const rounds = 5
	for round := range rounds {
		statuses, ids := map[int]int{}, map[job.ID]bool{}
		for _, response := range postAtOnce(f, apis, 64, func(int) (string, string) {
			return fmt.Sprint("order-", round), `{"supplier": "acme", "payload": {"sku": "A1"}}`
		}) {
			var answered job.Job
			if err := json.Unmarshal([]byte(response.Body), &answered); err != nil {
				t.Fatal(err)
			}
			statuses[response.Status]++
			ids[answered.ID] = true
		}
		if statuses[http.StatusAccepted] != 1 || statuses[http.StatusOK] != 63 || len(ids) != 1 {
			t.Fatalf("64 copies got the statuses %v and %d job IDs", statuses, len(ids))
		}
	}
	jobs := f.AwaitAll(job.Completed)
	acme.Audit(jobs...)
	if requests := acme.Totals().Requests; len(jobs) != rounds || requests != rounds {
		t.Errorf("%d keys made %d jobs and %d requests", rounds, len(jobs), requests)
	}
}

func TestBadItemFailsNoNeighbour(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.New(t, acme.Config())
	api := f.API()
	f.Worker()
	f.Submit("acme", "taken")

	items := []struct {
		key, fields string
		status      int
	}{
		{"plain-%d", `"supplier": "acme", "payload": {}`, 202},
		{"taken", `"supplier": "acme", "payload": {"other": "content"}`, 422},
		{"nul-payload-%d", `"supplier": "acme", "payload": {"note": "a\u0000b", "huge": 1e999}`, 202},
		{"nul-label-%d", `"supplier": "acme", "payload": {}, "metadata": {"note": "a\u0000b"}`, 400},
		{"stranger-%d", `"supplier": "nobody", "payload": {}`, 400},
		{"no-object-%d", `"supplier": "acme", "payload": [1]`, 400},
		{"unknown-field-%d", `"supplier": "acme", "payload": {}, "colour": "red"`, 400},
		{"huge-revision-%d", `"supplier": "acme", "payload": {}, "business_key": "b", "revision": 99999999999`, 400},
	}
	keyOf := func(i int) string {
		if item := items[i%len(items)]; item.status != 422 {
			return fmt.Sprintf(item.key, i)
		}
		return "taken"
	}
	const singles = 64
	for i, response := range postAtOnce(f, []*fleet.Process{api}, singles, func(i int) (string, string) {
		return keyOf(i), "{" + items[i%len(items)].fields + "}"
	}) {
		if want := items[i%len(items)].status; response.Status != want {
			t.Errorf("%s: status %d, want %d: %s", keyOf(i), response.Status, want, response.Body)
		}
	}

	var batch []json.RawMessage
	for i, item := range items {
		batch = append(batch, fmt.Appendf(nil, `{"idempotency_key": %q, %s}`, keyOf(singles+i), item.fields))
	}
	body, _ := json.Marshal(map[string][]json.RawMessage{"jobs": batch})
	response := f.Call(http.MethodPost, f.URL+"/v1/jobs/batch", string(body), "Authorization", "Bearer "+f.Token, "Content-Type", "application/json")
	var answer job.BatchResults
	if err := json.Unmarshal([]byte(response.Body), &answer); err != nil || len(answer.Results) != len(items) {
		t.Fatalf("the batch got %d %s", response.Status, response.Body)
	}
	for i, result := range answer.Results {
		if result.Status != items[i].status {
			t.Errorf("batch item %s: status %d, want %d", keyOf(singles+i), result.Status, items[i].status)
		}
	}

	jobs := f.AwaitAll(job.Completed)
	acme.Audit(jobs...)
	if want := 1 + 2*(singles/len(items)+1); len(jobs) != want {
		t.Errorf("%d jobs, want %d", len(jobs), want)
	}
}
