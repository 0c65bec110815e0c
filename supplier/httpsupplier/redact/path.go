package redact

import (
	"regexp"
	"strings"

	"github.com/tidwall/match"
)

// path is a gjson path split at its dots. Each step is a wildcard pattern, or # for every element.
type path []string

// everything is the path of a whole document.
var everything = []path{{}}

const stepSyntax = `#|(?:\\.|[^\\.|#@!{\[(])(?:\\.|[^\\.|#(])*`

var (
	step      = regexp.MustCompile(stepSyntax)
	plainPath = regexp.MustCompile(`^(?:` + stepSyntax + `)(?:\.(?:` + stepSyntax + `))*$`)
	query     = regexp.MustCompile(`#\([^()]*\)#?`)
	escape    = regexp.MustCompile(`\\(.)`)
)

func parsePath(text string) (path, bool) {
	return step.FindAllString(text, -1), plainPath.MatchString(text)
}

func covers(step, key string) bool { return step == "#" || match.Match(key, step) }

// below returns what must be hidden in a value that was copied from source. Where it cannot tell, that is everything.
func below(source string, hidden []path) []path {
	from, ok := parsePath(query.ReplaceAllString(source, "#"))
	if !ok {
		return everything
	}
	var rest []path
	for _, p := range hidden {
		shared := min(len(p), len(from))
		switch {
		case !overlap(p[:shared], from[:shared]):
		case strings.Contains(source, "#"): // the value has another shape than its source
			return everything
		default:
			rest = append(rest, p[shared:])
		}
	}
	return rest
}

func overlap(hidden, source path) bool {
	for i, step := range source {
		if !strings.ContainsAny(step, "#*?") && !covers(hidden[i], escape.ReplaceAllString(step, "$1")) {
			return false
		}
	}
	return true
}
