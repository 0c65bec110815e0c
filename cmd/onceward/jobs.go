package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/producer/client"
)

type jobsCmd struct {
	List    jobsListCmd    `cmd:"" help:"List jobs, newest first."`
	Show    jobsShowCmd    `cmd:"" help:"Show a job with its payload and the supplier's last answer."`
	Cancel  jobsCancelCmd  `cmd:"" help:"Withdraw a job that is certainly not placed."`
	Resolve jobsResolveCmd `cmd:"" help:"Record what you found at the supplier, for one job or a file of them."`
	Resume  jobsResumeCmd  `cmd:"" help:"Send a suspended job again, with a fresh budget."`
	Lookup  jobsLookupCmd  `cmd:"" help:"Have a worker ask the supplier about a job now."`
	Approve jobsApproveCmd `cmd:"" help:"Approve exactly the content that you reviewed."`
	Revoke  jobsRevokeCmd  `cmd:"" help:"Withdraw an approval."`
}

// jobFilter is the flags that select jobs. All that are set must match.
type jobFilter struct {
	State       []job.State       `enum:"awaiting_approval,queued,sending,retrying,outcome_unknown,suspended,accepted,completed,failed,cancelled" help:"Any of these states: ${enum}."`
	Supplier    string            `placeholder:"NAME" help:"This supplier's jobs."`
	BusinessKey string            `placeholder:"KEY" help:"The revisions of this business key."`
	Metadata    map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"Jobs with this metadata."`
	Since       time.Time         `placeholder:"TIME" help:"Jobs accepted at or after this RFC 3339 time."`
	Until       time.Time         `placeholder:"TIME" help:"Jobs accepted before this RFC 3339 time."`
	Attention   bool              `help:"Jobs that wait for a person."`
}

func (f *jobFilter) filter() job.Filter {
	return job.Filter{
		States: f.State, Supplier: f.Supplier, BusinessKey: f.BusinessKey, Metadata: f.Metadata, Since: f.Since, Until: f.Until, Attention: f.Attention,
	}
}

const maxRefMatches = 20

// findJobs returns the newest jobs that the reference names and the filter allows: at least one.
func findJobs(ctx context.Context, api *client.Client, filter job.Filter, ref string) (job.Page, error) {
	if ref == "" {
		return job.Page{}, job.Invalid.Errorf("name a job by its ID, key, business key, dispatch ID or supplier ID")
	}
	filter.Ref, filter.Limit = ref, maxRefMatches
	page, err := api.List(ctx, filter)
	if err != nil {
		return page, err
	}
	// A job's ID always names that job alone, even if another has it as its key.
	if i := slices.IndexFunc(page.Jobs, func(j job.Job) bool { return strings.EqualFold(j.ID.String(), ref) }); i >= 0 {
		return job.Page{Jobs: page.Jobs[i : i+1]}, nil
	}
	if len(page.Jobs) == 0 {
		return page, job.NotFound.Errorf("found no job with %.300q as its ID, key, business key, dispatch ID or supplier ID", ref)
	}
	return page, nil
}

// findJob is findJobs for a command that must not guess between several.
func findJob(ctx context.Context, api *client.Client, filter job.Filter, ref string) (job.Job, error) {
	page, err := findJobs(ctx, api, filter, ref)
	if err != nil {
		return job.Job{}, err
	}
	if len(page.Jobs) > 1 {
		var names []string
		for _, j := range page.Jobs {
			names = append(names, fmt.Sprintf("%s (key %q, %s)", j.ID, j.IdempotencyKey, j.State))
		}
		return job.Job{}, job.Conflict.Errorf("%q names several jobs; use the ID of one: %s", ref, strings.Join(names, ", "))
	}
	return page.Jobs[0], nil
}
