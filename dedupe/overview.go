package dedupe

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

// Counts are exact, and cost the same to read however many jobs there are.
type Counts struct {
	Submitted  int64
	Unclaimed  int64 // jobs that no worker has taken from the broker yet
	Jobs       map[job.State]int64
	Duplicates map[job.Cause]int64
}

func newCounts() Counts {
	return Counts{Jobs: map[job.State]int64{}, Duplicates: map[job.Cause]int64{}}
}

func (c *Counts) add(name string, n int64) {
	switch {
	case n == 0:
	case name == countSubmitted:
		c.Submitted += n
	case name == countUnclaimed:
		c.Unclaimed += n
	case slices.Contains(job.States, job.State(name)):
		c.Jobs[job.State(name)] += n
	default:
		c.Duplicates[job.Cause(name)] += n
	}
}

// Overview is a scope's jobs at a glance.
type Overview struct {
	Counts
	Now     time.Time // by the database's clock
	Workers int       // alive, in the whole fleet
	// Oldest is when the oldest outcome_unknown job, and the oldest suspended one, was accepted. Only the scope of
	// all tenants has it.
	Oldest map[job.State]time.Time
}

// Overview reads the counts of a scope.
func (l *Ledger) Overview(ctx context.Context, scope Scope) (Overview, error) {
	o := Overview{Counts: newCounts(), Oldest: map[job.State]time.Time{}}
	var unknown, suspended pgtype.Timestamptz
	oldest := func(state job.State) string {
		return `(SELECT created_at FROM onceward.jobs WHERE id = (
			SELECT id FROM onceward.inbox_open WHERE state = '` + string(state) + `' AND $1 ORDER BY id LIMIT 1))`
	}
	_, err := postgres.Query(ctx, l.db, func(row pgx.CollectableRow) (struct{}, error) {
		var name string
		var n int64
		err := row.Scan(&name, &n, &o.Now, &o.Workers, &unknown, &suspended)
		o.add(name, n)
		return struct{}{}, err
	}, `SELECT name, sum(n)::bigint, now(), (SELECT count(*) FROM onceward.workers WHERE `+alive+`),
			`+oldest(job.OutcomeUnknown)+`, `+oldest(job.Suspended)+`
		FROM (SELECT name, n FROM onceward.counts WHERE tenant = CASE WHEN $1 THEN '' ELSE $2 END AND ($1 OR supplier = '')
			UNION ALL SELECT name, n FROM onceward.count_log WHERE $1 OR tenant = $2
			UNION ALL SELECT '', 0) counted GROUP BY name`, scope.AllTenants, scope.Tenant)
	o.Now = o.Now.UTC()
	for state, at := range map[job.State]pgtype.Timestamptz{job.OutcomeUnknown: unknown, job.Suspended: suspended} {
		if at.Valid {
			o.Oldest[state] = timeOf(at)
		}
	}
	return o, err
}

// Minute is what happened in one minute: jobs submitted, jobs that became completed or failed, and duplicates.
type Minute struct {
	Start time.Time
	Counts
}

// Minutes returns, oldest first, the minutes since a time in which anything happened. They are kept for two days.
func (l *Ledger) Minutes(ctx context.Context, scope Scope, since time.Time) ([]Minute, error) {
	var minutes []Minute
	_, err := postgres.Query(ctx, l.db, func(row pgx.CollectableRow) (struct{}, error) {
		var start time.Time
		var name string
		var n int64
		err := row.Scan(&start, &name, &n)
		if len(minutes) == 0 || !minutes[len(minutes)-1].Start.Equal(start) {
			minutes = append(minutes, Minute{start.UTC(), newCounts()})
		}
		minutes[len(minutes)-1].add(name, n)
		return struct{}{}, err
	}, `SELECT minute, name, sum(n)::bigint FROM (
			SELECT minute, name, n FROM onceward.minute_counts WHERE tenant = CASE WHEN $1 THEN '' ELSE nullif($2, '') END
			UNION ALL SELECT date_trunc('minute', at), name, n FROM onceward.count_log WHERE ($1 OR tenant = $2) AND n > 0 AND name = ANY ($4)
		) counted WHERE minute >= $3 GROUP BY minute, name ORDER BY minute`, scope.AllTenants, scope.Tenant, since, charted)
	return minutes, err
}
