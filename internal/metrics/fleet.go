package metrics

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/notify"
)

const (
	freshFor    = 2 * time.Second // however often it is scraped, a process reads the database no more often
	readTimeout = 3 * time.Second // well inside Prometheus's default scrape timeout of 10 s
)

func fleetDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help+" The same in every process: take the max.", labels, nil)
}

var (
	databaseUp = prometheus.NewDesc("onceward_database_up", "1 if this process could read the fleet's series from the database.", nil, nil)

	workers   = fleetDesc("onceward_fleet_workers", "Live workers.")
	restored  = fleetDesc("onceward_fleet_restored", "1 while new jobs start in doubt after a database restore.")
	unsentAge = fleetDesc("onceward_fleet_oldest_notification_age_seconds", "Age of the oldest undelivered notification among 10,000, or 0.")
	oldestAge = fleetDesc("onceward_fleet_oldest_job_age_seconds", "Time since the oldest job in the state was accepted, or 0.", "state")

	submitted       = fleetDesc("onceward_fleet_submitted_total", "Jobs ever accepted.", "supplier")
	jobs            = fleetDesc("onceward_fleet_jobs", "Jobs in each state.", "supplier", "state")
	backlog         = fleetDesc("onceward_fleet_backlog_jobs", "Jobs that no worker has taken from the broker yet.", "supplier")
	due             = fleetDesc("onceward_fleet_due_jobs", "Claimed jobs whose send, lookup or poll is due, counted up to 10,000.", "supplier")
	supplierWorkers = fleetDesc("onceward_fleet_supplier_workers", "Live workers that serve the supplier.", "supplier")
	paused          = fleetDesc("onceward_fleet_supplier_paused", "1 while an operator has paused the supplier.", "supplier")
	breakerOpen     = fleetDesc("onceward_fleet_breaker_open", "1 while the breaker holds back the supplier's sends.", "supplier")
)

// fleet is the latest reading of what the ledger knows of all processes.
type fleet struct {
	ledger    *dedupe.Ledger
	readAt    time.Time
	suppliers []dedupe.SupplierOverview
	samples   []prometheus.Metric
}

func (f *fleet) refresh() {
	if time.Since(f.readAt) < freshFor {
		return
	}
	f.samples = nil
	err := f.read()
	if err != nil {
		slog.Debug("cannot read the fleet's metrics", "error", err)
	}
	f.gauge(databaseUp, oneIf(err == nil))
	f.readAt = time.Now()
}

func (f *fleet) read() error {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	overview, overviewErr := f.ledger.Overview(ctx, dedupe.Scope{AllTenants: true})
	suppliers, suppliersErr := f.ledger.Suppliers(ctx)
	restoredSince, restoredErr := f.ledger.RestoredSince(ctx)
	unsent, unsentErr := notify.OldestAge(ctx, f.ledger.DB())
	if err := errors.Join(overviewErr, suppliersErr, restoredErr, unsentErr); err != nil {
		return err
	}
	f.suppliers = suppliers
	f.gauge(workers, float64(overview.Workers))
	f.gauge(unsentAge, unsent.Seconds())
	f.gauge(restored, oneIf(!restoredSince.IsZero()))
	for _, state := range []job.State{job.OutcomeUnknown, job.Suspended} {
		var age time.Duration
		if accepted, found := overview.Oldest[state]; found {
			age = overview.Now.Sub(accepted)
		}
		f.gauge(oldestAge, age.Seconds(), string(state))
	}
	for _, s := range suppliers {
		f.samples = append(f.samples, prometheus.MustNewConstMetric(submitted, prometheus.CounterValue, float64(s.Counts.Submitted), s.Name))
		for _, state := range job.States {
			f.gauge(jobs, float64(s.Jobs[state]), s.Name, string(state))
		}
		f.gauge(backlog, float64(s.Counts.Unclaimed), s.Name)
		f.gauge(due, float64(s.Due), s.Name)
		f.gauge(supplierWorkers, float64(s.Workers), s.Name)
		f.gauge(paused, oneIf(s.Paused), s.Name)
		f.gauge(breakerOpen, oneIf(s.BreakerOpen), s.Name)
	}
	return nil
}

func (f *fleet) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	f.samples = append(f.samples, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
}

func oneIf(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
