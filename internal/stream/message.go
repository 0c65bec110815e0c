package stream

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/attribute"

	"github.com/onceward/onceward/dedupe/job"
)

// A message is a stamp, the database's time in microseconds at which its jobs were published, followed by their IDs.
const (
	MaxIDs     = 128
	stampBytes = 8
	idBytes    = len(job.ID{})
)

// Publish announces jobs without waiting for the broker. Its acknowledgement would prove little, since it comes before
// the broker's fsync; Head finds every loss, whatever its cause.
func (s *Stream) Publish(q Queue, stamp time.Time, ids []job.ID) error {
	for some := range slices.Chunk(ids, MaxIDs) {
		body := binary.BigEndian.AppendUint64(make([]byte, 0, stampBytes+idBytes*len(some)), uint64(stamp.UnixMicro()))
		for _, id := range some {
			body = append(body, id[:]...)
		}
		if err := s.Conn.Publish(q.Subject(), body); err != nil {
			return err
		}
	}
	return nil
}

// Decode reads a message. Anything else that was published to the stream names no job.
func Decode(body []byte) (stamp time.Time, ids []job.ID) {
	if len(body)%idBytes != stampBytes || len(body) > stampBytes+MaxIDs*idBytes {
		return time.Time{}, nil
	}
	for id := range slices.Chunk(body[stampBytes:], idBytes) {
		ids = append(ids, job.ID(id))
	}
	return time.UnixMicro(int64(binary.BigEndian.Uint64(body))), ids
}

// Head returns the stamp of a queue's oldest message, or ifEmpty. An unclaimed job from well before it was lost.
func (s *Stream) Head(ctx context.Context, q Queue, ifEmpty time.Time) (time.Time, error) {
	stream, err := s.Ensure(ctx)
	if err != nil {
		return time.Time{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	message, err := stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(q.Subject()))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return ifEmpty, nil
	} else if err != nil {
		return time.Time{}, err
	}
	stamp, _ := Decode(message.Data)
	return stamp, nil
}

// Attributes describe an operation on the queue, send or process, by OpenTelemetry's messaging conventions.
func (q Queue) Attributes(operation, name string) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("messaging.system", "nats"), attribute.String("messaging.destination.name", q.Subject()),
		attribute.String("messaging.operation.type", operation), attribute.String("messaging.operation.name", name),
	}
}
