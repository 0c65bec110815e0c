//go:build external

package e2e

import (
	"bytes"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

// startOutsideServer runs a program until the test ends, and returns once it listens at every address.
func startOutsideServer(t *testing.T, cmd *exec.Cmd, addresses ...string) {
	t.Helper()
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; run .ci/install and source .ci/env", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s:\n%s", cmd.Args[0], log.Bytes()[max(0, log.Len()-2000):])
		}
	})
	for _, address := range addresses {
		testenv.Eventually(t, cmd.Args[0]+" to listen", func() bool {
			conn, err := net.Dial("tcp", address)
			return err == nil && conn.Close() == nil
		})
	}
}

// startPgBouncer returns the URL of a new database behind a small pool, whose transactions change connection all the time.
func startPgBouncer(t *testing.T) string {
	database, err := url.Parse(testenv.Database(t))
	if err != nil {
		t.Fatal(err)
	}
	dir, address := t.TempDir(), testenv.FreeAddr(t)
	host, port, _ := net.SplitHostPort(address)
	password, _ := database.User.Password()
	for name, content := range map[string]string{
		"users": fmt.Sprintf("%q %q\n", database.User.Username(), password),
		"pgbouncer.ini": fmt.Sprintf(`[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s/users
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
`, database.Hostname(), database.Port(), host, port, dir),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command("pgbouncer", filepath.Join(dir, "pgbouncer.ini"))
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--user", "nobody")
	}
	startOutsideServer(t, cmd, address)
	database.Host = address
	return database.String()
}

func TestExternalPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{Behave: fakesupplier.Script(fakesupplier.ActThenHangUp)})
	f := fleet.Attach(t, strings.ReplaceAll(`
suppliers:
  acme:
    breaker: {after: 0}
    limit: {in_flight: 20}
    send: {url: "URL/orders", id: order.id}
    lookup: {url: "URL/orders/by-reference/{dispatch_id}", id: order.id}`, "URL", acme.URL), startPgBouncer(t), testenv.NATS(t))
	f.MustRun("check")
	api, workers := f.API(), []*fleet.Process{f.Worker(), f.Worker()}
	requests := fleet.Requests("acme", "order", 100)
	for i := range requests {
		requests[i].BusinessKey = requests[i].IdempotencyKey
	}
	var panels sync.WaitGroup
	for _, url := range []string{api.URL, f.API().URL} {
		panel := f.NewClient(url, f.Token)
		panels.Go(func() {
			if _, err := panel.SubmitBatch(t.Context(), requests); err != nil {
				t.Error(err)
			}
		})
	}
	panels.Wait()
	jobs := f.AwaitAll(job.Completed)
	if totals := acme.Totals(); len(jobs) != 100 || totals.Orders != 100 || totals.Requests != 100 {
		t.Errorf("%d jobs, and the supplier has %+v", len(jobs), totals)
	}
	f.MustRun("explain", "order-1")
	awaitSeries(t, f, api, `onceward_fleet_jobs{state="completed",supplier="acme"} 100`)
	for _, process := range append(workers, api) {
		if strings.Contains(process.Log(), "SQLSTATE") {
			t.Errorf("the database refused something:\n%s", process.Log())
		}
	}
}
