package main

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"slices"
	"strconv"
)

// wire is just enough HTTP/1.1 for the clients and the supplier, whose CPU comes out of every contender's share.
type wire struct {
	net.Conn
	reader      *bufio.Reader
	start, body []byte // of the latest message
	key         []byte // its Idempotency-Key
}

func newWire(conn net.Conn) *wire { return &wire{Conn: conn, reader: bufio.NewReaderSize(conn, 8<<10)} }

// read takes one message, which must have a Content-Length if it has a body.
func (w *wire) read() error {
	line, err := w.reader.ReadSlice('\n')
	w.start, w.key = append(w.start[:0], line...), w.key[:0]
	length := 0
	for err == nil && len(line) > len("\r\n") {
		line, err = w.reader.ReadSlice('\n')
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length:")); ok {
			length, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
		} else if value, ok := bytes.CutPrefix(line, []byte("Idempotency-Key:")); ok {
			w.key = append(w.key, bytes.TrimSpace(value)...)
		}
	}
	if err != nil {
		return err
	}
	w.body = slices.Grow(w.body[:0], length)[:length]
	_, err = io.ReadFull(w.reader, w.body)
	return err
}

// write sends a start line and headers, each ending in CRLF, and a JSON body.
func (w *wire) write(head, body []byte) error {
	head = append(head, "Content-Type: application/json\r\nContent-Length: "...)
	head = append(strconv.AppendInt(head, int64(len(body)), 10), "\r\n\r\n"...)
	_, err := w.Write(append(head, body...))
	return err
}
