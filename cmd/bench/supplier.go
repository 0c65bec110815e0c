package main

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// supplier answers at once, does not deduplicate, and keeps its own count. It also stands in for a panel that is
// notified and for a trace collector.
type supplier struct {
	listener net.Listener

	mu            sync.Mutex
	arrived       map[[keyBytes]byte]time.Duration // since start; by the payload's ref, or else the dispatch ID
	start         time.Time
	orders        int
	duplicates    int
	notifications int
	latency       time.Duration
	closedUntil   time.Time // it answers 429 until then
	pollsDone     bool      // polls say that every order is done
}

func startSupplier() *supplier {
	s := &supplier{listener: must(net.Listen("tcp", "127.0.0.1:0")), arrived: map[[keyBytes]byte]time.Duration{}, start: time.Now()}
	go func() {
		for {
			conn, err := s.listener.Accept()
			if err != nil {
				return
			}
			go s.serve(newWire(conn))
		}
	}()
	return s
}

func (s *supplier) url() string { return "http://" + s.listener.Addr().String() }

func (s *supplier) close() { _ = s.listener.Close() }

// with runs f under the supplier's lock.
func (s *supplier) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *supplier) count(counter *int) (n int) {
	s.with(func() { n = *counter })
	return n
}

func (s *supplier) serve(w *wire) {
	defer w.Close()
	head, body := make([]byte, 0, 512), make([]byte, 0, 128)
	for w.read() == nil {
		s.mu.Lock()
		head, body = s.answer(w, append(head[:0], "HTTP/1.1 200 OK\r\n"...), body[:0])
		latency := s.latency
		s.mu.Unlock()
		time.Sleep(latency)
		if w.write(head, body) != nil {
			return
		}
	}
}

func (s *supplier) answer(w *wire, head, body []byte) (_, _ []byte) {
	now := time.Now()
	switch {
	case bytes.HasPrefix(w.start, []byte("POST /notify")):
		s.notifications++
	case bytes.HasPrefix(w.start, []byte("POST /poll")) && s.pollsDone:
		ids := bytes.TrimSuffix(bytes.TrimPrefix(w.body, []byte(`{"ids":"`)), []byte(`"}`))
		body = append(body, '{')
		for id := range bytes.SplitSeq(ids, []byte(",")) {
			body = fmt.Appendf(body, `"%s":{"order":{"status":"done"}},`, id)
		}
		body[len(body)-1] = '}'
	case !bytes.HasPrefix(w.start, []byte("POST /orders")):
	case now.Before(s.closedUntil):
		head = fmt.Appendf(head[:0], "HTTP/1.1 429 Too Many Requests\r\nRetry-After: %s\r\n", s.closedUntil.UTC().Format(http.TimeFormat))
	default:
		var key [keyBytes]byte
		if rest, named := bytes.CutPrefix(w.body, []byte(`{"ref":"`)); named {
			copy(key[:], rest)
		} else {
			copy(key[:], w.key)
		}
		if _, seen := s.arrived[key]; seen {
			s.duplicates++
		} else {
			s.arrived[key] = now.Sub(s.start)
			s.orders++
		}
		body = append(strconv.AppendInt(append(body, `{"order":{"id":"`...), int64(firstOrderID+s.orders), 10), `"}}`...)
	}
	return head, body
}

const firstOrderID = 100_000_000
