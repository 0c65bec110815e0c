// Package testenv gives tests real, private servers.
package testenv

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/local"
)

// patience is generous because tests share a loaded machine.
const patience = time.Minute

var (
	scratch    string // Holds what the tests of one binary share.
	packageDir string
)

// Main is the whole TestMain of a package that calls Database or Binary.
func Main(m *testing.M) {
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (code int, err error) {
	if packageDir, err = os.Getwd(); err != nil {
		return 0, err
	}
	if scratch, err = os.MkdirTemp("", "onceward-test-"); err != nil {
		return 0, err
	}
	code = m.Run()
	return code, errors.Join(stopPostgres(), os.RemoveAll(scratch))
}

func requireMain(t testing.TB) {
	t.Helper()
	if scratch == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
}

// NATS returns the URL of a JetStream server that is private to the test.
func NATS(t testing.TB) string {
	t.Helper()
	server, err := local.StartNATS(local.NATSOptions{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	})
	return server.URL()
}

// Eventually polls cond until it holds, and fails the test after a minute.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %s waiting for: %s", patience, what)
		}
		time.Sleep(pause)
	}
}

// FreePort returns a loopback TCP port on which nothing listens at the moment.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := local.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	return port
}

// FreeAddr returns FreePort as "127.0.0.1:port".
func FreeAddr(t testing.TB) string {
	t.Helper()
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(FreePort(t)))
}
