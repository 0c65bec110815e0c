package dedupe

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

const (
	inboxColumns = `id, seq, finished, state, version, attempts, updated_at, last_sent_at, work, due_at, deadline,
		in_doubt, attention, supplier_id, facts`
	inboxArrays = `$1::uuid[], $2::int[], $3::bool[], $4::text[], $5::int[], $6::int[], $7::timestamptz[], $8::timestamptz[], $9::int[],
		$10::timestamptz[], $11::timestamptz[], $12::bool[], $13::bool[], $14::text[], $15::bytea[]`

	insertInbox = `INSERT INTO onceward.inbox (` + inboxColumns + `, tenant, supplier)
		SELECT * FROM unnest(` + inboxArrays + `, $16::text[], $17::text[])`

	updateInbox = `WITH written AS (
			UPDATE onceward.inbox i SET seq = c.seq, finished = c.finished, state = c.state, version = c.version, attempts = c.attempts,
				updated_at = c.updated_at, last_sent_at = c.last_sent_at, work = c.work, due_at = c.due_at, deadline = c.deadline,
				in_doubt = c.in_doubt, attention = c.attention, supplier_id = c.supplier_id, facts = c.facts
			FROM unnest(` + inboxArrays + `, $16::bool[]) c(` + inboxColumns + `, was_finished)
			WHERE i.id = c.id AND i.finished = c.was_finished AND i.seq = c.seq - 1
			RETURNING 1)
		SELECT onceward.expect_rows(count(*), cardinality($1)) FROM written`

	insertHistory = `INSERT INTO onceward.history (job_id, position, at, started_at, attempt, kind, actor, state, basis, outcome, detail, status, answer)
		SELECT * FROM unnest($1::uuid[], $2::int[], $3::timestamptz[], $4::timestamptz[], $5::int[], $6::text[], $7::text[], $8::text[],
			$9::text[], $10::text[], $11::text[], $12::int[], $13::bytea[])`

	insertNotices = `INSERT INTO onceward.notifications (job_id, version, tenant, body, created_at, due_at)
		SELECT *, $5, $5 FROM unnest($1::uuid[], $2::int[], $3::text[], $4::bytea[])`

	addDuplicates = `INSERT INTO onceward.duplicates AS d (job_id, cause, count, last_by, first_at, last_at)
		SELECT *, $5, $5 FROM unnest($1::uuid[], $2::text[], $3::bigint[], $4::text[])
		ON CONFLICT (job_id, cause) DO UPDATE SET count = d.count + excluded.count, last_at = excluded.last_at, last_by = excluded.last_by`

	// eventsPerWrite spaces the positions in a job's history: its version times this, plus a running number.
	eventsPerWrite = 64
)

// write draws the consequences of the decisions for other rows, and queues every write. The commit follows in the same trip.
func (c *change) write() error {
	if err := c.applyEarlyReports(); err != nil {
		return err
	}
	if err := c.updateLineages(); err != nil {
		return err
	}
	var inserts, updates postgres.Columns
	for _, r := range c.rows {
		if !r.changed {
			continue
		}
		facts, err := encode(&r.Facts)
		if err != nil {
			return err
		}
		if r.seq == 0 {
			r.appendStatus(&inserts, facts).Text(r.Tenant).Text(r.Supplier)
		} else {
			r.appendStatus(&updates, facts).Bool(r.stored.Finished())
		}
		c.countMove(r)
	}
	c.queue(insertInbox, &inserts)
	c.queue(updateInbox, &updates)
	c.queue(insertHistory, &c.history)
	c.queue(insertNotices, &c.notices, c.tx.Now)
	c.writeDuplicates()
	c.writeCounts()
	return nil
}

func (c *change) queue(sql string, columns *postgres.Columns, more ...any) {
	if columns.Len() > 0 {
		c.tx.Queue(sql, columns.Args(more...)...)
	}
}

func (r *row) appendStatus(to *postgres.Columns, facts []byte) *postgres.Columns {
	return to.Row().UUID(r.ID).Int(int(r.seq) + 1).Bool(r.Finished()).Text(string(r.State)).Int(r.Version).Int(r.Attempts).
		Time(r.UpdatedAt).Time(r.LastSentAt).Int(int(r.Work)).Time(r.DueAt).Time(r.Deadline).
		Bool(r.InDoubt()).Bool(r.NeedsPerson()).TextOrNull(r.SupplierID).Bytes(facts)
}

func (c *change) appendHistory(r *row, e job.Event) {
	status, answer := 0, []byte(nil)
	if e.Answer != nil {
		status, answer = e.Answer.Status, append([]byte{}, e.Answer.Body...)
	}
	c.history.Row().UUID(r.ID).Int(r.Version*eventsPerWrite + min(r.events, eventsPerWrite-1)).Time(e.At).Time(e.StartedAt).Int(e.Attempt).
		Text(string(e.Kind)).Text(e.Actor).Text(string(e.State)).Text(string(e.AllowedBy)).Text(string(e.Outcome)).Text(e.Detail).
		Int(status).Bytes(answer)
	r.events++
}

func (c *change) appendNotice(r *row) error {
	body, err := json.Marshal(r.View(), stored)
	if err == nil {
		c.notices.Row().UUID(r.ID).Int(r.Version).Text(r.Tenant).Bytes(body)
	}
	return err
}

func (c *change) writeDuplicates() {
	// In one order everywhere, or two storms of replays would deadlock.
	keys := slices.SortedFunc(maps.Keys(c.duplicates), func(a, b duplicateKey) int {
		return cmp.Or(bytes.Compare(a.id[:], b.id[:]), cmp.Compare(a.cause, b.cause))
	})
	var columns postgres.Columns
	for _, key := range keys {
		columns.Row().UUID(key.id).Text(string(key.cause)).Bigint(c.duplicates[key].count).Text(c.duplicates[key].by)
	}
	c.queue(addDuplicates, &columns, c.tx.Now)
}
