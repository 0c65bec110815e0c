package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

// MaxBytes bounds the head of an answer, and its body.
const MaxBytes = 1 << 20

// ErrTooLong is returned for a body past MaxBytes.
var ErrTooLong = errors.New("the answer is longer than 1 MiB")

// conn is one connection, used by one request at a time.
type conn struct {
	socket    *socket
	limit     io.LimitedReader // below reader
	reader    *bufio.Reader
	stream    net.Conn
	idleSince time.Time
	forwarded bool     // the peer is a proxy, which needs whole URLs
	proxyAuth []string // for that proxy
}

// socket is the TCP connection below any TLS.
type socket struct {
	net.Conn
	readNow func([]byte) (int, error) // fails with os.ErrDeadlineExceeded where Read would wait
	probing bool
}

func (s *socket) Read(p []byte) (int, error) {
	if s.probing {
		return s.readNow(p)
	}
	return s.Conn.Read(p)
}

// use sends all further bytes through the stream, which lies on the socket.
func (c *conn) use(stream net.Conn) {
	c.limit = io.LimitedReader{R: stream, N: math.MaxInt64}
	c.reader, c.stream = bufio.NewReader(&c.limit), stream
}

// close never blocks, and may be called during an exchange to end it.
func (c *conn) close() { _ = c.socket.Close() }

// quiet reports whether the peer has neither closed the connection nor sent anything since the last answer.
// It reads through every buffer down to the kernel's, so stray bytes are never taken for the next answer.
func (c *conn) quiet() bool {
	c.socket.probing = true
	_, err := c.reader.Peek(1)
	c.socket.probing = false
	return errors.Is(err, os.ErrDeadlineExceeded)
}

func (c *conn) exchange(request *http.Request, body *bytes.Buffer) (_ *http.Response, reusable bool, _ error) {
	// A server may refuse a request and hang up before all of it is written. Its answer still counts.
	written := c.write(request) == nil
	response, err := c.readHead(request)
	if err != nil || response.StatusCode == http.StatusSwitchingProtocols {
		return response, false, err
	}
	n, err := body.ReadFrom(io.LimitReader(response.Body, MaxBytes+1))
	if n > MaxBytes {
		err = ErrTooLong
	}
	c.idleSince = time.Now()
	return response, written && err == nil && !response.Close, err
}

var writers = sync.Pool{New: func() any { return bufio.NewWriter(nil) }}

func (c *conn) write(request *http.Request) (err error) {
	writer, _ := writers.Get().(*bufio.Writer)
	defer writers.Put(writer)
	writer.Reset(c.stream)
	if c.forwarded {
		request.Header["Proxy-Authorization"] = c.proxyAuth
		err = request.WriteProxy(writer)
	} else {
		err = request.Write(writer)
	}
	return errors.Join(err, writer.Flush())
}

// readHead skips interim answers.
func (c *conn) readHead(request *http.Request) (*http.Response, error) {
	c.limit.N = MaxBytes
	for {
		response, err := http.ReadResponse(c.reader, request)
		if err != nil || response.StatusCode/100 != 1 || response.StatusCode == http.StatusSwitchingProtocols {
			c.limit.N = math.MaxInt64
			return response, err
		}
	}
}
