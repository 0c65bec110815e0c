package e2e

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/stream"
	"github.com/onceward/onceward/internal/testenv"
)

// natsCluster is three JetStream nodes that demand a client certificate and a credentials file.
type natsCluster struct {
	t                      *testing.T
	cert, key, credentials string // files; the one certificate is the authority, the servers' and the clients'
	nodes                  []*server.Server
}

func (c *natsCluster) check(errs ...error) {
	c.t.Helper()
	for _, err := range errs {
		if err != nil {
			c.t.Fatal(err)
		}
	}
}

func (c *natsCluster) file(content []byte, err error) string {
	path := filepath.Join(c.t.TempDir(), "file")
	c.check(err, os.WriteFile(path, content, 0o600))
	return path
}

func (c *natsCluster) makeCertificate() {
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	c.check(keyErr)
	c.cert = c.file(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), certErr)
	c.key = c.file(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), err)
}

// makeCredentials returns the servers' settings for them.
func (c *natsCluster) makeCredentials() string {
	identity := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(kind)
		c.check(err)
		public, err := pair.PublicKey()
		c.check(err)
		return pair, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		c.check(err)
		return token
	}
	operator, operatorID := identity(nkeys.PrefixByteOperator)
	_, systemID := identity(nkeys.PrefixByteAccount)
	account, accountID := identity(nkeys.PrefixByteAccount)
	user, userID := identity(nkeys.PrefixByteUser)
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: jwt.NoLimit, Streams: jwt.NoLimit, Consumer: jwt.NoLimit}
	seed, err := user.Seed()
	c.check(err)
	c.credentials = c.file(jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed))
	return fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[2]s: %q, %s: %q}\n",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(claims, operator))
}

func startNATSCluster(t *testing.T) *natsCluster {
	c := &natsCluster{t: t}
	c.makeCertificate()
	accounts, routes := c.makeCredentials(), []string{testenv.FreeAddr(t), testenv.FreeAddr(t), testenv.FreeAddr(t)}
	for i, route := range routes {
		options, err := server.ProcessConfigFile(c.file(fmt.Appendf([]byte(accounts), `
			server_name: node%d
			listen: "127.0.0.1:-1"
			jetstream: {store_dir: %q}
			tls: {cert_file: %q, key_file: %q, ca_file: %[3]q, verify: true, timeout: 30}
			authorization: {timeout: 30}
			cluster: {name: fleet, listen: %[5]q, routes: ["nats://%s"]}`,
			i, t.TempDir(), c.cert, c.key, route, strings.Join(routes, `", "nats://`)), nil))
		c.check(err)
		options.NoSigs = true
		node, err := server.NewServer(options)
		c.check(err)
		node.Start()
		t.Cleanup(func() {
			node.Shutdown()
			node.WaitForShutdown()
		})
		c.nodes = append(c.nodes, node)
	}
	testenv.Eventually(t, "the cluster to form", func() bool {
		return slices.ContainsFunc(c.nodes, func(node *server.Server) bool { return len(node.JetStreamClusterPeers()) == len(c.nodes) })
	})
	return c
}

func (c *natsCluster) url() string {
	var urls []string
	for _, node := range c.nodes {
		urls = append(urls, node.ClientURL())
	}
	return strings.Join(urls, ",")
}

func TestJobsFlowAfterASecuredClusterLosesItsLeader(t *testing.T) {
	t.Parallel()
	c, acme := startNATSCluster(t), fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.Attach(t, acme.Config(), testenv.Database(t), c.url())
	f.Env = []string{"ONCEWARD_NATS_CA=" + c.cert, "ONCEWARD_NATS_CERT=" + c.cert, "ONCEWARD_NATS_KEY=" + c.key}
	if result := f.Run("check"); result.Code == 0 {
		t.Errorf("NATS was reached without credentials: %s", result.Stdout)
	}
	f.Env = append(f.Env, "ONCEWARD_NATS_CREDENTIALS="+c.credentials)
	f.API()
	worker := f.Worker()
	f.SubmitAll(fleet.Requests("acme", "before", 50)...)
	f.AwaitAll(job.Completed)

	conn, err := nats.Connect(c.url(), nats.RootCAs(c.cert), nats.ClientCert(c.cert, c.key), nats.UserCredentials(c.credentials), nats.Timeout(time.Minute))
	c.check(err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	c.check(err)
	var info *jetstream.StreamInfo
	testenv.Eventually(t, "the stream's leader", func() bool {
		if jobs, err := js.Stream(t.Context(), stream.Name); err == nil {
			info = jobs.CachedInfo()
		}
		return info != nil && info.Cluster.Leader != ""
	})
	if info.Config.Replicas != 3 {
		t.Fatalf("the stream has %d replicas", info.Config.Replicas)
	}

	worker.Stop()
	f.SubmitAll(fleet.Requests("acme", "waiting", 50)...)
	f.Worker()
	c.nodes[slices.IndexFunc(c.nodes, func(node *server.Server) bool { return node.Name() == info.Cluster.Leader })].Shutdown()
	f.SubmitAll(fleet.Requests("acme", "after", 50)...)
	f.AwaitAll(job.Completed)

	// Workers also find jobs without the broker, so only the stream shows that the other two nodes carry them.
	var settled uint64
	testenv.Eventually(t, "a later job to pass through the stream", func() bool {
		jobs, err := js.Stream(t.Context(), stream.Name)
		if err != nil || jobs.CachedInfo().State.Msgs > 0 {
			return false
		}
		last := jobs.CachedInfo().State.LastSeq
		if settled = cmp.Or(settled, last); last == settled {
			f.Await(f.Submit("acme", rand.Text()).ID, job.Completed)
		}
		return last > settled
	})
	acme.Audit(f.Jobs()...)
}
