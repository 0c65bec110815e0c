package main

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/onceward/onceward/internal/api"
	"github.com/onceward/onceward/internal/console"
	"github.com/onceward/onceward/internal/operations"
	"github.com/onceward/onceward/internal/stream"
	"github.com/onceward/onceward/internal/tokens"
	"github.com/onceward/onceward/producer"
)

type consoleFlags struct {
	TraceURL string `placeholder:"URL" help:"Where the console links a job's trace: Jaeger's web interface, or any address with {trace_id} in it."`
}

type apiCmd struct {
	Listen string `default:"127.0.0.1:8080" placeholder:"ADDR" help:"Where to listen. Default: ${default}."`
	nodeFlags
	consoleFlags
	ShutdownDelay time.Duration `placeholder:"DURATION" help:"How long to go on serving after SIGTERM, with /readyz failing, so that a load balancer can move away."`
}

func (c *apiCmd) Run(ctx context.Context) error {
	settings, err := c.load()
	if err != nil {
		return err
	}
	return c.run(ctx, settings, func(n *node) error {
		listener, err := listen("--listen", c.Listen)
		if err != nil {
			return err
		}
		go n.ledger.KeepCounts(ctx)
		return n.serveAPI(ctx, listener, n.probes(ctx), c.consoleFlags, func(ctx context.Context) error {
			<-ctx.Done()
			slog.Info("shutting down; a second signal ends at once")
			time.Sleep(c.ShutdownDelay)
			return nil
		})
	})
}

// serveAPI adds the API and the console to mux, and serves them and the NATS intake for as long as during runs.
func (n *node) serveAPI(ctx context.Context, listener net.Listener, mux *http.ServeMux, flags consoleFlags, during func(context.Context) error) error {
	jobs, err := producer.New(n.ledger, n.config.Suppliers, n.broker)
	if err != nil {
		return err
	}
	defer jobs.Close()
	store, allowed := tokens.New(n.ledger.DB()), operations.New(n.ledger, n.config.Redactors)
	handler := api.New(api.Config{
		Producer: jobs, Operations: allowed, Tokens: store, Ledger: n.ledger, Webhooks: n.config.Webhooks, Sources: n.config.Sources,
	})
	intake, err := stream.Connect(n.broker)
	if err != nil {
		return err
	}
	defer intake.Close()
	n.metrics.WatchBroker(intake.Conn)
	stopIntake, err := handler.ServeNATS(intake.Conn)
	if err != nil {
		return err
	}
	defer stopIntake()

	mux.Handle("/", handler)
	mux.Handle("/console/", console.New(console.Config{Operations: allowed, Tokens: store, TraceURL: flags.TraceURL}))
	mux.Handle("GET /{$}", http.RedirectHandler("/console/", http.StatusFound))
	server := newServer(mux)
	server.RegisterOnShutdown(handler.EndWaits)
	return serve(ctx, server, listener, during)
}
