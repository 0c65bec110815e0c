// Package fleet runs real onceward processes for a test. Its package needs testenv.Main.
//
//	acme := fleet.NewSupplier(t, fakesupplier.Options{})
//	f := fleet.Start(t, acme.Config("dedupes_for: 24h"))
//	f.Await(f.Submit("acme", "order-1").ID, job.Completed)
//
// Every method fails the test on an error, and everything ends with the test.
package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/local"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/producer/client"
)

// Tenant owns the jobs of Fleet.Token.
const Tenant = "shop"

// Fleet is one installation: a migrated database, a broker and a configuration.
type Fleet struct {
	DatabaseURL, NATSURL string
	ConfigPath           string
	Env                  []string // NAME=VALUE, for every process started from now on
	Token                string   // of Tenant, with every role

	// The first API sets these.
	URL    string
	Client *client.Client

	// New sets these. A test may stop the broker, change its folder and call StartNATS.
	NATS    *local.NATS
	NATSDir string

	t testing.TB
}

// Start is New with one API and one worker.
func Start(t testing.TB, config string) *Fleet {
	t.Helper()
	f := New(t, config)
	f.API()
	f.Worker()
	return f
}

// New returns a fleet with a private database and broker, and no process yet. The configuration is YAML.
func New(t testing.TB, config string) *Fleet {
	t.Helper()
	f := &Fleet{t: t, NATSDir: t.TempDir(), DatabaseURL: testenv.Database(t)}
	f.StartNATS()
	t.Cleanup(func() { f.check(f.NATS.Stop()) })
	f.install(config)
	return f
}

// Attach is New for servers that the test runs itself.
func Attach(t testing.TB, config, databaseURL, natsURL string) *Fleet {
	t.Helper()
	f := &Fleet{t: t, DatabaseURL: databaseURL, NATSURL: natsURL}
	f.install(config)
	return f
}

func (f *Fleet) install(config string) {
	f.t.Helper()
	f.Configure(config)
	f.MustRun("migrate")
	f.Token = f.NewToken("panel", Tenant, "submit", "approve", "operate")
}

// Configure gives the processes started from now on another configuration.
func (f *Fleet) Configure(config string) {
	f.t.Helper()
	f.ConfigPath = filepath.Join(f.t.TempDir(), "onceward.yaml")
	f.check(os.WriteFile(f.ConfigPath, []byte(config), 0o600))
}

// StartNATS starts the broker, on the port that it had before.
func (f *Fleet) StartNATS() {
	f.t.Helper()
	options := local.NATSOptions{Dir: f.NATSDir}
	if f.NATS != nil {
		options.Port = f.NATS.Port()
	}
	server, err := local.StartNATS(options)
	f.check(err)
	f.NATS, f.NATSURL = server, server.URL()
}

// NewToken creates a token. The empty tenant is all tenants.
func (f *Fleet) NewToken(name, tenant string, roles ...string) string {
	f.t.Helper()
	scope := "--tenant=" + tenant
	if tenant == "" {
		scope = "--all-tenants"
	}
	return strings.TrimSpace(f.MustRun("token", "create", "--name="+name, scope, "--role="+strings.Join(roles, ",")))
}

// NewClient returns a client of the API at url.
func (f *Fleet) NewClient(url, token string) *client.Client {
	f.t.Helper()
	api, err := client.New(client.Config{URL: url, Token: token})
	f.check(err)
	return api
}

// API starts an API process with further variables, and returns once it listens.
func (f *Fleet) API(env ...string) *Process {
	f.t.Helper()
	p := f.Spawn(append([]string{"ONCEWARD_LISTEN=127.0.0.1:0"}, env...), "api")
	p.URL = p.AwaitLog(listening)[1]
	if f.URL == "" {
		f.URL, f.Client = p.URL, f.NewClient(p.URL, f.Token)
	}
	return p
}

// Worker starts a worker with further variables, and returns once it listens.
func (f *Fleet) Worker(env ...string) *Process {
	f.t.Helper()
	p := f.Spawn(append([]string{"ONCEWARD_LISTEN=127.0.0.1:0"}, env...), "worker")
	p.URL = p.AwaitLog(listening)[1]
	return p
}

const listening = `listening.*?(http://[^\s"]+)`

// Spawn starts any command with the fleet's variables, and then env.
func (f *Fleet) Spawn(env []string, args ...string) *Process {
	f.t.Helper()
	own := []string{
		"ONCEWARD_DATABASE_URL=" + f.DatabaseURL, "ONCEWARD_NATS_URL=" + f.NATSURL, "ONCEWARD_CONFIG=" + f.ConfigPath,
		"ONCEWARD_URL=" + f.URL, "ONCEWARD_TOKEN=" + f.Token,
	}
	return Spawn(f.t, append(append(own, f.Env...), env...), args...)
}

// Run runs a command to its end. Client commands call the first API with Token.
func (f *Fleet) Run(args ...string) Result {
	f.t.Helper()
	return f.Spawn(nil, args...).Wait()
}

// MustRun is Run for a command that has to succeed. It returns the standard output.
func (f *Fleet) MustRun(args ...string) string {
	f.t.Helper()
	result := f.Run(args...)
	if result.Code != 0 {
		f.t.Fatalf("onceward %s: exit status %d", strings.Join(args, " "), result.Code)
	}
	return result.Stdout
}

func (f *Fleet) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}
