package dedupe

import (
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

const maxEarlyRepeats = 1000 // that are counted

const markApplied = `UPDATE onceward.reports r SET job_id = applied.job_id, report = NULL
	FROM unnest($1::uuid[], $2::uuid[]) applied(id, job_id) WHERE r.id = applied.id`

// applyEarlyReports gives jobs the reports that came before they could be found: before a job that a restore lost was
// submitted again, or before a job learnt its supplier ID.
func (c *change) applyEarlyReports() error {
	err := c.applyReportsBy("dispatch_id", func(r *row) string {
		if r.seq == 0 && r.InDoubt() {
			return r.DispatchID.String()
		}
		return ""
	})
	if err != nil {
		return err
	}
	return c.applyReportsBy("supplier_id", func(r *row) string {
		if r.SupplierID != r.stored.supplierID {
			return r.SupplierID
		}
		return ""
	})
}

// applyReportsBy looks in a column of reports for each job's new name, if it has one.
func (c *change) applyReportsBy(column string, newName func(*row) string) error {
	waiting, locked := map[[2]string]*row{}, map[string]bool{}
	var names postgres.Columns
	for _, r := range c.rows {
		name := newName(r)
		if name == "" || !c.policyOf(r.Supplier).Webhook {
			continue
		}
		waiting[[2]string{r.Supplier, name}] = r
		names.Row().Text(name)
		if !locked[r.Supplier] {
			c.lockReports(r.Supplier, shared)
			locked[r.Supplier] = true
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	var applied postgres.Columns
	c.tx.Each(func(rows pgx.Rows) error {
		var id pgtype.UUID
		var hook job.Webhook
		var name, dispatchID string
		var repeats int
		var content []byte
		err := rows.Scan(&id, &hook.Supplier, &name, &dispatchID, &repeats, &content)
		r := waiting[[2]string{hook.Supplier, name}]
		if err != nil || r == nil {
			return err
		}
		if err := decode(content, &hook.Report); err != nil {
			return err
		}
		hook.DispatchID, _ = job.ParseDispatchID(dispatchID) // zero if it has none
		if c.applyReport([]*row{r}, hook); namesAnother(hook, r) {
			return nil // it waits on for that job
		}
		applied.Row().UUID(id.Bytes).UUID(r.ID)
		for range min(repeats, maxEarlyRepeats) {
			c.meetDuplicate(r, job.WebhookRedelivery, hook.Supplier, trace.SpanContext{})
		}
		return nil
	}, `SELECT id, supplier, `+column+`, coalesce(dispatch_id, ''), repeats, report FROM onceward.reports
		WHERE job_id IS NULL AND `+column+` = ANY ($1::text[]) ORDER BY received_at`, names.Args()...)
	err := c.tx.Flush()
	c.queue(markApplied, &applied)
	return err
}
