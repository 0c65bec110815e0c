package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/story"
	"github.com/onceward/onceward/producer/client"
)

type suppliersCmd struct {
	List   suppliersListCmd   `cmd:"" help:"Show each supplier's state and jobs."`
	Pause  suppliersPauseCmd  `cmd:"" help:"Stop every worker's sends to a supplier. Its jobs wait and spend no attempts."`
	Resume suppliersResumeCmd `cmd:"" help:"End a pause."`
}

type suppliersListCmd struct{ clientFlags }

func (c *suppliersListCmd) Run(ctx context.Context) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	suppliers, err := api.Suppliers(ctx)
	if err != nil {
		return err
	}
	return c.print(func(p *printer) error {
		p.object(job.SupplierList{Suppliers: suppliers})
		p.row("SUPPLIER", "STATE", "WORKERS", "OWNER", "JOBS")
		for _, supplier := range suppliers {
			var counts []string
			for _, state := range job.States {
				if count := supplier.Jobs[state]; count > 0 {
					counts = append(counts, fmt.Sprintf("%d %s", count, state))
				}
			}
			p.row(supplier.Name, supplierCondition(supplier), strconv.Itoa(supplier.Workers), supplier.Owner, strings.Join(counts, ", "))
		}
		return nil
	})
}

func supplierCondition(s job.SupplierState) string {
	switch {
	case s.Paused:
		return strings.TrimSuffix(fmt.Sprintf("paused by %s: %s", s.PausedBy, s.PauseReason), ": ")
	case s.BreakerOpen:
		return "behind an open breaker until the probe at " + story.Time(s.NextProbeAt)
	case s.Workers == 0:
		return "without a worker"
	}
	return "active"
}

// supplierSwitch is the arguments of pause and resume.
type supplierSwitch struct {
	clientFlags
	Name   string `arg:"" help:"The supplier."`
	Reason string `placeholder:"TEXT" help:"Why; shown to other operators."`
}

func (s *supplierSwitch) run(ctx context.Context, call func(*client.Client, context.Context, string, string) (job.SupplierState, error)) error {
	api, err := s.connect()
	if err != nil {
		return err
	}
	supplier, err := call(api, ctx, s.Name, s.Reason)
	if err != nil {
		return err
	}
	return s.print(func(p *printer) error {
		p.object(supplier)
		p.line("%s is %s", supplier.Name, supplierCondition(supplier))
		return nil
	})
}

type (
	suppliersPauseCmd  struct{ supplierSwitch }
	suppliersResumeCmd struct{ supplierSwitch }
)

func (c *suppliersPauseCmd) Run(ctx context.Context) error {
	return c.run(ctx, (*client.Client).PauseSupplier)
}

func (c *suppliersResumeCmd) Run(ctx context.Context) error {
	return c.run(ctx, (*client.Client).ResumeSupplier)
}
