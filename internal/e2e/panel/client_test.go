package panel_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/producer/client"
)

func TestTheClientMakesOneJobThroughLostAnswers(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	url := s.proxy(dropAnswer, delayAnswer, cutAnswer, badGateway)
	api, err := client.New(client.Config{URL: url, Token: s.Token, Timeout: 2 * time.Second, RetryFor: time.Minute})
	check(t, err)
	request := fleet.Request("demo", ` "clé" & 1042 `)
	stored, err := api.Submit(t.Context(), request)
	check(t, err)
	if placed, err := api.Wait(t.Context(), stored.ID); err != nil || placed.State != job.Completed || placed.IdempotencyKey != request.IdempotencyKey {
		t.Errorf("%+v, %v", placed, err)
	}
	s.wantOrders(1)

	request.Payload = []byte(`{"other":1}`)
	_, reused := s.Client.Submit(t.Context(), request)
	_, invalid := s.Client.Submit(t.Context(), fleet.Request("nobody", "a"))
	_, missing := s.Client.Get(t.Context(), job.ID{1})
	_, conflict := s.Client.Act(t.Context(), stored.ID, job.Cancel, job.Action{})
	_, forbidden := s.Client.Suppliers(t.Context())
	_, stranger := s.NewClient(s.URL, "wrong").Submit(t.Context(), request)
	for code, err := range map[job.Code]error{
		job.KeyReused: reused, job.Invalid: invalid, job.NotFound: missing, job.Conflict: conflict, job.Forbidden: forbidden, job.Unauthorized: stranger,
	} {
		if !errors.Is(err, code) {
			t.Errorf("want %s, got %v", code, err)
		}
	}
}

func TestABatchGivesEachJobItsVerdictThroughLostAnswers(t *testing.T) {
	t.Parallel()
	s := idleShop(t, "")
	requests := fleet.Requests("demo", "order", 2*job.MaxBatch+10)
	requests[5].Supplier = "nobody"
	requests[1500].Payload = []byte(`{"a":1,"a":2}`)
	for revision, i := range []int{999, 1000, 2000} { // in three calls, which must arrive in order
		requests[i].BusinessKey, requests[i].Revision = "record", revision+1
	}
	results, err := s.NewClient(s.proxy(dropAnswer, badGateway, cutAnswer), s.Token).SubmitBatch(t.Context(), requests)
	check(t, err)
	var keys []string
	for i, result := range results {
		if bad := i == 5 || i == 1500; bad != (result.Error != nil) || !bad && result.Job.IdempotencyKey != requests[i].IdempotencyKey {
			t.Errorf("job %d: %d %v", i, result.Status, result.Error)
		}
		keys = append(keys, fmt.Sprint("order-", i))
	}
	found, err := s.Client.Status(t.Context(), []job.ID{results[0].Job.ID, {1}}, keys)
	if want := len(requests) - 2; err != nil || len(found) != want || len(s.Jobs()) != want {
		t.Errorf("found %d of %d jobs, want %d: %v", len(found), len(s.Jobs()), want, err)
	}
	if slices.ContainsFunc(found, func(j job.Job) bool { return j.IdempotencyKey == "order-5" }) {
		t.Error("a refused job is stored")
	}
}
