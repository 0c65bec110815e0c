//go:build external

package panel_test

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/testenv"
)

const examples = "../../../docs/examples/"

var interpreters = map[string]string{"sh": "sh", "php": "php", "py": "python3", "mjs": "node"}

func TestExternalExamples(t *testing.T) {
	secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte("\x00a key with 32 bytes of any kind"))
	for language, interpreter := range interpreters {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			receiver, heard := startReceiver(t, language, secret)
			s := idleShop(t, "tenants: {shop: {notify: {url: "+strconv.Quote(receiver)+", secret: "+secret+"}}}")
			s.Worker()
			submit := func(url, order, sku string) (string, int) {
				cmd := exec.CommandContext(t.Context(), interpreter, examples+"submit."+language, order, sku)
				cmd.Env, cmd.Stderr = append(os.Environ(), "ONCEWARD_URL="+url, "ONCEWARD_TOKEN="+s.Token), t.Output()
				output, _ := cmd.Output()
				return string(output), cmd.ProcessState.ExitCode()
			}
			for order, faults := range map[string][]fault{"1": {dropAnswer, delayAnswer}, `2 "é" $x`: {cutAnswer, badGateway}} {
				output, code := submit(s.proxy(faults...), order, "A1")
				if code != 0 || decode[job.Job](t, output).IdempotencyKey != "order-"+order {
					t.Errorf("order %s: status %d, %s", order, code, output)
				}
			}
			if _, code := submit(s.URL, "1", "another"); code != 1 {
				t.Errorf("other content under a used key: status %d", code)
			}
			s.wantOrders(2)
			testenv.Eventually(t, "both notifications", func() bool { return strings.Count(heard(), `"completed"`) >= 2 })

			const body = `{"idempotency_key": "x", "state": "failed", "version": 9}` + "\n"
			signer, err := standardwebhooks.NewWebhook(secret)
			check(t, err)
			for _, test := range []struct {
				name, sent string
				age        time.Duration
				want       int
			}{
				{"signed with an old and a new secret", body, 0, http.StatusNoContent},
				{"altered", strings.Replace(body, "9", "8", 1), 0, http.StatusUnauthorized},
				{"stale", body, time.Hour, http.StatusUnauthorized},
			} {
				at := time.Now().Add(-test.age)
				signature, err := signer.Sign("msg", at, []byte(body))
				check(t, err)
				got := s.Call("POST", receiver, test.sent, "webhook-id", "msg", "webhook-timestamp", strconv.FormatInt(at.Unix(), 10), "webhook-signature", "v1,b2xk "+signature)
				if got.Status != test.want {
					t.Errorf("%s: %d", test.name, got.Status)
				}
			}
			if got := s.Call("POST", receiver, body); got.Status != http.StatusUnauthorized {
				t.Errorf("unsigned: %d", got.Status)
			}
		})
	}
}

// startReceiver returns an example receiver's URL, and a way to read what it has printed.
func startReceiver(t *testing.T, language, secret string) (url string, heard func() string) {
	script, err := filepath.Abs(examples + "receive." + language)
	check(t, err)
	log, err := os.OpenFile(file(t, ""), os.O_APPEND|os.O_RDWR, 0)
	check(t, err)
	t.Cleanup(func() { log.Close() })
	heard = func() string {
		text, _ := io.ReadAll(io.NewSectionReader(log, 0, 1<<20))
		return string(text)
	}
	if language == "sh" {
		server := httptest.NewServer(&cgi.Handler{Path: script, Env: []string{"NOTIFY_SECRET=" + secret}, Stderr: log})
		t.Cleanup(server.Close)
		return server.URL, heard
	}
	address := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(address)
	args := []string{script, port}
	if language == "php" {
		args = []string{"-S", address, script}
	}
	cmd := exec.CommandContext(t.Context(), interpreters[language], args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "NOTIFY_SECRET="+secret), log, log
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	testenv.Eventually(t, "the receiver", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address, heard
}
