package local

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// NATSOptions says where a NATS server keeps its data and listens.
type NATSOptions struct {
	Dir  string // Holds the streams, the password and nats.log. Created if missing.
	Port int    // Zero picks a free one.
}

// NATS is a JetStream server inside this process.
type NATS struct {
	port     int
	password string
	stop     func() error
}

// StartNATS returns once the server accepts clients. The password stays the same for a Dir.
func StartNATS(opts NATSOptions) (*NATS, error) {
	folder, err := lockFolder(opts.Dir)
	if err != nil {
		return nil, err
	}
	n, err := startNATS(folder, opts.Port)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start NATS: %w", err), folder.unlock())
	}
	return n, nil
}

func startNATS(folder *folder, port int) (*NATS, error) {
	password, err := folder.password()
	if err != nil {
		return nil, err
	}
	srv, err := server.NewServer(&server.Options{
		Host:      loopback,
		Port:      cmp.Or(port, server.RANDOM_PORT),
		Username:  username,
		Password:  password,
		JetStream: true,
		StoreDir:  folder.dir,
		NoSigs:    true, // Its own handler would exit the whole process on SIGTERM.
	})
	if err != nil {
		return nil, err
	}
	file, err := folder.newLog("nats.log")
	if err != nil {
		return nil, err
	}
	logger := newNATSLogger(file)
	srv.SetLogger(logger, false, false)
	shutdown := func() error {
		srv.Shutdown()
		srv.WaitForShutdown()
		return file.Close()
	}

	srv.Start()
	select {
	case err := <-logger.fatal:
		return nil, errors.Join(err, shutdown())
	default:
	}
	if !srv.ReadyForConnections(time.Minute) {
		return nil, errors.Join(fmt.Errorf("not ready after a minute: see %s", file.Name()), shutdown())
	}
	stop := sync.OnceValue(func() error { return errors.Join(shutdown(), folder.unlock()) })
	return &NATS{port: srv.Addr().(*net.TCPAddr).Port, password: password, stop: stop}, nil
}

// URL is the server's address, password included.
func (n *NATS) URL() string { return serverURL("nats", n.password, n.port) }

// Port is the port that the server listens on.
func (n *NATS) Port() int { return n.port }

// Stop shuts the server down and frees its folder. It may be repeated.
func (n *NATS) Stop() error { return n.stop() }

// natsLogger hands a fatal error to the caller, where the server's own loggers exit the process.
type natsLogger struct {
	out   *log.Logger
	fatal chan error
}

func newNATSLogger(file *os.File) natsLogger {
	return natsLogger{out: log.New(file, "", log.LstdFlags), fatal: make(chan error, 1)}
}

func (l natsLogger) Tracef(string, ...any)           {}
func (l natsLogger) Debugf(string, ...any)           {}
func (l natsLogger) Noticef(format string, v ...any) { l.out.Printf("[INF] "+format, v...) }
func (l natsLogger) Warnf(format string, v ...any)   { l.out.Printf("[WRN] "+format, v...) }
func (l natsLogger) Errorf(format string, v ...any)  { l.out.Printf("[ERR] "+format, v...) }

func (l natsLogger) Fatalf(format string, v ...any) {
	l.out.Printf("[FTL] "+format, v...)
	select {
	case l.fatal <- fmt.Errorf(format, v...):
	default:
	}
}
