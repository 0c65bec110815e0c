package config

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

var errNoValue = errors.New(`has no value; a value that starts with { or # needs quotes, as in "{dispatch_id}"`)

// decode fills a value from a node, guided by `yaml` tags. The YAML library's decoder is not used because
// it rewrites numbers, cannot read variables after parsing, and quotes values in its errors.
//
// A tag's option is forever (a duration may be that), zero (a number may be 0) or off (set by `block: false`).
func decode(n *node, into reflect.Value, option string) error {
	switch {
	case n.kind == empty && into.Kind() == reflect.Map:
		return nil
	case n.kind == empty || n.kind == plain && (n.text == "null" || n.text == "~"):
		return errNoValue
	case into.Type() == reflect.TypeFor[json.RawMessage]():
		raw, err := appendJSON(nil, n)
		into.SetBytes(raw)
		return err
	}
	switch into.Kind() { // the rest are scalars
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		return decode(n, into.Elem(), option)
	case reflect.Struct:
		return decodeStruct(n, into)
	case reflect.Map:
		return decodeMap(n, into)
	case reflect.Slice:
		return decodeList(n, into)
	default:
		return decodeScalar(n, into, option)
	}
}

func decodeStruct(n *node, into reflect.Value) error {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(into.Type()) {
		name, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if name != "" {
			fields[name] = field
		} else if option == "off" && (n.text == "false" || n.text == "off") {
			into.FieldByIndex(field.Index).SetBool(true)
			return nil
		}
	}
	keys := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
	if n.kind != mapping {
		return errors.New("must be a mapping; its keys are " + keys)
	}
	for _, child := range n.children {
		field, known := fields[child.key]
		if !known {
			return setting.Refuse(child.key, "unknown key; the keys here are %s", keys)
		}
		_, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if err := decode(&child, into.FieldByIndex(field.Index), option); err != nil {
			return setting.At(err, child.key)
		}
	}
	return nil
}

func decodeMap(n *node, into reflect.Value) error {
	if n.kind != mapping {
		return errors.New("must map names to values")
	}
	into.Set(reflect.MakeMap(into.Type()))
	for _, child := range n.children {
		value := reflect.New(into.Type().Elem()).Elem()
		if err := decode(&child, value, ""); err != nil {
			return setting.At(err, child.key)
		}
		into.SetMapIndex(reflect.ValueOf(child.key).Convert(into.Type().Key()), value)
	}
	return nil
}

// decodeList also takes one value for a list of one.
func decodeList(n *node, into reflect.Value) error {
	if n.kind != list {
		into.Set(reflect.MakeSlice(into.Type(), 1, 1))
		return decode(n, into.Index(0), "")
	}
	if len(n.children) == 0 && n.key == "tenants" {
		return errors.New("is empty; leave it out to serve all tenants")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(n.children), len(n.children)))
	for i, child := range n.children {
		if err := decode(&child, into.Index(i), ""); err != nil {
			return setting.At(err, child.key)
		}
	}
	return nil
}

// appendJSON writes a node as JSON. An unquoted scalar that is valid JSON stays as it is; any other is a string.
func appendJSON(out []byte, n *node) (_ []byte, err error) {
	brackets := "[]"
	switch {
	case n.kind == empty:
		return nil, errNoValue
	case n.kind == plain && json.Valid([]byte(n.text)):
		return append(out, n.text...), nil
	case n.kind == plain || n.kind == quoted:
		return appendString(out, n.text), nil
	case n.kind == mapping:
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, child := range n.children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == mapping {
			out = append(appendString(out, child.key), ':')
		}
		if out, err = appendJSON(out, &child); err != nil {
			return nil, setting.At(err, child.key)
		}
	}
	return append(out, brackets[1]), nil
}

func appendString(out []byte, text string) []byte {
	encoded, _ := json.Marshal(text) // a string always encodes
	return append(out, encoded...)
}
