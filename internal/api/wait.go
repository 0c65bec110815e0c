package api

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
)

// MaxWait is the longest that `Prefer: wait` holds an answer back.
const MaxWait = time.Minute

const (
	maxWaiters = 2000
	pollPause  = 25 * time.Millisecond
)

var waitPreference = regexp.MustCompile(`(?i)(?:^|,)\s*wait\s*=\s*"?(\d+)"?\s*(?:$|[,;])`)

// preferredWait ignores what it does not understand, as RFC 7240 asks.
func preferredWait(header http.Header) time.Duration {
	for _, value := range header["Prefer"] {
		if match := waitPreference.FindStringSubmatch(value); match != nil {
			seconds, _ := strconv.ParseUint(match[1], 10, 16) // the largest, if past it
			return min(time.Duration(seconds)*time.Second, MaxWait)
		}
	}
	return 0
}

// waiters holds the calls that wait for jobs to arrive. One poll serves them all, and runs only while there are any.
type waiters struct {
	ledger *dedupe.Ledger
	ended  context.Context
	end    context.CancelFunc

	mu      sync.Mutex
	jobs    map[chan struct{}]job.ID // each channel is closed when its job is no longer in transit
	polling bool
}

func newWaiters(ledger *dedupe.Ledger) *waiters {
	ended, end := context.WithCancel(context.Background())
	return &waiters{ledger: ledger, ended: ended, end: end, jobs: map[chan struct{}]job.ID{}}
}

// wait returns when the job, which the caller may see, has arrived or the wait is over. If too many wait, that is at once.
func (w *waiters) wait(ctx context.Context, id job.ID, limit time.Duration) {
	arrived := make(chan struct{})
	w.mu.Lock()
	if len(w.jobs) == maxWaiters {
		w.mu.Unlock()
		return
	}
	if w.jobs[arrived] = id; !w.polling {
		w.polling = true
		go w.poll()
	}
	w.mu.Unlock()
	select {
	case <-arrived:
	case <-time.After(limit):
	case <-ctx.Done():
	case <-w.ended.Done():
	}
	w.mu.Lock()
	delete(w.jobs, arrived)
	w.mu.Unlock()
}

var arrivedStates = slices.DeleteFunc(slices.Clone(job.States), job.State.InTransit)

// poll rests four times as long as it works, so that many waiters take a bounded part of the database.
func (w *waiters) poll() {
	for pause := pollPause; ; {
		time.Sleep(pause)
		w.mu.Lock()
		ids := slices.Collect(maps.Values(w.jobs))
		w.polling = len(ids) > 0
		w.mu.Unlock()
		if len(ids) == 0 {
			return
		}
		began := time.Now()
		for some := range slices.Chunk(ids, job.MaxBatch) {
			page, err := w.ledger.List(w.ended, dedupe.Scope{AllTenants: true}, job.Filter{IDs: some, States: arrivedStates})
			if err != nil {
				slog.Debug("cannot poll for waiting calls", "error", err)
			}
			w.wake(page.Jobs)
		}
		pause = pollPause + min(4*time.Since(began), time.Second)
	}
}

func (w *waiters) wake(jobs []job.Job) {
	ids := make(map[job.ID]bool, len(jobs))
	for i := range jobs {
		ids[jobs[i].ID] = true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for arrived, id := range w.jobs {
		if ids[id] {
			close(arrived)
			delete(w.jobs, arrived)
		}
	}
}
