package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/local"
)

func TestStartUpRefusesFsyncOff(t *testing.T) {
	t.Parallel()
	reckless, err := local.StartPostgres(t.Context(), local.PostgresOptions{Dir: t.TempDir(), Settings: map[string]string{"fsync": "off"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = reckless.Kill() })
	f := fleet.New(t, fleet.NewSupplier(t, fakesupplier.Options{}).Config())
	f.DatabaseURL, f.Env = reckless.URL(), []string{"ONCEWARD_LISTEN=127.0.0.1:0"}
	for _, command := range []string{"migrate", "check", "api", "worker"} {
		if result := f.Run(command); result.Code == 0 || !strings.Contains(result.Stdout+result.Stderr, "fsync") {
			t.Errorf("%s: %+v", command, result)
		}
	}
}

// spyOnCommits turns the database's default off, and has every write to Onceward's tables note the setting that it ran under.
const spyOnCommits = `
	CREATE TABLE public.writes (name text, synchronous_commit text);
	CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO public.writes VALUES (TG_TABLE_NAME, current_setting('synchronous_commit'));
		RETURN NULL;
	END $$;
	DO $$ DECLARE name text; BEGIN
		EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database());
		FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'onceward' LOOP
			EXECUTE format('CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON onceward.%I EXECUTE FUNCTION public.note()', name);
		END LOOP;
	END $$`

func TestCommitsAreSynchronousWhateverTheDefault(t *testing.T) {
	t.Parallel()
	f := fleet.New(t, fleet.NewSupplier(t, fakesupplier.Options{}).Config())
	connect := func() *pgx.Conn {
		conn, err := pgx.Connect(t.Context(), f.DatabaseURL)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close(context.Background()) })
		return conn
	}
	if _, err := connect().Exec(t.Context(), spyOnCommits); err != nil {
		t.Fatal(err)
	}
	f.API()
	f.Worker()
	f.Await(f.Submit("acme", "order-1").ID, job.Completed)
	f.NewToken("leaver", fleet.Tenant, "submit")
	f.MustRun("token", "revoke", "leaver")

	var byDefault string
	var synchronous, hasty []string
	err := connect().QueryRow(t.Context(), `SELECT current_setting('synchronous_commit'),
		array_agg(DISTINCT name) FILTER (WHERE synchronous_commit = 'on'), array_agg(DISTINCT name) FILTER (WHERE synchronous_commit <> 'on')
		FROM public.writes`).Scan(&byDefault, &synchronous, &hasty)
	if err != nil || byDefault != "off" {
		t.Fatalf("the default is %q: %v", byDefault, err)
	}
	if len(hasty) > 0 || !slices.Contains(synchronous, "jobs") || !slices.Contains(synchronous, "history") || !slices.Contains(synchronous, "tokens") {
		t.Errorf("written synchronously: %v; not: %v", synchronous, hasty)
	}
}
