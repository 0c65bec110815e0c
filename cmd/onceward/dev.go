package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/console"
	"github.com/onceward/onceward/internal/local"
	"github.com/onceward/onceward/internal/tokens"
)

const devTenant = "dev"

type devCmd struct {
	Data   string `default:".onceward" placeholder:"DIR" help:"Where jobs and tokens are kept across restarts. Default: ${default}."`
	Listen string `default:"127.0.0.1:8080" placeholder:"ADDR" help:"A loopback address for the API and the console. Default: ${default}."`
	Config string `placeholder:"FILE" help:"The YAML file that describes the suppliers. Default: fake ones."`
	consoleFlags
	pprofFlags
}

func (c *devCmd) Run(ctx context.Context) (err error) {
	address, err := loopback("--listen", c.Listen)
	if err != nil {
		return err
	}
	var settings *config.Config
	if c.Config != "" {
		if settings, err = config.Load(c.Config); err != nil {
			return err
		}
	}
	stack, err := local.Start(ctx, c.Data)
	if errors.Is(err, local.ErrInUse) || errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w (--data DIR)", err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Stop()) }()
	listener, err := listen("--listen", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	if settings == nil {
		if settings, err = demoConfig(urlOf(listener)); err != nil {
			return err
		}
	}
	if _, err := dedupe.Migrate(ctx, stack.DatabaseURL); err != nil {
		return err
	}
	flags := nodeFlags{pprofFlags: c.pprofFlags}
	flags.DatabaseURL, flags.NATS.URL = stack.DatabaseURL, stack.NATSURL
	return flags.run(ctx, settings, func(n *node) error {
		mux := n.probes(ctx)
		if c.Config == "" {
			mountDemo(mux)
		}
		// The API outlasts the worker, whose last sends may go to the demo suppliers.
		return n.serveAPI(ctx, listener, mux, c.consoleFlags, func(ctx context.Context) error {
			if err := c.welcome(ctx, n, urlOf(listener), stack); err != nil {
				return err
			}
			return n.work(ctx, "dev")
		})
	})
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

const welcomeText = `
Onceward is running at %[1]s, with its data in %[2]s. Ctrl-C stops it.

%[3]s

  curl %[1]s/v1/jobs -H 'Authorization: Bearer %[4]s' -H 'Idempotency-Key: order-1' -H 'Prefer: wait=10' -H 'Content-Type: application/json' -d '{"supplier": "%[5]s", "payload": %[6]s}'

%[7]s

  export ONCEWARD_URL=%[1]s ONCEWARD_TOKEN=%[4]s
  onceward explain order-1

Console: %[8]s

`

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
	before, supplier, payload := `Submit a job. The fake supplier places the order, and then loses its answer:`, "demo", `{"sku": "A1", "lose_answer": true}`
	after := `Its result counts two requests and one order, however often you repeat the call. The supplier demo-no-dedupe would order again,
so there such a job (under a new key) stops as outcome_unknown. Read a job's story:`
	if c.Config != "" {
		before, supplier, payload = "Submit a job, with a payload that your supplier takes. It is sent for real:", devSupplier(n), "{}"
		after = "Read its story:"
	}
	_, err = fmt.Printf(welcomeText, url, c.Data, before, panel, supplier, payload, after, console.SignInLink(url, operator))
	return err
}

// devSupplier names the first supplier that the tenant dev may use.
func devSupplier(n *node) string {
	for _, name := range slices.Sorted(maps.Keys(n.config.Suppliers)) {
		if n.ledger.Policy(name).Serves(devTenant) {
			return name
		}
	}
	return "SUPPLIER"
}
