package httpsupplier

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/internal/wire"
)

const (
	maxReceiptBytes = 16 << 10

	// A server that closes an idle connection as a request leaves looks like one that acted and crashed.
	// Where that cannot be repaired by sending again, connections are dropped sooner than any server would.
	briefIdle = 250 * time.Millisecond
	longIdle  = 30 * time.Second
)

// pool returns the connections to the URL's origin, which all of the supplier's requests share.
func (c *compiler) pool(u *url.URL) (*wire.Pool, error) {
	origin := url.URL{Scheme: u.Scheme, Host: u.Host}
	if c.pools[origin] == nil {
		proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &origin})
		if err != nil {
			return nil, errors.New("the proxy in HTTP_PROXY or HTTPS_PROXY cannot be used")
		}
		// A resumed session makes up for the short life of connections.
		pool := &wire.Pool{Origin: &origin, Proxy: proxy, MaxIdle: briefIdle, TLS: &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)}}
		if c.config.DedupesFor > 0 {
			pool.MaxIdle = longIdle
		}
		c.pools[origin] = pool
	}
	return c.pools[origin], nil
}

// reply is what came of one request.
type reply struct {
	status     int
	header     http.Header
	text       string
	json       document.Document
	failure    string // why there is no whole answer; empty if there is one
	neverLeft  bool
	staleToken bool // the supplier refused an access token that it had accepted before
	secrets    secrets
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// do makes the request once.
func (s *Supplier) do(ctx context.Context, c *call, request *http.Request) reply {
	r := reply{secrets: s.secrets}
	var access *token
	if s.tokens != nil {
		var failure string
		if access, failure = s.tokens.get(ctx, s.secrets); access == nil {
			return reply{failure: "no access token: " + failure, neverLeft: true}
		}
		request.Header["Authorization"], r.secrets = access.header, access.secrets
	}
	body, _ := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(body)
	body.Reset()
	response, err := c.address.pool.Do(ctx, request, body)
	if _, notSent := errors.AsType[wire.NotSent](err); notSent {
		return reply{failure: "no connection: " + describe(ctx, err), neverLeft: true}
	} else if response == nil {
		return reply{failure: "no answer: " + describe(ctx, err)}
	}
	r.status, r.header = response.StatusCode, response.Header
	if access != nil {
		r.staleToken = s.tokens.report(access, r.status)
	}
	if err != nil {
		r.failure = r.summary() + ", cut short: " + describe(ctx, err)
	} else {
		r.json = document.Parse(body.Bytes())
	}
	if r.text = string(r.json); r.text == "" {
		r.text = body.String()
		// An answer that ends with its connection can be cut without an error.
		if err == nil && strings.HasPrefix(strings.TrimLeft(r.text, "\ufeff[ \t\r\n"), "{") {
			r.failure = r.summary() + " with broken JSON"
		}
	}
	return r
}

func (r *reply) succeeded() bool { return r.failure == "" && r.status/100 == 2 }

func (r *reply) summary() string {
	if r.failure != "" {
		return r.failure
	}
	return "HTTP " + strconv.Itoa(r.status)
}

// receipt keeps text, which is the answer or a part of it.
func (r *reply) receipt(text string) *job.Receipt {
	if r.status == 0 {
		return nil
	}
	if text = r.secrets.mask(text, r.failure != ""); len(text) > maxReceiptBytes {
		text = strings.Clone(text[:maxReceiptBytes])
	}
	return &job.Receipt{Status: r.status, Body: text}
}

// describe names the kind of an error. The error's own text may quote the URL or the answer.
func describe(ctx context.Context, err error) string {
	var (
		dns         *net.DNSError
		certificate *tls.CertificateVerificationError
		network     net.Error
		operation   *net.OpError
	)
	switch {
	case errors.Is(err, wire.ErrTooLong) || errors.Is(err, wire.ErrProxy):
		return err.Error()
	case errors.Is(ctx.Err(), context.Canceled):
		return "cancelled"
	case errors.As(err, &dns):
		return "the host name did not resolve"
	case ctx.Err() != nil || errors.As(err, &network) && network.Timeout():
		return "timed out"
	case errors.As(err, &certificate):
		return "the TLS certificate is not trusted"
	case errors.As(err, &operation) && operation.Op == "dial":
		return "refused or unreachable"
	default:
		return "the connection broke"
	}
}
