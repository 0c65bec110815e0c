package dedupe

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

// Report stores a verified webhook and applies it to its job, now or once that job can be found.
// A hint is not kept: it only makes a known job due for asking.
func (l *Ledger) Report(ctx context.Context, hook job.Webhook) error {
	hook.Report.Evidence, hook.Report.Version = storableEvidence(hook.Report.Evidence), storable(hook.Report.Version)
	size := 0
	if hook.Report.Receipt != nil {
		size = len(hook.Report.Receipt.Body)
	}
	return l.webhooks.Do(ctx, []job.Webhook{hook}, size)
}

// reported is a row of reports, as far as a repeat needs it. Its job is zero while the report is early.
type reported map[[16]byte]job.ID

func (l *Ledger) commitWebhooks(hooks []job.Webhook) error {
	ids := make([][16]byte, len(hooks))
	for i, hook := range hooks {
		ids[i] = l.hash("", hook.Supplier, hook.EventID)
	}
	return l.transact(context.Background(), false, func(c *change) error {
		stored := reported{}
		var id, jobID pgtype.UUID
		c.tx.Each(func(rows pgx.Rows) error {
			err := rows.Scan(&id, &jobID)
			stored[id.Bytes] = jobID.Bytes
			return err
		}, "SELECT id, job_id FROM onceward.reports WHERE id = ANY ($1::uuid[])", uuids(ids).Args()...)
		named, err := c.readNamed(hooks)
		if err != nil {
			return err
		}
		return c.applyWebhooks(hooks, ids, stored, named)
	})
}

func (c *change) applyWebhooks(hooks []job.Webhook, ids [][16]byte, stored reported, named namedJobs) error {
	var inserts postgres.Columns
	var earlyRepeats [][16]byte
	for i, hook := range hooks {
		jobs, early := named.of(hook), c.mayBeEarly(named, hook)
		jobID, repeated := stored[ids[i]]
		switch {
		case hook.Report.Finding != job.Found:
			c.applyReport(jobs, hook)
		case repeated && jobID.IsZero() && early:
			earlyRepeats = append(earlyRepeats, ids[i])
		case repeated && !jobID.IsZero():
			if r := c.byID[jobID]; r != nil {
				c.meetDuplicate(r, job.WebhookRedelivery, hook.Supplier, trace.SpanContext{})
			}
		case repeated: // it was kept for a job that has come since, or that got another supplier ID
			stored[ids[i]] = c.applyReport(jobs, hook)
			c.tx.Queue(markApplied, [][16]byte{ids[i]}, [][16]byte{stored[ids[i]]})
		default:
			jobID = c.applyReport(jobs, hook)
			named.learn(c.byID[jobID])
			var content []byte
			var dispatchID string
			if early {
				var err error
				jobID = job.ID{}
				if hook.DispatchID != (job.DispatchID{}) {
					dispatchID = hook.DispatchID.String()
				}
				if content, err = encode(&hook.Report); err != nil {
					return err
				}
			}
			stored[ids[i]] = jobID
			inserts.Row().UUID(ids[i]).UUID(jobID).Text(hook.Supplier).TextOrNull(hook.Report.SupplierID).TextOrNull(dispatchID).Bytes(content)
		}
	}
	c.queue(`INSERT INTO onceward.reports (id, job_id, supplier, supplier_id, dispatch_id, report, received_at)
		SELECT *, clock_timestamp() FROM unnest($1::uuid[], $2::uuid[], $3::text[], $4::text[], $5::text[], $6::bytea[])`, &inserts)
	c.queue(`UPDATE onceward.reports r SET repeats = repeats + again.n
		FROM (SELECT id, count(*) FROM unnest($1::uuid[]) id GROUP BY id) again(id, n) WHERE r.id = again.id`, uuids(earlyRepeats))
	return nil
}

// applyReport gives a report to the job that it is about, and returns that job's ID or zero if there is none.
//
// Revisions of one record share its supplier ID, and the report then goes to the latest. Any other shared ID, such as
// an order's and a refund's, leaves it open which job is meant.
func (c *change) applyReport(jobs []*row, hook job.Webhook) job.ID {
	if len(jobs) == 0 {
		return job.ID{}
	}
	latest := latestRevision(jobs)
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(r *row) bool { return r != latest && r.BusinessKey != "" && r.lineage() == latest.lineage() })
	for _, r := range jobs {
		c.apply(r, rules.Report{
			Report: hook.Report, Kind: job.KindWebhook, Actor: hook.Supplier,
			MayBeAnothers: len(jobs) > 1 || namesAnother(hook, r), MayBeOlder: r.Revision > 1 && r.DispatchID != hook.DispatchID,
		}, "")
	}
	return latest.ID
}
