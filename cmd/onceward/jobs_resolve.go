package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/jobfile"
)

type jobsResolveCmd struct {
	actionFlags
	Ref        string         `arg:"" optional:"" help:"The job's ID, key, business key or dispatch ID."`
	Outcome    job.Resolution `placeholder:"OUTCOME" help:"For a job in doubt, placed or not_placed. For an accepted one, completed or failed."`
	SupplierID string         `placeholder:"ID" help:"The order's ID at the supplier."`
	File       *os.File       `help:"A CSV file of decisions, as 'jobs list --worksheet' prints it, or - for standard input."`
}

func (c *jobsResolveCmd) Run(ctx context.Context) error {
	if c.File == nil {
		action := c.action()
		action.Outcome, action.SupplierID = c.Outcome, c.SupplierID
		return c.actOnOne(ctx, job.Filter{}, c.Ref, job.Resolve, action)
	}
	if c.Ref != "" || c.Outcome != "" || c.SupplierID != "" || c.IfVersion != 0 {
		return errors.New("with --file, each row gives its own job, version, outcome and supplier_id")
	}
	decisions, err := jobfile.ReadDecisions(c.File)
	if err != nil {
		return err
	}
	return c.actOnMany(func(run *bulkAction) error { return c.resolveAll(ctx, run, decisions) })
}

func (c *jobsResolveCmd) resolveAll(ctx context.Context, run *bulkAction, decisions []jobfile.Decision) error {
	for _, decision := range decisions {
		if decision.Outcome == "" && decision.Fault == nil {
			run.totals.Skipped++
			continue
		}
		decision.Reason, decision.DryRun = cmp.Or(decision.Reason, c.Reason), c.DryRun
		var before, after job.Job
		err := decision.Fault
		if err == nil {
			before, err = findJob(ctx, run.api, job.Filter{}, decision.Ref)
		}
		if err == nil {
			after, err = act(ctx, run.api, before, job.Resolve, decision.Action)
		}
		if err := run.report(bulkResult{Line: decision.Line, Ref: decision.Ref}, before, after, err); err != nil {
			return err
		}
	}
	return nil
}
