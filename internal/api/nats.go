package api

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/jobjson"
	"github.com/onceward/onceward/internal/tokens"
)

// Subject takes requests with the batch call's body and an Authorization header.
const Subject = "onceward.submit"

const (
	queueGroup   = "onceward-api"
	drainTimeout = 2 * time.Second
	// briefBytes is the most that a briefResult takes, without an error's detail.
	briefBytes = 128
)

// ServeNATS answers requests on Subject, which it shares with the other API processes. The broker need not be up.
// stop takes no more, and returns when those that were taken have been answered.
func (s *Server) ServeNATS(conn *nats.Conn) (stop func(), err error) {
	var answering sync.RWMutex // each request holds it for reading
	subscription, err := conn.QueueSubscribe(Subject, queueGroup, func(m *nats.Msg) {
		// To queue for the budget here would only move the backlog into the connection's buffer.
		bytes := int64(cost(min(len(m.Data), job.MaxBatchBytes)))
		if !s.submits.TryAcquire(bytes) {
			s.submits.transfers.cutSlow(bytes)
			reply(m, errOverloaded)
			return
		}
		answering.RLock()
		go func() {
			defer answering.RUnlock()
			defer s.submits.Release(bytes)
			if err := s.submitMessage(m, int(conn.MaxPayload())); err != nil {
				reply(m, problemOf(err, true))
			}
		}()
	})
	if err != nil {
		return nil, err
	}
	drained := make(chan struct{})
	subscription.SetClosedHandler(func(string) { close(drained) })
	return func() {
		if subscription.Drain() == nil && conn.IsConnected() {
			select {
			case <-drained:
			case <-time.After(drainTimeout):
			}
		}
		answering.Lock()
		defer answering.Unlock()
		_ = conn.FlushTimeout(drainTimeout) // a caller without a reply repeats its request
	}, subscription.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, 2*job.MaxBatchBytes)
}

func (s *Server) submitMessage(m *nats.Msg, maxReply int) error {
	p, err := s.config.Tokens.Authenticate(context.Background(), bearer(messageHeader(m, "Authorization")))
	if err != nil {
		return err
	} else if err := p.Require(tokens.Submit); err != nil {
		return err
	} else if len(m.Data) > job.MaxBatchBytes {
		return tooLarge(job.MaxBatchBytes)
	}
	b, err := jobjson.ReadBatch(m.Data)
	if err != nil {
		return err
	}
	room := maxReply / (len(b.Results) + 1)
	if room < briefBytes {
		return job.TooLarge.Errorf("the NATS server's max_payload has room for the results of %d jobs", maxReply/briefBytes-1)
	}
	if err := s.acceptBatch(p, messageHeader(m, "Traceparent"), b); err != nil {
		return err
	}
	return encode(&job.BatchResults{Results: b.Results}, func(body []byte) {
		if len(body) <= maxReply {
			_ = m.Respond(body)
		} else {
			reply(m, abridge(b.Results, room))
		}
	})
}

// messageHeader ignores case, which NATS does not.
func messageHeader(m *nats.Msg, name string) string {
	for key, values := range m.Header {
		if strings.EqualFold(key, name) {
			return firstValue(values)
		}
	}
	return ""
}

func reply[T any](m *nats.Msg, value *T) {
	_ = encode(value, func(body []byte) { _ = m.Respond(body) }) // a caller without a reply repeats its request
}

// briefResults stands in for results that would not fit in one message.
type briefResults struct {
	Results []briefResult `json:"results"`
}

type briefResult struct {
	Status int       `json:"status"`
	Job    briefJob  `json:"job,omitzero"`
	Error  job.Error `json:"error,omitzero"`
}

type briefJob struct {
	ID      job.ID    `json:"id"`
	State   job.State `json:"state"`
	Version int       `json:"version"`
}

// abridge makes each result fit in room bytes of JSON.
func abridge(results []job.Result, room int) *briefResults {
	brief := make([]briefResult, len(results))
	for i, result := range results {
		if brief[i].Status = result.Status; result.Job != nil {
			brief[i].Job = briefJob{result.Job.ID, result.Job.State, result.Job.Version}
		} else {
			brief[i].Error = *result.Error
			brief[i].Error.Detail = fmt.Sprintf("%.*s", (room-briefBytes)/len(`\u0000`), result.Error.Detail)
		}
	}
	return &briefResults{brief}
}
