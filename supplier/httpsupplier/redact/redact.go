// Package redact hides a supplier's `redact` paths in payloads, answers and results.
package redact

import (
	"encoding/json"
	"errors"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// Hidden is the JSON that stands for a hidden value.
const Hidden = `"[redacted]"`

// Redactor hides the paths of one supplier. A nil Redactor hides nothing. No method changes its argument.
type Redactor struct {
	paths   []path
	results map[string][]path // what to hide inside each result
}

// New returns a Redactor, or nil if there are no paths. sources gives the paths that each result is copied from.
func New(paths []string, sources map[string][]string) (*Redactor, error) {
	if len(paths) == 0 {
		return nil, nil // a nil Redactor is usable
	}
	r := &Redactor{results: map[string][]path{}}
	for i, text := range paths {
		parsed, ok := parsePath(text)
		if !ok {
			return nil, setting.At(errors.New("a path to hide has only keys, indexes, # and wildcards, joined by dots"), strconv.Itoa(i))
		}
		r.paths = append(r.paths, parsed)
	}
	for name, texts := range sources {
		var inside []path
		for _, source := range texts {
			inside = append(inside, below(source, r.paths)...)
		}
		r.results[name] = inside
	}
	return r, nil
}

// JSON returns a payload or an answer with the paths hidden. What is not whole JSON is hidden entirely.
func (r *Redactor) JSON(body []byte) json.RawMessage {
	if r == nil {
		return body
	}
	return hideIn(body, r.paths)
}

// Receipt returns the receipt with the paths hidden in its body.
func (r *Redactor) Receipt(receipt *job.Receipt) *job.Receipt {
	if r == nil || receipt == nil {
		return receipt
	}
	return &job.Receipt{Status: receipt.Status, Body: string(r.JSON([]byte(receipt.Body)))}
}

// Values returns a job's result without what was copied from the paths.
// A name that is no longer configured is hidden, because its source is not known.
func (r *Redactor) Values(values job.Values) job.Values {
	if r == nil || values == nil {
		return values
	}
	shown := make(job.Values, len(values))
	for name, value := range values {
		paths, known := r.results[name]
		if !known {
			paths = everything
		}
		shown[name] = hideIn(value, paths)
	}
	return shown
}

func hideIn(body []byte, paths []path) []byte {
	if len(body) == 0 {
		return body
	}
	doc := document.Parse(body)
	if doc == "" {
		return []byte(Hidden)
	}
	return appendHidden(nil, gjson.Parse(string(doc)), paths)
}

func appendHidden(out []byte, value gjson.Result, paths []path) []byte {
	for _, p := range paths {
		if len(p) == 0 {
			return append(out, Hidden...)
		}
	}
	if len(paths) == 0 || value.Type != gjson.JSON {
		return append(out, value.Raw...)
	}
	out, closer := append(out, value.Raw[0]), byte(']')
	if value.IsObject() {
		closer = '}'
	}
	count := 0
	for key, member := range value.All() {
		if count++; count > 1 {
			out = append(out, ',')
		}
		if value.IsObject() {
			out = append(append(out, key.Raw...), ':')
		}
		var rest []path
		for _, p := range paths {
			if covers(p[0], key.String()) {
				rest = append(rest, p[1:])
			}
		}
		out = appendHidden(out, member, rest)
	}
	return append(out, closer)
}
