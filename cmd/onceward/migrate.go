package main

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/internal/story"
)

type migrateCmd struct{ databaseFlags }

func (c *migrateCmd) Run(ctx context.Context) error {
	if c.DatabaseURL == "" {
		return errNoDatabase
	}
	applied, err := dedupe.Migrate(ctx, c.DatabaseURL)
	if err != nil {
		return err
	}
	fmt.Printf("The schema is up to date: applied %s.\n", story.Count(int64(applied), "migration"))
	return nil
}
