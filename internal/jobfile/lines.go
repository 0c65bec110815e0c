package jobfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/internal/jobjson"
)

// jsonLines makes a job of each line: a batch item or, given a key field, a payload.
type jsonLines struct {
	text     text
	keyField string
	line     int
}

func (l *jsonLines) next() (Entry, error) {
	for {
		l.line++
		entry := Entry{Line: l.line}
		line, err := l.text.ReadSlice('\n')
		tooLong := false
		for errors.Is(err, bufio.ErrBufferFull) {
			tooLong = true
			_, err = l.text.ReadSlice('\n')
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return entry, err
		}
		if tooLong {
			return entry, entry.refuse(fmt.Sprintf("the line is longer than %d bytes", maxRowBytes))
		}
		if line = bytes.TrimSpace(line); len(line) > 0 {
			entry.Bytes = len(line)
			if err := l.decode(line, &entry); err != nil {
				return entry, entry.refuse(err.Error())
			}
			return entry, nil
		}
		if err != nil {
			return entry, err
		}
	}
}

func (l *jsonLines) decode(line []byte, entry *Entry) error {
	if !utf8.Valid(line) {
		return errors.New("the line is not UTF-8: convert the file with iconv")
	}
	if l.keyField == "" {
		err := jobjson.ReadRequest(bytes.Clone(line), &entry.Request)
		if err != nil && gjson.ValidBytes(line) && !gjson.GetBytes(line, "payload").Exists() {
			return fmt.Errorf("%w; if each line is a payload, name its key with --key-column", err)
		}
		return err
	}
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(line, &fields); err != nil {
		return explainJSON(err)
	}
	entry.Payload = bytes.Clone(line)
	key := fields[l.keyField]
	switch key.Kind() {
	case '"':
		return json.Unmarshal(key, &entry.IdempotencyKey)
	case '0':
		entry.IdempotencyKey = string(key)
		return checkIdentifier(entry.IdempotencyKey)
	default:
		return fmt.Errorf("the line has no string or number in its field %q to serve as its key", l.keyField)
	}
}

// explainJSON words a decoding error for someone who does not know Go's types.
func explainJSON(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the line is not one JSON object (at byte %d: %w)", syntax.ByteOffset+1, syntax.Err)
	}
	return errors.New("the line is not a JSON object")
}
