// Package dedupe is the ledger: the PostgreSQL tables that alone record what was accepted, claimed and sent.
//
// Every change reads rows, folds rules.Decide over them, and writes rows, history, counts and notifications in one
// transaction, guarded by each row's sequence number. A lost race reads again. SQL never chooses a state.
package dedupe

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/batch"
	"github.com/onceward/onceward/internal/postgres"
)

// Options say what a Ledger must know of the configuration.
type Options struct {
	// Policies come from supplier.Set.Policies. Jobs of other suppliers are left alone.
	Policies map[string]*job.Policy
	// Notified holds the tenants whose panels are sent notifications.
	Notified map[string]bool
	// Observe, if set, is called after each commit for everything that it recorded. It must be quick.
	Observe func(Observation)
}

// Observation is one committed history event, or one duplicate, or both.
type Observation struct {
	Job       *Record   // as the commit left it
	Event     job.Event // its Kind is empty for a mere duplicate
	Duplicate job.Cause
	Completed bool // this event completed the job

	from trace.SpanContext // of the call that brought the duplicate
}

// Ledger is safe for concurrent use, by any number of processes.
type Ledger struct {
	db       *postgres.DB
	options  Options
	salt     []byte
	webhooks *batch.Group[job.Webhook]
	searches *semaphore.Weighted
}

// Migrate creates or upgrades the schema at url, and returns how many migrations it applied.
func Migrate(ctx context.Context, url string) (int, error) {
	db, err := postgres.Open(ctx, url)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	return db.Migrate(ctx)
}

// Open connects to a migrated database.
func Open(ctx context.Context, url string, options Options) (*Ledger, error) {
	db, err := postgres.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	var salts [][]byte
	if err = db.CheckSchema(ctx); err == nil {
		salts, err = postgres.Query(ctx, db, pgx.RowTo[[]byte], "SELECT salt FROM onceward.installation")
	}
	if err == nil && len(salts) != 1 {
		err = fmt.Errorf("onceward.installation has %d rows; restore its one row from a backup", len(salts))
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	l := &Ledger{db: db, options: options, salt: salts[0], searches: semaphore.NewWeighted(maxSearches)}
	l.webhooks = batch.New(l.commitWebhooks)
	return l, nil
}

// Close closes the connections.
func (l *Ledger) Close() { l.db.Close() }

// DB is the ledger's database, for Onceward's other tables.
func (l *Ledger) DB() *postgres.DB { return l.db }

// Policy returns a supplier's policy, or nil if this process does not know the supplier.
func (l *Ledger) Policy(supplier string) *job.Policy { return l.options.Policies[supplier] }

// dispatchID is the same for a key for ever, even if a restore loses its job.
func (l *Ledger) dispatchID(tenant, key string) job.DispatchID { return l.hash(tenant, key) }

func (l *Ledger) hash(parts ...string) [16]byte {
	input := append(make([]byte, 0, 192), l.salt...)
	for _, part := range parts {
		input = append(binary.BigEndian.AppendUint32(input, uint32(len(part))), part...)
	}
	sum := sha256.Sum256(input)
	return [16]byte(sum[:16])
}

// Scope is the tenant whose jobs a caller may see. The zero Scope sees none.
type Scope struct {
	Tenant     string
	AllTenants bool
}

// Sees reports whether the scope covers a tenant.
func (s Scope) Sees(tenant string) bool { return s.AllTenants || s.Tenant == tenant }

var errNoJob = job.NotFound.Errorf("there is no such job")
