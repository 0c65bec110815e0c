package main

import (
	"context"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/consumer"
	"github.com/onceward/onceward/internal/notify"
)

type workerCmd struct {
	nodeFlags
	Listen     string `placeholder:"ADDR" help:"Serve /healthz, /readyz and /metrics here. Default: no port."`
	WorkerName string `placeholder:"NAME" help:"Shown in histories, with a random suffix. Default: the host's name."`
}

func (c *workerCmd) Run(ctx context.Context) error {
	settings, err := c.load()
	if err != nil {
		return err
	}
	return c.run(ctx, settings, func(n *node) error {
		work := func(ctx context.Context) error { return n.work(ctx, c.WorkerName) }
		if c.Listen == "" {
			return work(ctx)
		}
		listener, err := listen("--listen", c.Listen)
		if err != nil {
			return err
		}
		return serve(ctx, newServer(n.probes(ctx)), listener, work)
	})
}

// work sends jobs and notifications until ctx ends and the sends in flight are recorded.
func (n *node) work(ctx context.Context, name string) error {
	targets := map[string]notify.Target{}
	for tenant, target := range n.config.Notify {
		targets[tenant] = notify.Target(target)
	}
	defer context.AfterFunc(ctx, func() {
		slog.Info("finishing the sends in flight; a second signal ends at once and leaves them in doubt")
	})()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return notify.Run(ctx, n.ledger.DB(), targets) })
	parts.Go(func() error {
		return consumer.Run(ctx, n.ledger, consumer.Config{Suppliers: n.config.Suppliers, Broker: n.broker, Retention: n.config.Retention, Name: name})
	})
	return parts.Wait()
}
