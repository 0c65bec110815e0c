package jobfile

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/onceward/onceward/dedupe/job"
)

var orders = Options{Supplier: "acme", KeyColumn: "order"}

// read returns "key payload" for each job and the text of each refusal, and the error that ended the file early.
func read(file string, options Options) (rows []string, err error) {
	reader, err := Open(strings.NewReader(file), options)
	for err == nil {
		var entry Entry
		if entry, err = reader.Next(); err == nil {
			rows = append(rows, entry.IdempotencyKey+" "+string(entry.Payload))
		} else if _, ok := errors.AsType[*RowError](err); ok {
			rows, err = append(rows, err.Error()), nil
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return rows, err
}

func TestFilesAsSpreadsheetsSaveThemGiveTheSameJobs(t *testing.T) {
	const clean = "order,sku,note\n007,A1,Zoë\n008,1e3,\"a, b\"\n"
	want := []string{`007 {"order":"007","sku":"A1","note":"Zoë"}`, `008 {"order":"008","sku":"1e3","note":"a, b"}`}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, file := range map[string]string{
		"clean":            clean,
		"byte-order mark":  "\ufeff" + clean,
		"UTF-16":           wide,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"no final newline": strings.TrimSpace(clean),
		"semicolons":       "order;sku;note\n007;A1;Zoë\n008;1e3;a, b\n",
		"tabs":             "order\tsku\tnote\n007\tA1\tZoë\n008\t1e3\ta, b\n",
		"spaces":           "order, sku, note\n007, A1, Zoë\n008, 1e3, \"a, b\"\n",
		"sep line":         "sep=;\r\norder;sku;note\n007;A1;Zoë\n008;1e3;a, b\n",
		"empty rows":       "\n,,\norder,sku,note\n\n007,A1,Zoë\n,,\n008,1e3,\"a, b\"\n , ,\n",
		"title":            "Orders of March,,\nExported by,admin,\n\n" + clean,
		"empty columns":    ",order,sku,note,\n,007,A1,Zoë,\n,008,1e3,\"a, b\",\n",
		"joined files":     "order,sku,note\n007,A1,Zoë\n\ufefforder,sku,note\n008,1e3,\"a, b\"\n",
	} {
		if got, err := read(file, orders); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestAFileThatCannotBeReadNamesTheCause(t *testing.T) {
	for file, want := range map[string]string{
		"":                           `no header with a column "order"`,
		"id,sku\n1,A\n":              "--key-column",
		"Order,Sku\n1,A\n":           `the header has "Order", not "order"`,
		"order,sku,sku\n1,A,B\n":     `names the column "sku" twice`,
		"1,A,x\norder,sku,note\n":    "line 1 looks like data",
		"order,sku\r1,A\r":           "bare carriage return",
		"PK\x03\x04":                 "workbook",
		`[{"order":1}]`:              "jq -c",
		"order,sku\n1,A\n2,\"B\n3,C": "line 3: a quoted cell is not closed",
		"order,sku\n1," + strings.Repeat("x", 2*maxRowBytes): "line 2: the row is longer",
	} {
		if _, err := read(file, orders); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", file, err, want)
		}
	}
}

func TestJoinedFilesWithOtherColumnsAreNeverMisread(t *testing.T) {
	const first, want = "order,sku,n\n1,A,5\n", "line 3 is another header"
	for _, second := range []string{"order,n,sku\n2,5,B\n", "order,sku,n,note\n2,B,5,x\n", "\ufeffSKU,Order,N\nB,2,5\n", "order,sku\n2,B\n"} {
		if rows, err := read(first+second, orders); err == nil || !strings.Contains(err.Error(), want) || len(rows) > 1 {
			t.Errorf("%q: %q, %v", second, rows, err)
		}
	}
	if rows, err := read(first+"order;sku;n;note\n2;B;5;x\n", orders); err != nil || len(rows) != 3 || !strings.HasPrefix(rows[0], "1 {") {
		t.Errorf("another separator: %q, %v", rows, err)
	}
	if rows, err := read("order,unit,n,note\n1,sku,5,note\n2,order,5,note\n", orders); err != nil || len(rows) != 2 {
		t.Errorf("cells that happen to name columns: %q, %v", rows, err)
	}
}

func TestABadRowIsRefusedByItsLineAndTheNextIsRead(t *testing.T) {
	check := func(file, want string, options Options) {
		t.Helper()
		got, err := read(file, options)
		if err != nil || len(got) != 3 || !strings.HasPrefix(got[1], "line 4: ") || !strings.Contains(got[1], want) || !strings.HasPrefix(got[2], "z {") {
			t.Errorf("want %q, got %.200q, %v", want, got, err)
		}
	}
	typed := orders
	typed.Types = map[string]Type{"n": Number}
	for row, want := range map[string]string{
		";A;1":         "the key is empty",
		"a;B;2":        "line 3 has the same key",
		"b ;B;2":       "spaces around it",
		"1.23E+11;A;1": "rounded number",
		"Total;;3":     "looks like a total",
		"a note;;":     "looks like a note",
		"b;B":          "2 of the header's 3 cells",
		"b;B;1;extra":  "cell 4 has no column name",
		"b;Zo\xeb;1":   "not UTF-8",
		`b;5" nail;1`:  "must be in quotes",
		"b;B;1,5":      "not a plain number",
		"b;B;007":      "not a plain number",
		"b;B;1.234":    "ambiguous",
		"b;" + strings.Repeat("x", job.MaxPayloadBytes) + ";1": "larger than",
	} {
		check("Title\norder;sku;n\na;A;1\n"+row+"\nz;Z;1\n", want, typed)
	}
	item := func(key string) string { return fmt.Sprintf(`{"idempotency_key":%q,"payload":{}}`, key) }
	for line, want := range map[string]string{
		item("a"):                               "line 3 has the same key",
		`{"idempotency_key":"b"`:                "ends too early",
		`{"idempotency_key":"b","sku":1}`:       `unknown field "sku"; if each line is a payload`,
		`{"idempotency_key":"b","payload":[1]}`: "must be a JSON object",
		`{"idempotency_key":7,"payload":{}}`:    "idempotency_key must be a string",
		`{"payload":{},"params":{"p":null}}`:    "with no null",
		strings.Repeat("x", 2*maxRowBytes):      "longer than",
	} {
		check("\n\r\n"+item("a")+"\r\n"+line+"\n"+item("z"), want, Options{Supplier: "acme"})
	}
}

func TestOnlyTypedColumnsLeaveText(t *testing.T) {
	got, err := read("idempotency_key,zip,n,gift,tags\na,01234,12345678901234567890.10,TRUE,\"[1,2]\"\nb,,,,[]\n",
		Options{Supplier: "acme", Types: map[string]Type{"n": Number, "gift": Boolean, "tags": JSON}})
	want := []string{`a {"zip":"01234","n":12345678901234567890.10,"gift":true,"tags":[1,2]}`, `b {"zip":"","tags":[]}`}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%q, %v", got, err)
	}
}

func TestPayloadLinesKeepEveryDigit(t *testing.T) {
	const line = `{"order":12345678901234567890,"price":1.10}`
	if got, err := read(line, orders); err != nil || !slices.Equal(got, []string{"12345678901234567890 " + line}) {
		t.Errorf("%q, %v", got, err)
	}
}

func TestAnyCellArrivesUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// encoding/csv reads a CRLF inside a cell as LF, so a file gives the same jobs under either line ending.
		cell := rapid.String().Filter(func(s string) bool { return !strings.Contains(s, "\r\n") }).Draw(t, "cell")
		var file strings.Builder
		writer := csv.NewWriter(&file)
		writer.Comma = rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator")
		_ = writer.WriteAll([][]string{{"order", "note", "sku"}, {"a", cell, "A"}})
		rows, err := read(file.String(), orders)
		var got map[string]string
		if err != nil || len(rows) != 1 || json.Unmarshal([]byte(rows[0][2:]), &got) != nil ||
			!maps.Equal(got, map[string]string{"order": "a", "note": cell, "sku": "A"}) {
			t.Fatalf("%q, %v", rows, err)
		}
	})
}
