package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/console"
	"github.com/onceward/onceward/internal/local"
	"github.com/onceward/onceward/internal/tokens"
)

const devTenant = "dev"

const welcomeText = `
Onceward is running at %[1]s, with its data in %[2]s. Ctrl-C stops it.

%[3]s

  curl %[1]s/v1/jobs -H 'Authorization: Bearer %[4]s' -H 'Idempotency-Key: %[5]s' -H 'Prefer: wait=10' -H 'Content-Type: application/json' -d '{"supplier": "%[6]s", "payload": %[7]s}'

%[8]s

  export ONCEWARD_URL=%[1]s ONCEWARD_TOKEN=%[4]s
  %[9]s explain %[5]s

In the data folder, operator.token may also pause suppliers, and servers.env has the variables for token create and check.

Console: %[10]s

`

// firstJob is the job that the welcome suggests, and the words around it.
type firstJob struct{ before, key, supplier, payload, after string }

var demoJob = firstJob{
	before: "Submit a job. The fake supplier places the order, and then loses its answer:",
	key:    "order-1", supplier: "demo", payload: `{"sku": "A1", "lose_answer": true}`,
	after: `Its result counts two requests and one order, however often you repeat the call. The supplier demo-no-dedupe would order again,
so there such a job (under a new key) stops as outcome_unknown. Read a job's story:`,
}

// configuredJob goes to the first supplier that the tenant dev may use. Its key names the supplier, since the data folder may
// still hold the first job of the demo or of another configuration.
func configuredJob(n *node) firstJob {
	first := firstJob{
		before:  "No supplier serves the tenant dev. Add it to a supplier's tenants and restart, or create another tenant's token. Then submit a job:",
		payload: "{}", after: "Read its story:",
	}
	for _, name := range slices.Sorted(maps.Keys(n.config.Suppliers)) {
		if n.ledger.Policy(name).Serves(devTenant) {
			first.before, first.supplier = "Submit a job, with a payload that your supplier takes. It is sent for real:", name
			break
		}
	}
	first.supplier = cmp.Or(first.supplier, "SUPPLIER")
	first.key = first.supplier + "-order-1"
	return first
}

func (c *devCmd) welcome(ctx context.Context, n *node, url string, stack *local.Stack) error {
	store := tokens.New(n.ledger.DB())
	panel, err := c.keptToken(ctx, store, tokens.Principal{Name: "dev", Tenant: devTenant, Roles: tokens.Roles})
	if err != nil {
		return err
	}
	operator, err := c.keptToken(ctx, store, tokens.Principal{Name: "operator", AllTenants: true, Roles: []tokens.Role{tokens.Approve, tokens.Operate}})
	if err != nil {
		return err
	}
	servers := fmt.Sprintf("export ONCEWARD_DATABASE_URL='%s' ONCEWARD_NATS_URL='%s'\n", stack.DatabaseURL, stack.NATSURL)
	if err := os.WriteFile(filepath.Join(c.Data, "servers.env"), []byte(servers), 0o600); err != nil {
		return err
	}
	first := demoJob
	if c.Config != "" {
		first = configuredJob(n)
	}
	_, err = fmt.Printf(welcomeText, url, c.Data, first.before, panel, first.key, first.supplier, first.payload, first.after,
		programName(), console.SignInLink(url, operator))
	return err
}

// programName is what runs this program in another shell in the same folder. `go run` puts nothing on the path.
func programName() string {
	if _, err := exec.LookPath("onceward"); err == nil {
		return "onceward"
	}
	if _, err := os.Stat("cmd/onceward/main.go"); err == nil {
		return "go run ./cmd/onceward"
	}
	return os.Args[0]
}

// keptToken returns the token that an earlier run left in the data folder, or else makes one and leaves it there.
func (c *devCmd) keptToken(ctx context.Context, store *tokens.Store, holder tokens.Principal) (string, error) {
	path := filepath.Join(c.Data, holder.Name+".token")
	kept, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if _, err := store.Authenticate(ctx, string(kept)); !errors.Is(err, job.Unauthorized) {
		return string(kept), err
	}
	secret, err := store.Create(ctx, holder)
	if err != nil {
		return "", err
	}
	return secret, os.WriteFile(path, []byte(secret), 0o600)
}
