package httpsupplier

import (
	"crypto/rand"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/supplier/httpsupplier/internal/wire"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// address is a URL, compiled.
type address struct {
	pool      *wire.Pool
	template  template
	fixed     *url.URL // when there is no placeholder
	user      *url.Userinfo
	queryKeys []string
	route     string // scheme, host and path as resolved; user name and query as written
}

var (
	pastHost    = regexp.MustCompile(`^[^/]*//[^/]*/`)
	writtenUser = regexp.MustCompile(`^[^/]*//([^/?:@]*)[^/?]*@`)
	queryValue  = regexp.MustCompile(`=[^&]*`)
)

// ParseURL reads an absolute http or https URL. Unlike url.Parse, it never repeats the URL in an error.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(text, "#") {
		return nil, errors.New("must be a valid http:// or https:// URL, without a #fragment")
	}
	if port, _ := strconv.Atoi(u.Port()); port > 65535 {
		return nil, errors.New("has a port above 65535")
	}
	return u, nil
}

// address parses the URL once, with a mark for each placeholder, so that no value can change its structure.
func (c *compiler) address(source setting.Template) (*address, error) {
	if source == "" {
		return nil, errors.New("is required")
	}
	pieces, err := source.Parse()
	if err != nil {
		return nil, err
	}
	mark := rand.Text()
	var resolved, written string
	var slots []part
	for i, piece := range pieces {
		at, text, asWritten := inPath, piece.Text, piece.Text
		if strings.Contains(resolved, "?") {
			at = inQuery
		}
		switch {
		case piece.Placeholder != "":
			slot, err := newPart(piece, at)
			if err != nil {
				return nil, err
			}
			slots, text, asWritten = append(slots, slot), mark, "{"+piece.Placeholder+"}"
		case piece.Variable == "":
		case at == inQuery || inUserinfo(resolved, pieces[i+1:]):
			text, asWritten = escapeQuery(text), "${"+piece.Variable+"}"
		case pastHost.MatchString(resolved):
			text = escapePath(text)
			asWritten = text
		default: // the start of the URL, or all of it
			asWritten = queryValue.ReplaceAllLiteralString(text, "=${"+piece.Variable+"}")
		}
		if piece.Variable != "" {
			c.secrets = append(c.secrets, piece.Text)
		}
		resolved, written = resolved+text, written+asWritten
	}
	u, err := ParseURL(strings.ReplaceAll(resolved, " ", "%20"))
	if err != nil {
		return nil, err
	}
	if strings.Contains(u.Host+u.User.String(), mark) {
		return nil, errors.New("a placeholder may stand only in the path or the query, never in the host")
	}
	a := &address{user: u.User}
	if a.pool, err = c.pool(u); err != nil {
		return nil, err
	}
	u.User = nil
	for key, texts := range u.Query() {
		a.queryKeys = append(a.queryKeys, key)
		c.noteCredential(key, texts[0])
	}
	for i, text := range strings.Split(u.String(), mark) {
		a.template = append(a.template, part{text: text})
		if i < len(slots) {
			a.template = append(a.template, slots[i])
		}
	}
	if len(slots) == 0 {
		a.fixed = u
	}
	a.route = u.Scheme + "://" + strings.ToLower(u.Host) + u.EscapedPath()
	for _, slot := range slots {
		a.route = strings.Replace(a.route, mark, "{"+slot.placeholder+"}", 1)
	}
	if _, query, ok := strings.Cut(written, "?"); ok {
		a.route += "?" + query
	}
	if user := writtenUser.FindStringSubmatch(string(source)); user != nil {
		a.route += " " + user[1]
	}
	return a, nil
}

// escapeQuery also suits a user name or password, where + is no space.
func escapeQuery(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// escapePath keeps slashes.
func escapePath(text string) string { return (&url.URL{Path: text}).EscapedPath() }

// inUserinfo reports whether a variable between these two stands before the @ of the URL.
func inUserinfo(before string, after []setting.Piece) bool {
	next := slices.IndexFunc(after, func(p setting.Piece) bool { return p.Variable == "" && strings.ContainsAny(p.Text, "@/?") })
	if next < 0 || !strings.Contains(before, "//") || pastHost.MatchString(before) {
		return false
	}
	return after[next].Text[strings.IndexAny(after[next].Text, "@/?")] == '@'
}

// fill returns the URL with more added to its query. The caller must not change it.
func (a *address) fill(v *values, more []byte) (*url.URL, error) {
	if a.fixed != nil && len(more) == 0 {
		return a.fixed, nil
	}
	text, err := a.template.fill(v)
	if err != nil {
		return nil, err
	}
	u, err := ParseURL(text)
	if err == nil && len(more) > 0 {
		u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+string(more), "&")
	}
	return u, err
}
