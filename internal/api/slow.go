package api

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A caller may be as slow as the server's timeouts allow, until another call needs the memory that it holds.
const (
	slowAfter = time.Second
	// A larger transfer yields only to a call of less than half its size, or two could cut each other off for ever.
	smallTransfer = 1 << 20
)

// transfers are the calls that hold a share while they wait for their callers to send or to read.
type transfers struct {
	mu      sync.Mutex
	running map[*transfer]bool // true once it is cut
}

type transfer struct {
	among *transfers
	w     http.ResponseWriter
	began time.Time
	bytes atomic.Int64
}

// beginTransfer must be followed by end before the handler returns.
func (s *share) beginTransfer(w http.ResponseWriter) *transfer {
	t := &transfer{among: &s.budget.transfers, w: w, began: time.Now()}
	t.bytes.Store(s.bytes)
	t.among.mu.Lock()
	defer t.among.mu.Unlock()
	t.among.running[t] = false
	return t
}

func (t *transfer) end() {
	t.among.mu.Lock()
	defer t.among.mu.Unlock()
	if t.among.running[t] {
		t.w.Header().Set("Connection", "close") // also if the last byte came just in time
	}
	delete(t.among.running, t)
}

// cutSlow makes room for a call that needs this many bytes. Those that it cuts off get no answer, and so repeat their calls.
func (all *transfers) cutSlow(needed int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	now := time.Now()
	for t, cut := range all.running {
		if held := t.bytes.Load(); !cut && now.Sub(t.began) > slowAfter && (held <= smallTransfer || held > 2*needed) {
			conn := http.NewResponseController(t.w)
			_, _ = conn.SetReadDeadline(now), conn.SetWriteDeadline(now) // they fail only on a closed connection
			all.running[t] = true
		}
	}
}
