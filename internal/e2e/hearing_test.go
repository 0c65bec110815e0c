package e2e

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

func TestAPanelOnNATSHearsOfEveryJobAfterBeingDown(t *testing.T) {
	t.Parallel()
	secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte("a secret for this test alone"))
	verifier, err := standard.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	var up atomic.Bool
	var heard sync.Map
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || !up.Load() {
			panic(http.ErrAbortHandler)
		}
		var j job.Job
		if err := verifier.Verify(body, r.Header); err != nil || json.Unmarshal(body, &j) != nil {
			t.Errorf("%v: %s", err, body)
		}
		heard.Store(j.ID, j.State)
	}))
	t.Cleanup(receiver.Close)
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.New(t, `
suppliers: {acme: {send: {url: "`+acme.URL+`/orders", id: order.id}}}
tenants: {shop: {notify: {url: "`+receiver.URL+`/?key=hidden", secret: "`+secret+`"}}}`)
	f.API()
	worker := f.Worker()

	conn, err := nats.Connect(f.NATSURL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	body, _ := json.Marshal(job.Batch{Jobs: fleet.Requests("acme", "order", 100)})
	testenv.Eventually(t, "a reply over NATS", func() bool {
		_, err := conn.RequestMsg(&nats.Msg{Subject: "onceward.submit", Header: nats.Header{"Authorization": {"Bearer " + f.Token}}, Data: body}, time.Minute)
		return err == nil
	})
	jobs := f.AwaitAll(job.Completed)
	worker.AwaitLog("cannot notify")
	worker.Stop()
	if len(jobs) != 100 || strings.Contains(worker.Log(), "hidden") {
		t.Errorf("%d jobs; the log:\n%s", len(jobs), worker.Log())
	}

	up.Store(true)
	f.Worker()
	for _, j := range jobs {
		testenv.Eventually(t, "news of "+j.IdempotencyKey, func() bool { state, _ := heard.Load(j.ID); return state == job.Completed })
	}
}
