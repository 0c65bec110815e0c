// Package local runs PostgreSQL and NATS on loopback, for development, tests and benchmarks.
package local

import (
	"context"
	"errors"
	"path/filepath"
)

// Stack is a running PostgreSQL and NATS that keep their data in one folder.
type Stack struct {
	DatabaseURL string
	NATSURL     string

	folder   *folder
	postgres *Postgres
	nats     *NATS
}

// Start starts both servers on free ports, with the data that dir already holds.
// It returns ErrInUse if another stack runs in dir. The context bounds only the start.
func Start(ctx context.Context, dir string) (*Stack, error) {
	folder, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	postgres, err := StartPostgres(ctx, PostgresOptions{Dir: filepath.Join(folder.dir, "postgres")})
	if err != nil {
		return nil, errors.Join(err, folder.unlock())
	}
	nats, err := StartNATS(NATSOptions{Dir: filepath.Join(folder.dir, "nats")})
	if err != nil {
		return nil, errors.Join(err, postgres.Stop(), folder.unlock())
	}
	return &Stack{DatabaseURL: postgres.URL(), NATSURL: nats.URL(), folder: folder, postgres: postgres, nats: nats}, nil
}

// Stop shuts both servers down cleanly and frees the folder. It may be repeated.
func (s *Stack) Stop() error {
	return errors.Join(s.nats.Stop(), s.postgres.Stop(), s.folder.unlock())
}
