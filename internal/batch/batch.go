// Package batch groups concurrent calls into one commit. It never lingers: a batch is whatever arrived while the
// previous one ran.
package batch

import (
	"context"
	"sync"

	"github.com/onceward/onceward/dedupe/job"
)

// Bounds on one commit and on what may wait for it. A single call is never split.
const (
	commitItems  = 2000
	commitBytes  = 4 << 20
	waitingItems = 20_000
	waitingBytes = 32 << 20
)

// ErrOverloaded refuses a call at once, instead of letting the queue grow.
var ErrOverloaded = job.Unavailable.Errorf("too many requests are waiting for the database; repeat the call with the same key")

// Group runs one commit at a time. It holds no goroutine while idle.
type Group[T any] struct {
	commit func([]T) error

	mu           sync.Mutex
	waiting      []*call[T]
	items, bytes int
	running      bool
}

type call[T any] struct {
	items []T
	bytes int
	done  chan error
}

// New returns a Group around commit, which leaves each item's own result in the item.
func New[T any](commit func(items []T) error) *Group[T] { return &Group[T]{commit: commit} }

// Do waits until the items, which take about this many bytes, have been committed. If ctx ends first they may
// still be, and the caller must leave them alone.
func (g *Group[T]) Do(ctx context.Context, items []T, bytes int) error {
	c := &call[T]{items: items, bytes: bytes, done: make(chan error, 1)}
	g.mu.Lock()
	if len(g.waiting) > 0 && (g.items+len(items) > waitingItems || g.bytes+bytes > waitingBytes) {
		g.mu.Unlock()
		return ErrOverloaded
	}
	g.waiting, g.items, g.bytes = append(g.waiting, c), g.items+len(items), g.bytes+bytes
	if !g.running {
		g.running = true
		go g.run()
	}
	g.mu.Unlock()
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Group[T]) run() {
	for {
		calls, items := g.take()
		if len(calls) == 0 {
			return
		}
		err := g.commit(items)
		for _, c := range calls {
			c.done <- err
		}
	}
}

func (g *Group[T]) take() (calls []*call[T], items []T) {
	g.mu.Lock()
	defer g.mu.Unlock()
	n, bytes := 0, 0
	for ; n < len(g.waiting) && len(items) < commitItems && bytes < commitBytes; n++ {
		items, bytes = append(items, g.waiting[n].items...), bytes+g.waiting[n].bytes
	}
	calls, g.waiting = g.waiting[:n], append([]*call[T](nil), g.waiting[n:]...)
	g.items, g.bytes, g.running = g.items-len(items), g.bytes-bytes, n > 0
	return calls, items
}
