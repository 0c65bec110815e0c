package consumer_test

import (
	"context"
	"os"
	"testing"

	"github.com/onceward/onceward/internal/local"
)

// TestMain gives the example the variables that a user would set. Tests share its servers, each with a supplier of its own.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "onceward-consumer")
	check(err)
	defer os.RemoveAll(dir)
	stack, err := local.Start(context.Background(), dir)
	check(err)
	defer func() { check(stack.Stop()) }()
	check(os.Setenv("ONCEWARD_DATABASE_URL", stack.DatabaseURL))
	check(os.Setenv("ONCEWARD_NATS_URL", stack.NATSURL))
	m.Run()
}
