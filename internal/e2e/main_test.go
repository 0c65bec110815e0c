// Package e2e tests real onceward processes over real PostgreSQL and NATS, judged by the supplier's own ledger.
package e2e

import (
	"flag"
	"testing"

	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for leases and timers, so more run at once than there are cores. -parallel overrides it.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	testenv.Main(m)
}
