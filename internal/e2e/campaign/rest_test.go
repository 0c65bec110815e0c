package campaign

import (
	"math"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// stall is how long a healed fleet may make no progress before its open jobs count as stuck.
const stall = 90 * time.Second

// drain waits until nothing is left, or what is left has stopped shrinking.
func drain(left func() int) {
	for least, shrunkAt := math.MaxInt, time.Now(); time.Since(shrunkAt) < stall; time.Sleep(500 * time.Millisecond) {
		if n := left(); n <= 0 {
			return
		} else if n < least {
			least, shrunkAt = n, time.Now()
		}
	}
}

// backlog counts the jobs that are owed, or that are still moving.
func (c *campaign) backlog() int {
	open := query[struct{ Jobs int }](c.database,
		"SELECT count(*) FROM onceward.inbox_open WHERE state IN ('queued', 'sending', 'retrying', 'accepted')")
	return open[0].Jobs + int(max(0, c.panel.owed.Load()))
}

// awaitRest waits until the fleet has settled all that can be settled. The audit reports what it has not.
func (c *campaign) awaitRest() {
	type openJob struct {
		Supplier   string
		State      job.State
		DispatchID [16]byte
	}
	drain(func() (left int) {
		for _, j := range query[openJob](c.database, `SELECT i.supplier, state, dispatch_id
			FROM onceward.inbox_open i JOIN onceward.jobs USING (id) WHERE state NOT IN ('suspended', 'completed', 'failed', 'cancelled')`) {
			if j.State != job.OutcomeUnknown || !unknowable(j.Supplier, c.market.suppliers[j.Supplier].Entry(j.DispatchID).OrderIDs) {
				left++
			}
		}
		return left
	})
}

// unknowable reports whether nothing that the supplier offers can settle a doubt about a job with these orders.
func unknowable(supplier string, orders []string) bool {
	return supplier == bare || supplier == weak && len(orders) == 0
}
