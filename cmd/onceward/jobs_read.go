package main

import (
	"context"
	"errors"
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
	Limit     uint   `xor:"size" help:"List at most this many (default 100)."`
	All       bool   `xor:"size" help:"List every job that matches."`
	Worksheet bool   `help:"Print every job that matches as a CSV file to fill in for 'jobs resolve --file'."`
}

func (c *jobsListCmd) Run(ctx context.Context) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	if c.Worksheet && c.JSON {
		return errors.New("choose one of --worksheet and --json")
	}
	limit := int(c.Limit)
	if limit == 0 && !c.All && !c.Worksheet {
		limit = 100
	}
	filter := c.filter()
	filter.Ref, filter.OldestFirst, filter.Limit = c.Ref, c.Oldest, job.MaxBatch
	if limit > 0 {
		filter.Limit = min(limit+1, job.MaxBatch) // one more tells whether the list is cut
	}
	return c.print(func(p *printer) error {
		add := func(j job.Job) {
			p.item(j)
			p.row(j.ID.String(), string(j.State), strconv.Itoa(j.Version), story.Time(j.CreatedAt), j.Supplier, j.IdempotencyKey, j.SupplierID, j.Reason)
		}
		if c.Worksheet {
			sheet := jobfile.NewWorksheet(p.out, harmless)
			defer sheet.Flush()
			add = sheet.Add
		}
		count, more := 0, false
		p.openList("jobs")
		defer func() {
			p.closeList(map[string]bool{"more": more})
		}()
		for j, err := range api.All(ctx, filter) {
			if more = err != nil || count == limit && limit > 0; more {
				if err == nil && !c.Worksheet {
					p.line("More jobs match: pass --limit or --all.")
				}
				return err
			}
			if count++; count == 1 && !c.Worksheet {
				p.row("ID", "STATE", "VERSION", "ACCEPTED", "SUPPLIER", "KEY", "SUPPLIER ID", "REASON")
			}
			if add(j); count%job.MaxBatch == 0 {
				p.flush() // a table is held in memory until then
			}
		}
		if count == 0 && !c.Worksheet {
			p.line("No job matches.")
		}
		return nil
	})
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
