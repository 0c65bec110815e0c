package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
)

// The README leads from the demo to a configuration of one's own, in the same data folder.
func TestDevFromTheDemoToAConfig(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	demo := runDev(t, data)
	pasteCurl(t, demo.curl)
	demo.Stop()

	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	config := filepath.Join(t.TempDir(), "onceward.yaml")
	if err := os.WriteFile(config, []byte(acme.Config()), 0o600); err != nil {
		t.Fatal(err)
	}
	dev := runDev(t, data, "--config", config)
	placed := pasteCurl(t, dev.curl)
	acme.Audit(placed)
	if story := paste(t, dev.exports+"\n"+dev.AwaitLog(`\S+ explain .*`)[0]); !strings.Contains(string(story), placed.ID.String()) {
		t.Errorf("the printed explain line said: %s", story)
	}
	dev.Stop()
}

func TestWhatNewcomersType(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"help":                          "Usage: onceward <command>",
		"help jobs list":                "Usage: onceward jobs list",
		"jobs list --since 2030-01-31":  "is not an RFC 3339 time, such as",
		"jobs cancel --all --supplier=": "--supplier is empty",
		"jobs resume --all --state=":    "--state is empty",
		"jobs cancel a --version 3":     "set ONCEWARD_TOKEN",
	} {
		if ended := fleet.Spawn(t, nil, strings.Fields(line)...).Wait(); !strings.Contains(ended.Stdout+ended.Stderr, want) {
			t.Errorf("onceward %s ended with %+v, want %q", line, ended, want)
		}
	}
}
