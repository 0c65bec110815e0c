package dedupe

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

// restoreBatch is how many jobs one transaction of Restored puts in doubt.
const restoreBatch = 1000

// Restored puts every unplaced job in doubt from since and withdraws its approval; jobs accepted before EndRestored
// start in doubt. It returns how many jobs it changed, and is safe to repeat.
func (l *Ledger) Restored(ctx context.Context, since time.Time) (int, error) {
	err := l.transact(ctx, false, func(c *change) error {
		c.tx.Queue("UPDATE onceward.installation SET restored_since = least(restored_since, $1) WHERE only_row", since)
		if err := c.tx.Flush(); err != nil {
			return err
		}
		if since.After(c.tx.Now) {
			return job.Invalid.Errorf("the time is in the future by the database's clock; give the time that the backup began")
		}
		return nil
	})
	total := 0
	for after := (job.ID{}); err == nil; {
		var rows []*row
		var changed int
		err = l.transact(ctx, false, func(c *change) error {
			rows, changed = nil, 0
			c.read(into(&rows), newScanner(), `SELECT `+recordColumns+`NULL::bytea FROM onceward.inbox_open i JOIN onceward.jobs j ON j.id = i.id
				WHERE i.id > $1 ORDER BY i.id LIMIT $2`, [16]byte(after), restoreBatch)
			if err := c.tx.Flush(); err != nil {
				return err
			}
			for _, r := range rows {
				if !r.Placed() && !r.State.Final() && c.apply(r, rules.Restore{Since: since.UTC()}, "").Changed {
					changed++
				}
			}
			return nil
		})
		if total += changed; len(rows) < restoreBatch {
			break
		}
		after = rows[len(rows)-1].ID
	}
	return total, err
}

// EndRestored lets new jobs start free of doubt again, and reports whether they were not doing so.
func (l *Ledger) EndRestored(ctx context.Context) (bool, error) {
	var ended bool
	err := l.db.Transact(ctx, postgres.Patient, func(tx *postgres.Tx) error {
		tx.Each(func(pgx.Rows) error { ended = true; return nil },
			"UPDATE onceward.installation SET restored_since = NULL WHERE only_row AND restored_since IS NOT NULL RETURNING 1")
		return nil
	})
	return ended, err
}

// RestoredSince is the time given to Restored, or zero once EndRestored has run.
func (l *Ledger) RestoredSince(ctx context.Context) (time.Time, error) {
	times, err := postgres.Query(ctx, l.db, pgx.RowTo[time.Time], "SELECT restored_since FROM onceward.installation WHERE restored_since IS NOT NULL")
	if len(times) == 0 {
		return time.Time{}, err
	}
	return times[0].UTC(), nil
}
