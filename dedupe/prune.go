package dedupe

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/postgres"
)

const (
	pruneBatch = 500
	// minReportRetention keeps an early report for its job, and a repeat recognisable, under any retention.
	minReportRetention = 7 * 24 * time.Hour
)

// pruneJobs walks the history, which every finished job has until it is pruned. A job that is being changed is skipped.
const pruneJobs = `WITH walked AS (
		SELECT DISTINCT job_id FROM onceward.history WHERE job_id > $1 AND job_id < $2 ORDER BY job_id LIMIT $4),
	old AS (
		SELECT i.id FROM walked JOIN onceward.inbox_finished i ON i.id = job_id
		WHERE i.updated_at < $3 AND NOT i.attention AND i.supplier = ANY ($5::text[]) FOR NO KEY UPDATE OF i SKIP LOCKED),
	history AS (DELETE FROM onceward.history h USING old WHERE h.job_id = old.id),
	duplicates AS (DELETE FROM onceward.duplicates d USING old WHERE d.job_id = old.id),
	payloads AS (UPDATE onceward.jobs j SET payload = NULL FROM old WHERE j.id = old.id)
	SELECT job_id, (SELECT count(*) FROM old) FROM walked ORDER BY job_id DESC LIMIT 1`

// Prune removes payload, receipt and history from the jobs of the ledger's suppliers that finished longer ago than
// retention, and returns how many there were. Their keys stay. It rests at least as long as it works, and stops when it
// meets another process at the same suppliers.
func (l *Ledger) Prune(ctx context.Context, retention time.Duration) (int, error) {
	var after [16]byte
	suppliers := slices.Sorted(maps.Keys(l.options.Policies))
	for total := 0; ; {
		began, more, reports, pruned := time.Now(), false, false, 0
		err := l.db.Transact(ctx, postgres.Hasty, func(tx *postgres.Tx) error {
			var mine bool
			tx.Queue("SELECT pg_try_advisory_xact_lock(hashtext('onceward.prune'), hashtext($1))", strings.Join(suppliers, " ")).
				QueryRow(func(row pgx.Row) error { return row.Scan(&mine) })
			if err := tx.Flush(); !mine {
				return err
			}
			cutoff := tx.Now.Add(-retention)
			tx.Each(func(rows pgx.Rows) error {
				more = true
				return rows.Scan(&after, &pruned)
			}, pruneJobs, after, [16]byte(firstIDAt(cutoff)), cutoff, pruneBatch, suppliers)
			tx.Each(func(pgx.Rows) error { reports = true; return nil }, `DELETE FROM onceward.reports WHERE id = ANY (ARRAY(
				SELECT id FROM onceward.reports WHERE received_at < $1 LIMIT $2)) RETURNING 1`, tx.Now.Add(-max(retention, minReportRetention)), pruneBatch)
			if after == [16]byte{} {
				tx.Queue("DELETE FROM onceward.minute_counts WHERE minute < now() - interval '2 days'")
				tx.Queue("DELETE FROM onceward.workers WHERE seen_at < now() - interval '1 hour'")
			}
			return nil
		})
		if err != nil || !more && !reports {
			return total, err
		}
		total += pruned
		rest := time.Since(began)
		if pruned == 0 && !reports { // it is walking past jobs that stay, as it will on every pass
			rest *= 20
		}
		time.Sleep(min(rest, time.Second))
	}
}
