package dedupe

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

// countKey names a running count. Besides the names below, each state and each cause of duplicates is one.
type countKey struct{ tenant, supplier, name string }

const (
	countSubmitted = "submitted"
	countUnclaimed = "unclaimed" // jobs that wait for their message

	foldEvery = 2 * time.Second
)

func (c *change) countMove(r *row) {
	count := func(name string, n int64) { c.counts[countKey{r.Tenant, r.Supplier, name}] += n }
	if r.seq == 0 {
		count(countSubmitted, 1)
	} else {
		count(string(r.stored.state), -1)
	}
	count(string(r.State), 1)
	if was := r.stored.work.IsBroker(); was && !r.Work.IsBroker() {
		count(countUnclaimed, -1)
	} else if !was && r.Work.IsBroker() {
		count(countUnclaimed, 1)
	}
}

var insertCounts = postgres.Insert("onceward.count_log", "tenant text, supplier text, name text, n bigint, at timestamptz")

func (c *change) writeCounts() {
	var columns postgres.Columns
	for key, n := range c.counts {
		if n != 0 {
			columns.Row().Text(key.tenant).Text(key.supplier).Text(key.name).Bigint(n).Time(c.tx.Now)
		}
	}
	// What a doubtful commit left can be visible before a standby has it. Only a commit that writes waits for the standby.
	if c.doubtful && columns.Len() == 0 {
		columns.Row().Text("").Text("").Text(countSubmitted).Bigint(0).Time(c.tx.Now)
	}
	c.queue(insertCounts, &columns)
}

// charted are the counts that are also kept by the minute.
var charted = func() []string {
	names := []string{countSubmitted, string(job.Completed), string(job.Failed)}
	for _, cause := range job.Causes {
		names = append(names, string(cause))
	}
	return names
}()

const foldCounts = `WITH logged AS (DELETE FROM onceward.count_log RETURNING *),
	totals AS (
		INSERT INTO onceward.counts AS c (tenant, supplier, name, n)
		SELECT coalesce(tenant, ''), coalesce(supplier, ''), name, sum(n) FROM logged
		GROUP BY GROUPING SETS ((tenant, name), (supplier, name)) HAVING sum(n) <> 0
		ON CONFLICT (tenant, supplier, name) DO UPDATE SET n = c.n + excluded.n)
	INSERT INTO onceward.minute_counts AS c (tenant, minute, name, n)
	SELECT coalesce(tenant, ''), minute, name, sum(n) FROM logged, date_trunc('minute', at) minute WHERE n > 0 AND name = ANY ($1)
	GROUP BY GROUPING SETS ((tenant, minute, name), (minute, name))
	ON CONFLICT (tenant, minute, name) DO UPDATE SET n = c.n + excluded.n`

// KeepCounts folds the log of counts into its totals until ctx ends. Counts are exact without it, but ever slower to read.
func (l *Ledger) KeepCounts(ctx context.Context) {
	for ticks := time.Tick(foldEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if err := l.foldCounts(ctx); err != nil && ctx.Err() == nil {
			slog.Debug("cannot fold the counts", "error", err)
		}
	}
}

func (l *Ledger) foldCounts(ctx context.Context) error {
	return l.db.Transact(ctx, postgres.Hasty, func(tx *postgres.Tx) error {
		var mine bool
		tx.Queue("SELECT pg_try_advisory_xact_lock(hashtext('onceward.counts'), 0)").QueryRow(func(row pgx.Row) error { return row.Scan(&mine) })
		err := tx.Flush()
		if mine {
			tx.Queue(foldCounts, charted)
		}
		return err
	})
}
