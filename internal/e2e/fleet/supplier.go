package fleet

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

// Supplier is a fake supplier that listens on loopback.
type Supplier struct {
	*fakesupplier.Supplier
	URL string

	t testing.TB
}

// NewSupplier starts a fake supplier for the test.
func NewSupplier(t testing.TB, options fakesupplier.Options) Supplier {
	supplier := fakesupplier.New(options)
	server := httptest.NewServer(supplier)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return Supplier{supplier, server.URL, t}
}

// Config is a whole configuration with this one supplier, called acme. See Block for the settings.
func (s Supplier) Config(settings ...string) string {
	return "suppliers:\n" + s.Block("acme", settings...)
}

// Block is the supplier's entry under "suppliers:". Each setting is one line of YAML, in which $URL is the supplier's.
func (s Supplier) Block(name string, settings ...string) string {
	if !slices.ContainsFunc(settings, func(line string) bool { return strings.HasPrefix(line, "send:") }) {
		settings = append([]string{`send: {url: "$URL/orders", id: order.id}`}, settings...)
	}
	return strings.ReplaceAll(fmt.Sprintf("  %s:\n    %s\n", name, strings.Join(settings, "\n    ")), "$URL", s.URL)
}

// AwaitRequests waits until this many requests for orders have arrived.
func (s Supplier) AwaitRequests(count int) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%d requests at the supplier", count), func() bool { return s.Totals().Requests >= count })
}

// Audit fails the test if the supplier made a second order for anything, or its ledger contradicts one of the jobs.
// A failed job must have no order, so leave out those that a status report failed.
func (s Supplier) Audit(jobs ...job.Job) {
	s.t.Helper()
	if duplicates := s.Totals().Duplicates; duplicates > 0 {
		s.t.Errorf("the supplier made %d duplicate orders", duplicates)
	}
	for _, j := range jobs {
		if fault := contradiction(j, s.Entry(j.DispatchID)); fault != "" {
			s.t.Fatalf("job %s is %s (%s), but %s", j.IdempotencyKey, j.State, j.Reason, fault)
		}
	}
}

func contradiction(j job.Job, entry fakesupplier.Entry) string {
	placed, inDoubt := j.State == job.Accepted || j.State == job.Completed, j.InDoubt || j.State == job.Sending
	switch orders := entry.OrderIDs; {
	case len(orders) > 1, placed && len(orders) == 0, !placed && !inDoubt && len(orders) > 0:
		return fmt.Sprintf("the supplier has the orders %v", orders)
	case placed && j.SupplierID != orders[0]:
		return fmt.Sprintf("it names the order %q and not %q", j.SupplierID, orders[0])
	case slices.ContainsFunc(entry.Requests, func(r fakesupplier.Request) bool { return r.Body != entry.Requests[0].Body }):
		return "its requests had different bodies"
	}
	return ""
}
