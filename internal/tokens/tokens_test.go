package tokens

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/batch"
	"github.com/onceward/onceward/internal/postgres"
	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var panel = Principal{Name: "panel", Tenant: "shop", Roles: []Role{Approve, Submit}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newStore(t *testing.T) *Store {
	t.Parallel()
	db := must(postgres.Open(t.Context(), testenv.Database(t)))
	t.Cleanup(db.Close)
	must(db.Migrate(t.Context()))
	return New(db)
}

func wantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func (s *Store) check(t *testing.T, secret string) error {
	_, err := s.Authenticate(t.Context(), secret)
	return err
}

func (s *Store) age(by time.Duration) {
	for _, known := range s.valid {
		known.readAt = known.readAt.Add(-by)
	}
}

func TestATokenWorksAtOnceAndIsNotStored(t *testing.T) {
	s := newStore(t)
	for _, want := range []Principal{panel, {Name: "oncall", AllTenants: true, Roles: []Role{Operate}}} {
		secret := must(New(s.db).Create(t.Context(), want))
		if got := must(s.Authenticate(t.Context(), secret)); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
		rows := fmt.Sprint(must(postgres.Query(t.Context(), s.db, pgx.RowTo[string], "SELECT t::text || encode(hash, 'escape') FROM onceward.tokens t")))
		if strings.Contains(rows, strings.TrimPrefix(secret, prefix)) {
			t.Errorf("the table holds the secret: %s", rows)
		}
	}
}

func TestCreateRefuses(t *testing.T) {
	s := newStore(t)
	for _, p := range []Principal{
		{Tenant: "shop", Roles: Roles}, {Name: "a\x00", Tenant: "shop", Roles: Roles}, {Name: "a", Roles: Roles}, {Name: "a", Tenant: "a b", Roles: Roles},
		{Name: "a", Tenant: "shop"}, {Name: "a", Tenant: "shop", Roles: []Role{"admin"}},
		{Name: "a", Tenant: "shop", AllTenants: true, Roles: []Role{Operate}}, {Name: "a", AllTenants: true, Roles: Roles},
	} {
		_, err := s.Create(t.Context(), p)
		wantError(t, fmt.Sprint(p), err, job.Invalid)
	}
}

func TestRevoking(t *testing.T) {
	s := newStore(t)
	old, current := must(s.Create(t.Context(), panel)), must(s.Create(t.Context(), panel))
	elsewhere := New(s.db)
	wantError(t, "an unknown name", elsewhere.Revoke(t.Context(), "nobody"), job.NotFound)
	wantError(t, "a shared name", elsewhere.Revoke(t.Context(), "panel"), job.Conflict)
	wantError(t, "after refusals", s.check(t, old), nil)

	wantError(t, "by ID", elsewhere.Revoke(t.Context(), must(s.List(t.Context()))[0].ID), nil)
	s.age(refreshAfter)
	wantError(t, "the revoked token", s.check(t, old), job.Unauthorized)
	wantError(t, "the revoked token again", s.check(t, old), job.Unauthorized)
	wantError(t, "its successor", s.check(t, current), nil)
	if list := must(s.List(t.Context())); list[0].RevokedAt.IsZero() || !list[1].RevokedAt.IsZero() {
		t.Errorf("listed: %+v", list)
	}
	wantError(t, "by name", elsewhere.Revoke(t.Context(), "panel"), nil)
	wantError(t, "in a new process", elsewhere.check(t, current), job.Unauthorized)
}

func TestWithoutTheDatabaseATokenIsNeitherGoodNorBad(t *testing.T) {
	s := newStore(t)
	secret := must(s.Create(t.Context(), panel))
	wantError(t, "before", s.check(t, secret), nil)
	s.db.Close()
	s.age(MaxStale)
	for _, secret := range []string{secret, secret, prefix + "unknown"} {
		wantError(t, "after", s.check(t, secret), job.Unavailable)
	}
}

func TestUnknownTokensFloodNeitherTheDatabaseNorTheCache(t *testing.T) {
	s := newStore(t)
	var queries atomic.Int64
	s.lookups = batch.New(func(lookups []*lookup) error {
		queries.Add(1)
		return s.lookUp(lookups)
	})
	began := time.Now()
	var callers sync.WaitGroup
	for caller := range 50 {
		callers.Go(func() {
			for try := range 20 {
				wantError(t, "an unknown token", s.check(t, fmt.Sprint(prefix, caller, "-", try)), job.Unauthorized)
			}
		})
	}
	callers.Wait()
	if most := int64(time.Since(began) / (20 * time.Millisecond)); queries.Load() > most || len(s.valid) > 0 {
		t.Errorf("%d queries, of at most %d; %d cached", queries.Load(), most, len(s.valid))
	}
}
