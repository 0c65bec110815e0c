package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/story"
)

type restoredCmd struct {
	databaseFlags
	configFlags
	Since time.Time `placeholder:"TIME" help:"When the backup began, in RFC 3339. Puts every unplaced job in doubt from then and withdraws approvals. New jobs start in doubt too."`
	End   bool      `help:"Let new jobs start free of doubt again, once every panel has resubmitted what the restore lost."`
}

func (c *restoredCmd) Run(ctx context.Context) error {
	switch {
	case c.End == !c.Since.IsZero():
		return errors.New("give either --since TIME, right after the restore, or --end, once the panels have resubmitted")
	case c.End:
		return c.end(ctx)
	}
	settings, err := c.load()
	if err != nil {
		return err
	}
	ledger, err := c.openLedger(ctx, settings, nil)
	if err != nil {
		return err
	}
	defer ledger.Close()
	changed, err := ledger.Restored(ctx, c.Since)
	if err != nil {
		return fmt.Errorf("%w; start no worker until this command has succeeded", err)
	}
	fmt.Printf("Put %s in doubt from %s.\n", story.Count(int64(changed), "job"), story.Time(c.Since))
	fmt.Println("Start the API and the workers, have every panel resubmit its jobs since then with their old keys, and run `onceward restored --end`.")
	return nil
}

func (c *restoredCmd) end(ctx context.Context) error {
	ledger, err := c.openLedger(ctx, &config.Config{}, nil)
	if err != nil {
		return err
	}
	defer ledger.Close()
	ended, err := ledger.EndRestored(ctx)
	switch {
	case err != nil:
		return err
	case ended:
		fmt.Println("New jobs start free of doubt again. `onceward jobs list --attention` shows those that wait for a person.")
	default:
		fmt.Println("Restored mode was not on; nothing changed.")
	}
	return nil
}
