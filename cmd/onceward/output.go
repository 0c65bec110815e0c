package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// harmless writes the characters that steer a terminal or reorder a line as \u escapes. JSON keeps its meaning.
func harmless(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// printer is a client command's standard output. All that it prints is harmless, and it keeps its first error for close.
type printer struct {
	json  bool
	out   *bufio.Writer
	table *tabwriter.Writer
	items int // in the open list
	err   error
}

// print runs a command's body with a printer, and reports the first error of either.
func (f *clientFlags) print(body func(*printer) error) error {
	p := &printer{json: f.JSON, out: bufio.NewWriter(os.Stdout)}
	p.table = tabwriter.NewWriter(p.out, 0, 0, 2, ' ', 0)
	err := body(p)
	p.flush()
	return cmp.Or(err, p.err)
}

func (p *printer) flush() { p.err = cmp.Or(p.err, p.table.Flush(), p.out.Flush()) }

// row prints a line of text. Its cells line up with those of the lines around it.
func (p *printer) row(cells ...string) {
	if p.json {
		return
	}
	for i, cell := range cells {
		cells[i] = harmless(cell)
	}
	fmt.Fprintln(p.table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (p *printer) line(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

func (p *printer) encode(value any) string {
	text, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	p.err = cmp.Or(p.err, err)
	return harmless(string(text))
}

// object prints the command's whole result under --json.
func (p *printer) object(value any) {
	if p.json {
		fmt.Fprintln(p.out, p.encode(value))
	}
}

// openList, item and closeList print under --json a result whose list may not fit in memory: {"name": [items], totals}.
func (p *printer) openList(name string) {
	if p.json {
		fmt.Fprintf(p.out, `{%q:[`, name)
	}
}

func (p *printer) item(value any) {
	if !p.json {
		return
	}
	if p.items++; p.items > 1 {
		fmt.Fprint(p.out, ",")
	}
	fmt.Fprint(p.out, "\n", p.encode(value))
}

func (p *printer) closeList(totals any) {
	if p.json {
		fmt.Fprintln(p.out, "],"+strings.TrimPrefix(p.encode(totals), "{"))
	}
}
