package document

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// Patterns are regular expressions, each for the value at one path.
type Patterns map[string]*regexp.Regexp

// Compile compiles each pattern.
func Compile(sources map[string]string) (Patterns, error) {
	patterns := make(Patterns, len(sources))
	for path, source := range sources {
		pattern, err := regexp.Compile(source)
		if cause, ok := errors.AsType[*syntax.Error](err); ok {
			return nil, setting.Refuse(path, "is not a regular expression: %s", cause.Code)
		}
		patterns[path] = pattern
	}
	return patterns, nil
}

// Match reports whether every pattern matches its value, or an element of it. A missing or null value matches nothing.
func (p Patterns) Match(d Document) bool {
	for path, pattern := range p {
		if !slices.ContainsFunc(d.Get(path).Array(), func(value gjson.Result) bool {
			return value.Type != gjson.Null && pattern.MatchString(Text(value))
		}) {
			return false
		}
	}
	return true
}
