package tokens

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/batch"
	"github.com/onceward/onceward/internal/postgres"
)

// prefix lets secret scanners recognise a token.
const prefix = "ow_"

type hash = [sha256.Size]byte

// Token is a stored token, without its secret.
type Token struct {
	ID string `json:"id"`
	Principal
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// Store keeps the hashes of tokens. It is safe for concurrent use.
type Store struct {
	db      *postgres.DB
	lookups *batch.Group[*lookup]

	mu    sync.RWMutex
	valid map[hash]*cached // never holds a token that the database does not, so strangers cannot fill it
}

// New returns the store in a migrated database.
func New(db *postgres.DB) *Store {
	s := &Store{db: db, valid: map[hash]*cached{}}
	s.lookups = batch.New(s.lookUp)
	return s
}

// Create stores a new token and returns its secret, which cannot be read again.
func (s *Store) Create(ctx context.Context, p Principal) (secret string, err error) {
	if err := p.validate(); err != nil {
		return "", err
	}
	secret = prefix + rand.Text()
	sum := sha256.Sum256([]byte(secret))
	err = s.db.Transact(ctx, postgres.Patient, func(tx *postgres.Tx) error {
		tx.Queue("INSERT INTO onceward.tokens (hash, id, name, tenant, roles) VALUES ($1, $2, $3, nullif($4, ''), $5)",
			sum[:], hex.EncodeToString(sum[:6]), p.Name, p.Tenant, slices.Compact(slices.Sorted(slices.Values(p.Roles))))
		return nil
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

const principalColumns = "name, coalesce(tenant, ''), tenant IS NULL, roles"

// List returns every token, revoked ones too, oldest first.
func (s *Store) List(ctx context.Context) ([]Token, error) {
	return postgres.Query(ctx, s.db, func(row pgx.CollectableRow) (t Token, err error) {
		var revokedAt pgtype.Timestamptz
		err = row.Scan(&t.ID, &t.Name, &t.Tenant, &t.AllTenants, &t.Roles, &t.CreatedAt, &revokedAt)
		t.CreatedAt, t.RevokedAt = t.CreatedAt.UTC(), revokedAt.Time.UTC()
		return t, err
	}, "SELECT id, "+principalColumns+", created_at, revoked_at FROM onceward.tokens ORDER BY created_at, id")
}

// Revoke ends the token with this ID, or the only live one with this name. Every process refuses it within MaxStale.
func (s *Store) Revoke(ctx context.Context, idOrName string) error {
	return s.db.Transact(ctx, postgres.Patient, func(tx *postgres.Tx) error {
		var matches int64
		if job.ValidText(idOrName, maxNameBytes) {
			tx.Each(func(pgx.Rows) error { matches++; return nil }, `UPDATE onceward.tokens SET revoked_at = coalesce(revoked_at, now())
				WHERE id = $1 OR name = $1 AND revoked_at IS NULL RETURNING 1`, idOrName)
		}
		switch err := tx.Flush(); {
		case err != nil:
			return err
		case matches == 0:
			return job.NotFound.Errorf("no token has that ID, and no live token that name")
		case matches > 1:
			return job.Conflict.Errorf("%d tokens have that name; revoke one by its ID", matches)
		}
		return nil
	})
}
