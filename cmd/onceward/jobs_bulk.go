package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/story"
	"github.com/onceward/onceward/producer/client"
)

// bulkAction reports on a verb applied to many jobs, each on its own.
type bulkAction struct {
	api     *client.Client
	flags   *actionFlags
	out     *printer
	results jsonList
	totals  struct {
		Done    int  `json:"done"`
		Refused int  `json:"refused"`
		Skipped int  `json:"skipped"` // rows of a file with no outcome
		DryRun  bool `json:"dry_run"`
	}
}

// bulkResult is what became of one job, or of one row of a file.
type bulkResult struct {
	Line  int      `json:"line,omitzero"`
	Ref   string   `json:"ref,omitzero"`
	Job   *job.Job `json:"job,omitzero"`
	Error string   `json:"error,omitzero"`
}

func (f *actionFlags) actOnMany(body func(*bulkAction) error) error {
	api, err := f.connect()
	if err != nil {
		return err
	}
	return f.print(func(p *printer) error {
		run := bulkAction{api: api, flags: f, out: p, results: jsonList{out: p, name: "results"}}
		run.totals.DryRun = f.DryRun
		err := body(&run)
		if err == nil || run.results.items > 0 {
			run.results.end(run.totals)
			p.line("%s", run.summary())
		}
		if run.totals.Refused > 0 {
			err = cmp.Or(err, fmt.Errorf("%s refused", story.Count(int64(run.totals.Refused), "job")))
		}
		return err
	})
}

func (b *bulkAction) summary() string {
	text := fmt.Sprintf("%d done, %d refused", b.totals.Done, b.totals.Refused)
	if b.totals.Skipped > 0 {
		text += fmt.Sprintf(", %d without an outcome", b.totals.Skipped)
	}
	if b.totals.DryRun {
		text += " (a dry run: nothing was changed)"
	}
	return text
}

// report prints one job's result. It returns err if that is no verdict on this job, and so ends the run.
func (b *bulkAction) report(result bulkResult, before, after job.Job, err error) error {
	var text string
	switch _, refused := errors.AsType[*job.Error](err); {
	case err == nil:
		b.totals.Done++
		result.Job, text = &after, b.flags.describe(before, after)
	case !refused || errors.Is(err, job.Unauthorized) || errors.Is(err, job.Forbidden):
		return err
	default:
		b.totals.Refused++
		result.Error, text = err.Error(), "refused: "+err.Error()
		if !before.ID.IsZero() {
			text = fmt.Sprintf("%s (%s) %s", before.ID, before.IdempotencyKey, text)
		}
	}
	if result.Line > 0 {
		text = fmt.Sprintf("line %d: %s", result.Line, text)
	}
	b.results.add(result)
	b.out.row(text)
	b.out.flush()
	return nil
}
