package httpsupplier

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// minSecretBytes keeps a variable such as a currency code from blotting out every receipt.
const minSecretBytes = 6

// secrets are the texts that a receipt must not hold, longest first.
type secrets []string

var credentialName = regexp.MustCompile(`(?i)authorization|key|token|secret|password|cookie`)

// noteCredential treats a value as a secret if its name says so, although it came from no variable.
func (c *compiler) noteCredential(name, value string) {
	if credentialName.MatchString(name) {
		c.secrets = append(c.secrets, value[strings.LastIndex(value, " ")+1:])
	}
}

// spellings returns the values as they are, and as a URL or a JSON string would hold them.
func spellings(values ...string) secrets {
	var all secrets
	for _, value := range values {
		if len(value) >= minSecretBytes {
			quoted, _ := jsontext.AppendQuote(nil, value) // broken UTF-8 is replaced, as an encoder would
			inJSON := string(quoted[1 : len(quoted)-1])
			inHTML := strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`).Replace(inJSON)
			all = append(all, url.QueryEscape(value), url.PathEscape(value), escapeQuery(value), escapePath(value))
			all = append(all, value, inJSON, inHTML, strings.ReplaceAll(inJSON, "/", `\/`))
		}
	}
	return all.with()
}

func (s secrets) with(more ...string) secrets {
	all := slices.Concat(s, more)
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(all)
}

// mask replaces each secret. A text that was cut may also end in the start of one.
func (s secrets) mask(text string, cut bool) string {
	const masked = "[secret]"
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, masked)
	}
	for i := 0; cut && i < len(s); i++ {
		for n := len(s[i]) - 1; n >= minSecretBytes; n-- {
			if rest, found := strings.CutSuffix(text, s[i][:n]); found {
				return rest + masked
			}
		}
	}
	return text
}
