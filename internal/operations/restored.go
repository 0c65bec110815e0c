package operations

import (
	"context"
	"time"
)

// RestoredSince is the time from which a restore may have lost sends, or zero while restored mode is off. It concerns
// every tenant, so anyone may know it.
func (o *Operations) RestoredSince(ctx context.Context) (time.Time, error) {
	return o.ledger.RestoredSince(ctx)
}
