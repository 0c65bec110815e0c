// Package campaign breaks a real fleet under load, heals it, and audits every job against the suppliers' own ledgers.
package campaign

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/testenv"
)

var (
	leastJobs   = flag.Int("jobs", 6000, "submit at least this many jobs")
	leastFaults = flag.Int("faults", 15, "inject at least this many faults, in whole rounds")
	givenSeed   = flag.Uint64("seed", 0, "choose the jobs and the order of the faults by this seed; 0 picks one")
)

func TestMain(m *testing.M) {
	if config := os.Getenv(nodeVariable); config != "" {
		serveNode(config)
	}
	testenv.Main(m)
}

type campaign struct {
	t    *testing.T
	seed uint64

	database  *database
	broker    *broker
	market    *market
	processes *processes
	panel     *panel

	mu       sync.Mutex
	injected map[string]int // by the fault's name
}

func TestCampaign(t *testing.T) {
	c := &campaign{t: t, seed: cmp.Or(*givenSeed, rand.Uint64N(1e9)+1), injected: map[string]int{}}
	t.Logf("-seed %d -jobs %d -faults %d", c.seed, *leastJobs, *leastFaults)
	began := time.Now()

	apiAddress := quietAddress(t)
	c.broker, c.database, c.market = startBroker(t), startDatabase(t), startMarket(t, "http://"+apiAddress)
	f := fleet.Attach(t, c.market.config(), c.database.proxy.URL, c.broker.url())
	c.database.prepare()
	c.processes = startProcesses(t, f, apiAddress)
	testenv.Eventually(t, "a stream with three replicas", c.broker.whole)
	c.panel = openPanel(t, c.seed, "http://"+apiAddress, f.Token)

	c.injectFaults()
	c.panel.close()
	healed := time.Now()
	c.awaitRest()
	c.processes.scale(0)
	settled := time.Now()

	verdict := c.audit()
	t.Logf("faults for %v, at rest %v later, audited in %v\n%s", healed.Sub(began).Round(time.Second),
		settled.Sub(healed).Round(time.Second), time.Since(settled).Round(time.Second), c.summary(verdict))
	verdict.report(t)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// within polls cond for a limited time, and reports whether it came to hold.
func within(limit time.Duration, cond func() bool) bool {
	for deadline := time.Now().Add(limit); !cond(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

var portsGiven sync.Map

// quietPort is free, and below those that the system hands out, so no other test takes it while its server is down.
func quietPort(t *testing.T) int {
	for range 100 {
		port := 10_000 + rand.N(20_000)
		if _, given := portsGiven.LoadOrStore(port, true); given {
			continue
		}
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			check(t, listener.Close())
			return port
		}
	}
	t.Fatal("found no free port")
	return 0
}

func quietAddress(t *testing.T) string { return loopback(quietPort(t)) }

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
