package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"golang.org/x/sync/errgroup"
)

const dbosUnfinished = "SELECT FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')"

func placeWorkflow(ctx dbos.Context, job peerJob) (string, error) {
	return dbos.RunAsStep(ctx, func(ctx context.Context) (string, error) { return place(ctx, job) })
}

// startDBOS runs a workflow of one step for each key, through a queue or started at once.
func startDBOS(queued bool) func([]peerJob) error {
	ctx := must(dbos.NewContext(background, dbos.Config{AppName: "bench", SystemDBPool: peerPool(20, "0"), Logger: slog.New(slog.DiscardHandler)}))
	dbos.RegisterWorkflow(ctx, placeWorkflow)
	check(dbos.Launch(ctx))
	var options []dbos.WorkflowOption
	if queued {
		options = []dbos.WorkflowOption{dbos.WithQueue(must(dbos.RegisterQueue(ctx, "orders", dbos.WithQueueBasePollingInterval(50*time.Millisecond))))}
	}
	return func(jobs []peerJob) error {
		var starts errgroup.Group // DBOS has no call for many jobs
		starts.SetLimit(16)
		for _, job := range jobs {
			starts.Go(func() error {
				_, err := dbos.RunWorkflow(ctx, placeWorkflow, job, append([]dbos.WorkflowOption{dbos.WithWorkflowID(job.Key)}, options...)...)
				return err
			})
		}
		return starts.Wait()
	}
}
