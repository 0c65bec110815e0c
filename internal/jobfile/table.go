package jobfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// table reads a CSV file as spreadsheets save them, a row at a time.
type table struct {
	header header
	wanted string // the column that every header has, as the first one spells it
	width  int    // up to the last named column
	limit  io.LimitedReader
	csv    *csv.Reader
}

// row is one row that is not empty. It has a cell for each named column, and is valid until the next is read.
type row struct {
	line  int
	cells []string
}

// openTable reads a file up to its header: the row that names the wanted column, however it is typed.
func openTable(text text, wanted string) (*table, error) {
	header, err := findHeader(text.head, wanted)
	if err != nil {
		return nil, err
	}
	if _, err := text.Discard(header.offset); err != nil {
		return nil, err
	}
	table := &table{header: header, limit: io.LimitedReader{R: text, N: maxRowBytes}}
	table.wanted = header.cells[table.column(wanted)]
	for i, name := range header.cells {
		if name != "" {
			table.width = i + 1
		}
	}
	table.csv = csv.NewReader(&table.limit)
	table.csv.Comma, table.csv.FieldsPerRecord, table.csv.ReuseRecord = header.separator, -1, true
	table.csv.TrimLeadingSpace = header.padded
	cells, err := table.csv.Read()
	if err != nil || !slices.Equal(trimmed(cells), header.cells) {
		return nil, fmt.Errorf("line %d: the header must end within the file's first %d bytes", header.line, headBytes)
	}
	return table, nil
}

// column returns the index of the column with this name, however it is typed, or -1.
func (t *table) column(name string) int { return indexLoosely(t.header.cells, name) }

// next returns the next row, or io.EOF. It may be called again after a *RowError, and after no other error.
func (t *table) next() (row, error) {
	for {
		t.limit.N = maxRowBytes
		cells, err := t.csv.Read()
		if err != nil {
			return row{}, t.failure(err)
		}
		line, _ := t.csv.FieldPos(0)
		line += t.header.line - 1
		if t.limit.N == 0 {
			return row{}, fmt.Errorf("line %d: the row is longer than %d bytes", line, maxRowBytes)
		}
		// Files that were joined have a header each.
		if filled(cells) == 0 || len(cells) >= t.width && slices.EqualFunc(cells[:t.width], t.header.cells[:t.width], spells) && filled(cells[t.width:]) == 0 {
			continue
		}
		if slices.ContainsFunc(cells, func(cell string) bool { return spells(cell, t.wanted) }) && t.header.resembles(cells) {
			return row{}, fmt.Errorf("line %d is another header, with other columns or another order, so the rest of the file was not read: split the file there", line)
		}
		if cause := t.fault(cells); cause != "" {
			return row{}, &RowError{Line: line, Cause: cause}
		}
		return row{line, cells}, nil
	}
}

func (t *table) failure(err error) error {
	malformed, ok := errors.AsType[*csv.ParseError](err)
	if !ok {
		return err
	}
	line := malformed.StartLine + t.header.line - 1
	if errors.Is(err, csv.ErrBareQuote) && t.limit.N > 0 {
		return &RowError{Line: line, Cause: `a cell that holds a " must be in quotes, with that " doubled and no space before the opening one`}
	}
	// Nothing tells where this row ends, so the rest of the file cannot be trusted.
	return fmt.Errorf("line %d: a quoted cell is not closed properly within %d bytes, so the rest of the file was not read", line, maxRowBytes)
}

func (t *table) fault(cells []string) string {
	if len(cells) < t.width {
		return fmt.Sprintf("the row has %d of the header's %d cells", len(cells), t.width)
	}
	for i, cell := range cells {
		if (i >= t.width || t.header.cells[i] == "") && strings.TrimSpace(cell) != "" {
			return fmt.Sprintf("cell %d has no column name in the header; a cell that holds a %q must be in quotes", i+1, t.header.separator)
		}
		if !utf8.ValidString(cell) {
			return "the row is not UTF-8: " + saveAsUTF8
		}
	}
	return ""
}

var mangled = regexp.MustCompile(`^(-?\d([.,]\d+)?[Ee]\+\d+|#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|#+))$`)

// checkIdentifier refuses a cell in which a spreadsheet has replaced an identifier, as 1.23E+11 does 123456789012.
func checkIdentifier(cell string) error {
	if strings.ContainsAny(cell, "+#") && mangled.MatchString(cell) {
		return fmt.Errorf("%q is a spreadsheet's rounded number or error, not the real value: format the column as text and fill it in again", cell)
	}
	return nil
}
