package campaign

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	fake "github.com/onceward/onceward/internal/fakesupplier"
)

// audit judges a fleet at rest.
func (c *campaign) audit() *verdict {
	v := newVerdict()
	c.auditJobs(v)
	c.auditInterruptions(v)
	c.auditCounts(v)
	c.auditReach(v)
	return v
}

func (c *campaign) auditJobs(v *verdict) {
	// A panel refunds on these states, so it is too late if evidence reopens the job afterwards.
	wasUnplaced := map[job.ID]job.State{}
	for _, row := range query[struct {
		ID    [16]byte
		State job.State
	}](c.database, "SELECT job_id, state FROM onceward.history WHERE state IN ('failed', 'cancelled', 'suspended')") {
		wasUnplaced[row.ID] = row.State
	}
	unseen, requests := maps.Clone(c.panel.accepted), 0
	for j, err := range c.panel.client.All(c.t.Context(), job.Filter{Limit: job.MaxBatch}) {
		check(c.t, err)
		key, err := strconv.Atoi(j.IdempotencyKey)
		check(c.t, err)
		if unseen[key] != j.ID {
			v.find(duplicate, "job %s has key %d, for which the panel was given %s", j.ID, key, c.panel.accepted[key])
			continue
		}
		delete(unseen, key)
		o := orderOf(c.seed, key)
		entry := c.market.suppliers[o.Supplier].Entry(j.DispatchID)
		requests += len(entry.Requests)
		v.states[o.Supplier][j.State]++
		for _, kind := range (trial{j, o, entry, wasUnplaced[j.ID], c.panel.cancelled[key]}).offences() {
			v.find(kind, "job %s to %s is %s as %q after %d attempts (%s); the supplier saw %d requests and has the orders %v",
				j.ID, j.Supplier, j.State, j.SupplierID, j.Attempts, j.Reason, len(entry.Requests), entry.OrderIDs)
		}
	}
	for key, id := range unseen {
		v.find(lost, "key %d was accepted as job %s", key, id)
	}
	if strays := c.market.requests() - requests; strays != 0 {
		v.find(uncommitted, "%d requests belong to no job", strays)
	}
}

// trial sets a job beside what its panel and its supplier know.
type trial struct {
	job.Job
	order           order
	entry           fake.Entry
	wasUnplaced     job.State // failed, cancelled or suspended, if it ever was
	cancelConfirmed bool
}

func (t trial) offences() (found []offence) {
	orders := t.entry.OrderIDs
	placed := len(orders) > 0
	failedLater := placed && t.Supplier == deduplicating && fateIn(string(t.order.Payload)).failsLater
	ever := func(state job.State) bool { return t.State == state || t.wasUnplaced == state }
	met := func(behaviour fake.Behaviour) bool {
		return slices.ContainsFunc(t.entry.Requests, func(r fake.Request) bool { return r.Behaviour == behaviour })
	}
	note := func(kind offence, committed bool) {
		if committed {
			found = append(found, kind)
		}
	}
	note(duplicate, len(orders) > 1 || t.PlacedTwice)
	note(falseCompleted, t.State == job.Completed && (!placed || failedLater))
	note(falseFailed, ever(job.Failed) && !failedLater && (placed || !met(fake.ErrorIn200)))
	note(falseCancelled, ever(job.Cancelled) && (placed || !t.order.cancels) || t.cancelConfirmed && t.State != job.Cancelled)
	note(falseSuspended, ever(job.Suspended) && (placed || !met(fake.Deny)))
	note(stuck, !t.State.Final() && t.State != job.Suspended && t.State != job.OutcomeUnknown)
	note(needlessUnknown, t.State == job.OutcomeUnknown && !unknowable(t.Supplier, orders))
	note(wrongID, (t.SupplierID != "" || t.State == job.Completed) && !slices.Contains(orders, t.SupplierID))
	note(wrongBytes, slices.ContainsFunc(t.entry.Requests, func(r fake.Request) bool { return r.Body != string(t.order.Payload) }))
	note(uncommitted, len(t.entry.Requests) > t.Attempts)
	return found
}

// auditInterruptions bounds the attempts that a worker began and never reported on, each of which puts a job in doubt:
// at most its slots if it was killed, and none if it was stopped.
func (c *campaign) auditInterruptions(v *verdict) {
	died := 0
	for _, row := range query[struct {
		Worker, Supplier string
		Attempts         int
	}](c.database, `SELECT split_part(actor, '-', 1), supplier, sum(CASE kind WHEN 'attempt' THEN 1 ELSE -1 END)
		FROM onceward.history JOIN onceward.jobs ON id = job_id
		WHERE kind = 'late_answer' OR kind = 'attempt' AND detail LIKE '%did not report back%' GROUP BY 1, 2`) {
		died += max(0, row.Attempts)
		if stopped := c.processes.stopped[row.Worker]; row.Attempts > concurrency || stopped && row.Attempts > 0 {
			v.find(beyondSlots, "%s (stopped in order: %t) left %d attempts to %s in doubt, and has %d slots",
				row.Worker, stopped, row.Attempts, row.Supplier, concurrency)
		}
	}
	v.met["attempts that died with a worker"] = int64(died)
}

// auditReach makes sure that the faults bit: an audit of paths that were never taken proves nothing.
func (c *campaign) auditReach(v *verdict) {
	met := query[struct{ Late, Proofs int64 }](c.database,
		"SELECT count(*) FILTER (WHERE kind = 'late_answer'), count(*) FILTER (WHERE basis = 'absence_proof') FROM onceward.history")[0]
	v.met["attempts after a proof of absence"] = met.Proofs
	for _, cause := range []job.Cause{job.ClientRetry, job.SupplierResend, job.WebhookRedelivery} {
		v.met[string(cause)] = v.repeats[cause]
	}
	for what, times := range v.met {
		if times == 0 {
			c.t.Errorf("the campaign met no %s", what)
		}
	}
	// A short run can miss these: they hang on the broker, and on a sweep that comes before the frozen worker wakes.
	v.met[string(job.QueueRedelivery)], v.met["answers after their lease"] = v.repeats[job.QueueRedelivery], met.Late
}

// auditCounts compares the running counts, by tenant and by supplier, with the jobs themselves.
func (c *campaign) auditCounts(v *verdict) {
	policies := map[string]*job.Policy{}
	for _, name := range supplierNames {
		policies[name] = new(job.Policy{}.WithDefaults())
	}
	ledger, err := dedupe.Open(c.t.Context(), c.database.url, dedupe.Options{Policies: policies})
	check(c.t, err)
	defer ledger.Close()
	compare := func(scope string, counted dedupe.Counts, suppliers ...string) {
		rows := dedupe.Counts{Jobs: map[job.State]int64{}, Duplicates: counted.Duplicates}
		for _, supplier := range suppliers {
			for state, n := range v.states[supplier] {
				rows.Jobs[state], rows.Submitted = rows.Jobs[state]+n, rows.Submitted+n
			}
		}
		if fmt.Sprint(counted) != fmt.Sprint(rows) {
			v.find(wrongCount, "%s is counted as %+v, and has %+v", scope, counted, rows)
		}
	}
	suppliers, err := ledger.Suppliers(c.t.Context())
	check(c.t, err)
	for _, supplier := range suppliers {
		compare(supplier.Name, supplier.Counts, supplier.Name)
	}
	tenant, err := ledger.Overview(c.t.Context(), dedupe.Scope{Tenant: fleet.Tenant})
	check(c.t, err)
	compare("the tenant", tenant.Counts, supplierNames...)

	for _, row := range query[struct {
		Cause job.Cause
		Count int64
	}](c.database, "SELECT cause, sum(count)::bigint FROM onceward.duplicates GROUP BY cause") {
		v.repeats[row.Cause] = row.Count
	}
	if !maps.Equal(tenant.Duplicates, v.repeats) {
		v.find(wrongCount, "repeats are counted as %v, and the jobs have %v", tenant.Duplicates, v.repeats)
	}
}
