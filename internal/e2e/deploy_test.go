//go:build external

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/producer/client"
)

// deployment is a private copy of the folder deploy.
type deployment struct {
	t   *testing.T
	dir string
}

func copyDeployment(t *testing.T) deployment {
	d := deployment{t, t.TempDir()}
	d.check(os.CopyFS(d.dir, os.DirFS("../../deploy")))
	d.write(".env", "")
	d.write("secrets.env", "ACME_TOKEN=acme-secret")
	return d
}

func (d deployment) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d deployment) read(name string) string {
	text, err := os.ReadFile(filepath.Join(d.dir, name))
	d.check(err)
	return string(text)
}

func (d deployment) write(name, text string) {
	d.check(os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600))
}

func (d deployment) run(program string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = d.dir, []string{"HOME=" + d.dir}, &complaint
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", program, err, out, &complaint)
	}
	return string(out), err
}

func (d deployment) mustRun(program string, args ...string) string {
	d.t.Helper()
	out, err := d.run(program, args...)
	d.check(err)
	return out
}

// longestStop is how long a worker with the example's configuration may take to stop.
func (d deployment) longestStop() time.Duration {
	timeout, err := time.ParseDuration(regexp.MustCompile(`timeout: (\w+)`).FindStringSubmatch(d.read("onceward.yaml"))[1])
	d.check(err)
	return timeout + 30*time.Second
}

type composeService struct {
	Command     []string          `json:"command"`
	Environment map[string]string `json:"environment"`
	Grace       string            `json:"stop_grace_period"`
	Ports       []struct {
		HostIP string `json:"host_ip"`
	} `json:"ports"`
	Volumes []struct{ Type, Source, Target string } `json:"volumes"`
}

func (d deployment) composeServices(postgresPassword string) map[string]composeService {
	d.write(".env", "NATS_PASSWORD=1e5f00d\nPOSTGRES_PASSWORD="+postgresPassword)
	var project struct {
		Services map[string]composeService `json:"services"`
	}
	d.check(json.Unmarshal([]byte(d.mustRun("docker-compose", "config", "--format", "json")), &project))
	return project.Services
}

func TestExternalComposeIsClosedByDefault(t *testing.T) {
	t.Parallel()
	d := copyDeployment(t)
	for missing, other := range map[string]string{"POSTGRES_PASSWORD": "NATS_PASSWORD", "NATS_PASSWORD": "POSTGRES_PASSWORD"} {
		d.write(".env", other+"=set")
		if _, err := d.run("docker-compose", "config"); err == nil || !strings.Contains(err.Error(), missing) {
			t.Errorf("without %s: %v", missing, err)
		}
	}
	services := d.composeServices("set")
	for name, service := range services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" || name == "worker" {
				t.Errorf("%s publishes a port on %q", name, port.HostIP)
			}
		}
		for _, volume := range service.Volumes {
			if _, err := os.Stat(volume.Source); volume.Type == "bind" && err != nil {
				t.Error(err)
			}
		}
	}
	if grace, _ := time.ParseDuration(services["worker"].Grace); grace <= d.longestStop() {
		t.Errorf("a worker is killed after %v", grace)
	}
}

// TestExternalComposeServicesPlaceAnOrder runs the services as local processes, with only addresses and paths replaced.
func TestExternalComposeServicesPlaceAnOrder(t *testing.T) {
	d, acme, jaeger := copyDeployment(t), fleet.NewSupplier(t, fakesupplier.Options{}), startJaeger(t)
	const exampleURL = "https://api.acme.example"
	if !strings.Contains(d.read("onceward.yaml"), exampleURL) {
		t.Fatal("deploy/onceward.yaml is not the example, and could name a real supplier")
	}
	d.write("onceward.yaml", strings.ReplaceAll(d.read("onceward.yaml"), exampleURL, acme.URL))
	database, err := url.Parse(testenv.Database(t))
	d.check(err)
	password, _ := database.User.Password()
	services := d.composeServices(password)

	t.Setenv("NATS_PASSWORD", services["nats"].Environment["NATS_PASSWORD"])
	options, err := server.ProcessConfigFile(filepath.Join(d.dir, "compose/nats.conf"))
	d.check(err)
	options.Host, options.Port, options.StoreDir, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, t.TempDir(), true
	broker, err := server.NewServer(options)
	d.check(err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	testenv.Eventually(t, "NATS", func() bool { return broker.ReadyForConnections(time.Second) })

	mounted := services["api"].Volumes[0]
	here := strings.NewReplacer("postgres:5432/onceward", database.Host+database.Path, "nats:4222", broker.Addr().String(),
		"jaeger:4318", jaeger.http, "0.0.0.0:8080", "127.0.0.1:0", mounted.Target, mounted.Source)
	start := func(name string, command ...string) *fleet.Process {
		var env []string
		for variable, value := range services[name].Environment {
			env = append(env, variable+"="+here.Replace(value))
		}
		if command == nil {
			command = strings.Fields(here.Replace(strings.Join(services[name].Command, " ")))
		}
		return fleet.Spawn(t, env, command...)
	}
	finish := func(process *fleet.Process) string {
		result := process.Wait()
		if result.Code != 0 {
			t.Fatalf("%+v", result)
		}
		return result.Stdout
	}
	finish(start("migrate"))
	finish(start("api", "check"))
	token := finish(start("api", "token", "create", "--tenant", "shop", "--role", "submit", "--name", "panel"))
	processes := []*fleet.Process{start("api"), start("worker"), start("worker")}
	for _, process := range processes {
		process.URL = process.AwaitLog(`listening.*?(http://[^\s"]+)`)[1]
		for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
			answer, err := http.Get(process.URL + path)
			d.check(err)
			if answer.Body.Close(); answer.StatusCode != http.StatusOK {
				t.Errorf("%s: %s", path, answer.Status)
			}
		}
	}
	panel, err := client.New(client.Config{URL: processes[0].URL, Token: strings.TrimSpace(token)})
	d.check(err)
	var j job.Job
	testenv.Eventually(t, "the order", func() bool {
		j, err = panel.Submit(t.Context(), fleet.Request("acme", "order-1"))
		return err == nil && j.State == job.Completed
	})
	jaeger.await(j, map[string]string{"onceward.attempt.outcome": "placed"})
	for _, process := range processes {
		process.Stop()
	}
	if totals := acme.Totals(); totals.Requests != 1 {
		t.Errorf("the supplier has %+v", totals)
	}
}

func TestExternalKubernetesManifestsAgree(t *testing.T) {
	t.Parallel()
	d := copyDeployment(t)
	objects := map[string]string{}
	field := func(object, path string) (value string) {
		compiled, err := yaml.PathString("$." + path)
		d.check(err)
		d.check(compiled.Read(strings.NewReader(object), &value))
		return value
	}
	for object := range strings.SplitSeq(d.mustRun("kustomize", "build"), "\n---\n") {
		objects[field(object, "kind")+"/"+field(object, "metadata.name")] = object
	}
	services := d.composeServices("set")
	for _, role := range []string{"api", "worker"} {
		pods, budget := objects["Deployment/onceward-"+role], objects["PodDisruptionBudget/onceward-"+role]
		const pod, container = "spec.template.spec.", "spec.template.spec.containers[0]."
		want := map[string]string{
			container + "livenessProbe.httpGet.path": "/healthz", container + "readinessProbe.httpGet.path": "/readyz",
			container + "env[0].value": services[role].Environment["ONCEWARD_CONFIG"], pod + "securityContext.runAsNonRoot": "true",
			"spec.template.metadata.labels.app": field(budget, "spec.selector.matchLabels.app"),
		}
		for i, arg := range services[role].Command { // which another test runs
			want[fmt.Sprintf("%sargs[%d]", container, i)] = arg
		}
		for path, value := range want {
			if got := field(pods, path); got != value {
				t.Errorf("%s: %s is %q, want %q", role, path, got, value)
			}
		}
		if objects["ConfigMap/"+field(pods, pod+"volumes[0].configMap.name")] == "" {
			t.Errorf("%s mounts a ConfigMap that is not there", role)
		}
		if grace, _ := time.ParseDuration(field(pods, pod+"terminationGracePeriodSeconds") + "s"); grace <= d.longestStop() {
			t.Errorf("%s is killed after %v", role, grace)
		}
	}
	scaling := objects["ScaledObject/onceward-worker"]
	if field(scaling, "spec.minReplicaCount") == "0" || objects["Deployment/"+field(scaling, "spec.scaleTargetRef.name")] == "" {
		t.Errorf("want the workers scaled, never to zero:\n%s", scaling)
	}

	// Two processes report the same fleet, in which only acme's 500 jobs wait for workers.
	var series []string
	for supplier, values := range map[string][]int{"acme": {400, 100, 0, 0}, "paused": {7, 7, 1, 0}, "broken": {7, 7, 0, 1}} {
		for i, name := range []string{"backlog_jobs", "due_jobs", "supplier_paused", "breaker_open"} {
			for _, instance := range []string{"a", "b"} {
				series = append(series, fmt.Sprintf(`{series: 'onceward_fleet_%s{supplier=%q,instance=%q}', values: "%d"}`, name, supplier, instance, values[i]))
			}
		}
	}
	d.write("scaling_test.yml", fmt.Sprintf(`tests: [{interval: 1m, input_series: [%s], promql_expr_test: [{expr: %q, exp_samples: [{value: 500}]}]}]`,
		strings.Join(series, ", "), field(scaling, "spec.triggers[0].metadata.query")))
	d.mustRun("promtool", "test", "rules", "scaling_test.yml")
}

func TestExternalAlertsAndDashboard(t *testing.T) {
	t.Parallel()
	d := copyDeployment(t)
	d.mustRun("promtool", "check", "config", "compose/prometheus.yml")
	d.mustRun("promtool", "test", "rules", "monitoring/alerts_test.yml")
	guide, err := os.ReadFile("../../docs/operations.md")
	d.check(err)
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(d.read("monitoring/alerts.yml"), -1) {
		if !strings.Contains(string(guide), alert[1]) || !strings.Contains(d.read("monitoring/alerts_test.yml"), alert[1]) {
			t.Errorf("%s lacks a test, or advice in docs/operations.md", alert[1])
		}
	}

	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	d.check(json.Unmarshal([]byte(d.read("monitoring/dashboard.json")), &dashboard))
	var rules []string
	variables := strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, fmt.Sprintf("{record: panel%d, expr: %q}", len(rules), variables.Replace(target.Expr)))
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no query")
	}
	d.write("dashboard.yml", "groups: [{name: dashboard, rules: ["+strings.Join(rules, ", ")+"]}]")
	d.mustRun("promtool", "check", "rules", "dashboard.yml")
}
