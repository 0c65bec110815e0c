// Package e2e tests real onceward processes over real PostgreSQL and NATS, judged by the supplier's own ledger.
package e2e

import (
	"testing"

	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
