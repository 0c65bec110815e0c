package main

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/jobfile"
	"github.com/onceward/onceward/internal/story"
)

type jobsListCmd struct {
	clientFlags
	jobFilter
	Ref       string `arg:"" optional:"" help:"Only jobs with this ID, key, business key, dispatch ID or supplier ID."`
	Oldest    bool   `help:"List the oldest first."`
	Limit     uint32 `xor:"size" placeholder:"N" help:"List at most this many (default 100)."`
	All       bool   `xor:"size" help:"List every job that matches."`
	Worksheet bool   `help:"Print every job that matches as a CSV file to fill in for 'jobs resolve --file'."`
}

func (c *jobsListCmd) Run(ctx context.Context) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	limit := int(cmp.Or(c.Limit, 100))
	if c.All || c.Worksheet && c.Limit == 0 {
		limit = math.MaxInt - 1
	}
	filter := c.filter()
	filter.Ref, filter.OldestFirst, filter.Limit = c.Ref, c.Oldest, min(limit+1, job.MaxBatch) // one more tells whether the list is cut
	return c.print(func(p *printer) error {
		if c.Worksheet {
			return printWorksheet(p, api.All(ctx, filter), limit)
		}
		return printJobs(p, api.All(ctx, filter), limit)
	})
}

func printJobs(p *printer, jobs iter.Seq2[job.Job, error], limit int) error {
	list := jsonList{out: p, name: "jobs"}
	more := false
	for j, err := range jobs {
		if err != nil {
			return err
		}
		if more = list.items == limit; more {
			p.line("More jobs match: pass --limit or --all.")
			break
		}
		if list.add(j); list.items == 1 {
			p.row("ID", "STATE", "VERSION", "ACCEPTED", "SUPPLIER", "KEY", "SUPPLIER ID", "REASON")
		}
		p.row(j.ID.String(), string(j.State), strconv.Itoa(j.Version), story.Time(j.CreatedAt), j.Supplier, j.IdempotencyKey, j.SupplierID, j.Reason)
		if list.items%job.MaxBatch == 0 {
			p.flush() // a table is held in memory until then
		}
	}
	if list.end(map[string]bool{"more": more}); list.items == 0 {
		p.line("No job matches.")
	}
	return nil
}

func printWorksheet(p *printer, jobs iter.Seq2[job.Job, error], limit int) error {
	if p.json {
		return errors.New("choose one of --worksheet and --json")
	}
	sheet := jobfile.NewWorksheet(p.out, harmless)
	defer sheet.Flush()
	for j, err := range jobs {
		if limit--; err != nil || limit < 0 {
			return err
		}
		sheet.Add(j)
	}
	return nil
}

type jobsShowCmd struct {
	clientFlags
	Ref string `arg:"" help:"The job's ID, key, business key, dispatch ID or supplier ID."`
}

func (c *jobsShowCmd) Run(ctx context.Context) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	found, err := findJob(ctx, api, job.Filter{}, c.Ref)
	if err != nil {
		return err
	}
	if found, err = api.Get(ctx, found.ID); err != nil {
		return err
	}
	return c.print(func(p *printer) error {
		p.object(found)
		return printFields(p, found)
	})
}

// printFields prints every field that the API gave, under the API's name.
func printFields(p *printer, j job.Job) error {
	fields := jsontext.NewDecoder(strings.NewReader(p.encode(j)), jsontext.AllowDuplicateNames(true))
	_, err := fields.ReadToken()
	for err == nil && fields.PeekKind() == '"' {
		token, _ := fields.ReadToken() // a failure repeats in the next read
		name := token.String()
		var value jsontext.Value
		value, err = fields.ReadValue()
		if text, err := jsontext.AppendUnquote(nil, value); err == nil {
			value = text
		} else if name == "payload" {
			_ = value.Indent(jsontext.WithIndent("  "), jsontext.PreserveRawStrings(true))
			for line := range strings.SplitSeq(string(value), "\n") {
				p.row(name, line)
				name = ""
			}
			continue
		}
		p.row(name, string(value))
	}
	return err
}
