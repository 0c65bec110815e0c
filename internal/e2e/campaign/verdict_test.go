package campaign

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/onceward/onceward/dedupe/job"
)

// offence is something that must never happen.
type offence string

const (
	duplicate       offence = "duplicates"
	lost            offence = "lost"
	falseCompleted  offence = "false completed"
	falseFailed     offence = "false failed"
	falseCancelled  offence = "false cancelled"
	falseSuspended  offence = "false suspended"
	stuck           offence = "stuck"
	needlessUnknown offence = "unknown, though the supplier could tell"
	wrongID         offence = "wrong supplier IDs"
	wrongBytes      offence = "wrong bytes"
	uncommitted     offence = "requests without a committed attempt"
	beyondSlots     offence = "doubt beyond the sends in flight"
	wrongCount      offence = "counts that differ from the rows"
)

var offences = []offence{
	duplicate, lost, falseCompleted, falseFailed, falseCancelled, falseSuspended, stuck, needlessUnknown,
	wrongID, wrongBytes, uncommitted, beyondSlots, wrongCount,
}

type verdict struct {
	findings map[offence][]string
	states   map[string]map[job.State]int64 // by supplier
	repeats  map[job.Cause]int64
	met      map[string]int64 // how often each hard case came up
}

func newVerdict() *verdict {
	v := &verdict{
		findings: map[offence][]string{}, states: map[string]map[job.State]int64{}, repeats: map[job.Cause]int64{}, met: map[string]int64{},
	}
	for _, name := range supplierNames {
		v.states[name] = map[job.State]int64{}
	}
	return v
}

func (v *verdict) find(kind offence, format string, args ...any) {
	v.findings[kind] = append(v.findings[kind], fmt.Sprintf(format, args...))
}

func (v *verdict) report(t *testing.T) {
	for _, kind := range offences {
		if found := v.findings[kind]; len(found) > 0 {
			t.Errorf("%s: %d, such as\n%s", kind, len(found), strings.Join(found[:min(3, len(found))], "\n"))
		}
	}
}

func (c *campaign) summary(v *verdict) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	faults := 0
	fmt.Fprintln(table, "\nFAULT\tTIMES")
	for _, name := range slices.Sorted(maps.Keys(c.injected)) {
		fmt.Fprintf(table, "%s\t%d\n", name, c.injected[name])
		faults += c.injected[name]
	}
	fmt.Fprintln(table, "\nSUPPLIER\tREQUESTS\tORDERS\tCOMPLETED\tFAILED\tCANCELLED\tSUSPENDED\tUNKNOWN")
	for _, name := range supplierNames {
		totals, states := c.market.suppliers[name].Totals(), v.states[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", name, totals.Requests, totals.Orders,
			states[job.Completed], states[job.Failed], states[job.Cancelled], states[job.Suspended], states[job.OutcomeUnknown])
	}
	fmt.Fprintln(table, "\nMET ON THE WAY\tTIMES")
	for _, what := range slices.Sorted(maps.Keys(v.met)) {
		fmt.Fprintf(table, "%s\t%d\n", what, v.met[what])
	}
	fmt.Fprintln(table, "\nAUDIT\tFOUND")
	for _, kind := range offences {
		fmt.Fprintf(table, "%s\t%d\n", kind, len(v.findings[kind]))
	}
	check(c.t, table.Flush())
	return fmt.Sprintf("%d jobs, %d faults, seed %d\n%s", len(c.panel.accepted), faults, c.seed, text.String())
}
