package panel_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
)

// BenchmarkIntake compares a file and the outbox with bare batch calls, four at a time, whose bodies are ready
// and whose answers are not decoded.
func BenchmarkIntake(b *testing.B) {
	const count = 40_000
	s, db := idleShop(b, ""), newPanelDB(b)
	var bare, fromFile, fromOutbox time.Duration
	timed := func(total *time.Duration, work func()) {
		start := time.Now()
		work()
		*total += time.Since(start)
	}
	for round := 0; b.Loop(); round++ {
		var bodies []string
		for requests := range slices.Chunk(fleet.Requests("demo", fmt.Sprint("bare-", round), count), job.MaxBatch) {
			body, _ := json.Marshal(job.Batch{Jobs: requests})
			bodies = append(bodies, string(body))
		}
		orders := file(b, ordersCSV(fmt.Sprintf("file-%d-", round), count))
		db.fill(fmt.Sprintf("outbox-%d-", round), count)

		timed(&bare, func() {
			var calls errgroup.Group
			calls.SetLimit(4)
			for _, body := range bodies {
				calls.Go(func() error {
					if answer := s.Call("POST", s.URL+"/v1/jobs/batch", body, "Authorization", "Bearer "+s.Token, "Content-Type", "application/json"); answer.Status != http.StatusOK {
						return fmt.Errorf("%d: %s", answer.Status, answer.Body)
					}
					return nil
				})
			}
			check(b, calls.Wait())
		})
		timed(&fromFile, func() { s.MustRun("submit", orders, "--supplier", "demo", "--key-column", "order") })
		timed(&fromOutbox, func() { s.MustRun("outbox", "--once", "--from", db.url) })
	}
	b.ReportMetric(float64(count*b.N)/bare.Seconds(), "batch-jobs/s")
	b.ReportMetric(100*bare.Seconds()/fromFile.Seconds(), "file-%")
	b.ReportMetric(100*bare.Seconds()/fromOutbox.Seconds(), "outbox-%")
}
