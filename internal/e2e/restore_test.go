package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

func TestRestoreGivesNoSecondOrder(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		window  time.Duration
		setting string
		want    job.State
	}{
		"deduplicating": {time.Hour, "dedupes_for: 1h", job.Completed},
		"absence proof": {0, lookupProof, job.Completed},
		"neither":       {0, "", job.OutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			postgres := func(program string, args ...string) {
				if output, err := exec.Command(testenv.PostgresBinary(t, program), args...).CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s", program, err, output)
				}
			}
			acme := fleet.NewSupplier(t, fakesupplier.Options{DedupesFor: c.window})
			f := fleet.New(t, acme.Config(c.setting))
			api := f.API()
			inDump, afterDump, neverSent := fleet.Requests("acme", "in-dump", 50), fleet.Requests("acme", "after-dump", 50), fleet.Requests("acme", "never-sent", 5)
			f.SubmitAll(inDump...)
			dump, dumpedAt := filepath.Join(t.TempDir(), "dump"), time.Now()
			postgres("pg_dump", "--format=custom", "--file="+dump, "--dbname="+f.DatabaseURL)

			worker := f.Worker()
			f.SubmitAll(afterDump...)
			f.AwaitAll(job.Completed)
			worker.Stop()
			f.SubmitAll(neverSent...)
			api.Stop()

			f.DatabaseURL, f.URL = testenv.Database(t), ""
			postgres("pg_restore", "--single-transaction", "--dbname="+f.DatabaseURL, dump)
			if said := f.MustRun("restored", "--since="+dumpedAt.Format(time.RFC3339)); !strings.Contains(said, "50 jobs") {
				t.Errorf("restored said: %s", said)
			}
			if said := f.MustRun("check"); !strings.Contains(said, "onceward restored --end") {
				t.Errorf("check does not warn of restored mode: %s", said)
			}
			f.API()
			f.Worker()
			f.SubmitAll(append(append(inDump, afterDump...), neverSent...)...)
			jobs := f.AwaitAll(c.want)
			if len(jobs) != 105 {
				t.Errorf("%d of 105 jobs are there", len(jobs))
			}

			f.MustRun("restored", "--end")
			if said := f.MustRun("check"); strings.Contains(said, "restored") {
				t.Errorf("check still warns: %s", said)
			}
			sendSentinel(f, acme, "after the end")
			acme.Audit(f.Jobs()...)
		})
	}
}
