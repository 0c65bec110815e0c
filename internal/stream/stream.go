// Package stream is the JetStream work queue that tells workers which jobs are ready. It holds IDs and no authority:
// the ledger notices and repairs whatever it repeats or loses.
package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/dedupe/job"
)

// Name is the stream's name.
const Name = "ONCEWARD_JOBS"

const (
	subjects = "onceward.jobs."
	// ackWait is ten times as long as a worker holds a message.
	ackWait        = 5 * time.Second
	requestTimeout = 3 * time.Second
)

// Config says how to reach NATS.
type Config struct {
	URL      string        // one or more, joined by commas
	Replicas int           // of a stream that must be created; when zero, 3 in a cluster and else 1
	Options  []nats.Option // credentials and TLS
}

// Stream is a connection that survives any outage of the broker, one at the start too.
type Stream struct {
	Conn     *nats.Conn
	js       jetstream.JetStream
	replicas int
}

// Connect fails only for a Config that can never work.
func Connect(config Config) (*Stream, error) {
	if config.URL == "" {
		return nil, errors.New("the NATS URL is missing; it looks like nats://HOST:4222")
	}
	conn, err := nats.Connect(config.URL, append([]nats.Option{
		nats.Name("onceward"), nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(500 * time.Millisecond), nats.PingInterval(3 * time.Second), nats.FlusherTimeout(requestTimeout),
		nats.ReconnectBufSize(-1), // what waited there would arrive after it was published again
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { slog.Warn("lost the connection to NATS", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { slog.Info("connected to NATS again") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { slog.Warn("NATS reported an error", "error", err) }),
	}, config.Options...)...)
	if _, malformed := errors.AsType[*url.Error](err); malformed { // it would quote the password
		return nil, errors.New("the NATS URL is malformed; it looks like nats://HOST:4222")
	} else if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout))
	return &Stream{conn, js, config.Replicas}, err
}

// Close sends what is buffered and disconnects.
func (s *Stream) Close() { s.Conn.Close() }

// Ensure creates the stream if it is missing. An existing one keeps the settings that an operator gave it.
func (s *Stream) Ensure(ctx context.Context) (jetstream.Stream, error) {
	if !s.Conn.IsConnected() {
		return nil, fmt.Errorf("cannot reach NATS: %w", cmp.Or(s.Conn.LastError(), nats.ErrNoServers))
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := s.js.Stream(ctx, Name)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return found, err
	}
	replicas := 1
	if s.Conn.ConnectedClusterName() != "" {
		replicas = 3
	}
	return s.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: Name, Subjects: []string{subjects + "*.*"}, Retention: jetstream.WorkQueuePolicy, Storage: jetstream.FileStorage,
		Discard: jetstream.DiscardNew, Replicas: cmp.Or(s.replicas, replicas),
	})
}

// Queue is the jobs of one supplier at one priority.
type Queue struct {
	Supplier string
	Priority job.Priority
}

// Subject is the queue's NATS subject.
func (q Queue) Subject() string {
	return subjects + q.Supplier + "." + string(job.Priorities[q.Priority.Rank()])
}

// Consumer returns the durable consumer that all workers share for a queue, and creates whatever is missing.
func (s *Stream) Consumer(ctx context.Context, q Queue) (jetstream.Consumer, error) {
	stream, err := s.Ensure(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: q.Supplier + "-" + string(q.Priority), FilterSubject: q.Subject(), AckPolicy: jetstream.AckExplicitPolicy,
		AckWait: ackWait, MaxDeliver: -1, MaxAckPending: -1, MaxWaiting: 4096,
	})
}
