package tokens

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/postgres"
)

const (
	// MaxStale is the longest that a process goes on accepting a revoked token.
	MaxStale = 3 * time.Second
	// After refreshAfter, one caller asks the database again while the others carry on.
	refreshAfter = time.Second
	// missPause follows a query that met an unknown token, so that guessing costs at most 50 queries a second.
	missPause = 20 * time.Millisecond
)

var (
	errMissing     = job.Unauthorized.Errorf("the token is missing; send the header Authorization: Bearer TOKEN")
	errUnknown     = job.Unauthorized.Errorf("the token is unknown or revoked")
	errUnavailable = job.Unavailable.Errorf("the token cannot be checked, because the database does not answer; repeat the call")
)

type cached struct {
	Principal
	readAt     time.Time
	refreshing atomic.Bool
}

type lookup struct {
	hash  hash
	found *cached
}

// Authenticate returns who holds the secret. Its error is job.Unauthorized, or job.Unavailable when that is not known.
func (s *Store) Authenticate(ctx context.Context, secret string) (Principal, error) {
	if secret == "" {
		return Principal{}, errMissing
	} else if !strings.HasPrefix(secret, prefix) {
		return Principal{}, errUnknown
	}
	sum := sha256.Sum256([]byte(secret))
	s.mu.RLock()
	known := s.valid[sum]
	s.mu.RUnlock()
	if known != nil {
		if age := time.Since(known.readAt); age < refreshAfter || age < MaxStale && known.refreshing.Swap(true) {
			return known.Principal, nil
		}
	}
	l := &lookup{hash: sum}
	if s.lookups.Do(ctx, []*lookup{l}, 0) != nil {
		return Principal{}, errUnavailable
	} else if l.found == nil {
		return Principal{}, errUnknown
	}
	return l.found.Principal, nil
}

// lookUp answers everyone who is waiting with one query, and brings the cache up to date.
func (s *Store) lookUp(lookups []*lookup) error {
	hashes := make([][]byte, len(lookups))
	for i, l := range lookups {
		hashes[i] = l.hash[:]
	}
	found, readAt := map[hash]*cached{}, time.Now()
	_, err := postgres.Query(context.Background(), s.db, func(row pgx.CollectableRow) (struct{}, error) {
		var sum []byte
		c := &cached{readAt: readAt}
		err := row.Scan(&sum, &c.Name, &c.Tenant, &c.AllTenants, &c.Roles)
		if err == nil {
			found[hash(sum)] = c
		}
		return struct{}{}, err
	}, "SELECT hash, "+principalColumns+" FROM onceward.tokens WHERE hash = ANY ($1) AND revoked_at IS NULL", hashes)
	if err != nil {
		slog.Warn("cannot check tokens", "error", err)
		return err
	}
	var pause time.Duration
	s.mu.Lock()
	for _, l := range lookups {
		if l.found = found[l.hash]; l.found != nil {
			s.valid[l.hash] = l.found
		} else {
			delete(s.valid, l.hash)
			pause = missPause
		}
	}
	s.mu.Unlock()
	time.Sleep(pause)
	return nil
}
