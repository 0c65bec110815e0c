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
	fmt.Fprintln(p.table, strings.Join(cells, "\t"))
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

// jsonList prints under --json a result whose list may not fit in memory: {"name": [items], totals}.
// Until its first item or its end it prints nothing, so that a failure need not look like an empty list.
type jsonList struct {
	out   *printer
	name  string
	items int
}

func (l *jsonList) add(item any) {
	if l.items++; !l.out.json {
		return
	}
	before := ","
	if l.items == 1 {
		before = fmt.Sprintf(`{%q:[`, l.name)
	}
	fmt.Fprint(l.out.out, before, "\n", l.out.encode(item))
}

func (l *jsonList) end(totals any) {
	if !l.out.json {
		return
	}
	if l.items == 0 {
		fmt.Fprintf(l.out.out, `{%q:[`, l.name)
	}
	fmt.Fprintln(l.out.out, "],"+strings.TrimPrefix(l.out.encode(totals), "{"))
}
