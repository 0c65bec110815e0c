package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/internal/story"
	"github.com/onceward/onceward/internal/stream"
	"github.com/onceward/onceward/internal/telemetry"
)

const (
	// The ballast is never touched, so it takes no memory, but it counts as live. Garbage may then grow to 16 MiB plus
	// half the real heap between collections. Unlike a memory limit, this cannot make the collector thrash.
	ballastBytes = 32 << 20
	gcPercent    = 50
)

// node is what the API and the worker of one process share.
type node struct {
	config  *config.Config
	broker  stream.Config
	ledger  *dedupe.Ledger
	metrics *metrics.Metrics
}

type pprofFlags struct {
	Pprof string `placeholder:"ADDR" help:"Serve Go's profiles at this loopback address, such as 127.0.0.1:6060."`
}

// nodeFlags are the flags of the long-running commands.
type nodeFlags struct {
	fleetFlags
	pprofFlags
}

// run calls body with a node. Once body returns, it closes the database and exports the last spans.
func (f *nodeFlags) run(ctx context.Context, settings *config.Config, body func(*node) error) error {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(gcPercent)
		defer runtime.KeepAlive(make([]byte, ballastBytes))
	}
	broker, err := f.NATS.broker()
	if err != nil {
		return err
	}
	if f.Pprof != "" {
		address, err := loopback("--pprof", f.Pprof)
		if err != nil {
			return err
		}
		listener, err := listen("--pprof", address)
		if err != nil {
			return err
		}
		defer listener.Close()
		go serveProfiles(listener)
	}
	flushSpans, err := telemetry.Start(ctx)
	if err != nil {
		return fmt.Errorf("check the OTEL_* variables: %w", err)
	}
	defer flushSpans(ctx)
	n := &node{config: settings, broker: broker, metrics: metrics.New()}
	if n.ledger, err = f.openLedger(ctx, settings, n.metrics.Observe); err != nil {
		return err
	}
	defer n.ledger.Close()
	if since, err := n.ledger.RestoredSince(ctx); err == nil && !since.IsZero() {
		slog.Warn(restoredWarning(since))
	}
	return body(n)
}

func restoredWarning(since time.Time) string {
	return "restored mode is on: new jobs start in doubt from " + story.Time(since) + " until you run `onceward restored --end`"
}

func serveProfiles(listener net.Listener) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	slog.Info("serving profiles", "url", urlOf(listener)+"/debug/pprof/")
	_ = newServer(mux).Serve(listener) // It ends when the listener is closed.
}
