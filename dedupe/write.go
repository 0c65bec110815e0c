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
	statusColumns = `id uuid, seq int, finished bool, state text, version int, attempts int, updated_at timestamptz, last_sent_at timestamptz,
		work int, due_at timestamptz, deadline timestamptz, in_doubt bool, attention bool, supplier_id text, facts bytea`

	// eventsPerWrite spaces the positions in a job's history: its version times this, plus a running number.
	eventsPerWrite = 64
)

var (
	insertInbox                = postgres.Insert("onceward.inbox", statusColumns+", tenant text, supplier text")
	updateOpen, updateFinished = updateInbox("NOT i.finished"), updateInbox("i.finished")

	insertHistory = postgres.Insert("onceward.history", `job_id uuid, position int, at timestamptz, started_at timestamptz, attempt int,
		kind text, actor text, state text, basis text, outcome text, detail text, status int, answer bytea`)
	insertNotices = postgres.Insert("onceward.notifications", "job_id uuid, version int, tenant text, body bytea, created_at timestamptz, due_at timestamptz")
	addDuplicates = postgres.Insert("onceward.duplicates AS d", "job_id uuid, cause text, count bigint, last_by text, first_at timestamptz, last_at timestamptz") +
		" ON CONFLICT (job_id, cause) DO UPDATE SET count = d.count + excluded.count, last_at = excluded.last_at, last_by = excluded.last_by"
)

// updateInbox goes through the parent table, so that whoever waits for a row that moves is told of the lost race.
func updateInbox(partition string) string {
	return `WITH written AS (
			UPDATE onceward.inbox i SET seq = c.seq, finished = c.finished, state = c.state, version = c.version, attempts = c.attempts,
				updated_at = c.updated_at, last_sent_at = c.last_sent_at, work = c.work, due_at = c.due_at, deadline = c.deadline,
				in_doubt = c.in_doubt, attention = c.attention, supplier_id = c.supplier_id, facts = c.facts
			FROM (` + postgres.Unnest(statusColumns) + `) c WHERE i.id = c.id AND i.seq = c.seq - 1 AND ` + partition + ` RETURNING 1)
		SELECT onceward.expect_rows(count(*), cardinality($1)) FROM written`
}

// write draws the consequences of the decisions for other rows, and queues every write. The commit follows in the same trip.
func (c *change) write() error {
	if err := c.applyEarlyReports(); err != nil {
		return err
	}
	if err := c.updateLineages(); err != nil {
		return err
	}
	inserts, open, finished := postgres.Columns{Expect: len(c.rows)}, postgres.Columns{Expect: len(c.rows)}, postgres.Columns{}
	var encoder factsEncoder
	for _, r := range c.rows {
		if !r.changed {
			continue
		}
		facts, err := encoder.encode(&r.Facts)
		if err != nil {
			return err
		}
		switch {
		case r.seq == 0:
			r.appendStatus(&inserts, facts).Text(r.Tenant).Text(r.Supplier)
		case r.stored.finished:
			r.appendStatus(&finished, facts)
		default:
			r.appendStatus(&open, facts)
		}
		c.countMove(r)
	}
	c.queue(insertInbox, &inserts)
	c.queue(updateOpen, &open)
	c.queue(updateFinished, &finished)
	c.queue(insertHistory, &c.history)
	c.queue(insertNotices, &c.notices)
	c.writeDuplicates()
	c.writeCounts()
	return nil
}

func (c *change) queue(sql string, columns *postgres.Columns) {
	if columns.Len() > 0 {
		c.tx.Queue(sql, columns.Args()...)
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
		c.notices.Row().UUID(r.ID).Int(r.Version).Text(r.Tenant).Bytes(body).Time(c.tx.Now).Time(c.tx.Now)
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
		columns.Row().UUID(key.id).Text(string(key.cause)).Bigint(c.duplicates[key].count).Text(c.duplicates[key].by).Time(c.tx.Now).Time(c.tx.Now)
	}
	c.queue(addDuplicates, &columns)
}
