// Package jobjson reads the JSON of submissions, by the same rules for the API, the outbox and files.
// Every error is a *job.Error that quotes no value.
package jobjson

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/dedupe/job"
)

// syntaxOnly leaves repeated names and bad UTF-8 to the checks of each job, so that they refuse only that job.
var syntaxOnly = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// parser reads requests in one pass. Their payloads are slices of the body.
type parser struct {
	jsontext.Decoder
	source bytes.Buffer
	body   []byte
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// parse runs read over a body that must hold one JSON value.
func parse(body []byte, read func(*parser) error) error {
	p := parsers.Get().(*parser)
	defer func() {
		p.reset(nil)
		parsers.Put(p)
	}()
	p.reset(body)
	if err := read(p); err != nil {
		return bodyError(err)
	}
	if len(bytes.TrimLeft(body[p.InputOffset():], " \t\r\n")) > 0 {
		return job.Invalid.Errorf("more follows the JSON value, at byte %d", p.InputOffset())
	}
	return nil
}

func (p *parser) reset(body []byte) {
	p.body, p.source = body, *bytes.NewBuffer(body)
	p.Reset(&p.source, syntaxOnly)
}

// value returns the next value as a slice of the body.
func (p *parser) value() ([]byte, error) {
	value, err := p.ReadValue()
	end := int(p.InputOffset())
	return p.body[end-len(value) : end : end], err
}

// each calls read for the members of the object, or the elements of the array, that comes next.
func (p *parser) each(closer jsontext.Kind, read func() error) error {
	_, err := p.ReadToken()
	for err == nil && p.PeekKind() != closer {
		err = read()
	}
	if err == nil {
		_, err = p.ReadToken()
	}
	return err
}

// request reads one job. A refusal is about that job alone; after an error nothing more can be read.
func (p *parser) request(r *job.Request) (refusal *job.Error, err error) {
	if p.PeekKind() != '{' {
		return job.Invalid.Errorf("a job must be a JSON object"), p.SkipValue()
	}
	var seen fieldSet
	err = p.each('}', func() error {
		name, err := p.value()
		if err != nil {
			return err
		}
		value, err := p.value()
		if err == nil && refusal == nil {
			refusal = seen.set(r, name, value)
		}
		return err
	})
	return refusal, err
}

// ReadRequest reads one job. Its payload is a slice of the body, which the producer checks.
func ReadRequest(body []byte, r *job.Request) error {
	return parse(body, func(p *parser) error {
		refusal, err := p.request(r)
		if err == nil && refusal != nil {
			return refusal
		}
		return err
	})
}

// Batch is a decoded batch call: the requests that could be read, and a place for every item's result.
type Batch struct {
	Requests []job.Request
	Results  []job.Result // zero where the next of the requests belongs
}

var errNotBatch = job.Invalid.Errorf(`the body must be {"jobs": [...]}, with no other field`)

// ReadBatch reads the body of a batch call. A bad job refuses only itself.
func ReadBatch(body []byte) (b Batch, err error) {
	expected := min(len(body)/64, job.MaxBatch)
	err = parse(body, func(p *parser) error {
		if p.PeekKind() != '{' {
			return cmp.Or(p.SkipValue(), error(errNotBatch))
		}
		return p.each('}', func() error {
			if name, err := p.ReadToken(); err != nil || name.String() != "jobs" || b.Results != nil || p.PeekKind() != '[' {
				return cmp.Or(err, error(errNotBatch))
			}
			b.Requests, b.Results = make([]job.Request, 0, expected), make([]job.Result, 0, expected)
			return p.each(']', func() error { return b.read(p) })
		})
	})
	if err == nil && b.Results == nil {
		err = errNotBatch
	}
	return b, err
}

func (b *Batch) read(p *parser) error {
	if len(b.Results) == job.MaxBatch {
		return job.TooLarge.Errorf("a batch holds at most %d jobs", job.MaxBatch)
	}
	last, result := len(b.Requests), job.Result{}
	b.Requests = append(b.Requests, job.Request{})
	refusal, err := p.request(&b.Requests[last])
	if refusal != nil {
		b.Requests, result = b.Requests[:last], refusal.Result()
	}
	b.Results = append(b.Results, result)
	return err
}

// ReadStrict reads the body of a call that is not a submit. No body is an empty object.
func ReadStrict[T any](body []byte, value *T) error {
	if len(body) == 0 {
		return nil
	}
	if err := json.Unmarshal(body, value, json.RejectUnknownMembers(true)); err != nil {
		return bodyError(err)
	}
	return nil
}

// bodyError names the place and the cause. The decoder's own text could quote a value.
func bodyError(err error) *job.Error {
	if refusal, ok := errors.AsType[*job.Error](err); ok {
		return refusal
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return job.Invalid.Errorf("the JSON is empty, or ends too early")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return job.Invalid.Errorf("the body repeats a field at byte %d", syntax.ByteOffset)
		}
		return job.Invalid.Errorf("this is not valid JSON in UTF-8, or nests too deeply, at byte %d", syntax.ByteOffset)
	}
	if meaning, ok := errors.AsType[*json.SemanticError](err); ok && meaning.JSONPointer != "" {
		if errors.Is(err, json.ErrUnknownName) {
			return unknownField(meaning.JSONPointer.LastToken())
		}
		return job.Invalid.Errorf("%.64s has the wrong type or form; see /openapi.json", meaning.JSONPointer[1:])
	}
	return job.Invalid.Errorf("the body must be a JSON object")
}

func unknownField(name string) *job.Error { return job.Invalid.Errorf("unknown field %.64q", name) }
