package main

import (
	"context"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/story"
)

type explainCmd struct {
	clientFlags
	Ref string `arg:"" help:"A job's ID, key, business key, dispatch ID or supplier ID."`
}

// explanation is one job's story.
type explanation struct {
	Job        job.Job         `json:"job"`
	Summary    story.Facts     `json:"summary"`
	Events     []toldEvent     `json:"events"`
	Duplicates []toldDuplicate `json:"duplicates"`
}

type toldEvent struct {
	job.Event
	Text string `json:"text"`
}

type toldDuplicate struct {
	job.Duplicate
	From    string `json:"from"`
	Reached string `json:"reached"`
	Fix     string `json:"fix"`
}

func (c *explainCmd) Run(ctx context.Context) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	page, err := findJobs(ctx, api, job.Filter{}, c.Ref)
	if err != nil {
		return err
	}
	var result struct {
		Jobs []explanation `json:"jobs"`
		More bool          `json:"more"`
	}
	for _, j := range page.Jobs {
		history, err := api.History(ctx, j.ID)
		if err != nil {
			return err
		}
		result.Jobs = append(result.Jobs, explainJob(j, history))
	}
	result.More = page.Next != ""
	return c.print(func(p *printer) error {
		p.object(result)
		for i, told := range result.Jobs {
			if i > 0 {
				p.row()
			}
			told.print(p)
		}
		if result.More {
			p.row()
			p.line("Older jobs match too: find them with `onceward jobs list`.")
		}
		return nil
	})
}

func explainJob(j job.Job, history job.History) explanation {
	told := explanation{Job: j, Summary: story.Summary(j)}
	for i, text := range story.Events(history.Events) {
		told.Events = append(told.Events, toldEvent{history.Events[i], text})
	}
	for _, duplicate := range history.Duplicates {
		origin := story.Duplicate(duplicate)
		told.Duplicates = append(told.Duplicates, toldDuplicate{duplicate, origin.From, origin.Reached, origin.Fix})
	}
	return told
}

func (e explanation) print(p *printer) {
	fact := func(label, text string) {
		if text != "" {
			p.row("  "+label, text)
		}
	}
	p.line("Job %s (key %s) is %s, at version %d.", e.Job.ID, e.Job.IdempotencyKey, e.Job.State, e.Job.Version)
	fact("Known", e.Summary.Known)
	fact("Unknown", e.Summary.Unknown)
	fact("Next", e.Summary.Next)
	fact("Trace", e.Job.TraceID)

	p.row()
	p.line("History")
	var state job.State
	for _, event := range e.Events {
		if event.State != "" && event.State != state {
			state = event.State
			event.Text += " Now " + string(state) + "."
		}
		fact(story.Time(event.At), event.Text)
	}

	p.row()
	if len(e.Duplicates) == 0 {
		p.line("No duplicates were seen.")
	}
	for _, duplicate := range e.Duplicates {
		p.line("Duplicate: %s", duplicate.Cause)
		fact("From", duplicate.From)
		for _, other := range duplicate.Jobs {
			fact("Other job", other.String())
		}
		fact("Effect", duplicate.Reached)
		fact("To fix", duplicate.Fix)
	}
}
