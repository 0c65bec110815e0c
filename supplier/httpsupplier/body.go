package httpsupplier

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// body adds the configured fields to a payload and encodes it.
type body struct {
	form     bool
	fields   []field
	reserved []reservation
}

// field is one configured value. Objects and arrays are taken apart into a field for each value in them.
type field struct {
	path    string   // in JSON, for sjson
	key     string   // in a form
	text    template // a string
	raw     string   // any other value
	written string
}

// reservation is a place that the payload may not set.
type reservation struct {
	keys     []string
	spelling string // see formSpelling
}

func (r reservation) refuse() error {
	return fmt.Errorf("the payload sets %q, which the supplier's configuration sets", strings.Join(r.keys, "."))
}

// step leads into an object, or into an array.
type step struct {
	key     string
	isIndex bool
}

func (c *compiler) body(encoding Encoding, fields json.RawMessage, carrier string, queryKeys []string) (body, error) {
	b := body{form: encoding == Form}
	if len(fields) > 0 {
		root := gjson.ParseBytes(fields)
		if !jsontext.Value(fields).IsValid() || !root.IsObject() {
			return b, setting.Refuse("fields", "must map names to values")
		}
		if err := c.addFields(&b, nil, root); err != nil {
			return b, setting.At(err, "fields")
		}
	}
	if carrier != "" {
		var steps []step
		for key := range strings.SplitSeq(carrier, ".") {
			_, notIndex := strconv.ParseUint(key, 10, 8)
			steps = append(steps, step{key, notIndex == nil && len(steps) > 0})
		}
		if err := errors.Join(b.reserve(steps), c.addField(&b, steps, gjson.Parse(`"{dispatch_id}"`))); err != nil {
			return b, setting.At(err, "dispatch_id", "field")
		}
	}
	for _, key := range queryKeys {
		if b.form { // many servers read the query and the form as one
			b.reserved = append(b.reserved, reservation{[]string{key}, formSpelling(key)})
		}
	}
	return b, nil
}

// addFields walks in the order of the keys, so that rearranging the configuration changes no request.
func (c *compiler) addFields(b *body, steps []step, value gjson.Result) error {
	members := value.Map()
	// A configured object merges with the payload's, but an array belongs to the configuration alone.
	if len(steps) > 0 && len(members) == 0 && !slices.ContainsFunc(steps, func(s step) bool { return s.isIndex }) {
		if err := b.reserve(steps); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if err := c.addFields(b, append(steps, step{key: key}), members[key]); err != nil {
			return setting.At(err, key)
		}
	}
	var elements []gjson.Result
	if value.IsArray() {
		elements = value.Array()
	}
	for i, element := range elements {
		if err := c.addFields(b, append(steps, step{strconv.Itoa(i), true}), element); err != nil {
			return err
		}
	}
	if len(steps) == 0 || len(members)+len(elements) > 0 {
		return nil
	}
	return c.addField(b, steps, value)
}

func (c *compiler) addField(b *body, steps []step, value gjson.Result) (err error) {
	f := field{key: formKey(steps), raw: value.Raw, written: value.Raw}
	path := make([]string, len(steps))
	for i, s := range steps {
		if path[i] = gjson.Escape(s.key); !s.isIndex {
			path[i] = ":" + path[i] // a key, even if it is a number
		}
	}
	f.path = strings.Join(path, ".")
	if value.Type == gjson.String {
		f.raw, f.written = "", strconv.QuoteToASCII(value.Str)
		f.text, err = c.template(f.key, setting.Template(value.Str), inField)
	}
	b.fields = append(b.fields, f)
	return err
}

func (b *body) reserve(steps []step) error {
	r := reservation{spelling: formSpelling(formKey(steps))}
	for _, s := range steps {
		r.keys = append(r.keys, s.key)
	}
	if slices.Contains(r.keys, "") || slices.ContainsFunc(b.reserved, func(other reservation) bool { return other.overlaps(r.spelling) }) {
		return errors.New("has an empty name, or is also set by another field")
	}
	b.reserved = append(b.reserved, r)
	return nil
}

// check refuses a payload that sets a reserved place or cannot be encoded.
func (b *body) check(payload []byte) error {
	if b.form {
		_, err := b.formOf(payload)
		return err
	}
	for _, r := range b.reserved {
		if sets(gjson.ParseBytes(payload), r.keys) {
			return r.refuse()
		}
	}
	return nil
}

// sets reports whether the value holds something at the keys, or in their way.
// Many decoders ignore letter case, and they disagree about a repeated key.
func sets(value gjson.Result, keys []string) bool {
	if len(keys) == 0 || value.Type != gjson.JSON {
		return true
	}
	if value.IsArray() {
		if _, err := strconv.ParseUint(keys[0], 10, 8); err != nil {
			return true
		}
	}
	seen := false
	for key, member := range value.All() {
		if name := key.String(); strings.EqualFold(name, keys[0]) {
			if seen || name != keys[0] || sets(member, keys[1:]) {
				return true
			}
			seen = true
		}
	}
	return false
}

// encode returns the body. With no fields, a JSON payload is returned as it is.
func (b *body) encode(v *values, payload []byte) (out []byte, err error) {
	if len(payload) == 0 {
		payload = []byte("{}")
	}
	if b.form {
		out, err = b.formOf(payload)
	} else {
		out, err = payload, b.check(payload) // again: the configuration may have changed since the job was accepted
	}
	for i := 0; err == nil && i < len(b.fields); i++ {
		if f := &b.fields[i]; !f.text.omitted(v) {
			out, err = b.add(out, f, v)
		}
	}
	return out, err
}

func (b *body) add(out []byte, f *field, v *values) ([]byte, error) {
	text, err := f.text.fill(v)
	if err != nil {
		return nil, err
	}
	raw := []byte(f.raw)
	switch {
	case b.form && f.raw == "":
		return appendPair(out, f.key, text), nil
	case b.form:
		return appendForm(out, f.key, gjson.Parse(f.raw))
	case f.raw == "":
		raw, err = jsontext.AppendQuote(make([]byte, 0, len(text)+2), text)
	}
	if err == nil {
		out, err = sjson.SetRawBytes(out, f.path, raw)
	}
	if err != nil {
		return nil, fmt.Errorf("the field %q cannot be written as JSON", f.key)
	}
	return out, nil
}
