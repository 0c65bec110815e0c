package jobfile

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// Worksheet writes jobs as a CSV file in which an operator fills in the outcomes.
type Worksheet struct {
	csv   *csv.Writer
	clean func(string) string
}

// NewWorksheet writes the header. Users' text passes through clean. The caller learns of errors from its writer.
func NewWorksheet(to io.Writer, clean func(string) string) *Worksheet {
	sheet := &Worksheet{csv.NewWriter(to), clean}
	// The byte-order mark makes spreadsheets read the file as UTF-8.
	_ = sheet.csv.Write([]string{"\ufeffid", "version", "state", "supplier", "key", "dispatch_id", "last_sent_at", "outcome", "supplier_id", "reason"})
	return sheet
}

// Add writes a job's row.
func (w *Worksheet) Add(j job.Job) {
	var sent string
	if !j.LastSentAt.IsZero() {
		sent = j.LastSentAt.UTC().Format(time.RFC3339)
	}
	_ = w.csv.Write([]string{
		j.ID.String(), strconv.Itoa(j.Version), string(j.State), w.text(j.Supplier), w.text(j.IdempotencyKey), j.DispatchID.String(), sent, "", "", "",
	})
}

// formulaStart finds where a spreadsheet may begin a formula: at a cell's start, also if it splits cells at semicolons.
var formulaStart = regexp.MustCompile(`(^|;)([\s"]*[-=+@])`)

func (w *Worksheet) text(cell string) string {
	return formulaStart.ReplaceAllString(w.clean(cell), "$1'$2")
}

// Flush ends the file.
func (w *Worksheet) Flush() { w.csv.Flush() }

// Decision is a row of a worksheet. Its Outcome is empty if the operator has not decided.
type Decision struct {
	Line int
	Ref  string
	job.Action
	Fault error // a *job.Error that says why the row cannot be applied
}

// ReadDecisions reads a whole worksheet, so that nothing is applied from a file that is broken further down.
func ReadDecisions(file io.Reader) ([]Decision, error) {
	text, err := openText(file)
	if err != nil {
		return nil, err
	}
	table, err := openTable(text, "outcome")
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"id", "version"} {
		if table.column(name) < 0 {
			return nil, fmt.Errorf("%w. `onceward jobs list --worksheet` prints a file to fill in", &noColumnError{name, table.header.cells})
		}
	}
	var decisions []Decision
	first := map[claim]int{} // the index in decisions
	for {
		row, err := table.next()
		if refusal, ok := errors.AsType[*RowError](err); ok {
			decisions = append(decisions, Decision{Line: refusal.Line, Fault: job.Invalid.Errorf("%s", refusal.Cause)})
			continue
		}
		if errors.Is(err, io.EOF) {
			return decisions, nil
		}
		if err != nil {
			return nil, err
		}
		decision := table.decision(row)
		decisions = append(decisions, decision)
		// Of two rows that clash, either may be the wrong one, so neither is applied.
		for _, claim := range []claim{{column: "id", value: decision.Ref}, {"supplier_id", decision.SupplierID, table.cell(row, "supplier")}} {
			if other, taken := first[claim]; decision.Outcome == "" || claim.value == "" {
				continue
			} else if taken {
				clash := job.Conflict.Errorf("lines %d and %d have the same %s", decisions[other].Line, decision.Line, claim.column)
				decisions[other].Fault, decisions[len(decisions)-1].Fault = clash, clash
			} else {
				first[claim] = len(decisions) - 1
			}
		}
	}
}

// claim is a value that only one row may have.
type claim struct{ column, value, supplier string }

func (t *table) decision(row row) Decision {
	decision := Decision{Line: row.line, Ref: t.cell(row, "id"), Action: job.Action{
		Outcome:    job.Resolution(strings.ReplaceAll(strings.ToLower(t.cell(row, "outcome")), " ", "_")),
		SupplierID: t.cell(row, "supplier_id"),
		Reason:     t.cell(row, "reason"),
	}}
	var err error
	decision.Version, err = strconv.Atoi(t.cell(row, "version"))
	mangled := cmp.Or(checkIdentifier(decision.Ref), checkIdentifier(decision.SupplierID))
	switch {
	case decision.Outcome == "" && decision.SupplierID != "":
		decision.Fault = job.Invalid.Errorf("the row has a supplier_id but no outcome")
	case decision.Outcome == "":
	case err != nil:
		decision.Fault = job.Invalid.Errorf("the version must be the whole number that the job had when you checked it")
	case mangled != nil:
		decision.Fault = job.Invalid.Errorf("%v", mangled)
	}
	return decision
}

// cell is empty if the file has no such column.
func (t *table) cell(row row, name string) string {
	if i := t.column(name); i >= 0 {
		return strings.TrimSpace(row.cells[i])
	}
	return ""
}
