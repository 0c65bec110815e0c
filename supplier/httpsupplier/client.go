package httpsupplier

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

const (
	maxAnswerBytes  = 1 << 20
	maxReceiptBytes = 16 << 10

	// A server that closes an idle connection as a request leaves looks like one that acted and crashed.
	// Where that cannot be repaired by sending again, connections are dropped sooner than any server would.
	briefIdle = 250 * time.Millisecond
	longIdle  = 30 * time.Second
)

// client makes single requests. It calls its transport directly, so nothing follows a redirect.
type client struct {
	transport *http.Transport
	tokens    *tokens // nil without OAuth 2
	secrets   secrets
}

func newClient(policy *job.Policy, oauth *OAuth2, known []string) (*client, error) {
	c := &client{transport: &http.Transport{
		Proxy:                  proxyOnce,
		DialContext:            (&net.Dialer{Timeout: policy.Timeout}).DialContext,
		TLSHandshakeTimeout:    policy.Timeout,
		Protocols:              new(http.Protocols),
		MaxIdleConnsPerHost:    2 * policy.Concurrency, // sends, and as many lookups and polls
		IdleConnTimeout:        briefIdle,
		MaxResponseHeaderBytes: maxAnswerBytes,
		DisableCompression:     true,
	}}
	c.transport.Protocols.SetHTTP1(true) // HTTP/2 repeats requests after some stream errors
	if policy.DedupesFor > 0 {
		c.transport.IdleConnTimeout = longIdle
	}
	if oauth != nil {
		var err error
		if c.tokens, err = newTokens(oauth, c.transport, policy.Timeout); err != nil {
			return nil, setting.At(err, "oauth2")
		}
		known = append(known, oauth.ClientSecret)
	}
	c.secrets = spellings(known...)
	return c, nil
}

// exchange is the context of one request. It knows whether the request was given a connection,
// which is the only sound sign that a byte may have left.
type exchange struct {
	context.Context //nolint:containedctx // it is a context
	trace           httptrace.ClientTrace
	connected       atomic.Bool
}

// proxyOnce refuses a second try. When a reused connection breaks, net/http silently repeats a request that has
// no body and looks idempotent. It offers no setting against that, but it asks for the proxy before each try.
func proxyOnce(request *http.Request) (*url.URL, error) {
	if e, ok := request.Context().(*exchange); ok && e.connected.Load() {
		return nil, io.ErrUnexpectedEOF
	}
	return http.ProxyFromEnvironment(request)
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

func (c *client) do(ctx context.Context, request *http.Request) reply {
	r := reply{secrets: c.secrets}
	var access *token
	if c.tokens != nil {
		var failure string
		if access, failure = c.tokens.get(ctx, c.secrets); access == nil {
			return reply{failure: "no access token: " + failure, neverLeft: true}
		}
		request.Header["Authorization"], r.secrets = access.header, access.secrets
	}
	e := &exchange{}
	e.trace.GotConn = func(httptrace.GotConnInfo) { e.connected.Store(true) }
	e.Context = httptrace.WithClientTrace(ctx, &e.trace)
	response, err := c.transport.RoundTrip(request.WithContext(e))
	switch {
	case err != nil && !e.connected.Load():
		return reply{failure: "no connection: " + describe(ctx, err), neverLeft: true}
	case err != nil:
		return reply{failure: "no answer: " + describe(ctx, err)}
	}
	defer response.Body.Close()
	r.status, r.header = response.StatusCode, response.Header
	if access != nil {
		r.staleToken = c.tokens.report(access, r.status)
	}
	if r.status != http.StatusSwitchingProtocols { // that body is the connection, and no deadline ends it
		r.read(ctx, response.Body)
	}
	return r
}

func (r *reply) read(ctx context.Context, body io.Reader) {
	buffer, _ := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	_, err := buffer.ReadFrom(io.LimitReader(body, maxAnswerBytes+1))
	switch {
	case err != nil:
		r.failure = r.summary() + ", cut short: " + describe(ctx, err)
	case buffer.Len() > maxAnswerBytes:
		r.failure = r.summary() + ", longer than 1 MiB"
	default:
		r.json = document.Parse(buffer.Bytes())
	}
	if r.text = string(r.json); r.text != "" {
		return
	}
	r.text = buffer.String()
	// An answer that ends with its connection can be cut without an error.
	if start := strings.TrimLeft(r.text, "\ufeff[ \t\r\n"); r.failure == "" && strings.HasPrefix(start, "{") {
		r.failure = r.summary() + " with broken JSON"
	}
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
