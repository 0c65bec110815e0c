package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/local"
)

type devCmd struct {
	Data   string `default:".onceward" placeholder:"DIR" help:"Where jobs and tokens are kept across restarts. Default: ${default}."`
	Listen string `default:"127.0.0.1:8080" placeholder:"ADDR" help:"A loopback address for the API and the console. Default: ${default}."`
	Config string `placeholder:"FILE" help:"The YAML file that describes the suppliers. Default: fake ones."`
	consoleFlags
	pprofFlags
}

func (c *devCmd) Run(ctx context.Context) (err error) {
	address, err := loopback("--listen", c.Listen)
	if err != nil {
		return err
	}
	var settings *config.Config
	if c.Config != "" {
		if settings, err = config.Load(c.Config); err != nil {
			return err
		}
	}
	stack, err := local.Start(ctx, c.Data)
	if errors.Is(err, local.ErrInUse) || errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w (--data DIR)", err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Stop()) }()
	listener, err := listen("--listen", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	if settings == nil {
		if settings, err = demoConfig(urlOf(listener)); err != nil {
			return err
		}
	}
	if _, err := dedupe.Migrate(ctx, stack.DatabaseURL); err != nil {
		return err
	}
	flags := nodeFlags{pprofFlags: c.pprofFlags}
	flags.DatabaseURL, flags.NATS.URL = stack.DatabaseURL, stack.NATSURL
	return flags.run(ctx, settings, func(n *node) error {
		mux := n.probes(ctx)
		if c.Config == "" {
			mountDemo(mux)
		}
		// The API outlasts the worker, whose last sends may go to the demo suppliers.
		return n.serveAPI(ctx, listener, mux, c.consoleFlags, func(ctx context.Context) error {
			if err := c.welcome(ctx, n, urlOf(listener), stack); err != nil {
				return err
			}
			return n.work(ctx, "dev")
		})
	})
}
