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
	glancePages = 20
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
	query := func(inbox string) string {
		return `SELECT ` + recordColumns + payload + ` FROM ` + inbox + ` i JOIN onceward.jobs j ON j.id = i.id
			WHERE ` + strings.Join(where.terms, " AND ") + ` ORDER BY i.id ` + order + ` LIMIT ` + strconv.Itoa(limit+1)
	}
	// Until its statistics know a tenant, supplier or state, PostgreSQL takes it for rare and sorts all of its jobs.
	// A glance at the nearest jobs fills the page if it is common.
	if broad(filter) {
		page, err := l.readPage(ctx, limit, query(`(SELECT * FROM onceward.inbox WHERE `+strings.Join(where.bounds, " AND ")+
			` ORDER BY id `+order+` LIMIT `+strconv.Itoa(glancePages*limit)+`)`), where.args)
		if err != nil || page.Next != "" {
			return page, err
		}
	}
	return l.readPage(ctx, limit, query("onceward.inbox"), where.args)
}

// broad reports whether a filter lacks every part that has an index of its own.
func broad(f job.Filter) bool {
	return len(f.IDs)+len(f.IdempotencyKeys)+len(f.Metadata) == 0 && f.DispatchID == job.DispatchID{} &&
		f.Ref+f.SupplierID+f.BusinessKey == "" && !f.Attention
}

func (l *Ledger) readPage(ctx context.Context, limit int, sql string, args []any) (job.Page, error) {
	page, s, size := job.Page{Jobs: []job.Job{}}, newScanner(), 0
	_, err := postgres.Query(ctx, l.db, func(row pgx.CollectableRow) (struct{}, error) {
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
	}, sql, args...)
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return page, err
}
