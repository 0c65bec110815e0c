package dedupe

import (
	"hash/fnv"
	"slices"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/internal/postgres"
)

// lineageKey names the revisions of one business key.
//
// The row of the highest revision is their lock: whoever adds a revision, or changes what an earlier one means,
// writes that row under its guard. Submissions also take an advisory lock, since the first has no such row to write.
type lineageKey struct{ tenant, supplier, operation, businessKey string }

// lineageLocks bounds the advisory locks of one transaction, which all come from the server's one lock table.
const lineageLocks = 256

func (r *Record) lineage() lineageKey {
	return lineageKey{r.Tenant, r.Supplier, r.Operation, r.BusinessKey}
}

func (c *change) lockLineages(keys []lineageKey) {
	var taken [lineageLocks]bool
	for _, key := range keys {
		hash := fnv.New32a()
		hash.Write([]byte(key.businessKey))
		taken[hash.Sum32()%lineageLocks] = true
	}
	var locks postgres.Columns
	for lock, wanted := range taken {
		if wanted {
			locks.Row().Int(lock)
		}
	}
	c.queue("SELECT count(pg_advisory_xact_lock(hashtext('onceward.lineage'), n)) FROM unnest($1::int[]) n", &locks)
}

// readLineages queues a read of the lineages that the change lacks. Each is in order of revision after the next flush.
func (c *change) readLineages(keys []lineageKey) {
	var wanted postgres.Columns
	for _, key := range keys {
		if _, read := c.lineages[key]; !read {
			if c.lineages == nil {
				c.lineages = map[lineageKey][]*row{}
			}
			c.lineages[key] = nil
			wanted.Row().Text(key.businessKey).Text(key.tenant).Text(key.supplier).Text(key.operation)
		}
	}
	if wanted.Len() == 0 {
		return
	}
	c.read(func(r *row) {
		lineage := c.lineages[r.lineage()]
		at, _ := slices.BinarySearchFunc(lineage, r.Revision, func(r *row, revision int) int { return r.Revision - revision })
		c.lineages[r.lineage()] = slices.Insert(lineage, at, r)
	}, newScanner(), `SELECT `+recordColumns+`NULL::bytea
		FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]) w(business_key, tenant, supplier, operation),
			LATERAL (SELECT * FROM onceward.jobs j
				WHERE (j.business_key, j.tenant, j.supplier, j.operation) = (w.business_key, w.tenant, w.supplier, w.operation) OFFSET 0) j
			JOIN onceward.inbox i ON i.id = j.id`+c.lock(), wanted.Args()...)
}

// updateLineages tells each highest revision what this change did to the revisions before it.
func (c *change) updateLineages() error {
	var keys []lineageKey
	for _, r := range c.rows {
		if !r.SupersededBy.IsZero() && r.stored.effect != (rules.Lineage{}).After(&r.Status) {
			keys = append(keys, r.lineage())
		}
	}
	if len(keys) == 0 {
		return nil
	}
	c.readLineages(keys)
	if err := c.tx.Flush(); err != nil {
		return err
	}
	for _, key := range keys {
		lineage := c.lineages[key]
		head := highest(lineage)
		if !head.SupersededBy.IsZero() { // a higher one was committed while the read waited for a lock
			return postgres.ErrLostRace
		}
		c.apply(head, lineageAfter(lineage[:len(lineage)-1]), "")
		head.changed = true
	}
	return nil
}

func highest(lineage []*row) *row {
	if len(lineage) == 0 {
		return nil
	}
	return lineage[len(lineage)-1]
}

func lineageAfter(earlier []*row) rules.Lineage {
	var lineage rules.Lineage
	for _, r := range earlier {
		lineage = lineage.After(&r.Status)
	}
	return lineage
}
