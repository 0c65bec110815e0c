package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/onceward/onceward/internal/batch"
)

const (
	riverCooldown   = 100 * time.Millisecond
	eagerCooldown   = time.Millisecond
	riverUnfinished = "SELECT FROM river_job WHERE state IN ('available', 'running', 'retryable', 'scheduled')"
)

func (peerJob) Kind() string { return "order" }

func startRiver(connections int32, cooldown time.Duration) func([]peerJob) error {
	driver, quiet := riverpgxv5.New(peerPool(8, "0")), slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	must(must(rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})).Migrate(background, rivermigrate.DirectionUp, nil))
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[peerJob]) error {
		id, err := place(ctx, job.Args)
		if err != nil {
			return err
		}
		return river.RecordOutput(ctx, id)
	}))
	client := must(river.NewClient(driver, &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
		FetchCooldown: cooldown, FetchPollInterval: riverCooldown, Logger: quiet,
	}))
	check(client.Start(background))
	// A repeated insert can deadlock with completions. The insert should give way: the completer would rest for a second.
	inserter := must(river.NewClient(riverpgxv5.New(peerPool(connections, "100ms")), &river.Config{FetchCooldown: cooldown, Logger: quiet}))
	unique := &river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
	return func(jobs []peerJob) error {
		var params []river.InsertManyParams
		seen := make(map[string]bool, len(jobs)) // one statement may not meet a key twice
		for _, job := range jobs {
			if !seen[job.Key] {
				seen[job.Key], params = true, append(params, river.InsertManyParams{Args: job, InsertOpts: unique})
			}
		}
		_, err := inserter.InsertMany(background, params)
		return err
	}
}

// grouped puts Onceward's own group commit in front of a peer.
func grouped(submit func([]peerJob) error) func([]peerJob) error {
	group := batch.New(submit)
	return func(jobs []peerJob) error { return group.Do(background, jobs, 0) }
}
