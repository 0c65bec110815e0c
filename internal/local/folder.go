package local

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// ErrInUse reports that a running server owns the data folder.
var ErrInUse = errors.New("in use by another process")

const passwordFile = "password"

// folder is a data folder that this process alone uses.
type folder struct {
	dir  string // Absolute.
	lock *flock.Flock
}

// lockFolder creates dir if need be. The lock ends with the process, however that ends.
func lockFolder(dir string) (*folder, error) {
	if dir == "" {
		return nil, errors.New("no data folder given")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("find data folder: %w", err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create data folder: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("data folder %s is %w: stop that process or choose another folder", dir, ErrInUse)
	}
	return &folder{dir: dir, lock: lock}, nil
}

func (f *folder) unlock() error { return f.lock.Unlock() }

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

// password returns the folder's random password, which the first call makes durable.
func (f *folder) password() (string, error) {
	stored, err := os.ReadFile(f.path(passwordFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if len(stored) > 0 {
		return string(stored), nil
	}
	file, err := os.OpenFile(f.path(passwordFile), os.O_WRONLY|os.O_CREATE|os.O_SYNC, 0o600)
	if err != nil {
		return "", err
	}
	password := rand.Text()
	_, err = file.WriteString(password)
	return password, errors.Join(err, file.Close())
}

// newLog starts the log file afresh.
func (f *folder) newLog(name string) (*os.File, error) {
	return os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
}
