package fleet

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/testenv"
)

// Request is a job whose payload names its key.
func Request(supplier, key string) job.Request {
	return job.Request{Supplier: supplier, IdempotencyKey: key, Payload: fmt.Appendf(nil, `{"order":%q}`, key)}
}

// Requests returns count requests, with the keys prefix-0, prefix-1 and so on.
func Requests(supplier, prefix string, count int) []job.Request {
	requests := make([]job.Request, count)
	for i := range requests {
		requests[i] = Request(supplier, fmt.Sprintf("%s-%d", prefix, i))
	}
	return requests
}

// Submit submits Request(supplier, key).
func (f *Fleet) Submit(supplier, key string) job.Job {
	f.t.Helper()
	submitted, err := f.Client.Submit(f.t.Context(), Request(supplier, key))
	f.check(err)
	return submitted
}

// SubmitAll submits requests, none of which may be refused.
func (f *Fleet) SubmitAll(requests ...job.Request) []job.Job {
	f.t.Helper()
	results, err := f.Client.SubmitBatch(f.t.Context(), requests)
	f.check(err)
	jobs := make([]job.Job, len(results))
	for i, result := range results {
		if result.Job == nil {
			f.t.Fatalf("%s was refused: %v", requests[i].IdempotencyKey, result.Error)
		}
		jobs[i] = *result.Job
	}
	return jobs
}

// Get reads a job.
func (f *Fleet) Get(id job.ID) job.Job {
	f.t.Helper()
	current, err := f.Client.Get(f.t.Context(), id)
	f.check(err)
	return current
}

// History reads a job's history.
func (f *Fleet) History(id job.ID) job.History {
	f.t.Helper()
	history, err := f.Client.History(f.t.Context(), id)
	f.check(err)
	return history
}

// Jobs returns Tenant's jobs in any of the states, or all of them.
func (f *Fleet) Jobs(states ...job.State) []job.Job {
	f.t.Helper()
	var jobs []job.Job
	for listed, err := range f.Client.All(f.t.Context(), job.Filter{States: states, Limit: job.MaxBatch}) {
		f.check(err)
		jobs = append(jobs, listed)
	}
	return jobs
}

// Await waits until a job is in one of the states.
func (f *Fleet) Await(id job.ID, states ...job.State) job.Job {
	f.t.Helper()
	return f.AwaitJob(id, fmt.Sprint(states), func(j job.Job) bool { return slices.Contains(states, j.State) })
}

// AwaitJob waits until a job meets a condition.
func (f *Fleet) AwaitJob(id job.ID, what string, cond func(job.Job) bool) (current job.Job) {
	f.t.Helper()
	defer func() {
		if f.t.Failed() {
			f.t.Logf("job %s was last %s after %d attempts: %s", id, current.State, current.Attempts, current.Reason)
		}
	}()
	testenv.Eventually(f.t, fmt.Sprintf("job %s: %s", id, what), func() bool {
		current = f.Get(id)
		return cond(current)
	})
	return current
}

// AwaitAll waits until each of Tenant's jobs is in one of the states, and returns them all.
func (f *Fleet) AwaitAll(states ...job.State) []job.Job {
	f.t.Helper()
	others := slices.DeleteFunc(slices.Clone(job.States), func(state job.State) bool { return slices.Contains(states, state) })
	var stragglers job.Page
	defer func() {
		for _, j := range stragglers.Jobs {
			f.t.Logf("job %s is still %s after %d attempts: %s", j.IdempotencyKey, j.State, j.Attempts, j.Reason)
		}
	}()
	testenv.Eventually(f.t, fmt.Sprintf("every job to be one of %v", states), func() bool {
		time.Sleep(50 * time.Millisecond) // This query is too dear to repeat at once.
		var err error
		stragglers, err = f.Client.List(f.t.Context(), job.Filter{States: others, Limit: 3})
		f.check(err)
		return len(stragglers.Jobs) == 0
	})
	return f.Jobs()
}

// Response is an HTTP answer, read to its end.
type Response struct {
	Status int
	Header http.Header
	Body   string
}

// Call makes one HTTP request and follows no redirect. Headers come as name, value, name, value.
// It may run in any goroutine: an error fails the test and gives the status 0.
func (f *Fleet) Call(method, url, body string, headers ...string) Response {
	f.t.Helper()
	request, err := http.NewRequestWithContext(f.t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		f.t.Error(err)
		return Response{}
	}
	for header := range slices.Chunk(headers, 2) {
		request.Header.Add(header[0], header[1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		f.t.Error(err)
		return Response{}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		f.t.Error(err)
	}
	return Response{response.StatusCode, response.Header, string(text)}
}
