package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// maxAnswerBytes is how much of an answer is read, to keep its connection.
const maxAnswerBytes = 16 << 10

func newClient() *http.Client {
	return &http.Client{
		Timeout: callTimeout,
		// A redirected POST becomes a GET, whose 200 would pass for a delivery.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConns: 256, MaxIdleConnsPerHost: 2 * concurrency, IdleConnTimeout: 4 * time.Second,
			TLSHandshakeTimeout: callTimeout, MaxResponseHeaderBytes: 64 << 10, DisableCompression: true,
		},
	}
}

type receiver struct {
	client  *http.Client
	url     string
	signers []*standard.Webhook
}

func newReceiver(client *http.Client, target Target) (*receiver, error) {
	r := &receiver{client: client, url: target.URL}
	for _, secret := range target.Secrets {
		signer, err := standard.NewWebhook(secret)
		if err != nil {
			return nil, errors.New("a secret for notifications is not base64")
		}
		r.signers = append(r.signers, signer)
	}
	if len(r.signers) == 0 {
		return nil, errors.New("notifications need a secret")
	}
	return r, nil
}

// call delivers one notification. Its errors quote neither the URL, which may hold a secret, nor the answer.
func (r *receiver) call(ctx context.Context, n *notification) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(n.body))
	if err != nil {
		return errors.New("the URL is malformed")
	}
	id, now := n.jobID.String()+"_"+strconv.Itoa(n.version), time.Now()
	signatures := make([]string, len(r.signers))
	for i, signer := range r.signers {
		if signatures[i], err = signer.Sign(id, now, n.body); err != nil {
			return err
		}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "onceward")
	request.Header.Set(standard.HeaderWebhookID, id)
	request.Header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standard.HeaderWebhookSignature, strings.Join(signatures, " "))

	response, err := r.client.Do(request)
	switch _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); {
	case untrusted:
		return errors.New("the TLS certificate is not trusted")
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no answer within %v", callTimeout)
	case err != nil:
		return errors.New("the connection failed")
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxAnswerBytes)
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("HTTP %d", response.StatusCode)
	}
	return nil
}
