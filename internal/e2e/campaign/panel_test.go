package campaign

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/producer/client"
)

const (
	batchSize      = 200
	batchesAtOnce  = 4
	singlesEvery   = 20 * time.Millisecond
	clientPatience = 2 * time.Minute
)

// panel submits orders until each is accepted, and remembers what it was told. It always sends a trickle of single jobs.
type panel struct {
	t      *testing.T
	seed   uint64
	client *client.Client

	keys    atomic.Int64 // handed out so far
	owed    atomic.Int64 // jobs to submit in batches
	closed  atomic.Bool
	running sync.WaitGroup

	mu        sync.Mutex
	accepted  map[int]job.ID // by key
	cancelled map[int]bool   // the API confirmed it
}

func openPanel(t *testing.T, seed uint64, url, token string) *panel {
	api, err := client.New(client.Config{URL: url, Token: token, RetryFor: -1})
	check(t, err)
	p := &panel{t: t, seed: seed, client: api, accepted: map[int]job.ID{}, cancelled: map[int]bool{}}
	t.Cleanup(p.close)
	p.running.Go(func() {
		for ; !p.closed.Load(); time.Sleep(singlesEvery) {
			p.submit(1)
		}
	})
	for range batchesAtOnce {
		p.running.Go(p.submitOwed)
	}
	return p
}

// close returns once every call has its verdict.
func (p *panel) close() {
	p.closed.Store(true)
	p.running.Wait()
}

func (p *panel) submitOwed() {
	for p.t.Context().Err() == nil {
		if owed := p.owed.Load(); owed > 0 && p.owed.CompareAndSwap(owed, owed-batchSize) {
			p.submit(batchSize)
		} else if owed <= 0 && p.closed.Load() {
			return
		} else {
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// submit sends new orders. Now and then it is impatient, and sends them twice at once.
func (p *panel) submit(count int) {
	first, requests := int(p.keys.Add(int64(count)))-count, make([]job.Request, count)
	var cancels []int
	for i := range requests {
		o := orderOf(p.seed, first+i)
		if requests[i] = o.Request; o.scheduled {
			requests[i].RunAt = time.Now().Add(2 * time.Second)
		}
		if o.cancels {
			cancels = append(cancels, first+i)
		}
	}
	if rand.N(10) == 0 {
		p.running.Go(func() { p.deliver(first, requests) })
	}
	p.deliver(first, requests)
	for _, key := range cancels {
		p.running.Go(func() { p.cancel(key) })
	}
}

func (p *panel) deliver(first int, requests []job.Request) {
	p.insist(func() error {
		if len(requests) == 1 {
			submitted, err := p.client.Submit(p.t.Context(), requests[0])
			if err == nil {
				p.note(first, submitted.ID)
			}
			return err
		}
		results, err := p.client.SubmitBatch(p.t.Context(), requests)
		for i, result := range results {
			if result.Job != nil {
				p.note(first+i, result.Job.ID)
			} else if err == nil {
				err = result.Error
			}
		}
		return err
	})
}

func (p *panel) note(key int, id job.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if earlier, known := p.accepted[key]; known && earlier != id {
		p.t.Errorf("key %d was accepted as job %s and as job %s", key, earlier, id)
	}
	p.accepted[key] = id
}

func (p *panel) cancel(key int) {
	p.mu.Lock()
	id := p.accepted[key]
	p.mu.Unlock()
	p.insist(func() error {
		_, err := p.client.Act(p.t.Context(), id, job.Cancel, job.Action{})
		if errors.Is(err, job.Conflict) {
			return nil
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.cancelled[key] = err == nil
		return err
	})
}

// insist repeats a call until it has a verdict. Its pauses are shorter than the client's own, to keep the load up.
func (p *panel) insist(call func() error) {
	for deadline := time.Now().Add(clientPatience); p.t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
		if err := call(); err == nil {
			return
		} else if !errors.Is(err, job.Unavailable) || time.Now().After(deadline) {
			p.t.Errorf("the panel gave up: %v", err)
			return
		}
	}
}
