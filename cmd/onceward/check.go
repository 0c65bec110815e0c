package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/story"
	"github.com/onceward/onceward/internal/stream"
)

type checkCmd struct {
	fleetFlags
	ConfigOnly bool `help:"Check the file alone, and reach no server."`
}

func (c *checkCmd) Run(ctx context.Context) error {
	settings, err := c.load()
	if err != nil {
		return err
	}
	fmt.Printf("The configuration is valid: %s, %s.\n", story.Count(int64(len(settings.Suppliers)), "supplier"), story.Count(int64(len(settings.Sources)), "source"))
	for _, name := range slices.Sorted(maps.Keys(settings.Suppliers)) {
		fmt.Printf("\n%s\n", name)
		for _, sentence := range settings.Guarantees(name) {
			fmt.Println("  -", harmless(sentence))
		}
	}
	if c.ConfigOnly {
		return nil
	}
	fmt.Println()
	return errors.Join(c.database(ctx, settings), c.nats(ctx))
}

func (c *checkCmd) database(ctx context.Context, settings *config.Config) error {
	ledger, err := c.openLedger(ctx, settings, nil)
	if err != nil {
		return err
	}
	defer ledger.Close()
	since, err := ledger.RestoredSince(ctx)
	if err != nil {
		return err
	}
	fmt.Println("PostgreSQL answers, and its schema is up to date.")
	if !since.IsZero() {
		fmt.Printf("Warning: %s.\n", restoredWarning(since))
	}
	return nil
}

func (c *checkCmd) nats(ctx context.Context) error {
	broker, err := c.NATS.broker()
	if err != nil {
		return err
	}
	broker.Options = append(broker.Options, nats.RetryOnFailedConnect(false))
	jobs, err := stream.Connect(broker)
	if err != nil {
		return fmt.Errorf("cannot reach NATS: %w", err)
	}
	defer jobs.Close()
	found, err := jobs.Ensure(ctx)
	if err != nil {
		return fmt.Errorf("NATS answers, but the stream %s does not; is JetStream on? %w", stream.Name, err)
	}
	fmt.Printf("NATS answers, and the stream %s has %s.\n", stream.Name, story.Count(int64(found.CachedInfo().Config.Replicas), "replica"))
	return nil
}
