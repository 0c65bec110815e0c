package jobfile

import (
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
)

func TestAWorksheetHoldsNoFormulaAndReadsBack(t *testing.T) {
	var file strings.Builder
	sheet := NewWorksheet(&file, strings.TrimSpace)
	sheet.Add(job.Job{ID: job.ID{1}, Version: 4, Supplier: "acme", IdempotencyKey: "=1+1;@A1"})
	sheet.Flush()
	if !strings.Contains(file.String(), ",'=1+1;'@A1,") {
		t.Errorf("a formula in %q", file.String())
	}
	decisions, err := ReadDecisions(strings.NewReader(strings.TrimSuffix(file.String(), ",,\n") + "Not placed,,checked\n"))
	want := Decision{Line: 2, Ref: job.ID{1}.String(), Action: job.Action{Version: 4, Outcome: job.ResolvedNotPlaced, Reason: "checked"}}
	if err != nil || len(decisions) != 1 || decisions[0] != want {
		t.Errorf("%+v, %v", decisions, err)
	}
}

func TestDecisionsThatCannotBeTrusted(t *testing.T) {
	rows := []struct{ row, fault string }{
		{"a;3;placed;S1", "lines 2 and 3 have the same supplier_id"},
		{"b;3;placed;S1", "lines 2 and 3 have the same supplier_id"},
		{"c;3;placed;", "lines 4 and 5 have the same id"},
		{"c;3;not_placed;", "lines 4 and 5 have the same id"},
		{"d;;placed;", "the version must be"},
		{"e;3;placed;1,23E+11", "rounded number"},
		{"f;3;;S2", "no outcome"},
		{"g;3", "2 of the header's 4 cells"},
		{"h;3;;", ""},
		{"i;3;placed;0012", ""},
	}
	file := "ID;Version;Outcome;Supplier ID\r\n"
	for _, row := range rows {
		file += row.row + "\r\n"
	}
	decisions, err := ReadDecisions(strings.NewReader(file))
	if err != nil || len(decisions) != len(rows) {
		t.Fatalf("%+v, %v", decisions, err)
	}
	for i, row := range rows {
		if fault := decisions[i].Fault; (fault == nil) != (row.fault == "") || fault != nil && !strings.Contains(fault.Error(), row.fault) {
			t.Errorf("%s: got %v, want %q", row.row, fault, row.fault)
		}
	}
	if _, err := ReadDecisions(strings.NewReader("id,outcome\na,placed\n")); err == nil || !strings.Contains(err.Error(), `"version"`) {
		t.Errorf("a file without versions: %v", err)
	}
}
