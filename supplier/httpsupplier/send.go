package httpsupplier

import (
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// sender is a Send, compiled.
type sender struct {
	*call
	id    string
	rules []rule
}

type rule struct {
	matcher
	outcome    job.Outcome
	conclusive bool
}

var refusals = []job.Outcome{job.NotExecuted, job.Denied, job.Rejected}

func (c *compiler) sender(send Send) (_ *sender, err error) {
	if send.DispatchID == (Carrier{}) {
		if main := c.config.Send.DispatchID; c.config.DedupesFor > 0 && main != (Carrier{}) && !strings.EqualFold(main.Header, defaultCarrier) {
			return nil, setting.Refuse("dispatch_id", "is required: this supplier does not deduplicate by %s, so a resend would act twice", defaultCarrier)
		}
		send.DispatchID.Header = defaultCarrier
	}
	s := &sender{id: send.ID}
	if s.call, err = c.call(send.Request, http.MethodPost, send.DispatchID); err != nil {
		return nil, err
	}
	for i, r := range send.Rules {
		m, err := newMatcher(r.Match)
		if !slices.Contains(job.Outcomes, r.Outcome) {
			err = setting.Refuse("outcome", "must be placed, exists, not_executed, denied, rejected or unclear")
		} else if r.Conclusive && r.Outcome == job.Unclear {
			err = setting.Refuse("conclusive", "an unclear answer settles nothing")
		}
		if err != nil {
			return nil, setting.At(err, "rules", strconv.Itoa(i))
		}
		s.rules = append(s.rules, rule{m, r.Outcome, r.Conclusive})
	}
	switch {
	case s.count(supplierID, supplierIDs) > 0:
		return nil, errors.New("a job has no {supplier_id} before it is sent; use {params.NAME} or {previous.supplier_id}")
	case s.id == "" && !slices.ContainsFunc(s.rules, func(r rule) bool { return r.outcome == job.Placed }):
		return nil, errors.New("needs id, the path of the supplier's ID in its answer, or a rule with outcome: placed")
	}
	return s, nil
}

// Send makes one request for the order. An order that no longer fits the configuration is Denied without one.
func (s *Supplier) Send(ctx context.Context, order supplier.Order) job.Answer {
	op := s.operations[order.Operation]
	if op == nil {
		return job.Answer{Outcome: job.Denied, Evidence: job.Evidence{Detail: "not sent: the operation is not configured"}}
	}
	v := valuesOf(&order)
	request, err := op.send.build(&v, order.Payload)
	if err != nil {
		return job.Answer{Outcome: job.Denied, Evidence: job.Evidence{Detail: "not sent: " + err.Error()}}
	}
	r := s.do(ctx, op.send.call, &request)
	answer := op.send.judge(&r)
	answer.Receipt, answer.RetryAfter = r.receipt(r.text), retryAfter(r.header)
	switch {
	case answer.Outcome == job.Placed:
		op.reader.Read(r.json, &answer.Evidence)
	case answer.Outcome != job.Exists:
		answer.SupplierID = ""
	case op.lookup != nil && !r.succeeded(): // the ID in an error may be the error's own
		answer.SupplierID = ""
	}
	return answer
}

// judge says what the reply proves.
func (s *sender) judge(r *reply) job.Answer {
	answer := job.Answer{Outcome: job.Unclear, Evidence: job.Evidence{SupplierID: r.json.ID(s.id), Detail: r.summary()}}
	for i := range s.rules {
		if rule := &s.rules[i]; rule.matches(r) {
			answer.Detail += ", rule " + strconv.Itoa(i+1)
			// A refusal leads to a refund or another send. A success that names an order contradicts it,
			// unless the rule was written for this very status.
			if len(rule.status) == 0 && r.succeeded() && slices.Contains(refusals, rule.outcome) && !r.json.Blank(s.id) {
				answer.Detail += ", but the answer names an order"
			} else {
				answer.Outcome, answer.Conclusive = rule.outcome, rule.conclusive
			}
			return answer
		}
	}
	switch {
	case r.neverLeft:
		answer.Outcome, answer.NeverLeft = job.NotExecuted, true
	case r.failure != "":
	case r.succeeded() && answer.SupplierID != "":
		answer.Outcome = job.Placed
	case r.succeeded():
		answer.Detail += " without a usable ID"
	case r.staleToken:
		answer.Outcome, answer.Detail = job.NotExecuted, answer.Detail+": the access token has expired"
	default:
		answer.Outcome = byStatus(r.status)
	}
	return answer
}

func byStatus(status int) job.Outcome {
	switch status {
	case 429:
		return job.NotExecuted
	case 401, 402, 403:
		return job.Denied
	case 400, 404, 405, 410, 413, 415, 422:
		return job.Rejected
	default:
		return job.Unclear
	}
}

// retryAfter reads seconds or a date. A date is compared with the supplier's own clock, if the answer gives it.
func retryAfter(header http.Header) time.Duration {
	const longest = math.MaxInt32 * time.Second // beyond any budget, and still safe to add to a time
	text := header.Get("Retry-After")
	if text == "" {
		return 0
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, longest.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), longest)
}
