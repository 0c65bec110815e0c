package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/producer/client"
)

// These tests give the answers that a healthy API never does. Those against the real one are in internal/e2e/panel.

var order = job.Request{IdempotencyKey: "order-1", Supplier: "acme", Payload: []byte(`{"sku":"A1"}`)}

func connect(t *testing.T, retryFor time.Duration, handler http.HandlerFunc) *client.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	api, err := client.New(client.Config{URL: server.URL, Token: "token", RetryFor: retryFor})
	if err != nil {
		t.Fatal(err)
	}
	return api
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func refuse(code job.Code) http.HandlerFunc {
	problem := code.Errorf("refused")
	body, _ := json.Marshal(problem)
	return answer(problem.Status, string(body))
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestOnlyOncewardsOwnVerdictIsARefusal(t *testing.T) {
	type tries = []http.HandlerFunc
	stored := answer(200, `{"id":"01000000-0000-0000-0000-000000000000"}`)
	for name, test := range map[string]struct {
		tries tries
		want  error
	}{
		"stored at last":             {tries{hangUp, answer(502, "<html>"), refuse(job.Unavailable), stored}, nil},
		"key reused":                 {tries{refuse(job.KeyReused)}, job.KeyReused},
		"bad token":                  {tries{refuse(job.Unauthorized)}, job.Unauthorized},
		"bad token after a lost try": {tries{hangUp, refuse(job.Unauthorized)}, job.Unavailable},
		"a proxy's 400":              {tries{answer(400, "Bad Request")}, job.Unavailable},
		"a login page":               {tries{answer(200, "<html>")}, job.Unavailable},
		"another API":                {tries{answer(200, `{"ok":true}`)}, job.Unavailable},
		"a redirect":                 {tries{answer(302, "")}, job.Unavailable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int64
			want, _ := client.Marshal(order)
			_, err := connect(t, time.Minute, func(w http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); !slices.Equal(body, want) {
					t.Errorf("sent %s", body)
				}
				test.tries[min(int(calls.Add(1)), len(test.tries))-1](w, r)
			}).Submit(t.Context(), order)
			if !errors.Is(err, test.want) || int(calls.Load()) != len(test.tries) {
				t.Errorf("after %d tries: %v", calls.Load(), err)
			}
			if _, refused := errors.AsType[*job.Error](err); refused && errors.Is(test.want, job.Unavailable) {
				t.Errorf("an unknown outcome passes for a refusal: %v", err)
			}
		})
	}
}

func TestRetriesAreBounded(t *testing.T) {
	_, err := connect(t, 200*time.Millisecond, refuse(job.Unavailable)).Submit(t.Context(), order)
	if _, unknown := errors.AsType[*client.UnknownError](err); !unknown {
		t.Errorf("out of time: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, err = connect(t, time.Hour, func(w http.ResponseWriter, r *http.Request) { cancel(); hangUp(w, r) }).Submit(ctx, order)
	if !errors.Is(err, job.Unavailable) || !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}

func TestARequestThatCannotArriveIntactIsNotSent(t *testing.T) {
	api := connect(t, 0, func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") })
	for _, request := range []job.Request{
		{Supplier: "acme", Payload: order.Payload},
		{IdempotencyKey: "order-\xff", Supplier: "acme", Payload: order.Payload},
		{IdempotencyKey: "order-1", Supplier: "acme", Payload: []byte(`{"sku":`)},
	} {
		if _, err := api.Submit(t.Context(), request); !errors.Is(err, job.Invalid) {
			t.Errorf("%+v: %v", request, err)
		}
	}
}

func TestABatchRepeatsOnlyTheJobsWithoutAVerdict(t *testing.T) {
	sent := make(chan string, 10)
	api := connect(t, time.Minute, func(w http.ResponseWriter, r *http.Request) {
		var batch job.Batch
		_ = json.NewDecoder(r.Body).Decode(&batch)
		sent <- fmt.Sprint(len(batch.Jobs), batch.Jobs[0].IdempotencyKey)
		if len(batch.Jobs) == 1 {
			refuse(job.Forbidden)(w, r)
			return
		}
		_ = json.NewEncoder(w).Encode(job.BatchResults{Results: []job.Result{
			{Status: 202, Job: &job.Job{}}, job.Unavailable.Errorf("busy").Result(), job.KeyReused.Errorf("other content").Result(),
		}})
	})
	requests := []job.Request{order, order, order}
	requests[1].IdempotencyKey, requests[2].IdempotencyKey = "order-2", "order-3"
	results, err := api.SubmitBatch(t.Context(), requests)
	var tally client.Tally
	for _, result := range results {
		tally.Add(result)
	}
	if !errors.Is(err, job.Unavailable) || !errors.Is(results[1].Error, job.Unavailable) || tally != (client.Tally{New: 1, Refused: 1}) {
		t.Errorf("%v, %v", tally, err)
	}
	if first, second := <-sent, <-sent; first != "3order-1" || second != "1order-2" {
		t.Errorf("sent %s, then %s", first, second)
	}
}

func TestNewRefusesWhatCannotWorkWithoutQuotingIt(t *testing.T) {
	for _, config := range []client.Config{
		{URL: "localhost:8080", Token: "secret"}, {URL: "https://user:secret@host", Token: "t"}, {URL: "https://host"}, {URL: "https://host", Token: "secret\nx"},
	} {
		if _, err := client.New(config); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: %v", config, err)
		}
	}
}

func TestLinksNeitherPgxNorNATS(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", ".").Output()
	if text := string(deps); err != nil || !strings.Contains(text, "net/http") || strings.Contains(text, "jackc/") || strings.Contains(text, "nats-io/") {
		t.Errorf("%v\n%s", err, deps)
	}
}
