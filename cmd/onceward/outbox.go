package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward/internal/story"
	"github.com/onceward/onceward/producer/outbox"
)

type outboxCmd struct {
	clientFlags
	From        string        `required:"" placeholder:"URL" help:"The panel's PostgreSQL database."`
	CreateTable bool          `help:"First create the table onceward_outbox, unless it exists."`
	Once        bool          `help:"Exit when no row is waiting, as a cron job would."`
	Every       time.Duration `default:"100ms" help:"How often an idle drain looks for rows."`
}

func (c *outboxCmd) Run(ctx context.Context) error {
	api, err := c.connect()
	if err != nil {
		return err
	}
	if c.From == "" || c.Every <= 0 {
		return errors.New("--from must name a database, and --every must be positive")
	}
	pool, err := pgxpool.New(ctx, c.From)
	if err != nil {
		// The parser's own message may quote the password.
		return errors.New("--from must be a PostgreSQL URL, such as postgres://user:password@host/shop")
	}
	defer pool.Close()
	if c.CreateTable {
		if _, err := pool.Exec(ctx, outbox.Schema); err != nil {
			return fmt.Errorf("creating onceward_outbox: %w", err)
		}
	}
	debug.SetGCPercent(400) // little of the heap outlives a portion of rows
	drain := &outbox.Drain{Pool: pool, Client: api, Every: c.Every}
	run := drain.Run
	if c.Once {
		run = drain.Once
	}
	tally, err := run(ctx)
	return c.print(func(p *printer) error {
		p.object(tally)
		p.line("%s", tally)
		switch {
		case errors.Is(err, outbox.ErrNoTable):
			return fmt.Errorf("%w: add --create-table", err)
		case err == nil && c.Once && tally.Refused > 0:
			return fmt.Errorf("%s refused: see the column onceward_outbox.error", story.Count(int64(tally.Refused), "row"))
		}
		return err
	})
}
