package dedupe

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

// alive selects the workers whose Heartbeat came lately.
const alive = "seen_at > now() - interval '15 seconds'"

// MaxDue is where counting a supplier's due work stops.
const MaxDue = 10_000

// Heartbeat says that a worker serves these suppliers; with none, that it has stopped. Call it every few seconds.
func (l *Ledger) Heartbeat(ctx context.Context, worker string, suppliers []string) error {
	return l.db.Transact(ctx, postgres.Patient, func(tx *postgres.Tx) error {
		if len(suppliers) == 0 {
			tx.Queue("DELETE FROM onceward.workers WHERE name = $1", worker)
			return nil
		}
		tx.Queue(`INSERT INTO onceward.workers (name, seen_at, suppliers) VALUES ($1, now(), $2)
			ON CONFLICT (name) DO UPDATE SET seen_at = excluded.seen_at`, worker, suppliers)
		return nil
	})
}

// SupplierOverview is what holds for a supplier across the fleet and all tenants.
type SupplierOverview struct {
	job.SupplierState
	Counts Counts
	Due    int64 // claimed jobs that wait only for a free slot, up to MaxDue
}

// Suppliers describes each supplier that this process knows, in order of name.
func (l *Ledger) Suppliers(ctx context.Context) ([]SupplierOverview, error) {
	return postgres.Query(ctx, l.db, func(row pgx.CollectableRow) (SupplierOverview, error) {
		s := SupplierOverview{Counts: newCounts()}
		var stored []byte
		var counts map[string]int64
		var gate rules.Gate
		if err := row.Scan(&s.Name, &stored, &s.Workers, &s.Due, &counts); err != nil {
			return s, err
		}
		for name, n := range counts {
			s.Counts.add(name, n)
		}
		err, policy := decode(stored, &gate), l.Policy(s.Name)
		s.Owner, s.Jobs = policy.Owner, s.Counts.Jobs
		s.Paused, s.PausedBy, s.PauseReason = gate.Paused, gate.PausedBy, gate.PauseReason
		if s.BreakerOpen = gate.BreakerOpen(policy); s.BreakerOpen {
			s.NextProbeAt = gate.ProbeAt
		}
		return s, err
	}, `WITH counted AS (
			SELECT supplier, jsonb_object_agg(name, n) counts FROM (
				SELECT supplier, name, sum(n) n FROM (
					SELECT supplier, name, n FROM onceward.counts WHERE tenant = '' UNION ALL SELECT supplier, name, n FROM onceward.count_log
				) parts GROUP BY supplier, name) sums GROUP BY supplier)
		SELECT s.supplier, g.gate, (SELECT count(*) FROM onceward.workers WHERE `+alive+` AND s.supplier = ANY (suppliers)),
			(SELECT count(*) FROM (SELECT FROM unnest($2::smallint[]) w, LATERAL (SELECT FROM onceward.inbox_open
				WHERE supplier = s.supplier AND work = w AND due_at <= now() ORDER BY due_at LIMIT $3) one LIMIT $3) due), c.counts
		FROM unnest($1::text[]) WITH ORDINALITY s(supplier, position)
			LEFT JOIN onceward.gates g ON g.supplier = s.supplier LEFT JOIN counted c ON c.supplier = s.supplier
		ORDER BY position`,
		slices.Sorted(maps.Keys(l.options.Policies)), []rules.Work{rules.Send.At(job.High), rules.Send.At(job.Normal), rules.Send.At(job.Low), rules.Ask}, MaxDue)
}
