package outbox

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/producer/client"
)

// Drain submits committed rows, oldest first, and deletes each once Onceward has its job. It may be killed at any
// point: a row that is submitted again finds its job by its key. Any number may run on one table.
type Drain struct {
	Pool   *pgxpool.Pool // the panel's database; a drain uses up to three connections
	Client *client.Client
	Every  time.Duration // how often an idle drain looks for rows; 100ms when zero
	Log    *slog.Logger  // slog.Default when nil
}

// ErrNoTable says that the database has no outbox.
var ErrNoTable = errors.New("the database has no table onceward_outbox on its search path")

// Run drains until the context ends, and then returns no error. It waits out an outage on either side, and gives up
// only on what waiting cannot mend: refused credentials, or a missing database, table or privilege.
func (d *Drain) Run(ctx context.Context) (client.Tally, error) {
	var tally client.Tally
	delays := backoff.NewExponentialBackOff(backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	for ctx.Err() == nil {
		delay := cmp.Or(d.Every, 100*time.Millisecond)
		switch err := d.empty(ctx, &tally); {
		case err == nil || ctx.Err() != nil:
			delays.Reset()
		case needsPerson(err):
			return tally, err
		default:
			delay = delays.NextBackOff()
			d.log().WarnContext(ctx, "the outbox keeps its rows, and will try again", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
	return tally, nil
}

// Once drains until no row is left but refused ones and those that other drains hold, or until the first error.
func (d *Drain) Once(ctx context.Context) (client.Tally, error) {
	var tally client.Tally
	err := d.empty(ctx, &tally)
	return tally, err
}

// empty submits one portion at a time, while it settles the one before and locks the next.
func (d *Drain) empty(ctx context.Context, tally *client.Tally) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	portions := make(chan *portion)
	var lockErr, submitErr error
	go func() {
		defer close(portions)
		for {
			var next *portion
			if next, lockErr = d.lock(running); next == nil {
				return
			}
			portions <- next
		}
	}()
	var settling errgroup.Group
	settling.SetLimit(1)
	for next := range portions {
		if submitErr != nil {
			next.tx.Rollback(running) // its rows must not overtake those that failed
			continue
		}
		if submitErr = d.submit(running, next); submitErr != nil {
			stop()
		}
		settling.Go(func() error {
			err := d.settle(ctx, next, tally)
			if err != nil {
				stop()
			}
			return err
		})
	}
	return cmp.Or(settling.Wait(), submitErr, lockErr)
}

func (d *Drain) log() *slog.Logger { return cmp.Or(d.Log, slog.Default()) }

// PostgreSQL's error codes.
const (
	unknownRole     = "28000"
	wrongPassword   = "28P01"
	unknownDatabase = "3D000"
	noPrivilege     = "42501"
	unknownColumn   = "42703"
	unknownTable    = "42P01"
)

func needsPerson(err error) bool {
	switch sqlState(err) {
	case unknownRole, wrongPassword, unknownDatabase, noPrivilege, unknownColumn:
		return true
	}
	_, refused := errors.AsType[*job.Error](err)
	return refused || errors.Is(err, ErrNoTable)
}

func sqlState(err error) string {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return failure.Code
	}
	return ""
}
