package campaign

import (
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	fake "github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

const (
	outage       = time.Second
	longestPause = 2 * time.Second // before a fault
)

// fault breaks something and heals it.
type fault struct {
	name   string
	inject func(*campaign, *rand.Rand)
}

// round is every fault, by target. A target suffers its faults one at a time, and all targets suffer at once.
var round = [][]fault{{
	{"kill a worker", (*campaign).killWorker},
	{"kill a worker", (*campaign).killWorker},
	{"freeze a worker past its lease", (*campaign).freezeWorker},
	{"scale from 1 to 8 workers and back", (*campaign).scaleWorkers},
}, {
	{"kill the API", (*campaign).killAPI},
	{"kill the API", (*campaign).killAPI},
}, {
	{"kill PostgreSQL", underLoad((*database).crash)},
	{"drop commit answers", underLoad((*database).dropCommitAnswers)},
	{"refuse writes: read-only", underLoad((*database).turnReadOnly)},
	{"refuse writes: disk full", underLoad((*database).fillDisk)},
}, {
	{"kill a NATS node", (*campaign).killNode},
	{"roll the NATS stores back", (*campaign).rollBrokerBack},
}, {
	{"suppliers hang", stormOf(fake.Hang, fake.ActThenHang)},
	{"suppliers drop answers", stormOf(fake.HangUp, fake.ActThenHangUp)},
	{"suppliers answer 5xx", stormOf(fake.BadGateway, fake.ActThenFail)},
}}

func (c *campaign) injectFaults() {
	perRound := len(slices.Concat(round...))
	rounds := max(1, (*leastFaults+perRound-1)/perRound)
	share := int64(*leastJobs/(rounds*perRound) + 1)
	for i := 0; i < rounds && !c.t.Failed(); i++ {
		var targets sync.WaitGroup
		for target, faults := range round {
			random := rand.New(rand.NewPCG(c.seed, uint64(i*len(round)+target)))
			targets.Go(func() {
				for _, next := range random.Perm(len(faults)) {
					time.Sleep(time.Duration(random.Int64N(int64(longestPause))) * 2 / time.Duration(len(faults)))
					c.panel.owed.Add(share)
					faults[next].inject(c, random)
					c.mu.Lock()
					c.injected[faults[next].name]++
					c.mu.Unlock()
				}
			})
		}
		targets.Wait()
		// The faults must not run out while most of the jobs are still to come.
		drain(func() int { return c.backlog() - int(share)*perRound - 1000 })
		c.t.Logf("round %d of %d: %d jobs, %d requests", i+1, rounds, c.panel.keys.Load(), c.market.requests())
	}
}

// press keeps jobs coming until cond holds.
func (c *campaign) press(what string, cond func() bool) {
	var nextBatch time.Time
	testenv.Eventually(c.t, what, func() bool {
		if time.Now().After(nextBatch) && c.panel.owed.Load() <= 0 {
			c.panel.owed.Store(batchSize)
			nextBatch = time.Now().Add(500 * time.Millisecond)
		}
		return cond()
	})
}

// awaitTraffic returns while jobs are reaching the suppliers.
func (c *campaign) awaitTraffic() {
	before := c.market.requests()
	c.press("requests at the suppliers", func() bool { return c.market.requests() > before+concurrency })
}

func underLoad(inject func(*database)) func(*campaign, *rand.Rand) {
	return func(c *campaign, _ *rand.Rand) {
		c.awaitTraffic()
		inject(c.database)
	}
}

// ambushOldest strikes the oldest worker while a supplier has acted on all that it has in flight.
func (c *campaign) ambushOldest(strike func()) {
	ambush := c.market.layAmbush(c.processes.oldest().name)
	defer close(ambush.over)
	defer c.market.ambush.Store(nil)
	// A worker that gets little of the work must not hold the campaign up.
	enough := time.Now().Add(10 * time.Second)
	c.press("a worker's slots to fill", func() bool { return ambush.sprung() || time.Now().After(enough) })
	strike()
}

func (c *campaign) killWorker(*rand.Rand) {
	c.ambushOldest(c.processes.killOldest)
	c.processes.scale(usualWorkers)
}

func (c *campaign) freezeWorker(*rand.Rand) {
	victim := c.processes.oldest()
	c.ambushOldest(func() { c.processes.signal(victim.Process, syscall.SIGSTOP) })
	time.Sleep(freeze)
	victim.Signal(syscall.SIGCONT)
}

func (c *campaign) scaleWorkers(*rand.Rand) {
	for _, count := range []int{1, 8, 1} {
		c.processes.scale(count)
		c.awaitTraffic()
	}
	c.processes.scale(usualWorkers)
}

func (c *campaign) killAPI(random *rand.Rand) {
	before := c.panel.keys.Load()
	c.press("a batch on its way", func() bool { return c.panel.keys.Load() >= before+batchSize })
	time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
	c.processes.killAPI()
}

func (c *campaign) killNode(random *rand.Rand) {
	c.broker.killNode(random.IntN(len(c.broker.nodes)))
}

func (c *campaign) rollBrokerBack(*rand.Rand) {
	c.broker.rollBack(c.awaitTraffic)
}

func stormOf(behaviours ...fake.Behaviour) func(*campaign, *rand.Rand) {
	return func(c *campaign, _ *rand.Rand) {
		s := &storm{behaviours: behaviours}
		c.market.storm.Store(s)
		defer c.market.storm.Store(nil)
		c.press("requests to meet the storm", func() bool { return s.hits.Load() >= 3*concurrency })
	}
}
