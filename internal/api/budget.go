package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/dedupe/job"
)

// What the calls of each kind may hold at once. The ledger and the driver each copy what is submitted.
const (
	submitBudget = job.MaxBatchBytes + 4<<20
	readBudget   = job.MaxBatchBytes + 8<<20
	signedBudget = 8 << 20
)

const (
	// callCost is about what a connection and its goroutine take, so a budget also bounds the number of calls.
	callCost = 16 << 10
	// patience is how long a call queues for its share, which lets a burst pass and still refuses overload quickly.
	patience = 500 * time.Millisecond

	// maxBodyBytes bounds every body but a batch's. It leaves room for a payload and all labels.
	maxBodyBytes = 1 << 20
	firstRead    = 4 << 10
)

var errOverloaded = job.Unavailable.Errorf("the server is overloaded; repeat the call, with the same key if it has one")

// budget bounds the bytes that calls hold.
type budget struct {
	*semaphore.Weighted
	transfers transfers
}

func newBudget(bytes int64) *budget {
	return &budget{semaphore.NewWeighted(bytes), transfers{running: map[*transfer]bool{}}}
}

// share is what one call has taken from a budget.
type share struct {
	budget *budget
	bytes  int64
}

func (s *share) take(bytes int) error {
	if !s.budget.TryAcquire(int64(bytes)) {
		s.budget.transfers.cutSlow(int64(bytes))
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if s.budget.Acquire(ctx, int64(bytes)) != nil {
			return errOverloaded
		}
	}
	s.bytes += int64(bytes)
	return nil
}

// keep gives back all but this many bytes.
func (s *share) keep(bytes int) {
	if spare := s.bytes - int64(bytes); spare > 0 {
		s.budget.Release(spare)
		s.bytes -= spare
	}
}

func (s *share) release() { s.keep(0) }

// cost is about what a call holds whose body has this size: small jobs take several times their text.
func cost(bodyBytes int) int { return callCost + bodyBytes + min(7*bodyBytes, 1<<20) }

// readBody reads a body of at most limit bytes into memory that the share pays for. A trusted caller's declared length
// is paid for at once. A stranger's is paid for as it arrives, or an idle connection could hold a megabyte.
func (s *share) readBody(w http.ResponseWriter, r *http.Request, limit int, trusted bool) ([]byte, error) {
	if r.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	size, end := firstRead, limit+1 // the spare byte tells the end of a body from one that goes on
	if r.ContentLength >= 0 {
		if end = int(r.ContentLength) + 1; trusted {
			size = end
		}
	}
	var body []byte
	upload := s.beginTransfer(w)
	defer upload.end()
	for {
		if len(body) == cap(body) {
			size = min(max(size, 2*len(body)), end)
			if err := s.take(cost(size) - int(s.bytes)); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, size), body...)
			upload.bytes.Store(s.bytes)
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		switch body = body[:len(body)+n]; {
		case len(body) == end:
			return nil, tooLarge(limit)
		case errors.Is(err, io.EOF):
			return body, nil
		case err != nil: // not Invalid, which would tell a panel on a slow line that its job is refused for good
			return nil, job.Unavailable.Errorf("the body was cut short or came too slowly; repeat the call")
		}
	}
}

func tooLarge(limit int) error {
	return job.TooLarge.Errorf("the body is larger than this call's limit of %d bytes", limit)
}
