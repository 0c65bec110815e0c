package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/producer/client"
)

// actionFlags are the flags of every command that changes a job.
type actionFlags struct {
	clientFlags
	Reason    string `placeholder:"TEXT" help:"Why; kept in the job's history. Needed to resolve, resume and revoke."`
	IfVersion int    `aliases:"version" placeholder:"N" help:"Act only if the job is still at the version that you saw. Needed to resolve."`
	DryRun    bool   `help:"Show what would happen, and change nothing."`
}

func (f *actionFlags) action() job.Action {
	return job.Action{Reason: f.Reason, Version: f.IfVersion, DryRun: f.DryRun}
}

// actOnOne applies a verb to the job that ref names, and prints the job.
func (f *actionFlags) actOnOne(ctx context.Context, filter job.Filter, ref string, verb job.Verb, action job.Action) error {
	api, err := f.connect()
	if err != nil {
		return err
	}
	before, err := findJob(ctx, api, filter, ref)
	if err != nil {
		return err
	}
	if verb == job.Resolve && action.Version == 0 {
		return fmt.Errorf("the job is %s at version %d. If that is what you checked at the supplier, add --if-version %[2]d", before.State, before.Version)
	}
	after, err := act(ctx, api, before, verb, action)
	if err != nil {
		return err
	}
	return f.print(func(p *printer) error {
		p.object(after)
		p.line("%s", f.describe(before, after))
		return nil
	})
}

func act(ctx context.Context, api *client.Client, j job.Job, verb job.Verb, action job.Action) (job.Job, error) {
	after, err := api.Act(ctx, j.ID, verb, action)
	if errors.Is(err, job.Unavailable) {
		err = fmt.Errorf("%w. To see whether it took effect, run: onceward explain %s", err, j.ID)
	}
	return after, err
}

func (f *actionFlags) describe(before, after job.Job) string {
	change := "is now"
	switch {
	case before.State == after.State && f.DryRun:
		change = "would stay"
	case before.State == after.State:
		change = "stays"
	case f.DryRun:
		change = "would become"
	}
	return fmt.Sprintf("%s (%s) %s %s", after.ID, after.IdempotencyKey, change, after.State)
}

// jobSelection names one job, or all that match a filter.
type jobSelection struct {
	actionFlags
	Ref       string `arg:"" optional:"" help:"The job's ID, key, business key, dispatch ID or supplier ID."`
	All       bool   `help:"Act on every job that matches the filters, instead of one."`
	jobFilter `group:"Filters"`
}

// run applies a verb to the selection. Unless the user names states, --all takes the usual ones.
func (s *jobSelection) run(ctx context.Context, verb job.Verb, usual ...job.State) error {
	filter := s.filter()
	switch {
	case s.All == (s.Ref != ""):
		return errors.New("either name one job, or pass --all with any filters")
	case !s.All:
		return s.actOnOne(ctx, filter, s.Ref, verb, s.action())
	case s.IfVersion != 0:
		return errors.New("--if-version is for one job")
	case len(filter.States) == 0:
		filter.States = usual
	}
	filter.Limit = job.MaxBatch // newest first, so jobs accepted meanwhile are left alone
	return s.actOnMany(func(run *bulkAction) error {
		for before, err := range run.api.All(ctx, filter) {
			if err != nil {
				return err
			}
			action := s.action()
			action.Version = before.Version
			after, err := act(ctx, run.api, before, verb, action)
			if errors.Is(err, job.Invalid) {
				return err // the flags are at fault, so every job would be refused
			}
			if err := run.report(bulkResult{Ref: before.ID.String()}, before, after, err); err != nil {
				return err
			}
		}
		return nil
	})
}

type (
	jobsCancelCmd struct{ jobSelection }
	jobsResumeCmd struct{ jobSelection }
	jobsLookupCmd struct{ jobSelection }
)

func (c *jobsCancelCmd) Run(ctx context.Context) error {
	return c.run(ctx, job.Cancel, job.AwaitingApproval, job.Queued, job.Retrying, job.Suspended)
}

func (c *jobsResumeCmd) Run(ctx context.Context) error { return c.run(ctx, job.Resume, job.Suspended) }

func (c *jobsLookupCmd) Run(ctx context.Context) error {
	return c.run(ctx, job.Lookup, job.OutcomeUnknown)
}

type jobsApproveCmd struct {
	actionFlags
	Ref         string          `arg:"" help:"The job's ID, key or business key."`
	Fingerprint job.Fingerprint `required:"" help:"The fingerprint that 'jobs show' printed with the content that you reviewed."`
	ValidUntil  time.Time       `placeholder:"TIME" help:"Send nothing after this RFC 3339 time."`
}

func (c *jobsApproveCmd) Run(ctx context.Context) error {
	action := c.action()
	action.Fingerprint, action.ValidUntil = c.Fingerprint, c.ValidUntil
	return c.actOnOne(ctx, job.Filter{}, c.Ref, job.Approve, action)
}

type jobsRevokeCmd struct {
	actionFlags
	Ref string `arg:"" help:"The job's ID, key or business key."`
}

func (c *jobsRevokeCmd) Run(ctx context.Context) error {
	return c.actOnOne(ctx, job.Filter{}, c.Ref, job.Revoke, c.action())
}
