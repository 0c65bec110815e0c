package jobjson

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/dedupe/job"
)

// field reads one member of a job.Request, and reports whether its value is what it must be.
type field struct {
	name, mustBe string
	read         func(r *job.Request, value []byte) bool
}

const (
	aString = "a string in UTF-8"
	aTime   = "an RFC 3339 time, such as 2030-01-31T09:00:00Z"
	labels  = "an object of at most 32 strings, with no null and no name repeated"
)

// fields lists the common ones first. The producer checks what the values mean, and all of the payload.
var fields = [...]field{
	{"supplier", aString, func(r *job.Request, v []byte) bool { return readString(&r.Supplier, v) }},
	{"payload", "", func(r *job.Request, v []byte) bool { r.Payload = v; return true }},
	{"idempotency_key", aString, func(r *job.Request, v []byte) bool { return readString(&r.IdempotencyKey, v) }},
	{"priority", aString, func(r *job.Request, v []byte) bool { return readString(&r.Priority, v) }},
	{"operation", aString, func(r *job.Request, v []byte) bool { return readString(&r.Operation, v) }},
	{"business_key", aString, func(r *job.Request, v []byte) bool { return readString(&r.BusinessKey, v) }},
	{"traceparent", aString, func(r *job.Request, v []byte) bool { return readString(&r.Traceparent, v) }},
	{"params", labels, func(r *job.Request, v []byte) bool { return readLabels(&r.Params, v) }},
	{"metadata", labels, func(r *job.Request, v []byte) bool { return readLabels(&r.Metadata, v) }},
	{"revision", "a whole number from 1", func(r *job.Request, v []byte) bool { return json.Unmarshal(v, &r.Revision) == nil && r.Revision > 0 }},
	{"requires_approval", "true or false", func(r *job.Request, v []byte) bool { return json.Unmarshal(v, &r.RequiresApproval) == nil }},
	{"run_at", aTime, func(r *job.Request, v []byte) bool { return json.Unmarshal(v, &r.RunAt) == nil }},
	{"expires_at", aTime, func(r *job.Request, v []byte) bool { return json.Unmarshal(v, &r.ExpiresAt) == nil }},
}

// fieldSet holds which fields a request has had.
type fieldSet [len(fields)]bool

// set gives a request one member, whose name and value are well-formed JSON. A null is as good as leaving it out.
func (seen *fieldSet) set(r *job.Request, quotedName, value []byte) *job.Error {
	name, _ := jsontext.AppendUnquote(make([]byte, 0, 32), quotedName) // a name that is not UTF-8 matches no field
	for i := range fields {
		switch f := &fields[i]; {
		case f.name != string(name):
			continue
		case seen[i]:
			return job.Invalid.Errorf("the field %s is repeated", f.name)
		case string(value) != "null" && !f.read(r, value):
			return job.Invalid.Errorf("%s must be %s", f.name, f.mustBe)
		}
		seen[i] = true
		return nil
	}
	return unknownField(string(name))
}

func readString[Text ~string](into *Text, value []byte) bool {
	text, err := jsontext.AppendUnquote(make([]byte, 0, 64), value)
	*into = Text(text)
	return err == nil
}

// readLabels stops at the limit, and refuses a null, which a plain map would take for an empty string.
func readLabels(into *map[string]string, value []byte) bool {
	read := map[string]string{}
	*into = read
	return value[0] == '{' && parse(value, func(p *parser) error {
		return p.each('}', func() error {
			var pair [2]string
			for i := range pair {
				if raw, err := p.value(); err != nil || !readString(&pair[i], raw) {
					return job.Invalid
				}
			}
			if _, repeated := read[pair[0]]; repeated || len(read) == job.MaxLabels {
				return job.Invalid
			}
			read[pair[0]] = pair[1]
			return nil
		})
	}) == nil
}
