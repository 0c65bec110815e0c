package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	dataFolder    = "data"
	stagingPrefix = "initdb-"
	pollInterval  = 10 * time.Millisecond
)

// cluster is PostgreSQL's data, with the programs and the account that can open it.
type cluster struct {
	*folder
	as  account
	bin string
}

// openCluster creates the cluster if the folder has none.
func openCluster(ctx context.Context, folder *folder, from sources) (cluster, error) {
	c := cluster{folder: folder}
	major, err := c.major()
	if err != nil {
		return c, err
	}
	if c.as, err = accountFor(c.path(dataFolder)); err != nil {
		return c, err
	}
	if c.bin, err = from.find(ctx, c.as, major); err != nil {
		return c, err
	}
	if major == 0 {
		return c, c.create(ctx)
	}
	if _, err := os.Stat(c.path(passwordFile)); err != nil {
		return c, fmt.Errorf("the data cannot be opened without its password: %w", err)
	}
	return c, c.as.own(c.path(dataFolder))
}

// major is the version that wrote the cluster, or zero if there is none.
func (c cluster) major() (int, error) {
	text, err := os.ReadFile(filepath.Join(c.path(dataFolder), "PG_VERSION"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	major, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, fmt.Errorf("read PG_VERSION: %w", err)
	}
	return major, nil
}

// create runs initdb in a staging folder and renames it, so the data folder is whole or absent.
func (c cluster) create(ctx context.Context) error {
	if _, err := c.password(); err != nil {
		return err
	}
	leftovers, _ := fs.Glob(os.DirFS(c.dir), stagingPrefix+"*")
	for _, name := range leftovers {
		_ = os.RemoveAll(c.path(name)) // An interrupted initdb may still be writing there; it does no harm.
	}
	staging, err := os.MkdirTemp(c.dir, stagingPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)

	cmd := c.as.command(filepath.Join(c.bin, "initdb"),
		"--username", username, "--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C")
	for flag, path := range map[string]string{"--pgdata": staging, "--pwfile": c.path(passwordFile)} {
		if err := c.as.own(path); err != nil {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		cmd.Args = append(cmd.Args, flag, c.as.share(cmd, file))
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	initdb, err := startProcess(cmd)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		initdb.kill()
		return ctx.Err()
	case <-initdb.exited:
	}
	if initdb.err != nil {
		return fmt.Errorf("initdb: %w: %s", initdb.err, bytes.TrimSpace(stderr.Bytes()))
	}
	return os.Rename(staging, c.path(dataFolder))
}

// lockData opens the data folder with a lock for the server to inherit. Each of its processes then holds
// that lock, so this waits for the last process of a server whose parent was killed.
func (c cluster) lockData(ctx context.Context) (*os.File, error) {
	data, err := os.Open(c.path(dataFolder))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, fmt.Errorf("%s is %w", data.Name(), ErrInUse))
	defer cancel()
	for {
		err := syscall.Flock(int(data.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return data, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(err, data.Close())
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), data.Close())
		case <-time.After(pollInterval):
		}
	}
}

// ready reports whether the server with this process ID accepts connections, as its PID file tells pg_ctl.
func (c cluster) ready(pid int) bool {
	const statusLine = 7
	text, _ := os.ReadFile(filepath.Join(c.path(dataFolder), "postmaster.pid"))
	lines := strings.Split(string(text), "\n")
	return len(lines) > statusLine && lines[0] == strconv.Itoa(pid) && strings.TrimSpace(lines[statusLine]) == "ready"
}
