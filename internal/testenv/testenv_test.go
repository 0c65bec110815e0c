package testenv_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestEachDatabaseIsPrivate(t *testing.T) {
	for range 6 {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			conn, err := pgx.Connect(t.Context(), testenv.Database(t))
			if err != nil {
				t.Fatal(err)
			}
			// The connection stays open: the database must be dropped regardless.
			if _, err := conn.Exec(t.Context(), "CREATE TABLE same_name ()"); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestEachNATSIsPrivate(t *testing.T) {
	for _, subject := range []string{"first", "second"} {
		conn, err := nats.Connect(testenv.NATS(t))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(conn.Close)
		js, err := jetstream.New(conn)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "SAME_NAME", Subjects: []string{subject}}); err != nil {
			t.Fatal(err)
		}
	}
}
