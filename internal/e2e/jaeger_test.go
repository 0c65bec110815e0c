//go:build external

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/story"
	"github.com/onceward/onceward/internal/stream"
	"github.com/onceward/onceward/internal/testenv"
)

// jaeger is a real Jaeger v2 on loopback, with the settings that Compose gives it.
type jaeger struct {
	t                 *testing.T
	http, grpc, query string
}

func startJaeger(t *testing.T) jaeger {
	j := jaeger{t, testenv.FreeAddr(t), testenv.FreeAddr(t), testenv.FreeAddr(t)}
	cmd := exec.Command("jaeger", "--config", "../../deploy/compose/jaeger.yaml")
	cmd.Env = []string{"OTLP_HTTP_ADDRESS=" + j.http, "OTLP_GRPC_ADDRESS=" + j.grpc, "QUERY_HTTP_ADDRESS=" + j.query, "QUERY_GRPC_ADDRESS=127.0.0.1:0"}
	startOutsideServer(t, cmd, j.http, j.grpc, j.query)
	return j
}

// trace starts an API that exports over HTTP and a worker that exports over gRPC.
func (j jaeger) trace(f *fleet.Fleet, ratio string) {
	f.Env = []string{"OTEL_BSP_SCHEDULE_DELAY=50", "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=" + ratio}
	f.API("OTEL_EXPORTER_OTLP_ENDPOINT=http://" + j.http)
	f.Worker("OTEL_EXPORTER_OTLP_ENDPOINT=http://"+j.grpc, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
}

type jaegerTrace struct {
	TraceID string `json:"traceID"`
	Spans   []struct {
		Name       string `json:"operationName"`
		SpanID     string `json:"spanID"`
		ProcessID  string `json:"processID"`
		References []struct {
			SpanID string `json:"spanID"`
		} `json:"references"`
	} `json:"spans"`
}

// search finds the traces in which one span has all the tags.
func (j jaeger) search(tags map[string]string) []jaegerTrace {
	encoded, _ := json.Marshal(tags)
	answer, err := http.Get("http://" + j.query + "/api/traces?" + url.Values{"service": {"onceward"}, "tags": {string(encoded)}, "limit": {"1000"}}.Encode())
	if err != nil {
		j.t.Fatal(err)
	}
	defer answer.Body.Close()
	var found struct {
		Data []jaegerTrace `json:"data"`
	}
	if err := json.NewDecoder(answer.Body).Decode(&found); err != nil || answer.StatusCode != http.StatusOK {
		j.t.Fatalf("Jaeger answered %s: %v", answer.Status, err)
	}
	return found.Data
}

// await waits until a search finds the job's trace.
func (j jaeger) await(of job.Job, tags map[string]string) {
	j.t.Helper()
	testenv.Eventually(j.t, fmt.Sprint("Jaeger to find ", tags), func() bool {
		return slices.ContainsFunc(j.search(tags), func(trace jaegerTrace) bool { return trace.TraceID == of.TraceID })
	})
}

func startTracedFleet(t *testing.T, ratio string) (*fleet.Fleet, jaeger) {
	supplier := func(dedupesFor time.Duration, first ...fakesupplier.Behaviour) string {
		return fleet.NewSupplier(t, fakesupplier.Options{DedupesFor: dedupesFor, Behave: fakesupplier.Script(first...)}).URL
	}
	f := fleet.New(t, fmt.Sprintf(`
suppliers:
  acme: {send: {url: "%s/orders", id: order.id}}
  deduping: {send: {url: "%s/orders", id: order.id}, dedupes_for: 1h, retry: {first: 10ms}}
  silent: {send: {url: "%s/orders", id: order.id}, timeout: 5s}
  reporting:
    send: {url: "%s/orders", id: order.id}
    lookup: {url: "%[4]s/orders/by-reference/{dispatch_id}", id: order.id}
    status: {field: order.status, map: {completed: [done]}}
    webhook: {scheme: github, secret: hook-secret, dispatch_id: reference, status: status}
sources:
  repo: {tenant: shop, scheme: github, secret: hook-secret, jobs: {publish: {supplier: acme, business_key: "release:{release.id}", payload: release}}}`,
		supplier(0), supplier(time.Hour, fakesupplier.ActThenHangUp), supplier(0, fakesupplier.HangUp), supplier(0, fakesupplier.ActThenHangUp)))
	j := startJaeger(t)
	j.trace(f, ratio)
	return f, j
}

// sendEachDuplicate returns, for each cause, a job that has met it once.
func sendEachDuplicate(t *testing.T, f *fleet.Fleet) map[job.Cause]job.Job {
	met := map[job.Cause]job.Job{job.SupplierResend: f.Submit("deduping", "resent")}
	silent, reported := f.Submit("silent", "resumed"), f.Submit("reporting", "reported")

	f.Submit("acme", "retried")
	met[job.ClientRetry] = f.Submit("acme", "retried")

	twin := func(key, businessKey string) job.Job {
		return f.SubmitAll(job.Request{Supplier: "acme", IdempotencyKey: key, BusinessKey: businessKey, Payload: []byte(`{"sku":"A1"}`)})[0]
	}
	twin("business-1", "order-7")
	met[job.SameBusinessKey] = twin("business-2", "order-7")
	twin("alike-1", "")
	met[job.Lookalike] = twin("alike-2", "")

	for range 2 {
		deliverSigned(t, f, "/v1/events/repo", "hook-secret", "delivery-1", `{"release":{"id":1}}`)
		deliverSigned(t, f, "/v1/webhooks/reporting", "hook-secret", "delivery-2", fmt.Sprintf(`{"reference":"%s","status":"done"}`, f.Await(reported.ID, job.Accepted, job.Completed).DispatchID))
	}
	jobs := f.Jobs()
	met[job.EventRedelivery] = jobs[slices.IndexFunc(jobs, func(j job.Job) bool { return j.SourceEventID != "" })]
	met[job.WebhookRedelivery] = reported

	redelivered := f.Await(f.Submit("acme", "redelivered").ID, job.Completed)
	broker, err := stream.Connect(stream.Config{URL: f.NATSURL})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	testenv.Eventually(t, "the broker", func() bool {
		return broker.Publish(stream.Queue{Supplier: "acme"}, redelivered.CreatedAt, []job.ID{redelivered.ID}) == nil
	})
	met[job.QueueRedelivery] = redelivered

	testenv.Eventually(t, "the lease to end", func() bool {
		finding := job.Action{Outcome: job.ResolvedNotPlaced, Reason: "not on the statement", Version: f.Await(silent.ID, job.OutcomeUnknown).Version}
		_, err := f.Client.Act(t.Context(), silent.ID, job.Resolve, finding)
		return err == nil
	})
	f.MustRun("jobs", "resume", silent.ID.String(), "--reason", "send it again")
	met[job.OperatorResend] = silent
	return met
}

func TestExternalEachDuplicateIsInHistoryExplainAndJaeger(t *testing.T) {
	t.Parallel()
	for _, ratio := range []string{"1", "0.01"} {
		t.Run(ratio, func(t *testing.T) {
			t.Parallel()
			f, jaeger := startTracedFleet(t, ratio)
			const ordinary = 100
			f.SubmitAll(fleet.Requests("acme", "ordinary", ordinary)...)
			met := sendEachDuplicate(t, f)
			f.AwaitAll(job.Completed)
			for _, cause := range job.Causes {
				j, found := met[cause], job.Duplicate{}
				testenv.Eventually(t, string(cause)+" in the history", func() bool {
					return slices.ContainsFunc(f.History(j.ID).Duplicates, func(d job.Duplicate) bool { found = d; return d.Cause == cause })
				})
				if found.Count != 1 && cause != job.QueueRedelivery { // a slow machine makes the broker add its own
					t.Errorf("%s is counted %d times", cause, found.Count)
				}
				told := strings.Join(strings.Fields(f.MustRun("explain", j.DispatchID.String())), " ")
				if !strings.Contains(told, string(cause)) || !strings.Contains(told, story.Duplicate(found).Fix) {
					t.Errorf("explain does not tell of %s: %s", cause, told)
				}
				jaeger.await(j, map[string]string{"onceward.duplicate": "true"})
				jaeger.await(j, map[string]string{"onceward.job.id": j.ID.String()})
				jaeger.await(j, map[string]string{"onceward.dispatch.id": j.DispatchID.String(), "onceward.duplicate.cause": string(cause)})
			}
			jaeger.await(met[job.OperatorResend], map[string]string{"onceward.outcome_unknown": "true"})
			if traced := len(jaeger.search(map[string]string{"onceward.supplier": "acme"})); (traced >= ordinary) != (ratio == "1") {
				t.Errorf("%d jobs were traced", traced)
			}
		})
	}
}

func TestExternalJobContinuesThePanelsTrace(t *testing.T) {
	t.Parallel()
	const traceID, panelSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	f, jaeger := startTracedFleet(t, "0") // the panel's choice counts
	f.Call(http.MethodPost, f.URL+"/v1/jobs", `{"supplier":"reporting","payload":{}}`,
		"Authorization", "Bearer "+f.Token, "Idempotency-Key", "order-1", "traceparent", "00-"+traceID+"-"+panelSpan+"-01")
	j := f.AwaitAll(job.Accepted)[0]
	deliverSigned(t, f, "/v1/webhooks/reporting", "hook-secret", "delivery-1", fmt.Sprintf(`{"reference":"%s","status":"packing"}`, j.DispatchID))
	if _, err := f.Client.Act(t.Context(), j.ID, job.Resolve, job.Action{Outcome: job.ResolvedCompleted, Reason: "delivered", Version: f.Get(j.ID).Version}); err != nil {
		t.Fatal(err)
	}

	ids, parents, processes := map[string]string{}, map[string]string{}, map[string]string{}
	stages := []string{"accept", "publish", "claim", "attempt", "looked_up", "webhook", "resolve"}
	defer func() { t.Log("spans and their parents:", parents) }()
	testenv.Eventually(t, "a span of every stage", func() bool {
		for _, trace := range jaeger.search(map[string]string{"onceward.job.id": j.ID.String()}) {
			if trace.TraceID != traceID || j.TraceID != traceID {
				t.Fatalf("the job names trace %s, and has spans in %s", j.TraceID, trace.TraceID)
			}
			for _, span := range trace.Spans {
				ids[span.Name], parents[span.Name], processes[span.Name] = span.SpanID, span.References[0].SpanID, span.ProcessID
			}
		}
		return !slices.ContainsFunc(stages, func(stage string) bool { return ids[stage] == "" })
	})
	if parents["accept"] != panelSpan || slices.ContainsFunc(stages[1:], func(stage string) bool { return parents[stage] != ids["accept"] }) {
		t.Errorf("want accept (%s) below the panel's span, and the others below it", ids["accept"])
	}
	if processes["accept"] == processes["attempt"] {
		t.Error("Jaeger cannot tell the API from the worker")
	}
}
