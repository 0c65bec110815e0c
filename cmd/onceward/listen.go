package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/onceward/onceward/internal/api"
)

const (
	readTimeout  = time.Minute      // for a whole request
	writeTimeout = time.Minute      // for an answer
	drainTimeout = 20 * time.Second // for the requests that run when a shutdown begins
)

func listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with %s HOST:PORT", err, flag)
	}
	return listener, nil
}

// loopback resolves an address, and refuses one that other machines could reach.
func loopback(flag, address string) (string, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || !resolved.IP.IsLoopback() {
		return "", fmt.Errorf("%s must be a loopback address with a port, such as 127.0.0.1:8081", flag)
	}
	return resolved.String(), nil
}

func urlOf(listener net.Listener) string { return "http://" + listener.Addr().String() }

func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       readTimeout,
		WriteTimeout:      readTimeout + api.MaxWait + writeTimeout,
		IdleTimeout:       130 * time.Second, // Load balancers close theirs first.
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
}

// maxConnections leaves room for every waiting call, and for as many as the API's budgets admit.
const maxConnections = 8192

// limitConnections makes callers past the limit queue in the kernel. At the limit, idle connections are closed for them.
func limitConnections(server *http.Server, listener net.Listener, limit int) net.Listener {
	var mu sync.Mutex
	open := 0
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		change := 1
		if state == http.StateClosed {
			change = -1
		} else if state != http.StateNew {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		open += change
		server.SetKeepAlivesEnabled(open < limit)
	}
	return netutil.LimitListener(listener, limit)
}

// probes returns a mux with /healthz, /readyz and /metrics. Readiness ends with ctx.
// It ignores the broker, whose outage refuses no job.
func (n *node) probes(ctx context.Context) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", n.metrics.Handler(n.ledger))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case ctx.Err() != nil:
			http.Error(w, "shutting down", http.StatusServiceUnavailable)
		case n.ledger.DB().Ping(r.Context()) != nil:
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
	return mux
}

// serve answers requests for as long as during runs, and then lets the last ones finish.
// The context of during ends with ctx, or when the server fails.
func serve(ctx context.Context, server *http.Server, listener net.Listener, during func(context.Context) error) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	limited, failed := limitConnections(server, listener, maxConnections), make(chan error, 1)
	go func() {
		failed <- server.Serve(limited)
		stop()
	}()
	slog.Info("listening", "url", urlOf(listener))
	err := during(running)
	select {
	case err = <-failed:
	default:
	}
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if server.Shutdown(draining) != nil {
		slog.Warn("cut off the requests that were still running", "after", drainTimeout)
		_ = server.Close()
	}
	return err
}
