package wire

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// start serves the handler, and returns a pool that trusts the server and a count of its connections.
func start(t *testing.T, secure bool, handler http.HandlerFunc) (*Pool, *atomic.Int32) {
	server, opened := httptest.NewUnstartedServer(handler), new(atomic.Int32)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	pool := &Pool{MaxIdle: time.Hour}
	if secure {
		server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
		server.StartTLS()
		pool.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	pool.Origin, _ = url.Parse(server.URL)
	return pool, opened
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s%s", body, r.Header.Get("Proxy-Authorization"))
}

func post(t *testing.T, pool *Pool, text string) (string, error) {
	request, _ := http.NewRequest(http.MethodPost, pool.Origin.String(), strings.NewReader(text))
	var body bytes.Buffer
	_, err := pool.Do(t.Context(), request, &body)
	return body.String(), err
}

func expect(t *testing.T, pool *Pool, text, want string) {
	t.Helper()
	if got, err := post(t, pool, text); got != want || err != nil {
		t.Errorf("got %.80q, %v; want %.80q", got, err, want)
	}
}

func plainAndTLS(t *testing.T, test func(t *testing.T, secure bool)) {
	t.Run("plain", func(t *testing.T) { test(t, false) })
	t.Run("tls", func(t *testing.T) { test(t, true) })
}

func TestConcurrentRequestsGetTheirOwnAnswers(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		pool, opened := start(t, secure, echo)
		var callers sync.WaitGroup
		for caller := range 8 {
			callers.Go(func() {
				for i := range 40 {
					text := strings.Repeat(fmt.Sprint(caller, "-", i), i*i) // the longer answers are chunked
					expect(t, pool, text, text)
				}
			})
		}
		callers.Wait()
		if opened.Load() > 8 {
			t.Errorf("8 callers opened %d connections", opened.Load())
		}
	})
}

func TestASpoiledIdleConnectionIsNotUsed(t *testing.T) {
	const first, stray = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nfirst", "HTTP/1.1 400 Bad\r\nContent-Length: 5\r\n\r\nstray"
	for name, c := range map[string]struct {
		answer string
		later  func(net.Conn)
	}{
		"closed":             {first, func(conn net.Conn) { conn.Close() }},
		"a stray answer":     {first, func(conn net.Conn) { _, _ = io.WriteString(conn, stray) }},
		"two answers as one": {first + stray, func(net.Conn) {}},
		"announced closing":  {strings.Replace(first, "\r\n", "\r\nConnection: close\r\n", 1), func(net.Conn) {}},
	} {
		t.Run(name, func(t *testing.T) {
			plainAndTLS(t, func(t *testing.T, secure bool) {
				taken := make(chan net.Conn, 1)
				pool, _ := start(t, secure, func(w http.ResponseWriter, r *http.Request) {
					if r.ContentLength > 0 {
						echo(w, r)
						return
					}
					conn, _, _ := http.NewResponseController(w).Hijack()
					_, _ = io.WriteString(conn, c.answer)
					taken <- conn
				})
				expect(t, pool, "", "first")
				conn := <-taken
				defer conn.Close()
				c.later(conn)
				time.Sleep(20 * time.Millisecond) // Linux delivers on loopback within the call; others soon after
				expect(t, pool, "second", "second")
			})
		})
	}
}

func TestIdleConnectionsAreClosedUnasked(t *testing.T) {
	closed := make(chan struct{})
	pool, _ := start(t, false, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
		close(closed)
	})
	pool.MaxIdle = 20 * time.Millisecond
	expect(t, pool, "", "")
	select {
	case <-closed:
	case <-time.After(time.Minute):
		t.Fatal("the connection stayed open")
	}
}

func TestARefusalBeforeTheWholeRequestCounts(t *testing.T) {
	pool, _ := start(t, false, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "too large", http.StatusRequestEntityTooLarge)
	})
	expect(t, pool, strings.Repeat("a", 16<<20), "too large\n")
}

// tunnel joins a proxy's client to the test's own origin, after the greeting.
func tunnel(client net.Conn, origin *url.URL, greeting string) {
	defer client.Close()
	if server, err := net.Dial("tcp", origin.Host); err == nil {
		defer server.Close()
		_, _ = io.WriteString(client, greeting)
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}
}

func TestHTTPProxy(t *testing.T) {
	const credentials = "Basic c2hvcDpwYXNz"
	plainAndTLS(t, func(t *testing.T, secureProxy bool) {
		secure, _ := start(t, true, echo)
		plain, reached := start(t, false, echo)
		proxy, _ := start(t, secureProxy, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Proxy-Authorization") != credentials:
				w.WriteHeader(http.StatusProxyAuthRequired)
			case r.Method == http.MethodConnect && r.RequestURI == secure.Origin.Host:
				client, _, _ := http.NewResponseController(w).Hijack()
				tunnel(client, secure.Origin, "HTTP/1.1 200 OK\r\n\r\n")
			default:
				_, _ = io.WriteString(w, r.RequestURI)
			}
		})
		secure.Proxy, plain.Proxy, plain.TLS = proxy.Origin, proxy.Origin, secure.TLS
		_, err := post(t, secure, "order")
		if _, notSent := errors.AsType[NotSent](err); !notSent || !errors.Is(err, ErrProxy) {
			t.Errorf("without credentials: %v", err)
		}
		proxy.Origin.User = url.UserPassword("shop", "pass")
		expect(t, secure, "order", "order") // the origin does not see the credentials
		expect(t, secure, "again", "again")
		expect(t, plain, "order", plain.Origin.String()+"/")
		if reached.Load() != 0 {
			t.Error("the proxy was bypassed")
		}
	})
}

func TestSOCKSProxy(t *testing.T) {
	pool, _ := start(t, true, echo)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var used atomic.Bool
	go func() {
		if client, err := listener.Accept(); err == nil {
			used.Store(true)
			reader := bufio.NewReader(client)
			_, _ = reader.Discard(3) // version 5, without authentication
			_, _ = io.WriteString(client, "\x05\x00")
			_, _ = reader.Discard(10) // connect to an IPv4 address
			tunnel(client, pool.Origin, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
		}
	}()
	pool.Proxy = &url.URL{Scheme: "socks5", Host: listener.Addr().String()}
	expect(t, pool, "order", "order")
	if !used.Load() {
		t.Error("the proxy was bypassed")
	}
}
