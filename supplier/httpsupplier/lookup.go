package httpsupplier

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// finder is a Lookup, compiled.
type finder struct {
	*call
	item   item
	id     string
	absent *matcher // nil: no answer means "not found"
}

func (c *compiler) finder(lookup *Lookup) (_ *finder, err error) {
	f := &finder{id: lookup.ID}
	if f.call, err = c.call(lookup.Request, http.MethodGet, Carrier{}); err != nil {
		return nil, err
	}
	if f.item, err = newItem(lookup.Item, dispatchID); err != nil {
		return nil, err
	}
	switch {
	case f.count(dispatchID) <= c.everywhere(dispatchID):
		return nil, errors.New("must use {dispatch_id} in its url, fields or headers: it could find another job's order")
	case f.count(supplierID, supplierIDs) > 0:
		return nil, errors.New("cannot use {supplier_id}: a job in doubt has none")
	case f.id == "":
		return nil, setting.Refuse("id", "is required: the path of the supplier's ID in the answer")
	case lookup.Absent == nil:
		return f, nil
	}
	absent, err := newMatcher(*lookup.Absent)
	if err == nil && len(absent.body) == 0 && slices.ContainsFunc(absent.status, saysNothing) {
		err = setting.Refuse("status", "a redirect, 401, 403, 408, 429 or 5xx alone does not show that an order is absent")
	}
	f.absent = &absent
	return f, setting.At(err, "absent")
}

func saysNothing(status int) bool {
	return status/100 == 3 || status/100 == 5 || slices.Contains([]int{401, 403, 408, 429}, status)
}

var emptyAnswer = regexp.MustCompile(`^\s*(\[\s*\]|\{\s*\}|null)?\s*$`)

// Lookup asks for the order by its dispatch ID.
func (s *Supplier) Lookup(ctx context.Context, order supplier.Order) job.Report {
	op := s.operations[order.Operation]
	if op == nil || op.lookup == nil {
		return nothing("no lookup is configured")
	}
	f, v := op.lookup, valuesOf(&order)
	r := s.ask(ctx, f.call, &v)
	report, entry := nothing(r.summary()), f.item.index(r.json)(v.dispatchID)
	if f.item == (item{}) {
		report.Receipt = r.receipt(r.text)
	} else { // the rest of the answer may be about other jobs
		report.Receipt = r.receipt(string(entry))
	}
	switch id := entry.ID(f.id); {
	case r.succeeded() && id != "":
		report.Finding, report.SupplierID = job.Found, id
		op.reader.Read(entry, &report.Evidence)
	case r.succeeded() && (!entry.Blank(f.id) || f.item.byID && entry != ""):
		report.Detail += " without a usable ID"
	case r.succeeded() && f.absent != nil && len(f.absent.body)+len(f.absent.header) == 0 && !emptyAnswer.MatchString(r.text):
		// A maintenance page, an error, or an order whose ID stands at another path, has this status too.
		report.Detail += " that is not empty, and absent has no body to match"
	case f.absent != nil && f.absent.matches(&r):
		report.Finding = job.Absent
	}
	return report
}

// ask makes a request that has no payload.
func (s *Supplier) ask(ctx context.Context, c *call, v *values) reply {
	request, err := c.build(v, nil)
	if err != nil {
		return reply{failure: "not asked: " + err.Error()}
	}
	return s.do(ctx, c, &request)
}

func nothing(detail string) job.Report { return job.Report{Evidence: job.Evidence{Detail: detail}} }
