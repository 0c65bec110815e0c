// Package jobfile reads jobs from CSV and JSON Lines files of any length, and writes and reads operators' worksheets.
package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"regexp"

	"github.com/onceward/onceward/dedupe/job"
)

// DefaultKeyColumn holds the keys unless the user names another column. It alone is left out of the payload.
const DefaultKeyColumn = "idempotency_key"

// Options are what the user said about a file. A batch item's own supplier, operation and priority come first.
type Options struct {
	Supplier  string
	Operation string
	Priority  job.Priority
	KeyColumn string
	Types     map[string]Type // by column, for CSV
}

// Entry is a job and the line on which it starts.
type Entry struct {
	Line  int
	Bytes int // about how much memory it holds
	job.Request
}

func (e *Entry) refuse(cause string) error {
	return &RowError{Line: e.Line, Key: e.IdempotencyKey, Cause: cause}
}

// Reader yields a file's jobs in order.
type Reader struct {
	options Options
	next    func() (Entry, error)
	// firstLine finds repeated keys by a 64-bit hash, in under 30 bytes a row. A collision, once in 30 million runs
	// of a million rows, refuses a row that the next run takes: each run has its own seed.
	firstLine map[[2]uint32]uint32
	seed      maphash.Seed
}

var (
	startsAsObject = regexp.MustCompile(`^\s*\{`)
	startsAsJSON   = regexp.MustCompile(`^\s*(\[\s*[{\]]|\{\s*\n)`)
)

// Open tells the format from the content, and reads up to the first job.
func Open(file io.Reader, options Options) (*Reader, error) {
	text, err := openText(file)
	if err != nil {
		return nil, err
	}
	reader := &Reader{options: options, firstLine: map[[2]uint32]uint32{}, seed: maphash.MakeSeed()}
	isLines := startsAsObject.Match(text.head)
	switch {
	case startsAsJSON.Match(text.head):
		return nil, errors.New("the file is a JSON array or indented JSON, not one object a line: convert it with jq -c")
	case options.Supplier == "" && (!isLines || options.KeyColumn != ""):
		return nil, errors.New("the file does not say where its jobs go: add --supplier")
	case isLines && len(options.Types) > 0:
		return nil, errors.New("--type is for CSV columns, and this file is JSON Lines")
	case isLines:
		reader.next = (&jsonLines{text: text, keyField: options.KeyColumn}).next
	default:
		rows, err := openCSV(text, cmp.Or(options.KeyColumn, DefaultKeyColumn), options.Types)
		if err != nil {
			return nil, err
		}
		reader.next = rows.next
	}
	return reader, nil
}

// Next returns the next job, or io.EOF. It may be called again after a *RowError, and after no other error.
func (r *Reader) Next() (Entry, error) {
	entry, err := r.next()
	if err != nil {
		return entry, err
	}
	entry.Supplier = cmp.Or(entry.Supplier, r.options.Supplier)
	entry.Operation = cmp.Or(entry.Operation, r.options.Operation)
	entry.Priority = cmp.Or(entry.Priority, r.options.Priority)
	switch {
	case entry.IdempotencyKey == "":
		return entry, entry.refuse("the key is empty: every row needs its own")
	case entry.Supplier == "":
		return entry, entry.refuse("the job names no supplier: add one, or pass --supplier")
	case len(entry.Payload) == 0 || entry.Payload[0] != '{':
		return entry, entry.refuse("the payload must be a JSON object")
	case len(entry.Payload) > job.MaxPayloadBytes:
		return entry, entry.refuse(fmt.Sprintf("the payload is larger than %d bytes", job.MaxPayloadBytes))
	}
	// The API would take an equal row for a harmless repeat, though it may be a second purchase.
	sum := maphash.String(r.seed, entry.IdempotencyKey)
	hash := [2]uint32{uint32(sum >> 32), uint32(sum)}
	if first, repeated := r.firstLine[hash]; repeated {
		return entry, entry.refuse(fmt.Sprintf("line %d has the same key: remove this row if it is a copy, or give it its own key", first))
	}
	r.firstLine[hash] = uint32(entry.Line)
	return entry, nil
}
