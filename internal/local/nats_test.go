package local

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func runNATS(t *testing.T, opts NATSOptions) *NATS {
	t.Helper()
	n, err := StartNATS(opts)
	must(t, err)
	t.Cleanup(func() { must(t, n.Stop()) })
	return n
}

func TestNATSKeepsItsURLAndMessagesThroughARestart(t *testing.T) {
	t.Parallel()
	opts := NATSOptions{Dir: t.TempDir()}
	first := runNATS(t, opts)
	opts.Port = first.Port()
	wantSequence := func(want uint64) {
		conn, err := nats.Connect(first.URL())
		must(t, err)
		defer conn.Close()
		js, err := jetstream.New(conn)
		must(t, err)
		_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "kept"})
		must(t, err)
		ack, err := js.Publish(t.Context(), "kept", nil)
		must(t, err)
		if ack.Sequence != want {
			t.Fatalf("got sequence %d, want %d", ack.Sequence, want)
		}
	}
	wantSequence(1)
	must(t, first.Stop())
	runNATS(t, opts)
	wantSequence(2)
}

func TestNATSRefusals(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	_, err := StartNATS(NATSOptions{Dir: dir, Port: takenPort(t)})
	wantError(t, err, "address already in use")

	n := runNATS(t, NATSOptions{Dir: dir})
	_, err = StartNATS(NATSOptions{Dir: dir})
	wantError(t, err, "in use by another process")
	_, err = nats.Connect(strings.Replace(n.URL(), n.password, "wrong", 1))
	wantError(t, err, "Authorization Violation")
}
