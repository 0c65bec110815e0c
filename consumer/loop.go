package consumer

import (
	"context"
	"log/slog"
	"time"
)

// every runs pass now and then at each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, what string, pass func(context.Context) error) {
	var log complaints
	for ticks := time.Tick(interval); ; {
		if err := pass(ctx); ctx.Err() == nil {
			log.note(what, err)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// complaints logs a lasting failure once a minute.
type complaints struct{ last time.Time }

func (c *complaints) note(what string, err error, attributes ...any) {
	if err != nil && time.Since(c.last) > time.Minute {
		c.last = time.Now()
		slog.Warn("cannot "+what+"; trying again", append(attributes, "error", err)...)
	}
}

// mailbox holds the latest value from one sender. Its capacity is one.
type mailbox[T any] chan T

func (m mailbox[T]) put(value T) {
	m.take()
	m <- value
}

func (m mailbox[T]) take() (value T, ok bool) {
	select {
	case value = <-m:
		return value, true
	default:
		return value, false
	}
}
