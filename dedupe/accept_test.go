package dedupe

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/testenv"
)

func TestAcceptAnswersEachKeyOfABatch(t *testing.T) {
	b := newBench(t, job.Policy{})
	otherTenant := func(s *Submission) { s.Tenant = "other" }
	unstorable := func(s *Submission) { s.Request.Metadata = map[string]string{"note": "\x00"} }
	batch := []*Submission{
		order("a", `{"n":1}`), order("a", `{"n":1}`), order("a", `{"n":2}`), order("b", `{"n":1}`),
		order("a", `{"n":2}`, otherTenant), order("c", `{}`, unstorable),
	}
	ids := b.accept(batch...)
	for i, want := range []string{"new", "repeat", "key_reused", "new", "new", "invalid"} {
		got := map[bool]string{true: "new", false: "repeat"}[batch[i].New]
		if batch[i].Err != nil {
			got = string(batch[i].Err.Code)
		}
		equal(t, fmt.Sprint("result ", i), got, want)
	}
	equal(t, "the repeat's job", ids[1], ids[0])
	equal(t, "duplicates", fmt.Sprint(b.duplicates(ids[0])), "map[client_retry:1 lookalike:1]")
	if _, err := b.Get(t.Context(), shop, ids[4]); !errors.Is(err, job.NotFound) {
		t.Errorf("reading another tenant's job gave %v", err)
	}
}

func TestProcessesRacingOverKeysInAnyOrderMakeOneJobEach(t *testing.T) {
	const keys, processes = 200, 4
	first := newBench(t, job.Policy{})
	var created atomic.Int64
	var racers sync.WaitGroup
	for seed := range uint64(processes) {
		b := openBench(t, first.url, job.Policy{})
		var batch []*Submission
		for _, n := range rand.New(rand.NewPCG(seed, 0)).Perm(keys) {
			if n%2 == 0 {
				batch = append(batch, order(fmt.Sprint(n), `{}`))
			} else {
				batch = append(batch, order(fmt.Sprint(seed, "-", n), `{}`, revision(fmt.Sprint(n), 1)))
			}
		}
		racers.Go(func() {
			equal(t, "the error", b.Accept(t.Context(), batch), nil)
			for _, s := range batch {
				if equal(t, "the refusal", s.Err, nil); s.New {
					created.Add(1)
				}
			}
		})
	}
	racers.Wait()
	overview := must(first.Overview(t.Context(), shop))(t)
	equal(t, "jobs answered as new", created.Load(), keys)
	equal(t, "queued jobs", overview.Jobs[job.Queued], keys)
	equal(t, "client retries", overview.Duplicates[job.ClientRetry], keys/2*(processes-1))
	equal(t, "repeated business keys", overview.Duplicates[job.SameBusinessKey], keys/2*(processes-1))
}

func TestAKeyThatMetABusinessKeyStandsForThatJob(t *testing.T) {
	b := newBench(t, job.Policy{})
	ids := b.accept(order("a", `{}`, revision("r", 1)), order("b", `{}`, revision("r", 1)))
	equal(t, "the second key's job", ids[1], ids[0])
	reused := order("b", `{"other":1}`)
	b.accept(reused)
	equal(t, "reusing the second key", errors.Is(reused.Err, job.KeyReused), true)
	page := must(b.List(t.Context(), shop, job.Filter{IdempotencyKeys: []string{"b"}}))(t)
	equal(t, "the job listed under it", page.Jobs[0].ID, ids[0])
}

func TestARefusalDoesNotDisownAnAcceptedJob(t *testing.T) {
	b := newBench(t, job.Policy{})
	refused := func(s *Submission) { s.Refusal = job.Invalid.Errorf("unknown supplier") }
	id := b.accept(order("a", `{}`))[0]
	ids := b.accept(order("a", `{}`, refused), order("b", `{}`, refused))
	equal(t, "the known key's job", ids[0], id)
	equal(t, "the new key's job", ids[1], job.ID{})
}

func TestAProcessCutOffInTheMiddleOfItsWriteBlocksNobodyForLong(t *testing.T) {
	b := newBench(t, job.Policy{})
	proxy := testenv.ProxyPostgres(t, b.url)
	cut := openBench(t, proxy.URL, job.Policy{})
	cut.accept(order("prepares the statements", `{}`))
	retried := make(chan *Submission, 1)
	proxy.Stall(string(job.Queued), func() { // its row in jobs is written by then
		retry := order("a", `{"n":1}`)
		equal(t, "the error of a retry at another process", b.Accept(t.Context(), []*Submission{retry}), nil)
		retried <- retry
	})
	_ = cut.Accept(t.Context(), []*Submission{order("a", `{"n":1}`)}) // it may have given up by now
	if retry := <-retried; retry.Job == nil {
		t.Error("the retry has no job")
	}
	equal(t, "jobs", must(b.Overview(t.Context(), shop))(t).Submitted, 2)
}
