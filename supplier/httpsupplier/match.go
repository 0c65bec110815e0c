package httpsupplier

import (
	"cmp"
	"errors"
	"slices"

	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// matcher is a Match, compiled.
type matcher struct {
	status       []int
	header, body document.Patterns
}

func newMatcher(match Match) (matcher, error) {
	header, headerErr := document.Compile(match.Header)
	body, bodyErr := document.Compile(match.Body)
	m := matcher{match.Status, header, body}
	switch {
	case len(m.status)+len(match.Header)+len(match.Body) == 0:
		return m, errors.New("needs a status, a header or a body to match")
	case slices.ContainsFunc(m.status, func(status int) bool { return status < 200 || status > 599 }):
		return m, setting.Refuse("status", "holds a number that is not an HTTP status from 200 to 599")
	}
	return m, cmp.Or(setting.At(headerErr, "header"), setting.At(bodyErr, "body"))
}

func (m *matcher) matches(r *reply) bool {
	if r.failure != "" || len(m.status) > 0 && !slices.Contains(m.status, r.status) {
		return false
	}
	// A redirect or a server error may come after the supplier acted, whatever its body says.
	if class := r.status / 100; len(m.status) == 0 && class != 2 && class != 4 {
		return false
	}
	for name, pattern := range m.header {
		if !slices.ContainsFunc(r.header.Values(name), pattern.MatchString) {
			return false
		}
	}
	if whole := m.body["@this"]; whole != nil && len(m.body) == 1 {
		return whole.MatchString(r.text)
	}
	return m.body.Match(r.json)
}
