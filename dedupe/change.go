package dedupe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

// How often one call repeats its transaction. Every lost race is another transaction's progress.
const (
	raceTries    = 30
	failureTries = 3
)

// change is one try at a transaction: the rows it has read and what it has decided about them.
type change struct {
	*Ledger
	tx *postgres.Tx
	// careful follows a failed try: rows are locked as they are read, and none is reused.
	careful bool
	// doubtful follows a try whose commit may have happened.
	doubtful bool

	rows       []*row
	byID       map[job.ID]*row
	lineages   map[lineageKey][]*row
	history    postgres.Columns
	notices    postgres.Columns
	duplicates map[duplicateKey]duplicate
	counts     map[countKey]int64
	seen       []Observation
}

// row is a Record that a change may modify.
type row struct {
	Record
	stored  storedRow
	changed bool
	events  int // history entries so far
}

// storedRow is what a write must know of a row as the database has it. It is zero for a new job.
type storedRow struct {
	state           job.State
	work            rules.Work
	finished        bool
	supplierID      string
	dueAt, deadline time.Time
	effect          rules.Lineage // on later revisions
}

type duplicateKey struct {
	id    job.ID
	cause job.Cause
}

type duplicate struct {
	count int64
	by    string
}

// transact runs decide and commits its decisions. decide may run many times, and must set its results afresh each time.
func (l *Ledger) transact(ctx context.Context, doubtful bool, decide func(*change) error) error {
	ctx, cancel := context.WithTimeout(ctx, postgres.Timeout)
	defer cancel()
	careful := doubtful
	for races, failures := 0, 0; ; careful = true {
		c := &change{Ledger: l, careful: careful, doubtful: doubtful, byID: map[job.ID]*row{}, counts: map[countKey]int64{}}
		patience := postgres.Hasty
		if careful {
			patience = postgres.Patient
		}
		err := l.db.Transact(ctx, patience, func(tx *postgres.Tx) error {
			c.tx = tx
			if err := decide(c); err != nil {
				return err
			}
			return c.write()
		})
		_, refused := errors.AsType[*job.Error](err)
		switch {
		case err == nil:
			c.committed()
			return nil
		case refused || postgres.BadData(err) || ctx.Err() != nil:
			return err
		case postgres.LostRace(err):
			races++
		default:
			failures++
			doubtful = true
		}
		if races == raceTries || failures == failureTries {
			return err
		}
		time.Sleep(rand.N(time.Duration(races+20*failures) * time.Millisecond))
	}
}

func (c *change) committed() {
	for _, r := range c.rows {
		if r.changed {
			r.seq++
		}
		if r.State != r.stored.state && (r.State == job.OutcomeUnknown || r.State == job.Suspended) {
			slog.Warn("a job needs a person", "job", r.ID, "state", r.State, "supplier", r.Supplier, "owner", r.Owner)
		}
	}
	for _, seen := range c.seen {
		traceObservation(seen)
		if c.options.Observe != nil {
			c.options.Observe(seen)
		}
	}
}

// hold takes a record into the change, unless the job is there already.
func (c *change) hold(record *Record) *row {
	r := c.byID[record.ID]
	if r == nil {
		r = new(row)
		r.Record = *record
		c.adopt(r)
	} else if r.Payload == nil {
		r.Payload = record.Payload
	}
	return r
}

// adopt takes in a row that is as the database has it.
func (c *change) adopt(r *row) {
	r.stored = storedRow{r.State, r.Work, r.Finished(), r.SupplierID, r.DueAt, r.Deadline, rules.Lineage{}.After(&r.Status)}
	r.changed, r.events = false, 0
	c.rows, c.byID[r.ID] = append(c.rows, r), r
}

// expect makes room for about this many rows, before the first is held.
func (c *change) expect(rows int) {
	c.rows, c.byID = make([]*row, 0, rows), make(map[job.ID]*row, rows)
}

// read queues a query for recordColumns. It holds the rows, and passes each to found unless that is nil.
func (c *change) read(found func(*row), s *scanner, sql string, args ...any) {
	c.tx.Each(func(rows pgx.Rows) error {
		record, err := s.scan(rows)
		if err != nil {
			return err
		}
		r := c.hold(record)
		if r.seq != record.seq { // it has changed since this try first read it
			return postgres.ErrLostRace
		}
		if found != nil {
			found(r)
		}
		return nil
	}, sql, args...)
}

// into collects what a read finds.
func into(rows *[]*row) func(*row) { return func(r *row) { *rows = append(*rows, r) } }

// lock is the clause that makes a careful read hold its rows.
func (c *change) lock() string {
	if c.careful {
		return " ORDER BY i.id FOR NO KEY UPDATE OF i"
	}
	return ""
}

// readIDs queues a read of jobs, which are in byID after the next flush.
func (c *change) readIDs(ids []job.ID, payload bool) {
	if len(ids) == 0 {
		return
	}
	if c.careful { // locks are taken in one order
		ids = slices.SortedFunc(slices.Values(ids), func(a, b job.ID) int { return bytes.Compare(a[:], b[:]) })
	}
	c.read(nil, newScanner(), `SELECT `+recordColumns+`CASE WHEN $2 THEN j.payload END FROM (SELECT unnest($1::uuid[]) id) wanted,
		LATERAL (SELECT * FROM onceward.inbox i WHERE id = wanted.id`+c.lock()+` LIMIT 1) i JOIN onceward.jobs j ON j.id = i.id`,
		uuids(ids).Args(payload)...)
}

// uuids makes one column of IDs, of which there must be some.
func uuids[T ~[16]byte](ids []T) *postgres.Columns {
	column := postgres.Columns{Expect: len(ids)}
	for _, id := range ids {
		column.Row().UUID(id)
	}
	return &column
}

// unknownSupplier knows no operation, which keeps Decide from assuming anything.
var unknownSupplier = func() *job.Policy {
	policy := job.Policy{}.WithDefaults()
	policy.Operations = nil
	return &policy
}()

func (l *Ledger) policyOf(supplier string) *job.Policy {
	if policy := l.Policy(supplier); policy != nil {
		return policy
	}
	return unknownSupplier
}

// decide applies an event to a row and notes everything that must be written with it. by is behind any duplicate.
func (c *change) decide(r *row, event rules.Event, by string) (rules.Decision, error) {
	decision, err := rules.Decide(r.Job, event, c.policyOf(r.Supplier), c.tx.Now)
	if err != nil {
		return decision, err
	}
	if !decision.Valid() {
		return rules.Decision{}, fmt.Errorf("job %s: %T would leave it %s with work %d", r.ID, event, decision.State, decision.Work)
	}
	completed := decision.State == job.Completed && r.State != job.Completed
	r.Status, r.changed = decision.Status, r.changed || decision.Changed
	cause := decision.Duplicate
	if _, repeated := event.(rules.Delivery); repeated && c.doubtful {
		cause = "" // the claim that it meets may be this transaction's own
	}
	if cause != "" {
		c.countDuplicate(r, cause, by)
	}
	for i, entry := range decision.History {
		c.appendHistory(r, entry)
		c.seen = append(c.seen, Observation{Job: &r.Record, Event: entry, Duplicate: cause, Completed: completed && i == 0})
		cause = ""
	}
	if cause != "" {
		c.seen = append(c.seen, Observation{Job: &r.Record, Duplicate: cause})
	}
	if decision.Notify && c.options.Notified[r.Tenant] {
		err = c.appendNotice(r)
	}
	return decision, err
}

// apply is decide for the events that cannot be refused. Should one fail all the same, only its own job is affected.
func (c *change) apply(r *row, event rules.Event, by string) rules.Decision {
	decision, err := c.decide(r, event, by)
	if err != nil {
		slog.Error("a job was left as it is", "error", err)
	}
	return decision
}

// meetDuplicate records a duplicate that changes nothing about its job.
func (c *change) meetDuplicate(r *row, cause job.Cause, by string, from trace.SpanContext) {
	c.countDuplicate(r, cause, by)
	c.seen = append(c.seen, Observation{Job: &r.Record, Duplicate: cause, from: from})
}

func (c *change) countDuplicate(r *row, cause job.Cause, by string) {
	if c.duplicates == nil {
		c.duplicates = map[duplicateKey]duplicate{}
	}
	key := duplicateKey{r.ID, cause}
	c.duplicates[key] = duplicate{c.duplicates[key].count + 1, by}
	c.counts[countKey{r.Tenant, r.Supplier, string(cause)}]++
}

func newToken() rules.Token { return rules.Token(rand.Uint64() | 1) }
