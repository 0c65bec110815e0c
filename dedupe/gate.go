package dedupe

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

// gateRow is a supplier's row in gates. A supplier has none until something is written.
type gateRow struct {
	rules.Gate
	supplier string
	seq      int64
	stored   []byte
}

// readGate queues a read of the supplier's gate, which is filled in by the next flush.
func (c *change) readGate(supplier string, lock bool) *gateRow {
	g, sql := &gateRow{supplier: supplier}, "SELECT seq, gate FROM onceward.gates WHERE supplier = $1"
	if lock {
		sql += " FOR NO KEY UPDATE"
	}
	c.tx.Each(func(rows pgx.Rows) error {
		if err := rows.Scan(&g.seq, &g.stored); err != nil {
			return err
		}
		return decode(g.stored, &g.Gate)
	}, sql, supplier)
	return g
}

// writeGate queues a guarded write, if the gate has changed.
func (c *change) writeGate(g *gateRow) error {
	text, err := encode(&g.Gate)
	if err != nil || string(text) == string(g.stored) {
		return err
	}
	c.tx.Queue(`WITH written AS (
			INSERT INTO onceward.gates AS g (supplier, seq, gate) VALUES ($1, $2::bigint + 1, coalesce($3::bytea, ''))
			ON CONFLICT (supplier) DO UPDATE SET seq = excluded.seq, gate = excluded.gate WHERE g.seq = $2 RETURNING 1)
		SELECT onceward.expect_rows(count(*), 1) FROM written`, g.supplier, g.seq, text)
	return nil
}

// Pause stops new sends to a supplier across the fleet. Sends in flight finish; lookups and polls go on.
func (l *Ledger) Pause(ctx context.Context, supplier, actor, reason string) error {
	if err := checkText("reason", reason); err != nil {
		return err
	}
	return l.changeGate(ctx, supplier, func(g *rules.Gate) { g.Paused, g.PausedBy, g.PauseReason = true, actor, reason })
}

// Resume ends a pause, and closes the breaker.
func (l *Ledger) Resume(ctx context.Context, supplier string) error {
	return l.changeGate(ctx, supplier, func(g *rules.Gate) {
		g.Paused, g.PausedBy, g.PauseReason = false, "", ""
		g.CloseBreaker()
	})
}

func (l *Ledger) changeGate(ctx context.Context, supplier string, edit func(*rules.Gate)) error {
	if l.Policy(supplier) == nil {
		return job.NotFound.Errorf("there is no such supplier")
	}
	return l.transact(ctx, false, func(c *change) error {
		g := c.readGate(supplier, true)
		if err := c.tx.Flush(); err != nil {
			return err
		}
		edit(&g.Gate)
		return c.writeGate(g)
	})
}
