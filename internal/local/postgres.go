package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

var errPortTaken = errors.New("cannot listen on the port")

// PostgresOptions says where a PostgreSQL server keeps its data and listens.
type PostgresOptions struct {
	Dir      string            // Holds data/, the password and postgres.log. Created if missing.
	Port     int               // Zero picks a free one.
	Settings map[string]string // Server settings for this run, such as "max_connections".
}

// Postgres is a PostgreSQL server that runs as a child of this process and ends with it.
type Postgres struct {
	cluster  cluster
	server   *process
	port     int
	password string
}

// StartPostgres returns once the server accepts connections, after crash recovery if that is due.
// It uses an installed PostgreSQL, 15 or later, or else downloads one. The context bounds only the start.
func StartPostgres(ctx context.Context, opts PostgresOptions) (*Postgres, error) {
	return startPostgres(ctx, opts, defaultSources(ctx))
}

func startPostgres(ctx context.Context, opts PostgresOptions, from sources) (_ *Postgres, err error) {
	folder, err := lockFolder(opts.Dir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("start PostgreSQL in %s: %w", folder.dir, err), folder.unlock())
		}
	}()
	p := &Postgres{}
	if p.cluster, err = openCluster(ctx, folder, from); err != nil {
		return nil, err
	}
	if p.password, err = folder.password(); err != nil {
		return nil, err
	}
	// Another process can take a free port before the server binds it.
	for range 3 {
		if err = p.launch(ctx, opts); opts.Port != 0 || !errors.Is(err, errPortTaken) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Postgres) launch(ctx context.Context, opts PostgresOptions) error {
	data, err := p.cluster.lockData(ctx)
	if err != nil {
		return err
	}
	defer data.Close()
	log, err := p.cluster.newLog("postgres.log")
	if err != nil {
		return err
	}
	defer log.Close()
	if p.port = opts.Port; p.port == 0 {
		if p.port, err = FreePort(); err != nil {
			return err
		}
	}

	cmd := p.cluster.as.command(p.Binary("postgres"), "-h", loopback, "-p", strconv.Itoa(p.port),
		"-c", "unix_socket_directories=",
		"-c", "log_error_verbosity=terse") // The details of an error quote rows, and so payloads.
	cmd.Args = append(cmd.Args, "-D", p.cluster.as.share(cmd, data))
	for name, value := range opts.Settings {
		cmd.Args = append(cmd.Args, "-c", name+"="+value)
	}
	cmd.Stdout, cmd.Stderr = log, log
	if p.server, err = startProcess(cmd); err != nil {
		return err
	}
	for !p.cluster.ready(p.PID()) {
		select {
		case <-ctx.Done():
			p.server.kill()
			return ctx.Err()
		case <-p.server.exited:
			return startFailure(log.Name(), p.port)
		case <-time.After(pollInterval):
		}
	}
	return nil
}

func startFailure(log string, port int) error {
	text, err := os.ReadFile(log)
	if err != nil {
		return err
	}
	if bytes.Contains(text, []byte("could not create any TCP/IP sockets")) {
		return fmt.Errorf("%w %d: %s", errPortTaken, port, bytes.TrimSpace(text))
	}
	return fmt.Errorf("the server exited: %s", bytes.TrimSpace(text))
}

// URL connects as the superuser to the database "postgres". The password stays the same for a Dir.
func (p *Postgres) URL() string {
	return serverURL("postgres", p.password, p.port) + "/postgres?sslmode=disable"
}

// Port is the port that the server listens on.
func (p *Postgres) Port() int { return p.port }

// PID is the process ID of the postmaster.
func (p *Postgres) PID() int { return p.server.cmd.Process.Pid }

// Binary is the path of a program, such as "pg_dump", from the server's own installation.
func (p *Postgres) Binary(name string) string { return filepath.Join(p.cluster.bin, name) }

// Stop disconnects the clients, writes a checkpoint and frees the folder. It may be repeated, and may follow Kill.
func (p *Postgres) Stop() error {
	const fastShutdown = syscall.SIGINT
	if !p.server.signal(fastShutdown, time.Minute) {
		return errors.Join(errors.New("PostgreSQL did not stop within a minute and was killed"), p.Kill())
	}
	return p.cluster.unlock()
}

// Kill crashes the server: all its processes quit at once, without a checkpoint, and the next start replays the log.
func (p *Postgres) Kill() error {
	p.server.kill()
	return p.cluster.unlock()
}
