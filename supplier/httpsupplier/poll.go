package httpsupplier

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

const defaultPollEvery = 30 * time.Second

// poller is a Poll, compiled.
type poller struct {
	*call
	item item
}

func (c *compiler) poller(poll *Poll) (_ *poller, err error) {
	p := &poller{}
	if p.call, err = c.call(poll.Request, http.MethodGet, Carrier{}); err != nil {
		return nil, err
	}
	if p.item, err = newItem(poll.Item, supplierID); err != nil {
		return nil, err
	}
	switch {
	case p.count(supplierID, supplierIDs, dispatchID) <= c.everywhere(dispatchID):
		return nil, errors.New("must use {supplier_id}, {supplier_ids} or {dispatch_id}: it could read another job's status")
	case poll.Batch <= 1:
	case poll.Batch > job.MaxBatch:
		return nil, setting.Refuse("batch", "is at most %d", job.MaxBatch)
	case p.count(supplierID, dispatchID, previousID) > 0:
		return nil, setting.Refuse("batch", "a call for many jobs can use only {supplier_ids} and {params.NAME}")
	case !p.item.byID:
		return nil, setting.Refuse("batch", "needs item, the path of one job's entry, with {supplier_id} in it")
	}
	return p, nil
}

// Poll asks for the status of orders that share an operation and params, in one call if they fit its batch.
func (s *Supplier) Poll(ctx context.Context, orders []supplier.Order) []job.Report {
	if len(orders) == 0 {
		return nil
	}
	op := s.operations[orders[0].Operation]
	if op == nil || op.poll == nil {
		return slices.Repeat([]job.Report{nothing("no poll is configured")}, len(orders))
	}
	reports := make([]job.Report, 0, len(orders))
	for batch := range slices.Chunk(orders, op.policy.PollBatch) {
		v := valuesOf(&batch[0])
		if op.poll.count(supplierIDs) > 0 {
			v.supplierIDs = joinIDs(batch)
		}
		r := s.ask(ctx, op.poll.call, &v)
		reports = op.appendReports(reports, batch, &r)
	}
	return reports
}

// joinIDs leaves out an ID with a comma, which the supplier would read as two others.
func joinIDs(orders []supplier.Order) string {
	ids := make([]string, 0, len(orders))
	for i := range orders {
		if id := orders[i].SupplierID; id != "" && !strings.Contains(id, ",") {
			ids = append(ids, id)
		}
	}
	return strings.Join(ids, ",")
}

func (op *operation) appendReports(reports []job.Report, orders []supplier.Order, r *reply) []job.Report {
	find := op.poll.item.index(r.json)
	for i := range orders {
		report, id := nothing(r.summary()), orders[i].SupplierID
		// A job keeps only its own entry: the others may belong to other tenants.
		if entry := find(id); r.succeeded() && (id != "" || !op.poll.item.byID) {
			report.Receipt = r.receipt(string(entry))
			if entry.Word(op.reader.Status) == "" {
				report.Detail += " without a status for this order"
			} else {
				report.Finding, report.SupplierID = job.Found, id
				op.reader.Read(entry, &report.Evidence)
			}
		}
		reports = append(reports, report)
	}
	return reports
}
