// Package metrics serves /metrics for Prometheus. Its labels are supplier, state, cause and outcome: never a tenant or a key.
//
// Series named onceward_fleet_* are read from the database and are the same in every process: take their max. All
// others count what this process did: sum them.
package metrics

import (
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
)

// Metrics is safe for concurrent use.
type Metrics struct {
	attempts, stopped, resends, placedTwice *prometheus.CounterVec
	attemptSeconds, confirmationSeconds     *prometheus.HistogramVec
	bySupplier                              sync.Map // of *series
	broker                                  atomic.Pointer[nats.Conn]
}

// series are one supplier's, found once so that counting hashes no labels.
type series struct {
	attempts                            map[job.Outcome]prometheus.Counter
	duplicates                          map[job.Cause]prometheus.Counter
	placedTwice                         prometheus.Counter
	attemptSeconds, confirmationSeconds prometheus.Observer
}

// New returns metrics that have counted nothing.
func New() *Metrics {
	const sum = " Sum over processes."
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help + sum}, labels)
	}
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help + sum, Buckets: buckets}, []string{"supplier"})
	}
	return &Metrics{
		attempts:    counter("onceward_attempts_total", "Attempts that ended.", "supplier", "outcome"),
		stopped:     counter("onceward_duplicates_stopped_total", "Duplicates that ended at Onceward.", "supplier", "cause"),
		resends:     counter("onceward_resends_total", "Requests sent after one that may have arrived.", "supplier", "cause"),
		placedTwice: counter("onceward_placed_twice_total", "Times that a supplier named a second order for one job.", "supplier"),
		attemptSeconds: histogram("onceward_attempt_seconds", "Time from an attempt's commit to its outcome's.",
			.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120),
		confirmationSeconds: histogram("onceward_confirmation_seconds", "Time from accepting a job to its completion.",
			.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 900, 3600, 6*3600, 24*3600),
	}
}

// Observe counts what a commit recorded. It is for dedupe.Options.
func (m *Metrics) Observe(seen dedupe.Observation) {
	s, event := m.of(seen.Job.Supplier), &seen.Event
	switch event.Kind {
	case job.KindAttempt:
		attempts, known := s.attempts[event.Outcome]
		if !known {
			attempts = s.attempts[job.Unclear]
		}
		attempts.Inc()
		s.attemptSeconds.Observe(event.At.Sub(event.StartedAt).Seconds())
	case job.KindPlacedTwice:
		s.placedTwice.Inc()
	}
	if duplicates, counted := s.duplicates[seen.Duplicate]; counted {
		duplicates.Inc()
	}
	if seen.Completed {
		s.confirmationSeconds.Observe(event.At.Sub(seen.Job.CreatedAt).Seconds())
	}
}

// of starts all of a supplier's series at zero, because Prometheus sees no increase in a series' first sample.
func (m *Metrics) of(supplier string) *series {
	if s, found := m.bySupplier.Load(supplier); found {
		return s.(*series)
	}
	s := &series{
		map[job.Outcome]prometheus.Counter{}, map[job.Cause]prometheus.Counter{}, m.placedTwice.WithLabelValues(supplier),
		m.attemptSeconds.WithLabelValues(supplier), m.confirmationSeconds.WithLabelValues(supplier),
	}
	for _, outcome := range job.Outcomes {
		s.attempts[outcome] = m.attempts.WithLabelValues(supplier, string(outcome))
	}
	for _, cause := range job.Causes {
		if cause.Stopped() {
			s.duplicates[cause] = m.stopped.WithLabelValues(supplier, string(cause))
		} else if cause != job.Lookalike {
			s.duplicates[cause] = m.resends.WithLabelValues(supplier, string(cause))
		}
	}
	m.bySupplier.Store(supplier, s)
	return s
}

var brokerUp = prometheus.NewDesc("onceward_broker_up", "1 while this API process is connected to NATS.", nil, nil)

// WatchBroker makes this process report whether the connection is up.
func (m *Metrics) WatchBroker(conn *nats.Conn) { m.broker.Store(conn) }

// Handler serves the metrics. While the database is down it leaves out the fleet's series.
func (m *Metrics) Handler(ledger *dedupe.Ledger) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(&scrape{own: m, fleet: fleet{ledger: ledger}},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 16})
}

// scrape collects Onceward's series, one scrape at a time.
type scrape struct {
	mu    sync.Mutex
	own   *Metrics
	fleet fleet
}

// Describe promises nothing, since the fleet's series vanish with the database.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(out chan<- prometheus.Metric) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fleet.refresh()
	for _, sample := range s.fleet.samples {
		out <- sample
	}
	if conn := s.own.broker.Load(); conn != nil {
		out <- prometheus.MustNewConstMetric(brokerUp, prometheus.GaugeValue, oneIf(conn.IsConnected()))
	}
	m := s.own
	for _, supplier := range s.fleet.suppliers {
		m.of(supplier.Name)
	}
	for _, own := range []prometheus.Collector{m.attempts, m.stopped, m.resends, m.placedTwice, m.attemptSeconds, m.confirmationSeconds} {
		own.Collect(out)
	}
}
