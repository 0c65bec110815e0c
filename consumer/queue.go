package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/stream"
)

const (
	// holdFor is how long a job waits for one of this worker's slots before it is parked in the inbox for any worker.
	holdFor = 500 * time.Millisecond
	// parkedPause is how long parked jobs stop further pulls.
	parkedPause = 5 * time.Second
	// ackAfter gathers acknowledgements. Each one that empties the stream makes the broker replace a file.
	ackAfter  = 100 * time.Millisecond
	maxFetch  = 64 // messages
	fetchWait = 5 * time.Second
	// idleFetches is how many empty fetches pass before the consumer is checked: a missing one may just be silent.
	idleFetches = 6
)

// queue is a lane's end of one priority's consumer. Only pull runs outside the lane's goroutine.
type queue struct {
	stream.Queue
	wanted mailbox[struct{}] // the lane has room for more

	held     []message
	ids      []job.ID // of the held messages, less those already claimed
	parkedAt time.Time

	claimed []jetstream.Msg // whose jobs are all committed to the inbox
	ackAt   time.Time
}

type message struct {
	jetstream.Msg
	queue     *queue
	at        time.Time
	ids       []job.ID
	unclaimed int
}

func (q *queue) hold(m message) {
	m.unclaimed = len(m.ids)
	q.held, q.ids = append(q.held, m), append(q.ids, m.ids...)
}

// overdue counts the IDs that have been held for too long, and says how long until more will have been.
func (q *queue) overdue(all bool) (n int, wait time.Duration) {
	for _, m := range q.held {
		if wait = holdFor - time.Since(m.at); wait > 0 && !all {
			return n, wait
		}
		n += m.unclaimed
	}
	return n, time.Minute
}

// release follows the commit that claimed the first IDs.
func (q *queue) release(claimed int, parked bool) {
	q.ids = q.ids[claimed:]
	if parked {
		q.parkedAt = time.Now()
	}
	for claimed > 0 {
		m := &q.held[0]
		if claimed < m.unclaimed {
			m.unclaimed -= claimed
			return
		}
		claimed -= m.unclaimed
		if len(q.claimed) == 0 {
			q.ackAt = time.Now().Add(ackAfter)
		}
		q.claimed, q.held = append(q.claimed, m.Msg), q.held[1:]
	}
}

// acknowledge returns how long until it must be called again. A lost acknowledgement only costs a redelivery.
func (q *queue) acknowledge(now bool) time.Duration {
	if wait := time.Until(q.ackAt); wait > 0 && !now {
		return wait
	}
	for _, m := range q.claimed {
		_ = m.Ack()
	}
	q.claimed = nil
	return time.Minute
}

// want lets pull fetch more while the lane can use them. A backlog is otherwise left in the broker.
func (q *queue) want(lane *dedupe.Lane, room int) {
	if len(q.ids) < room && lane.Open() && (time.Since(q.parkedAt) > parkedPause || !lane.Backlog(q.Priority)) {
		q.wanted.put(struct{}{})
	} else {
		q.wanted.take()
	}
}

// pull fetches about this many jobs each time they are wanted, until ctx ends. It creates whatever the broker has lost.
func (q *queue) pull(ctx context.Context, jobs *stream.Stream, size int, to chan<- message) {
	var log complaints
	for ctx.Err() == nil {
		consumer, err := jobs.Consumer(ctx, q.Queue)
		perMessage := stream.MaxIDs
		for idle := 0; err == nil && idle < idleFetches; idle++ {
			select {
			case <-q.wanted:
			case <-ctx.Done():
				return
			}
			var messages, ids int
			if messages, ids, err = q.fetch(ctx, consumer, min(max(size/perMessage, 1), maxFetch), to); messages > 0 {
				perMessage, idle = max(ids/messages, 1), -1
			}
		}
		if err != nil && ctx.Err() == nil {
			log.note("pull from the broker", err, "subject", q.Subject())
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
	}
}

// fetch hands over each message as it comes.
func (q *queue) fetch(ctx context.Context, consumer jetstream.Consumer, n int, to chan<- message) (messages, ids int, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	batch, err := consumer.Fetch(n, jetstream.FetchContext(ctx))
	if err != nil {
		return 0, 0, err
	}
	for msg := range batch.Messages() {
		m := message{Msg: msg, queue: q, at: time.Now()}
		if _, m.ids = stream.Decode(msg.Data()); len(m.ids) == 0 {
			_ = msg.Ack()
			continue
		}
		messages, ids = messages+1, ids+len(m.ids)
		to <- m
	}
	if err = batch.Error(); errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return messages, ids, err
}
