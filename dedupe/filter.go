package dedupe

import (
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// conditions is a WHERE clause. Users' values are only ever its arguments.
type conditions struct {
	terms  []string
	bounds []string // those on the inbox's IDs, again
	args   []any
}

func (c *conditions) add(term string) { c.terms = append(c.terms, term) }

// arg returns the placeholder for a value.
func (c *conditions) arg(value any) string {
	c.args = append(c.args, value)
	return "$" + strconv.Itoa(len(c.args))
}

func conditionsOf(scope Scope, f job.Filter, limit int) (*conditions, error) {
	if err := checkFilter(f, limit); err != nil {
		return nil, err
	}
	c := &conditions{terms: []string{"true"}, bounds: []string{"true"}}
	for _, equal := range [][2]string{{"i.supplier", f.Supplier}, {"i.supplier_id", f.SupplierID}, {"j.business_key", f.BusinessKey}} {
		if equal[1] != "" {
			c.add(equal[0] + " = " + c.arg(equal[1]))
		}
	}
	if !scope.AllTenants {
		c.add("i.tenant = " + c.arg(scope.Tenant))
	}
	if len(f.IDs) > 0 {
		c.add("i.id = ANY (" + c.arg(uuids(f.IDs).Args()[0]) + "::uuid[])")
	}
	if len(f.IdempotencyKeys) > 0 {
		c.add("i.id = ANY (ARRAY(" + c.jobsOfKeys(scope, f.IdempotencyKeys) + "))")
	}
	if f.DispatchID != (job.DispatchID{}) {
		c.add("j.dispatch_id = " + c.arg([16]byte(f.DispatchID)))
	}
	if f.Ref != "" {
		c.add("i.id = ANY (ARRAY(" + c.jobsOfRef(scope, f.Ref) + "))")
	}
	if len(f.States) > 0 {
		c.add("i.state = ANY (" + c.arg(f.States) + "::text[])")
		if !slices.ContainsFunc(f.States, job.State.Final) {
			c.add("NOT i.finished")
		}
	}
	if f.Attention {
		c.add("i.attention")
	}
	if len(f.Metadata) > 0 {
		c.add("j.metadata @> " + c.arg(f.Metadata) + "::jsonb")
	}
	return c, c.addRange(f)
}

// addRange bounds the IDs, which are in order of time. It bounds both tables, as PostgreSQL does not infer one from the other.
func (c *conditions) addRange(f job.Filter) error {
	bound := func(operator string, id job.ID) {
		value := c.arg([16]byte(id))
		c.add("i.id " + operator + value + " AND j.id " + operator + value)
		c.bounds = append(c.bounds, "id "+operator+value)
	}
	if !f.Since.IsZero() {
		bound(">=", firstIDAt(f.Since))
	}
	if !f.Until.IsZero() {
		bound("<", firstIDAt(f.Until))
	}
	if f.Cursor == "" {
		return nil
	}
	last, err := job.ParseID(f.Cursor)
	if err != nil {
		return job.Invalid.Errorf("the cursor is not the next of an earlier page")
	}
	if f.OldestFirst {
		bound(">", last)
	} else {
		bound("<", last)
	}
	return nil
}

// firstIDAt is below the ID of every job accepted at or after t, and above all others.
func firstIDAt(t time.Time) job.ID {
	if t.Unix() < 0 {
		return job.ID{}
	}
	return newID(t.Add(time.Microsecond-1), 0)
}

// jobsOfKeys finds keys through their dispatch IDs, which saves an index on the keys themselves. It hashes as Ledger.hash
// does, but in SQL, since an operator's search must try every tenant.
func (c *conditions) jobsOfKeys(scope Scope, keys []string) string {
	dispatchIDs := `SELECT encode(substr(sha256(salt || int4send(length(t)) || t || int4send(length(k)) || k), 1, 16), 'hex')::uuid
		FROM onceward.installation, unnest(` + c.arg(keys) + `::text[]) key, convert_to(key, 'UTF8') k, `
	if scope.AllTenants {
		dispatchIDs += `(SELECT tenant FROM onceward.counts WHERE name = 'submitted' UNION SELECT tenant FROM onceward.count_log) tenants,
			convert_to(tenant, 'UTF8') t`
	} else {
		dispatchIDs += `convert_to(` + c.arg(scope.Tenant) + `, 'UTF8') t`
	}
	return `SELECT coalesce(alias_of, id) FROM onceward.jobs WHERE dispatch_id = ANY (ARRAY(` + dispatchIDs + `))`
}

func (c *conditions) jobsOfRef(scope Scope, ref string) string {
	text := c.arg(ref)
	query := c.jobsOfKeys(scope, []string{ref}) + ` UNION ALL SELECT id FROM onceward.inbox WHERE supplier_id = ` + text +
		` UNION ALL SELECT id FROM onceward.jobs WHERE business_key = ` + text
	if id, err := job.ParseID(ref); err == nil {
		query += ` UNION ALL SELECT ` + c.arg([16]byte(id)) + `::uuid`
	}
	if id, err := job.ParseDispatchID(ref); err == nil {
		query += ` UNION ALL SELECT id FROM onceward.jobs WHERE dispatch_id = ` + c.arg([16]byte(id))
	}
	return query
}

func checkFilter(f job.Filter, limit int) error {
	if limit < 1 || max(limit, len(f.IDs), len(f.IdempotencyKeys)) > job.MaxBatch || len(f.Metadata) > job.MaxLabels {
		return job.Invalid.Errorf("a list takes a limit from 1 to %d, as many IDs or keys, and %d metadata filters", job.MaxBatch, job.MaxLabels)
	}
	for _, state := range f.States {
		if !slices.Contains(job.States, state) {
			return job.Invalid.Errorf("state must be one of %v", job.States)
		}
	}
	texts := append([]string{f.SupplierID, f.BusinessKey, f.Supplier, f.Ref}, f.IdempotencyKeys...)
	for name, value := range f.Metadata {
		texts = append(texts, name, value)
	}
	if slices.ContainsFunc(texts, func(text string) bool { return !job.ValidText(text, job.MaxLabelBytes) }) {
		return job.Invalid.Errorf("a filter must be UTF-8 without NUL, and at most %d bytes", job.MaxLabelBytes)
	}
	return nil
}
