package dedupe

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

const (
	// ScoutEvery is how soon a worker learns of work that another process made due.
	ScoutEvery = 500 * time.Millisecond
	// publishLag is the longest that a job's message may take to reach the broker before the job counts as lost.
	publishLag = 3 * time.Second

	lookAhead      = ScoutEvery * 3 / 2
	lookBack       = time.Second // for work that was dated before it was committed
	fullScoutEvery = 5 * time.Second
	republishBatch = 1024

	// deadlines stands for the deadline column in a schedule, where idle jobs need no place.
	deadlines = rules.Idle
)

// schedule holds a time for each kind of work. The zero time is none.
type schedule [rules.Ask + 1]time.Time

// Agenda is when a supplier's work falls due, as a Scout saw it.
type Agenda struct {
	Now  time.Time // by the database's clock
	gate rules.Gate
	next schedule
}

// Unclaimed reports whether some job has waited for its message for so long that the broker may have lost it.
func (a *Agenda) Unclaimed(priority job.Priority) bool {
	return !a.next[rules.Broker.At(priority)].IsZero()
}

// Scout finds the due work of all a worker's suppliers in one query. It is for one goroutine.
//
// The start of an index of due times fills with dead entries, and an old snapshot keeps them there. So a pass begins
// where the last found work, and only now and then at the start.
type Scout struct {
	ledger    *Ledger
	suppliers []string
	floors    []schedule
	fullAt    time.Time
}

// NewScout returns a scout for these suppliers.
func (l *Ledger) NewScout(suppliers []string) *Scout {
	return &Scout{ledger: l, suppliers: suppliers, floors: make([]schedule, len(suppliers))}
}

// scoutWork finds the first due time in each range. Work 0 is the deadlines, and 1 to 3 wait for the broker.
const scoutWork = `SELECT * FROM (SELECT w.position, w.work, CASE w.work
		WHEN 0 THEN (SELECT deadline FROM onceward.inbox_open
			WHERE supplier = w.supplier AND deadline BETWEEN w.floor AND now() + $5::interval ORDER BY deadline LIMIT 1)
		ELSE (SELECT due_at FROM onceward.inbox_open WHERE supplier = w.supplier AND work = w.work
			AND due_at BETWEEN w.floor AND now() + CASE WHEN w.work BETWEEN 1 AND 3 THEN $6::interval ELSE $5 END ORDER BY due_at LIMIT 1) END at
	FROM unnest($1::int[], $2::text[], $3::int[], $4::timestamptz[]) w(position, supplier, work, floor) OFFSET 0) found WHERE at IS NOT NULL`

// Look returns an agenda for each supplier, in order.
func (s *Scout) Look(ctx context.Context) ([]Agenda, error) {
	began, agendas := time.Now(), make([]Agenda, len(s.suppliers))
	full := began.After(s.fullAt)
	var wanted postgres.Columns
	for i, supplier := range s.suppliers {
		for work, floor := range s.floors[i] {
			if full {
				floor = time.Unix(0, 0)
			}
			wanted.Row().Int(i).Text(supplier).Int(work).Time(floor)
		}
	}
	var now time.Time
	err := s.ledger.db.Transact(ctx, postgres.Hasty, func(tx *postgres.Tx) error {
		var i, work int
		var at time.Time
		var gate []byte
		tx.Queue("SELECT now()").QueryRow(func(row pgx.Row) error { return row.Scan(&now) })
		tx.Each(func(rows pgx.Rows) error {
			err := rows.Scan(&i, &work, &at)
			agendas[i].next[work] = at
			return err
		}, scoutWork, wanted.Args(lookAhead, -publishLag)...)
		tx.Each(func(rows pgx.Rows) error {
			if err := rows.Scan(&i, &gate); err != nil {
				return err
			}
			return decode(gate, &agendas[i].gate)
		}, "SELECT array_position($1, supplier) - 1, gate FROM onceward.gates WHERE supplier = ANY ($1::text[])", s.suppliers)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if full {
		s.fullAt = began.Add(max(fullScoutEvery, min(50*time.Since(began), time.Minute)))
	}
	for i := range agendas {
		agendas[i].Now = now
		for work, at := range agendas[i].next {
			floor := now.Add(-lookBack)
			if rules.Work(work).IsBroker() {
				floor = now.Add(-publishLag)
			}
			s.floors[i][work] = rules.Earliest(at, floor)
		}
	}
	return agendas, nil
}

// readDue queues a read of a supplier's work that is due in a range, soonest first. It locks the rows and skips locked ones.
func (c *change) readDue(found *[]*row, supplier string, work rules.Work, from, to time.Time, limit int, payload bool) {
	c.read(into(found), newScanner(), `SELECT `+recordColumns+`CASE WHEN $6 THEN j.payload END FROM (
			SELECT * FROM onceward.inbox_open WHERE `+dueRange(work)+` LIMIT $5 FOR NO KEY UPDATE SKIP LOCKED
		) i JOIN onceward.jobs j ON j.id = i.id`, supplier, work, from, to, limit, payload)
}

// dueRange selects and orders the rows of supplier $1 whose work $2 is due from $3 to $4.
func dueRange(work rules.Work) string {
	if work == deadlines { // which needs no $2, but PostgreSQL must learn its type
		return "supplier = $1 AND $2::smallint = 0 AND deadline BETWEEN $3 AND $4 ORDER BY deadline"
	}
	return "supplier = $1 AND work = $2 AND due_at BETWEEN $3 AND $4 ORDER BY due_at"
}

// Republish calls publish for the jobs that the broker lost: those still unclaimed that were published well before
// head, the time of its oldest message. It returns how many there were.
func (l *Ledger) Republish(ctx context.Context, supplier string, priority job.Priority, seen *Agenda, head time.Time,
	publish func(stamp time.Time, ids []job.ID) error,
) (int, error) {
	work, total := rules.Broker.At(priority), 0
	from, to := seen.next[work], head.Add(-publishLag)
	for !from.IsZero() && from.Before(to) {
		var rows []*row
		var ids []job.ID
		var stamp, reached time.Time
		err := l.transact(ctx, false, func(c *change) error {
			rows, ids = nil, nil
			c.readDue(&rows, supplier, work, from, to, republishBatch, false)
			if err := c.tx.Flush(); err != nil {
				return err
			}
			for _, r := range rows {
				reached, stamp = r.DueAt, c.tx.Now
				if c.apply(r, rules.Republish{}, "").Call {
					ids = append(ids, r.ID)
				}
			}
			return nil
		})
		if err == nil {
			err = publish(stamp, ids)
		}
		if total += len(ids); err != nil || len(rows) < republishBatch {
			return total, err
		}
		from = reached
	}
	return total, nil
}
