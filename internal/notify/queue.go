package notify

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

const (
	firstRetry   = 2 * time.Second
	longestRetry = time.Hour
	// A notification is given up when it is this old and has failed this often: a fleet that was down loses none.
	giveUpAfter    = 72 * time.Hour
	giveUpAttempts = 20

	// connections is how much of the pool that it shares with sends notifying may use.
	connections = 2
)

// notification is a claimed row, and then what came of it.
type notification struct {
	jobID    job.ID
	version  int
	attempts int  // that have failed
	last     bool // no attempt follows this one
	body     []byte

	tried   bool
	failure error
}

// retryDelay grows by half each time, so that a receiver that is back waits at most about half as long as it was down.
func retryDelay(failedBefore int) time.Duration {
	return time.Duration(min(float64(firstRetry)*math.Pow(1.5, float64(failedBefore)), float64(longestRetry)) * (1 - rand.Float64()/5))
}

type queue struct {
	db    *postgres.DB
	turns chan struct{}
}

func newQueue(db *postgres.DB) *queue { return &queue{db, make(chan struct{}, connections)} }

// dueTenants skips along the index from one tenant's earliest row to the next's. A tenant without rows costs nothing.
func (q *queue) dueTenants(ctx context.Context) ([]string, error) {
	return postgres.Query(ctx, q.db, pgx.RowTo[string], `WITH RECURSIVE earliest AS (
			(SELECT tenant, due_at FROM onceward.notifications ORDER BY tenant, due_at LIMIT 1)
			UNION ALL
			SELECT n.* FROM earliest e, LATERAL (
				SELECT tenant, due_at FROM onceward.notifications WHERE tenant > e.tenant ORDER BY tenant, due_at LIMIT 1) n)
		SELECT tenant FROM earliest WHERE due_at <= now()`)
}

// OldestAge is how long the oldest undelivered notification has waited, or zero. It reads at most 10,000.
func OldestAge(ctx context.Context, db *postgres.DB) (time.Duration, error) {
	ages, err := postgres.Query(ctx, db, pgx.RowTo[time.Duration],
		"SELECT coalesce(now() - min(created_at), '0') FROM (SELECT created_at FROM onceward.notifications ORDER BY job_id LIMIT 10000) n")
	if err != nil {
		return 0, err
	}
	return ages[0], nil
}

const (
	deleteDone = `DELETE FROM onceward.notifications n USING unnest($1::uuid[], $2::int[]) done(job_id, version)
		WHERE (n.job_id, n.version) = (done.job_id, done.version)`

	reschedule = `UPDATE onceward.notifications n SET attempts = again.attempts, due_at = now() + again.delay * interval '1 millisecond'
		FROM unnest($1::uuid[], $2::int[], $3::int[], $4::bigint[]) again(job_id, version, attempts, delay)
		WHERE (n.job_id, n.version) = (again.job_id, again.version)`

	claimDue = `UPDATE onceward.notifications n SET due_at = now() + $3::interval FROM (
			SELECT job_id, version FROM onceward.notifications WHERE tenant = $1 AND due_at <= now() ORDER BY due_at LIMIT $2
			FOR UPDATE SKIP LOCKED) due
		WHERE (n.job_id, n.version) = (due.job_id, due.version)
		RETURNING n.job_id, n.version, attempts, created_at < now() - $4::interval AND attempts >= $5, body`
)

// exchange records what came of a round, and leases up to limit of the tenant's due notifications.
func (q *queue) exchange(ctx context.Context, tenant string, round []notification, limit int) (claimed []notification, err error) {
	var done, again postgres.Columns
	for _, n := range round {
		switch {
		case !n.tried:
			again.Row().UUID(n.jobID).Int(n.version).Int(n.attempts).Bigint(0)
		case n.failure == nil || n.last:
			done.Row().UUID(n.jobID).Int(n.version)
		default:
			again.Row().UUID(n.jobID).Int(n.version).Int(n.attempts + 1).Bigint(retryDelay(n.attempts).Milliseconds())
		}
	}
	q.turns <- struct{}{}
	defer func() { <-q.turns }()
	err = q.db.Transact(ctx, postgres.Patient, func(tx *postgres.Tx) error {
		if done.Len() > 0 {
			tx.Queue(deleteDone, done.Args()...)
		}
		if again.Len() > 0 {
			tx.Queue(reschedule, again.Args()...)
		}
		tx.Each(func(rows pgx.Rows) error {
			var n notification
			err := rows.Scan((*[16]byte)(&n.jobID), &n.version, &n.attempts, &n.last, &n.body)
			claimed = append(claimed, n)
			return err
		}, claimDue, tenant, limit, lease, giveUpAfter, giveUpAttempts)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return claimed, nil
}
