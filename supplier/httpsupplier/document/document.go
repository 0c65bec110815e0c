// Package document reads the JSON that suppliers and event sources send, by gjson paths.
package document

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/dedupe/job"
)

// Document is valid JSON, or empty. gjson would find values in half an answer, so nothing else is searched.
type Document string

// Parse returns the body as a Document, which is empty unless the body is JSON.
func Parse(body []byte) Document {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if !jsontext.Value(body).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) {
		return ""
	}
	return Document(body)
}

// Get returns the value at a path. The empty path finds nothing.
func (d Document) Get(path string) gjson.Result {
	if path == "" {
		return gjson.Result{}
	}
	return gjson.Get(string(d), path)
}

// Text is a string's content, or any other value as it was written, so numbers keep every digit. Null is empty.
func Text(value gjson.Result) string {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return value.Str
	}
	return value.Raw
}

// Word returns the value at a path if it is a short, printable scalar, and otherwise nothing.
func (d Document) Word(path string) string {
	value := d.Get(path)
	if text := Text(value); value.Type != gjson.JSON && IsWord(text) {
		return strings.Clone(text)
	}
	return ""
}

// IsWord reports whether text can be stored, indexed and shown as an identifier.
func IsWord(text string) bool {
	return text != "" && len(text) <= job.MaxKeyBytes && utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl)
}

// Blank reports whether the path holds one of the values that APIs use for "no ID".
func (d Document) Blank(path string) bool { return blank(Text(d.Get(path))) }

func blank(text string) bool {
	switch strings.TrimSpace(text) {
	case "", "0", "0.0", "-1", "false", "null", "[]", "{}":
		return true
	}
	return false
}

// ID returns the identifier at a path, or nothing if what stands there cannot name an order.
func (d Document) ID(path string) string {
	if id := d.Word(path); id != "true" && !blank(id) {
		return id
	}
	return ""
}

// Reader turns a document about one order into evidence.
type Reader struct {
	Status string               // the path of the supplier's status word
	Phases map[string]job.Phase // by status word
	Result map[string]string    // paths, by name
}

// Read fills in the status, phase and result.
func (r *Reader) Read(d Document, into *job.Evidence) {
	into.Status = d.Word(r.Status)
	into.Phase = r.Phases[into.Status]
	for name, path := range r.Result {
		value := d.Get(path)
		if value.Type == gjson.Null {
			continue
		}
		// Formatting replaces broken Unicode, which a strict encoder would refuse when the job is stored or shown.
		if raw, err := jsontext.AppendFormat(nil, value.Raw, jsontext.AllowInvalidUTF8(true)); err == nil {
			if into.Result == nil {
				into.Result = job.Values{}
			}
			into.Result[name] = raw
		}
	}
}
