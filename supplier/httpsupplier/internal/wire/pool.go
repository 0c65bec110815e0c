// Package wire makes single HTTP/1.1 requests on kept-alive connections.
//
// http.Transport repeats a request when a reused connection breaks, and hands each one between three goroutines.
// Here the caller's goroutine writes a request once and reads its answer: nothing can repeat or redirect it.
package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

// Pool holds the connections to one origin. It keeps as many as were in use at once.
type Pool struct {
	Origin  *url.URL
	Proxy   *url.URL      // http, https or socks5; nil for none
	TLS     *tls.Config   // nil for the system's roots
	MaxIdle time.Duration // a connection that was idle for longer is closed

	mu       sync.Mutex
	idle     []*conn // oldest first
	sweeping bool
}

// NotSent is an error that came before the first byte of the request was written.
type NotSent struct{ error }

// Unwrap returns the cause.
func (e NotSent) Unwrap() error { return e.error }

// Do writes the request once, and the answer's body to body, up to MaxBytes.
// With an error, the response is nil unless its head arrived. The response's own Body must not be used.
func (p *Pool) Do(ctx context.Context, request *http.Request, body *bytes.Buffer) (response *http.Response, err error) {
	c := p.take()
	if c == nil {
		if c, err = p.dial(ctx); err != nil {
			return nil, NotSent{err}
		}
	}
	if err := ended(ctx); err != nil {
		p.keep(c)
		return nil, NotSent{err}
	}
	stop := context.AfterFunc(ctx, c.close)
	response, reusable, err := c.exchange(request, body)
	if stop() && reusable {
		p.keep(c)
	} else {
		c.close()
	}
	return response, err
}

// ended also reads the clock: in a process that was frozen, the context's timer may not have fired yet.
func ended(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}

// take returns the most recently used connection that is still sound, or nil.
func (p *Pool) take() *conn {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return nil
		}
		c := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		if time.Since(c.idleSince) < p.MaxIdle && c.quiet() {
			return c
		}
		c.close()
	}
}

func (p *Pool) keep(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(p.MaxIdle, p.sweep)
	}
}

// sweep closes the connections that take would refuse for their age.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		old := time.Since(c.idleSince) >= p.MaxIdle
		if old {
			c.close()
		}
		return old
	})
	if p.sweeping = len(p.idle) > 0; p.sweeping {
		time.AfterFunc(p.MaxIdle, p.sweep)
	}
}
