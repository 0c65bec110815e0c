package dedupe

import (
	"maps"
	"slices"

	"github.com/onceward/onceward/dedupe/job"
)

// A report and the name by which it finds its job may be committed at the same moment, each unseen by the other. So whoever
// stores such a name shares the supplier's lock before it looks for early reports, and whoever is about to store an early
// report takes that lock exclusively and looks for the job again.
const (
	shared      = "SELECT pg_advisory_xact_lock_shared(hashtext('onceward.reports'), hashtext($1))"
	exclusively = "SELECT pg_advisory_xact_lock(hashtext('onceward.reports'), hashtext($1))"
)

func (c *change) lockReports(supplier, how string) { c.tx.Queue(how, supplier) }

// namedJobs finds the jobs that webhooks name.
type namedJobs struct {
	byDispatchID map[job.DispatchID]*row
	bySupplierID map[[2]string][]*row
}

func (n namedJobs) learn(r *row) {
	if r == nil {
		return
	}
	n.byDispatchID[r.DispatchID] = r
	if key := [2]string{r.Supplier, r.SupplierID}; r.SupplierID != "" && !slices.Contains(n.bySupplierID[key], r) {
		n.bySupplierID[key] = append(n.bySupplierID[key], r)
	}
}

func (n namedJobs) of(hook job.Webhook) []*row {
	if r := n.byDispatchID[hook.DispatchID]; r != nil && r.Supplier == hook.Supplier {
		return []*row{r}
	}
	return n.bySupplierID[[2]string{hook.Supplier, hook.Report.SupplierID}]
}

// lacks reports whether no known job fits a report. One that has an unknown dispatch ID fits none, whatever its supplier ID.
func (n namedJobs) lacks(hook job.Webhook) bool {
	jobs := n.of(hook)
	return len(jobs) == 0 || namesAnother(hook, jobs[0])
}

func namesAnother(hook job.Webhook, r *row) bool {
	return hook.DispatchID != job.DispatchID{} && hook.DispatchID != r.DispatchID
}

// superseded returns the latest revision that a report names by its supplier ID alone, if a higher one exists.
func (n namedJobs) superseded(hook job.Webhook) *row {
	jobs := n.of(hook)
	if len(jobs) == 0 || hook.DispatchID != (job.DispatchID{}) || latestRevision(jobs).SupersededBy.IsZero() {
		return nil
	}
	return latestRevision(jobs)
}

// mayBeEarly reports whether a job that cannot be found yet may be the one that a report is about.
func (c *change) mayBeEarly(named namedJobs, hook job.Webhook) bool {
	if r := named.superseded(hook); r != nil {
		return slices.ContainsFunc(c.lineages[r.lineage()], func(later *row) bool {
			return later.Revision > r.Revision && later.SupplierID == "" && (later.Attempt != nil || later.InDoubt())
		})
	}
	return named.lacks(hook)
}

func latestRevision(jobs []*row) *row {
	return slices.MaxFunc(jobs, func(a, b *row) int { return a.Revision - b.Revision })
}

func (c *change) readNamed(hooks []job.Webhook) (namedJobs, error) {
	named := namedJobs{map[job.DispatchID]*row{}, map[[2]string][]*row{}}
	if err := c.readInto(named, hooks); err != nil {
		return named, err
	}
	early := slices.DeleteFunc(slices.Clone(hooks), func(hook job.Webhook) bool {
		return !named.lacks(hook) && named.superseded(hook) == nil || hook.Report.Finding != job.Found
	})
	if len(early) == 0 {
		return named, nil
	}
	var suppliers []string
	var lineages []lineageKey
	for _, hook := range early {
		suppliers = append(suppliers, hook.Supplier)
		if r := named.superseded(hook); r != nil {
			lineages = append(lineages, r.lineage())
		}
	}
	for _, supplier := range slices.Compact(slices.Sorted(slices.Values(suppliers))) {
		c.lockReports(supplier, exclusively)
	}
	c.readLineages(lineages)
	return named, c.readInto(named, early)
}

func (c *change) readInto(named namedJobs, hooks []job.Webhook) error {
	var found []*row
	var dispatchIDs []job.DispatchID
	supplierIDs := map[string][]string{}
	for _, hook := range hooks {
		if hook.DispatchID != (job.DispatchID{}) {
			dispatchIDs = append(dispatchIDs, hook.DispatchID)
		}
		if hook.Report.SupplierID != "" {
			supplierIDs[hook.Supplier] = append(supplierIDs[hook.Supplier], hook.Report.SupplierID)
		}
	}
	if len(dispatchIDs) > 0 {
		c.read(into(&found), newScanner(), `SELECT `+recordColumns+`NULL::bytea FROM onceward.jobs j JOIN onceward.inbox i ON i.id = j.id
			WHERE j.dispatch_id = ANY ($1::uuid[])`+c.lock(), uuids(dispatchIDs).Args()...)
	}
	for _, supplier := range slices.Sorted(maps.Keys(supplierIDs)) {
		c.readSupplierIDs(&found, supplier, supplierIDs[supplier])
	}
	err := c.tx.Flush()
	for _, r := range found {
		named.learn(r)
	}
	return err
}

// maxHolders bounds the jobs, newest first, that are read for one supplier ID.
const maxHolders = 20

func (c *change) readSupplierIDs(found *[]*row, supplier string, supplierIDs []string) {
	if len(supplierIDs) > 0 {
		c.read(into(found), newScanner(), `SELECT `+recordColumns+`NULL::bytea FROM (SELECT DISTINCT unnest($2::text[]) COLLATE "C" id) wanted,
			LATERAL (SELECT id FROM onceward.inbox WHERE supplier_id = wanted.id AND supplier = $1 ORDER BY id DESC LIMIT $3) holders
			JOIN onceward.inbox i ON i.id = holders.id JOIN onceward.jobs j ON j.id = i.id`+c.lock(), supplier, supplierIDs, maxHolders)
	}
}
