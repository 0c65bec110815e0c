package testenv

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
)

// PostgresProxy passes connections on to a database, and can stall a message or lose the answer to a commit that happened.
type PostgresProxy struct {
	URL             string
	toDrop, dropped atomic.Int64
	stall           atomic.Pointer[stall]
}

type stall struct {
	marker string
	during func()
}

// ProxyPostgres starts a proxy that lives as long as the test.
func ProxyPostgres(t testing.TB, databaseURL string) *PostgresProxy {
	target, err := url.Parse(databaseURL)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	proxied, query := *target, target.Query()
	query.Set("sslmode", "disable")
	proxied.Host, proxied.RawQuery = listener.Addr().String(), query.Encode()
	p := &PostgresProxy{URL: proxied.String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, target.Host)
		}
	}()
	return p
}

// DropCommitAnswers cuts the connection in place of the answer to each of the next n commits.
func (p *PostgresProxy) DropCommitAnswers(n int) { p.toDrop.Store(int64(n)) }

// Stall holds back the next message to the server that has the marker in it, from the marker on, until during returns.
func (p *PostgresProxy) Stall(marker string, during func()) { p.stall.Store(&stall{marker, during}) }

type stalling struct {
	server io.Writer
	proxy  *PostgresProxy
}

func (s stalling) Write(data []byte) (int, error) {
	stall, sent := s.proxy.stall.Load(), 0
	if stall != nil && bytes.Contains(data, []byte(stall.marker)) && s.proxy.stall.CompareAndSwap(stall, nil) {
		sent, _ = s.server.Write(data[:bytes.Index(data, []byte(stall.marker))])
		stall.during()
	}
	n, err := s.server.Write(data[sent:])
	return sent + n, err
}

// Dropped counts the answers that were lost.
func (p *PostgresProxy) Dropped() int { return int(p.dropped.Load()) }

func (p *PostgresProxy) serve(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(stalling{server, p}, client)
		_ = server.Close()
	}()
	from, to := bufio.NewReaderSize(server, 64<<10), bufio.NewWriterSize(client, 64<<10)
	for {
		header, err := from.Peek(5) // every message from the server has a type and a length
		if err != nil {
			return
		}
		size := 1 + int(binary.BigEndian.Uint32(header[1:]))
		if header[0] == 'C' {
			if message, _ := from.Peek(size); bytes.HasSuffix(message, []byte("COMMIT\x00")) && p.toDrop.Add(-1) >= 0 {
				p.dropped.Add(1)
				return
			}
		}
		if _, err = io.CopyN(struct{ io.Writer }{to}, from, int64(size)); err != nil || from.Buffered() == 0 && to.Flush() != nil {
			return
		}
	}
}
