package dedupe

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

const (
	defaultPage = 100
	maxSearches = 3 // lists that may be slow run this many at once, which leaves connections for submits
)

var errPageFull = errors.New("the page is full")

// List returns one page of jobs. A page of large jobs ends early, at about job.MaxBatchBytes.
func (l *Ledger) List(ctx context.Context, scope Scope, filter job.Filter) (job.Page, error) {
	limit := cmp.Or(filter.Limit, min(job.MaxBatch, max(defaultPage, len(filter.IDs), len(filter.IdempotencyKeys))))
	where, err := conditionsOf(scope, filter, limit)
	if err != nil {
		return job.Page{}, err
	}
	if len(filter.IDs)+len(filter.IdempotencyKeys) == 0 {
		if err := l.searches.Acquire(ctx, 1); err != nil {
			return job.Page{}, err
		}
		defer l.searches.Release(1)
	}
	payload, order := "NULL::bytea", "DESC"
	if filter.IncludePayload {
		payload = "j.payload"
	}
	if filter.OldestFirst {
		order = "ASC"
	}
	page, s, size := job.Page{Jobs: []job.Job{}}, newScanner(), 0
	_, err = postgres.Query(ctx, l.db, func(row pgx.CollectableRow) (struct{}, error) {
		if len(page.Jobs) == limit || size > job.MaxBatchBytes {
			page.Next = page.Jobs[len(page.Jobs)-1].ID.String()
			return struct{}{}, errPageFull
		}
		r, err := s.scan(row)
		if err == nil {
			view := r.View()
			view.Payload = r.Payload
			for _, column := range row.RawValues() {
				size += len(column)
			}
			page.Jobs = append(page.Jobs, *view)
		}
		return struct{}{}, err
	}, `SELECT `+recordColumns+payload+` FROM onceward.inbox i JOIN onceward.jobs j ON j.id = i.id
		WHERE `+strings.Join(where.terms, " AND ")+` ORDER BY i.id `+order+` LIMIT `+strconv.Itoa(limit+1), where.args...)
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return page, err
}
