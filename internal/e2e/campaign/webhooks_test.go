package campaign

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/fakesupplier"
)

const (
	webhookSecret  = "whsec_dGhlIGNhbXBhaWduJ3Mgc3VwcGxpZXIgc2lnbnMgd2l0aCB0aGlz"
	webhookSenders = 64
)

// webhooks tell the API how the deduplicating supplier's orders ended: early, late, repeated and out of order.
type webhooks struct {
	t        *testing.T
	supplier *fakesupplier.Supplier
	url      string
	signer   *standardwebhooks.Webhook
	client   http.Client
	senders  chan struct{}
}

func newWebhooks(t *testing.T, supplier *fakesupplier.Supplier, url string) *webhooks {
	signer, err := standardwebhooks.NewWebhook(webhookSecret)
	check(t, err)
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: webhookSenders}}
	return &webhooks{t, supplier, url, signer, client, make(chan struct{}, webhookSenders)}
}

// report follows a request that the supplier acted on.
func (w *webhooks) report(request fakesupplier.Request) {
	fate, reference, status := fateIn(request.Body), request.DispatchID, "done"
	if fate.failsLater {
		status = "error"
	}
	if fate.behave != nil {
		time.Sleep(3 * time.Second) // The resends come first.
	} else if rand.N(2) == 0 {
		reference = "" // The report may have to wait until its job has the supplier's ID.
	}
	dispatchID, _ := job.ParseDispatchID(request.DispatchID) // The audit finds a malformed one.
	for _, orderID := range w.supplier.Entry(dispatchID).OrderIDs {
		w.deliver(orderID, reference, status, 2)
		switch rand.N(10) {
		case 0:
			w.deliver(orderID, reference, status, 2)
		case 1:
			w.deliver(orderID, reference, fakesupplier.Pending, 1)
		}
	}
}

// deliver repeats one report until the API has stored it, or the test is over.
func (w *webhooks) deliver(orderID, reference, status string, version int) {
	w.senders <- struct{}{}
	defer func() { <-w.senders }()
	body := fmt.Appendf(nil, `{"id":%q,"reference":%q,"status":%q,"version":%d}`, orderID, reference, status, version)
	for w.t.Context().Err() == nil && !w.post(fmt.Sprint(orderID, "-", version), body) {
		time.Sleep(200 * time.Millisecond)
	}
}

func (w *webhooks) post(eventID string, body []byte) (stored bool) {
	request, err := http.NewRequestWithContext(w.t.Context(), http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return false
	}
	now := time.Now()
	signature, _ := w.signer.Sign(eventID, now, body) // It only writes to a hash.
	request.Header.Set("webhook-id", eventID)
	request.Header.Set("webhook-timestamp", strconv.FormatInt(now.Unix(), 10))
	request.Header.Set("webhook-signature", signature)
	response, err := w.client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode == http.StatusOK
}
