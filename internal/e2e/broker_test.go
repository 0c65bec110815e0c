package e2e

import (
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/stream"
	"github.com/onceward/onceward/internal/testenv"
)

func jetStreamOf(t *testing.T, f *fleet.Fleet) jetstream.JetStream {
	t.Helper()
	jobs, err := stream.Connect(stream.Config{URL: f.NATSURL})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(jobs.Close)
	js, err := jetstream.New(jobs.Conn)
	if err != nil {
		t.Fatal(err)
	}
	return js
}

// jobStream is the stream as it is now, once it can be read.
func jobStream(t *testing.T, js jetstream.JetStream) (found jetstream.Stream) {
	t.Helper()
	testenv.Eventually(t, "the stream", func() bool {
		var err error
		found, err = js.Stream(t.Context(), stream.Name)
		return err == nil
	})
	return found
}

// switchSupplier runs `onceward suppliers pause` or `resume` for acme.
func switchSupplier(t *testing.T, f *fleet.Fleet, verb string) {
	t.Helper()
	f.MustRun("suppliers", verb, "acme", "--token="+f.NewToken("operator", "", "operate"))
}

func TestJobsFlowWhileBrokerIsDown(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.New(t, acme.Config())
	if err := f.NATS.Stop(); err != nil {
		t.Fatal(err)
	}
	f.API()
	f.Worker()
	if ready := f.Call(http.MethodGet, f.URL+"/readyz", ""); ready.Status != http.StatusOK {
		t.Errorf("/readyz answers %d without a broker", ready.Status)
	}
	f.SubmitAll(fleet.Requests("acme", "order", 100)...)
	acme.Audit(f.AwaitAll(job.Completed)...)
	if requests := acme.Totals().Requests; requests != 100 {
		t.Errorf("100 jobs made %d requests", requests)
	}
}

func TestJobsThatBrokerLostAreDelivered(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*testing.T, *fleet.Fleet, jetstream.JetStream) error{
		"emptied store": func(t *testing.T, f *fleet.Fleet, _ jetstream.JetStream) error {
			if err := f.NATS.Stop(); err != nil {
				return err
			}
			f.SubmitAll(fleet.Requests("acme", "during", 50)...)
			defer f.StartNATS()
			return os.RemoveAll(f.NATSDir + "/jetstream")
		},
		"purge": func(t *testing.T, _ *fleet.Fleet, js jetstream.JetStream) error {
			return jobStream(t, js).Purge(t.Context())
		},
		"deleted stream": func(t *testing.T, _ *fleet.Fleet, js jetstream.JetStream) error {
			return js.DeleteStream(t.Context(), stream.Name)
		},
		"deleted consumer": func(t *testing.T, _ *fleet.Fleet, js jetstream.JetStream) error {
			return js.DeleteConsumer(t.Context(), stream.Name, "acme-normal")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			acme := fleet.NewSupplier(t, fakesupplier.Options{})
			f := fleet.New(t, acme.Config())
			f.API()
			switchSupplier(t, f, "pause") // so that the backlog waits in the broker
			f.Worker()
			js := jetStreamOf(t, f)
			testenv.Eventually(t, "the consumers", func() bool { return jobStream(t, js).CachedInfo().State.Consumers == len(job.Priorities) })
			f.SubmitAll(fleet.Requests("acme", "before", 500)...)
			testenv.Eventually(t, "a backlog in the broker", func() bool { return jobStream(t, js).CachedInfo().State.Msgs >= 500/stream.MaxIDs })

			if err := damage(t, f, js); err != nil {
				t.Fatal(err)
			}
			damagedAt := time.Now()
			switchSupplier(t, f, "resume")
			f.SubmitAll(fleet.Requests("acme", "after", 50)...)
			jobs := f.AwaitAll(job.Completed)
			t.Logf("all delivered %v after the damage", time.Since(damagedAt))
			acme.Audit(jobs...)
			if requests := acme.Totals().Requests; len(jobs) < 550 || requests != len(jobs) {
				t.Errorf("%d jobs made %d requests", len(jobs), requests)
			}
			// Workers can do without the broker, so see that it is in use again.
			f.Submit("acme", "last")
			testenv.Eventually(t, "a delivery by the broker", func() bool {
				consumer, err := js.Consumer(t.Context(), stream.Name, "acme-normal")
				return err == nil && consumer.CachedInfo().Delivered.Consumer > 0
			})
		})
	}
}

func TestWaitingBacklogIsNotPublishedTwice(t *testing.T) {
	t.Parallel()
	acme := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.Start(t, acme.Config("limit: {rate: 40/s}"))
	js := jetStreamOf(t, f)
	testenv.Eventually(t, "the consumers", func() bool { return jobStream(t, js).CachedInfo().State.Consumers == len(job.Priorities) })
	f.Worker()

	const backlog = 5 * stream.MaxIDs // One call submits it, and it outlasts every wait after which a job counts as lost.
	f.SubmitAll(fleet.Requests("acme", "order", backlog)...)
	acme.AwaitRequests(backlog)
	acme.Audit(f.AwaitAll(job.Completed)...)
	if published := jobStream(t, js).CachedInfo().State.LastSeq; published != backlog/stream.MaxIDs {
		t.Errorf("%d messages were published for a backlog that fills %d", published, backlog/stream.MaxIDs)
	}
}
