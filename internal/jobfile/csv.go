package jobfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Type says what JSON a column's cells become.
type Type string

// The types. A column is Text unless the user says otherwise.
const (
	Text    Type = "text"
	Number  Type = "number"
	Boolean Type = "boolean"
	JSON    Type = "json"
)

// csvJobs makes a job of each row of a table.
type csvJobs struct {
	table  *table
	key    int
	fields []field
}

// field is a column that goes into the payload.
type field struct {
	column int
	name   []byte // as a JSON string
	kind   Type
}

func openCSV(text text, keyColumn string, types map[string]Type) (*csvJobs, error) {
	table, err := openTable(text, keyColumn)
	if _, ok := errors.AsType[*noColumnError](err); ok {
		return nil, fmt.Errorf("%w. Every row needs its own key, such as an order number: name its column with --key-column", err)
	}
	if err != nil {
		return nil, err
	}
	names := table.header.cells
	jobs := &csvJobs{table: table, key: table.column(keyColumn)}
	if spelt := names[jobs.key]; spelt != keyColumn {
		// The other names have probably been retyped too, and only the user knows which the supplier wants.
		return nil, fmt.Errorf("line %d: the header has %q, not %q. Column names become payload fields exactly as they are spelt: "+
			"correct the header, or pass --key-column %q to send them as they are", table.header.line, spelt, keyColumn, spelt)
	}
	for name, kind := range types {
		if !slices.Contains([]Type{Text, Number, Boolean, JSON}, kind) {
			return nil, fmt.Errorf("--type %s=%s: the types are text, number, boolean and json", name, kind)
		}
		if name == "" || !slices.Contains(names, name) {
			return nil, fmt.Errorf("--type: %w", &noColumnError{wanted: name, found: names})
		}
	}
	for i, name := range names {
		if name != "" && (i != jobs.key || !strings.EqualFold(name, DefaultKeyColumn)) {
			quoted, _ := jsontext.AppendQuote(nil, name) // the table has checked that it is UTF-8
			jobs.fields = append(jobs.fields, field{i, quoted, types[name]})
		}
	}
	return jobs, nil
}

func (c *csvJobs) next() (Entry, error) {
	row, err := c.table.next()
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{Line: row.line, Bytes: len(row.cells[c.key])}
	entry.IdempotencyKey = strings.Clone(row.cells[c.key])
	if err := c.checkKey(row); err != nil {
		return entry, entry.refuse(err.Error())
	}
	payload := []byte{'{'}
	for _, field := range c.fields {
		cell := row.cells[field.column]
		if field.kind != "" && field.kind != Text {
			if cell = strings.TrimSpace(cell); cell == "" {
				continue
			}
		}
		if len(payload) > 1 {
			payload = append(payload, ',')
		}
		if payload, err = c.appendValue(append(append(payload, field.name...), ':'), field.kind, cell); err != nil {
			return entry, entry.refuse(fmt.Sprintf("column %s: %.40q %v", field.name, cell, err))
		}
	}
	entry.Payload = append(payload, '}')
	entry.Bytes += len(entry.Payload)
	return entry, nil
}

var totalLabel = regexp.MustCompile(`^(?i)((grand |sub-?)?totals?|sum):?$`)

func (c *csvJobs) checkKey(row row) error {
	key := row.cells[c.key]
	switch {
	case key != strings.TrimSpace(key):
		return errors.New("the key has spaces around it, which would make it another key than the same one without: remove them")
	case key != "" && filled(row.cells) == 1 && filled(c.table.header.cells) > 1:
		return errors.New("the row has nothing but a key, so it looks like a note, not a job")
	case totalLabel.MatchString(key):
		return errors.New("the row looks like a total, not a job")
	}
	return checkIdentifier(key)
}

var (
	plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
	// Spreadsheets separate cells by semicolons where the comma is the decimal mark, and there 1.234 is over a thousand.
	maybeThousands = regexp.MustCompile(`^-?[1-9]\d{0,2}\.\d{3}$`)
)

func (c *csvJobs) appendValue(payload []byte, kind Type, cell string) ([]byte, error) {
	switch kind {
	case Number:
		if !plainNumber.MatchString(cell) {
			return nil, errors.New("is not a plain number: write it like 1234.5, with no comma, grouping, leading zero, unit or exponent")
		}
		if c.table.header.separator == ';' && maybeThousands.MatchString(cell) {
			return nil, errors.New("is ambiguous in a file with semicolons: remove the point if it groups thousands, or add a final 0 if it is a decimal point")
		}
	case Boolean:
		if cell = strings.ToLower(cell); cell != "true" && cell != "false" {
			return nil, errors.New("is neither true nor false")
		}
	case JSON:
		if !jsontext.Value(cell).IsValid() {
			return nil, errors.New("is not valid JSON")
		}
	default:
		return jsontext.AppendQuote(payload, cell)
	}
	return append(payload, cell...), nil
}
