package setting

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Error is a setting that cannot work. Its text never holds the setting's value, which may be a secret.
type Error struct {
	Path  []string // the keys that lead to the setting
	Cause error
}

// A key of another shape may be a value that lost its colon.
var plainKey = regexp.MustCompile(`^[\w.#\[\]-]{1,64}$`)

func (e *Error) Error() string {
	keys := slices.Clone(e.Path)
	for i, key := range keys {
		if !plainKey.MatchString(key) {
			keys[i] = "…"
		}
	}
	return fmt.Sprintf("%s: %v", strings.Join(keys, "."), e.Cause)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// At places err below the keys. It returns nil for nil.
func At(err error, keys ...string) error {
	if err == nil || len(keys) == 0 {
		return err
	}
	if inner, ok := errors.AsType[*Error](err); ok {
		return &Error{Path: slices.Concat(keys, inner.Path), Cause: inner.Cause}
	}
	return &Error{Path: keys, Cause: err}
}

// Refuse returns an Error for one key.
func Refuse(key, format string, args ...any) error { return At(fmt.Errorf(format, args...), key) }

// ErrName is the cause for a name that job.ValidName refuses.
var ErrName = errors.New("a name is 1 to 64 letters, digits, - or _")
