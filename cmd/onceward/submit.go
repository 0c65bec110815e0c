package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/jobfile"
	"github.com/onceward/onceward/internal/story"
	"github.com/onceward/onceward/producer/client"
)

type submitCmd struct {
	clientFlags
	File      *os.File                `arg:"" help:"A CSV or JSON Lines file, or - for standard input."`
	Supplier  string                  `placeholder:"NAME" help:"The supplier of the jobs that name none."`
	Operation string                  `placeholder:"NAME" help:"The operation of the jobs that name none."`
	KeyColumn string                  `placeholder:"COLUMN" help:"The column, or JSON field, with each row's own key. It stays in the payload. Default: idempotency_key, which does not."`
	Type      map[string]jobfile.Type `placeholder:"COLUMN=TYPE" mapsep:"," help:"Send a CSV column as number, boolean or json instead of text."`
	Priority  job.Priority            `enum:"high,normal,low" default:"low" help:"The priority of the jobs that name none: ${enum}."`
}

func (c *submitCmd) Run(ctx context.Context) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	portions := make(chan filePortion)
	go c.read(ctx, portions)
	return c.print(func(p *printer) error {
		run := submission{api: api, out: p, refusals: jsonList{out: p, name: "refusals"}, bar: c.progressBar()}
		err := run.all(ctx, portions)
		_ = run.bar.Clear()
		run.refusals.end(struct {
			client.Tally
			Finished bool `json:"finished"`
		}{run.tally, err == nil})
		if err == nil || run.tally != (client.Tally{}) {
			p.line("%s", run.tally)
		}
		if err == nil && run.tally.Refused > 0 {
			err = fmt.Errorf("%s refused. Correct the file and submit all of it again: nothing is added twice", story.Count(int64(run.tally.Refused), "row"))
		}
		return err
	})
}

func (c *submitCmd) progressBar() *progressbar.ProgressBar {
	size := int64(-1) // unknown
	if info, err := c.File.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		size = info.Size()
	}
	return progressbar.NewOptions64(size, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
}

// filePortion is as many rows as keep the client busy.
type filePortion struct {
	requests []job.Request
	lines    []int // of requests
	refusals []*jobfile.RowError
	bytes    int
	offset   int64 // how much of the file has been read
	end      error // io.EOF in the last portion, or why the rest cannot be read
}

// read stays one portion ahead of the submission.
func (c *submitCmd) read(ctx context.Context, portions chan<- filePortion) {
	reader, end := jobfile.Open(c.File, jobfile.Options{
		Supplier: c.Supplier, Operation: c.Operation, Priority: c.Priority, KeyColumn: c.KeyColumn, Types: c.Type,
	})
	debug.SetGCPercent(400)
	for rows := int64(0); ; rows += client.FullBatch {
		debug.SetMemoryLimit(max(64<<20, 64*rows)) // the reader remembers each key, in under half of this
		portion := filePortion{end: end}
		for portion.end == nil && len(portion.lines)+len(portion.refusals) < client.FullBatch && portion.bytes < client.FullBatchBytes {
			entry, err := reader.Next()
			if refusal, ok := errors.AsType[*jobfile.RowError](err); ok {
				portion.refusals = append(portion.refusals, refusal)
			} else if portion.end = err; err == nil {
				portion.requests, portion.lines = append(portion.requests, entry.Request), append(portion.lines, entry.Line)
			}
			portion.bytes += entry.Bytes
		}
		portion.offset, _ = c.File.Seek(0, io.SeekCurrent) // a pipe has none
		select {
		case portions <- portion:
		case <-ctx.Done():
			return
		}
		if portion.end != nil {
			return
		}
	}
}

// submission is one run over a file.
type submission struct {
	api      *client.Client
	out      *printer
	refusals jsonList
	bar      *progressbar.ProgressBar
	tally    client.Tally
}

const submitAgain = "Some rows may not be submitted. Run the same command again: nothing is added twice"

func (s *submission) all(ctx context.Context, portions <-chan filePortion) error {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case portion := <-portions:
			switch err := s.submit(ctx, portion); {
			case err != nil && ctx.Err() != nil:
			case errors.Is(err, job.Unavailable):
				return fmt.Errorf("%w. %s", err, submitAgain)
			case err != nil:
				return err
			case errors.Is(portion.end, io.EOF):
				return nil
			case portion.end != nil:
				return portion.end
			}
		}
	}
	return errors.New("interrupted. " + submitAgain)
}

func (s *submission) submit(ctx context.Context, portion filePortion) error {
	results, err := s.api.SubmitBulk(ctx, portion.requests)
	refusals := portion.refusals
	s.tally.Refused += len(refusals)
	for i, result := range results {
		if s.tally.Add(result); result.Error != nil && result.Error.Code != job.Unavailable {
			refusals = append(refusals, &jobfile.RowError{Line: portion.lines[i], Key: portion.requests[i].IdempotencyKey, Cause: result.Error.Detail})
		}
	}
	slices.SortFunc(refusals, func(a, b *jobfile.RowError) int { return cmp.Compare(a.Line, b.Line) })
	for _, refusal := range refusals {
		s.refusals.add(refusal)
		s.out.line("%s", refusal)
	}
	if len(refusals) > 0 && !s.out.json {
		_ = s.bar.Clear()
		s.out.flush()
	}
	s.bar.Describe(s.tally.String())
	_ = s.bar.Set64(portion.offset)
	return err
}
