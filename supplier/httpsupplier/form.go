package httpsupplier

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/supplier/httpsupplier/document"
)

// maxFormBytes bounds an encoded form, which repeats each key for every value below it.
const maxFormBytes = 4 << 20

// maxFormKeyBytes bounds the work of building keys that lead to no value.
const maxFormKeyBytes = 1024

var errFormTooLarge = errors.New("as a form, the payload would exceed 4 MiB or have a key longer than 1024 bytes")

// formOf encodes a payload. It refuses one with a key that a server may read as a configured field, or as another key.
func (b *body) formOf(payload []byte) ([]byte, error) {
	form, err := appendForm(make([]byte, 0, len(payload)+128), "", gjson.ParseBytes(payload))
	if err != nil || len(form) == 0 {
		return form, err
	}
	var keys []string
	for pair := range strings.SplitSeq(string(form), "&") {
		key, _ := url.QueryUnescape(pair[:strings.IndexByte(pair, '=')]) // appendPair has escaped it
		key = formSpelling(key)
		if i := slices.IndexFunc(b.reserved, func(r reservation) bool { return r.overlaps(key) }); i >= 0 {
			return nil, b.reserved[i].refuse()
		}
		keys = append(keys, key)
	}
	slices.Sort(keys)
	for i := 1; i < len(keys); i++ {
		if strings.HasPrefix(keys[i], keys[i-1]) {
			return nil, errors.New("the payload has two keys that a server may read as one in a form, such as a.b and a_b, or a[b] and b inside a")
		}
	}
	return form, nil
}

// appendForm appends the value under key: objects as a[b], arrays as a[0], null as an empty value.
func appendForm(out []byte, key string, value gjson.Result) (_ []byte, err error) {
	if len(out) > maxFormBytes || len(key) > maxFormKeyBytes {
		return nil, errFormTooLarge
	}
	if value.Type != gjson.JSON {
		return appendPair(out, key, document.Text(value)), nil
	}
	for name, member := range value.All() {
		inner := name.String()
		if key != "" {
			inner = key + "[" + inner + "]"
		} else if inner == "" {
			return nil, errors.New("a form cannot carry the payload's empty key")
		}
		if out, err = appendForm(out, inner, member); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func appendPair(out []byte, key, value string) []byte {
	if len(out) > 0 {
		out = append(out, '&')
	}
	out = append(append(out, url.QueryEscape(key)...), '=')
	return append(out, url.QueryEscape(value)...)
}

func formKey(steps []step) string {
	key := steps[0].key
	for _, s := range steps[1:] {
		key += "[" + s.key + "]"
	}
	return key
}

var phpRenames = strings.NewReplacer(".", "_", " ", "_")

// formSpelling gives keys that a server may read as one the same text, with a bracket after each level.
// PHP ends a key at NUL, drops leading spaces, and reads a dot, a space or an unclosed bracket as an underscore.
func formSpelling(key string) string {
	key, _, _ = strings.Cut(key, "\x00")
	if !strings.Contains(key, "]") {
		key = strings.ReplaceAll(strings.TrimLeft(key, "["), "[", "_")
	}
	var spelling strings.Builder
	for level := range strings.FieldsFuncSeq(strings.ToLower(strings.ToUpper(key)), func(r rune) bool { return r == '[' || r == ']' }) {
		if level = strings.TrimSpace(level); level != "" {
			spelling.WriteString(phpRenames.Replace(level) + "[")
		}
	}
	return spelling.String()
}

func (r reservation) overlaps(spelling string) bool {
	return strings.HasPrefix(spelling, r.spelling) || strings.HasPrefix(r.spelling, spelling)
}
