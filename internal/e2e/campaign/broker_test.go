package campaign

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/stream"
)

// nodeVariable names a configuration file, and makes the test binary a NATS server.
const nodeVariable = "CAMPAIGN_NATS_CONFIG"

// serveNode runs until its standard input ends, as it does with the test.
func serveNode(config string) {
	options, err := server.ProcessConfigFile(config)
	if err != nil {
		log.Fatal(err)
	}
	node, err := server.NewServer(options)
	if err != nil {
		log.Fatal(err)
	}
	node.ConfigureLogger()
	node.Start()
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// broker is a JetStream cluster of three processes.
type broker struct {
	t     *testing.T
	nodes [3]node
	js    jetstream.JetStream
}

type node struct {
	address, config, store string
	cmd                    *exec.Cmd
}

const nodeConfig = `server_name: node%d
listen: %q
log_file: %q
jetstream {store_dir: %q}
cluster {name: campaign, listen: %q, routes: ["nats://%s"]}
`

func startBroker(t *testing.T) *broker {
	b := &broker{t: t}
	routes := []string{quietAddress(t), quietAddress(t), quietAddress(t)}
	for i := range b.nodes {
		n, dir := &b.nodes[i], t.TempDir()
		*n = node{address: quietAddress(t), config: filepath.Join(dir, "nats.conf"), store: filepath.Join(dir, "store")}
		config := fmt.Appendf(nil, nodeConfig, i, n.address, filepath.Join(dir, "nats.log"), n.store, routes[i], strings.Join(routes, `", "nats://`))
		check(t, os.WriteFile(n.config, config, 0o600))
		b.start(n)
		t.Cleanup(n.kill)
	}
	conn, err := nats.Connect(b.url(), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.ReconnectWait(200*time.Millisecond),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})) // The default one prints every kill.
	check(t, err)
	t.Cleanup(conn.Close)
	b.js, err = jetstream.New(conn)
	check(t, err)
	return b
}

func (b *broker) url() string {
	var urls []string
	for _, n := range b.nodes {
		urls = append(urls, "nats://"+n.address)
	}
	return strings.Join(urls, ",")
}

func (b *broker) start(n *node) {
	self, err := os.Executable()
	check(b.t, err)
	n.cmd = exec.Command(self)
	n.cmd.Env = append(os.Environ(), nodeVariable+"="+n.config)
	_, err = n.cmd.StdinPipe()
	check(b.t, err)
	check(b.t, n.cmd.Start())
}

func (n *node) kill() {
	_ = n.cmd.Process.Kill() // It may have gone already.
	_ = n.cmd.Wait()
}

// whole reports whether the stream has a leader and two followers that keep up.
func (b *broker) whole() bool {
	ctx, cancel := context.WithTimeout(b.t.Context(), 500*time.Millisecond)
	defer cancel()
	jobs, err := b.js.Stream(ctx, stream.Name)
	if err != nil {
		return false
	}
	cluster := jobs.CachedInfo().Cluster
	return cluster != nil && cluster.Leader != "" && len(cluster.Replicas) == 2 &&
		!slices.ContainsFunc(cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current })
}

// regroup gives the cluster time for its elections. The fleet must cope even if they never end.
func (b *broker) regroup() { within(6*time.Second, b.whole) }

func (b *broker) killNode(i int) {
	b.nodes[i].kill()
	time.Sleep(outage)
	b.start(&b.nodes[i])
	b.regroup()
}

// rollBack is a power cut: every node loses the messages and acknowledgements that came during meanwhile.
func (b *broker) rollBack(meanwhile func()) {
	for _, n := range b.nodes {
		check(b.t, n.cmd.Process.Signal(syscall.SIGSTOP))
		for err := error(syscall.EINTR); err == syscall.EINTR; { //nolint:errorlint // a system call's own error
			_, err = syscall.Wait4(n.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
		}
	}
	for _, n := range b.nodes {
		check(b.t, os.CopyFS(n.store+".old", os.DirFS(n.store)))
	}
	for _, n := range b.nodes {
		check(b.t, n.cmd.Process.Signal(syscall.SIGCONT))
	}
	meanwhile()
	for _, n := range b.nodes {
		n.kill()
	}
	for i, n := range b.nodes {
		check(b.t, os.RemoveAll(n.store))
		check(b.t, os.Rename(n.store+".old", n.store))
		b.start(&b.nodes[i])
	}
	b.regroup()
}
