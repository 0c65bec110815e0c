package producer

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/stream"
)

// waitingCommits bounds what waits for a slow broker. Workers publish whatever is dropped.
const waitingCommits = 1024

// publisher keeps the broker off the path of a panel's call.
type publisher struct {
	jobs    *stream.Stream
	waiting chan map[stream.Queue]*announcement
	cancel  context.CancelFunc
	done    chan struct{}
}

// announcement is what one commit added to one queue.
type announcement struct {
	stamp   time.Time
	ids     []job.ID
	sampled []*dedupe.Record
}

func startPublisher(jobs *stream.Stream) *publisher {
	ctx, cancel := context.WithCancel(context.Background())
	p := &publisher{jobs, make(chan map[stream.Queue]*announcement, waitingCommits), cancel, make(chan struct{})}
	go p.run(ctx)
	return p
}

func (p *publisher) stop() {
	p.cancel()
	<-p.done
}

func (p *publisher) announce(submissions []*dedupe.Submission) {
	commit := map[stream.Queue]*announcement{}
	for _, s := range submissions {
		if !s.New || !s.Job.AwaitsMessage() {
			continue
		}
		queue := stream.Queue{Supplier: s.Job.Supplier, Priority: s.Job.Priority}
		a := commit[queue]
		if a == nil {
			a = &announcement{stamp: s.Job.CreatedAt}
			commit[queue] = a
		}
		if a.ids = append(a.ids, s.Job.ID); s.Job.Trace.IsSampled() {
			a.sampled = append(a.sampled, s.Job)
		}
	}
	select {
	case p.waiting <- commit:
	default:
	}
}

func (p *publisher) run(ctx context.Context) {
	defer close(p.done)
	defer p.jobs.Close()
	if _, err := p.jobs.Ensure(ctx); err != nil && ctx.Err() == nil {
		slog.Warn("jobs are accepted without the broker; workers will find them", "error", err)
	}
	for ctx.Err() == nil || len(p.waiting) > 0 {
		select {
		case commit := <-p.waiting:
			for queue, a := range commit {
				p.publish(queue, a)
			}
		case <-ctx.Done():
		}
	}
}

func (p *publisher) publish(queue stream.Queue, a *announcement) {
	began := time.Now()
	err := p.jobs.Publish(queue, a.stamp, a.ids)
	for _, r := range a.sampled {
		span := r.StartSpan("publish", trace.SpanKindProducer, began, queue.Attributes("send", "publish")...)
		if err != nil {
			span.SetStatus(codes.Error, "the broker is unreachable")
		}
		span.End()
	}
}
