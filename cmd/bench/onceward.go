package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/internal/local"
	"github.com/onceward/onceward/internal/postgres"
	"github.com/onceward/onceward/internal/tokens"
)

// onceward is the product as users deploy it: API, worker, NATS and PostgreSQL as separate processes.
type onceward struct {
	*system
	natsURL string
	env     []string
	tokens  []string // one for each tenant
}

// setup is what a run changes. In the YAML, SUPPLIER stands for the supplier's URL.
type setup struct {
	config  string
	tenants int
	env     []string
}

// acme is the configuration of one supplier, with further lines of its block.
func acme(lines ...string) setup {
	return setup{config: "suppliers:\n  acme:\n    send: {url: SUPPLIER/orders, id: order.id}\n    concurrency: 256\n    " + strings.Join(lines, "\n    ")}
}

func (r *rig) startOnceward(with setup) *onceward {
	o := &onceward{system: r.newSystem()}
	config := filepath.Join(r.dir, o.name+".yaml")
	check(os.WriteFile(config, []byte(strings.ReplaceAll(with.config, "SUPPLIER", o.supplier.url())), 0o600))
	o.natsURL = o.spawnRole("nats", "BENCH_DIR="+filepath.Join(r.dir, o.name))
	o.env = []string{"ONCEWARD_DATABASE_URL=" + o.url, "ONCEWARD_NATS_URL=" + o.natsURL, "ONCEWARD_CONFIG=" + config, "ONCEWARD_LOG_LEVEL=warn"}
	for _, variable := range with.env {
		o.env = append(o.env, strings.ReplaceAll(variable, "SUPPLIER", o.supplier.url()))
	}
	db := must(postgres.Open(background, o.url))
	defer db.Close()
	must(db.Migrate(background))
	for i := range max(with.tenants, 1) {
		principal := tokens.Principal{Name: "panel", Tenant: fmt.Sprint("shop", i), Roles: []tokens.Role{tokens.Submit, tokens.Operate}}
		o.tokens = append(o.tokens, must(tokens.New(db).Create(background, principal)))
	}
	o.address, o.format, o.unfinished = o.start("api"), o.submitRequest, "SELECT FROM onceward.inbox_open"
	o.start("worker")
	return o
}

// start runs an API or a worker, and returns its address once it is ready.
func (o *onceward) start(command string) string {
	address, args := freeAddress(), []string{command}
	if *profiles != "" {
		profiler := freeAddress()
		args = append(args, "--pprof", profiler)
		defer func() { go saveProfile(profiler, filepath.Join(*profiles, command+".pprof")) }()
	}
	o.spawn(command, exec.Command(o.rig.binary, append(args, "--listen", address)...), o.env...)
	await(command+" starts", func() bool {
		answer, err := http.Get("http://" + address + "/readyz")
		return err == nil && answer.Body.Close() == nil && answer.StatusCode == http.StatusOK
	})
	return address
}

func freeAddress() string { return fmt.Sprint("127.0.0.1:", must(local.FreePort())) }

// saveProfile takes the first three seconds, if the run lasts that long.
func saveProfile(address, path string) {
	if answer, err := http.Get("http://" + address + "/debug/pprof/profile?seconds=3"); err == nil {
		defer answer.Body.Close()
		check(os.WriteFile(path, must(io.ReadAll(answer.Body)), 0o600))
	}
}

func (o *onceward) submitRequest(head, body []byte, orders []order) (_, _ []byte) {
	appendJob := func(of order) {
		body = append(append(append(append(body, of.fields...), `"payload":`...), of.payload...), '}')
	}
	if len(orders) == 1 {
		head = append(append(append(head, "POST /v1/jobs HTTP/1.1\r\nIdempotency-Key: "...), orders[0].key...), "\r\n"...)
		body = append(body, '{')
		appendJob(orders[0])
	} else {
		head, body = append(head, "POST /v1/jobs/batch HTTP/1.1\r\n"...), append(body, `{"jobs":[`...)
		for _, each := range orders {
			body = append(append(append(body, `{"idempotency_key":"`...), each.key...), `",`...)
			appendJob(each)
			body = append(body, ',')
		}
		body = append(body[:len(body)-1], "]}"...)
	}
	return append(append(append(head, "Host: bench\r\nAuthorization: Bearer "...), o.tokens[orders[0].number%len(o.tokens)]...), "\r\n"...), body
}

// peakMB is the most memory that an API or a worker has held.
func (o *onceward) peakMB() (api, worker float64) {
	return o.processes[1].peakMB(), o.processes[2].peakMB()
}
