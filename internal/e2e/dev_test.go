package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

// devRun is a running `onceward dev`, and what it printed.
type devRun struct {
	*fleet.Process
	curl, exports, token string
	postgres             int // its child's process ID
}

func runDev(t *testing.T, data string, args ...string) devRun {
	t.Helper()
	dev := devRun{Process: fleet.Spawn(t, nil, append([]string{"dev", "--data", data, "--listen", "127.0.0.1:0"}, args...)...)}
	dev.URL = dev.AwaitLog(`Console: (http://[^/]+)/console/`)[1]
	dev.curl, dev.exports, dev.token = dev.AwaitLog(`curl .*`)[0], dev.AwaitLog(`export .*`)[0], dev.AwaitLog(`Bearer ([^']+)`)[1]
	pidFile, err := os.ReadFile(filepath.Join(data, "postgres", "data", "postmaster.pid"))
	if err == nil {
		dev.postgres, err = strconv.Atoi(strings.Fields(string(pidFile))[0])
	}
	if err != nil {
		t.Fatal(err)
	}
	return dev
}

// paste runs lines in a shell, as a newcomer would.
func paste(t *testing.T, lines string) []byte {
	t.Helper()
	shell := exec.Command("sh", "-ec", lines)
	shell.Env = []string{"PATH=" + filepath.Dir(testenv.Binary(t)) + ":" + os.Getenv("PATH")}
	output, err := shell.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", lines, err, output)
	}
	return output
}

// pasteCurl repeats a curl line until its job has an outcome.
func pasteCurl(t *testing.T, line string) (answered job.Job) {
	t.Helper()
	testenv.Eventually(t, "an outcome", func() bool {
		if output := paste(t, line); json.Unmarshal(output, &answered) != nil || answered.ID.IsZero() {
			t.Fatalf("%s\nprinted %s", line, output)
		}
		return !answered.State.InTransit()
	})
	return answered
}

// awaitNoChild looks at the data folder, since an orphan that nobody reaps still has a process ID.
func awaitNoChild(t *testing.T, data string) {
	t.Helper()
	testenv.Eventually(t, "the end of PostgreSQL", func() bool {
		_, err := os.Stat(filepath.Join(data, "postgres", "data", "postmaster.pid"))
		return os.IsNotExist(err)
	})
}

func TestDev(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "my data")
	dev := runDev(t, data)
	first := pasteCurl(t, dev.curl)
	if first.State != job.Completed || first.Tenant != "dev" || string(first.Result["requests"]) != "2" || string(first.Result["orders"]) != "1" {
		t.Fatalf("the printed curl line gave %+v", first)
	}
	if story := paste(t, dev.exports+"\nonceward explain order-1"); !strings.Contains(string(story), "Attempt 2") {
		t.Errorf("explain said: %s", story)
	}
	if lost := pasteCurl(t, strings.NewReplacer("order-1", "order-2", `"demo"`, `"demo-no-dedupe"`).Replace(dev.curl)); lost.State != job.OutcomeUnknown {
		t.Errorf("without deduplication the job is %s", lost.State)
	}
	if plain := pasteCurl(t, strings.NewReplacer("order-1", "order-3", "lose_answer", "anything").Replace(dev.curl)); plain.State != job.Completed || plain.Attempts != 1 {
		t.Errorf("a plain job is %s after %d attempts", plain.State, plain.Attempts)
	}
	paste(t, ". '"+data+"/servers.env'\nonceward token create --name second --tenant dev --role submit")

	if second := fleet.Spawn(t, nil, "dev", "--data", data, "--listen", "127.0.0.1:0").Wait(); second.Code == 0 || !strings.Contains(second.Stderr, "in use by another process") {
		t.Errorf("a second dev in the folder ended with %+v", second)
	}
	dev.Stop()
	if err := syscall.Kill(dev.postgres, 0); err == nil {
		t.Error("PostgreSQL outlived dev")
	}

	for _, after := range []string{"SIGTERM", "kill -9"} {
		again := runDev(t, data)
		if kept := pasteCurl(t, again.curl); again.token != dev.token || kept.ID != first.ID || kept.Attempts != first.Attempts {
			t.Errorf("after %s the token or the job is another one: %+v", after, kept)
		}
		again.Kill()
		awaitNoChild(t, data)
	}
}

func TestDevWithConfig(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	config := filepath.Join(t.TempDir(), "onceward.yaml")
	if err := os.WriteFile(config, []byte(acme.Config()), 0o600); err != nil {
		t.Fatal(err)
	}
	dev := runDev(t, t.TempDir(), "--config", config)
	placed := pasteCurl(t, dev.curl)
	acme.Audit(placed)
	wantRequests(t, acme, placed, 1)
	page, err := http.Get(dev.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer page.Body.Close()
	if !strings.HasPrefix(page.Request.URL.Path, "/console/") {
		t.Errorf("/ leads to %s", page.Request.URL)
	}
	dev.Stop()
}
