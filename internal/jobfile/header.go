package jobfile

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxTitleLines = 50

// header is the row that names the columns.
type header struct {
	line      int
	offset    int // of its first byte
	separator rune
	padded    bool // a space follows every separator, so it is no part of a cell
	cells     []string
}

// separatorLine is how a file tells Excel its separator.
var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([^"\r\n])"?\r?\n`)

// findHeader takes the fullest of the first rows that has the wanted column, under any of the usual separators.
// A second header never replaces the first, whose rows would then be skipped as a title.
func findHeader(head []byte, wanted string) (header, error) {
	separators, first := ",;\t|", 0
	if match := separatorLine.FindSubmatch(head); match != nil {
		separators, first = string(match[1]), 1
	}
	var best, fullest header
	var rows []header
	for line, offset := 1, 0; line <= maxTitleLines && offset < len(head); line++ {
		for _, separator := range separators {
			reader := csv.NewReader(bytes.NewReader(head[offset:]))
			reader.Comma = separator
			cells, err := reader.Read()
			if err != nil || line == first {
				continue
			}
			if start, _ := reader.FieldPos(0); start > 1 {
				continue // an empty line: the reader went on to the next
			}
			bare := func(cell string) bool { return !strings.HasPrefix(cell, " ") }
			padded := separator != '\t' && len(cells) > 1 && !slices.ContainsFunc(cells[1:], bare)
			row := header{line, offset, separator, padded, trimmed(cells)}
			rows = append(rows, row)
			if filled(row.cells) > filled(fullest.cells) {
				fullest = row
			}
			if indexLoosely(row.cells, wanted) >= 0 && filled(row.cells) > filled(best.cells) && !best.resembles(row.cells) {
				best = row
			}
		}
		passed, _, _ := bytes.Cut(head[offset:], []byte("\n"))
		offset += len(passed) + 1
	}
	if best.cells == nil {
		return best, &noColumnError{wanted: wanted, found: fullest.cells}
	}
	for _, row := range rows {
		// What stands above the header is skipped, so it must not be a job: a sort can move the header down.
		if row.line < best.line && row.separator == best.separator && len(row.cells) >= len(best.cells) && filled(row.cells) > max(filled(best.cells)/2, min(filled(best.cells)-1, 2)) {
			return best, fmt.Errorf("line %d looks like data, but stands above the header on line %d: move it down or remove it", row.line, best.line)
		}
	}
	return best, best.check()
}

// resembles reports whether the cells name most of the header's columns, in any order.
func (h header) resembles(cells []string) bool {
	shared := 0
	for _, name := range h.cells {
		if name != "" && slices.ContainsFunc(cells, func(cell string) bool { return spells(cell, name) }) {
			shared++
		}
	}
	return shared > max(1, filled(h.cells)/2)
}

// spells reports whether a cell is a column's name. Files that were joined keep their byte-order marks.
func spells(cell, column string) bool {
	return strings.EqualFold(strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")), column)
}

func (h header) check() error {
	seen := map[string]bool{}
	for _, name := range h.cells {
		if !utf8.ValidString(name) {
			return fmt.Errorf("line %d: the header is not UTF-8: %s", h.line, saveAsUTF8)
		}
		if name != "" && seen[strings.ToLower(name)] {
			return fmt.Errorf("line %d: the header names the column %q twice", h.line, name)
		}
		seen[strings.ToLower(name)] = true
	}
	return nil
}

// noColumnError says that no row near the top of a file names the wanted column.
type noColumnError struct {
	wanted string
	found  []string // the row that is likeliest to be the header
}

func (e *noColumnError) Error() string {
	if filled(e.found) == 0 {
		return fmt.Sprintf("the file has no header with a column %q", e.wanted)
	}
	return fmt.Sprintf("no column is named %q; the header seems to be %.40q", e.wanted, e.found[:min(len(e.found), 20)])
}

func trimmed(cells []string) []string {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells
}

// filled counts the cells that hold more than white space.
func filled(cells []string) (count int) {
	for _, cell := range cells {
		if strings.TrimSpace(cell) != "" {
			count++
		}
	}
	return count
}

var wordBreaks = strings.NewReplacer(" ", "", "_", "", "-", "")

// indexLoosely finds a name as it is spelt, or else as a person may type it: "Supplier ID" for supplier_id.
func indexLoosely(columns []string, wanted string) int {
	if i := slices.Index(columns, wanted); i >= 0 {
		return i
	}
	return slices.IndexFunc(columns, func(name string) bool { return strings.EqualFold(wordBreaks.Replace(name), wordBreaks.Replace(wanted)) })
}
