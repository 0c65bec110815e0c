package httpsupplier

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// call is a Request, compiled.
type call struct {
	method      string
	address     *address
	body        body
	bodyInQuery bool
	fixed       http.Header
	headers     map[string]template // those with placeholders
	uses        []part              // every placeholder
	route       string              // what decides where and how the request goes, without secrets
}

type header struct {
	template template
	written  setting.Template
}

var (
	headerName       = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	transportHeaders = []string{"Accept-Encoding", "Connection", "Content-Length", "Expect", "Host", "Transfer-Encoding", "Upgrade"}
	methods          = []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	contentTypes     = map[Encoding]string{JSON: "application/json", Form: "application/x-www-form-urlencoded"}
)

// everywhere counts a placeholder in the headers of every request, where it does not tell one what to look for.
func (c *compiler) everywhere(placeholder string) (n int) {
	for _, value := range c.config.Headers {
		n += strings.Count(string(value), "{"+placeholder+"}")
	}
	return n
}

// call compiles a request. method applies unless the request names a method or an encoding.
func (c *compiler) call(request Request, method string, carrier Carrier) (*call, error) {
	if request.Encoding != "" {
		method = http.MethodPost
	}
	r := &call{method: cmp.Or(strings.ToUpper(request.Method), method), headers: map[string]template{}}
	r.bodyInQuery = r.method == http.MethodGet || r.method == http.MethodDelete && request.Encoding == ""
	encoding := cmp.Or(request.Encoding, JSON)
	switch {
	case !slices.Contains(methods, r.method):
		return nil, setting.Refuse("method", "must be one of %s", strings.Join(methods, ", "))
	case contentTypes[encoding] == "":
		return nil, setting.Refuse("encoding", "must be json or form")
	case r.bodyInQuery && request.Encoding == JSON:
		return nil, setting.Refuse("encoding", "a GET has no body: its fields go in the query")
	case r.bodyInQuery:
		encoding = Form
	}
	var err error
	if r.address, err = c.address(request.URL); err != nil {
		return nil, setting.At(err, "url")
	}
	if r.body, err = c.body(encoding, request.Fields, carrier.Field, r.address.queryKeys); err != nil {
		return nil, err
	}
	r.uses = r.address.template.placeholders()
	route := []string{r.method, r.address.route, string(encoding), fmt.Sprint(r.bodyInQuery)}
	for _, f := range r.body.fields {
		r.uses, route = append(r.uses, f.text.placeholders()...), append(route, f.key, f.written)
	}

	r.fixed = http.Header{"Accept": {"application/json"}, "User-Agent": {"onceward"}}
	if !r.bodyInQuery {
		r.fixed.Set("Content-Type", contentTypes[encoding])
	}
	headers, err := c.allHeaders(request.Headers, carrier.Header, r.address)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		h := headers[name]
		if uses := h.template.placeholders(); len(uses) > 0 {
			r.headers[name], r.uses, route = h.template, append(r.uses, uses...), append(route, "header "+name, string(h.written))
			continue
		}
		value, _ := h.template.fill(nil) // only a placeholder can fail
		r.fixed.Set(name, value)
	}
	r.route = fmt.Sprintf("%+q", route)
	return r, nil
}

// allHeaders lays a request's own headers over the supplier's, and adds its credentials and the dispatch ID.
func (c *compiler) allHeaders(own map[string]setting.Template, carrier string, a *address) (map[string]header, error) {
	headers, sharedErr := c.headers(c.config.Headers)
	over, ownErr := c.headers(own)
	if err := cmp.Or(sharedErr, ownErr); err != nil {
		return nil, err
	}
	maps.Copy(headers, over)
	_, authorized := headers["Authorization"]
	if authorized && a.user != nil || c.config.OAuth2 != nil && (authorized || a.user != nil) {
		return nil, errors.New("give only one of oauth2, an Authorization header and a user in the URL")
	}
	if a.user != nil {
		password, _ := a.user.Password()
		basic := base64.StdEncoding.EncodeToString([]byte(a.user.Username() + ":" + password))
		headers["Authorization"] = header{template: template{{text: "Basic " + basic}}}
		c.secrets = append(c.secrets, basic, cmp.Or(password, a.user.Username()))
	}
	if carrier != "" {
		name := http.CanonicalHeaderKey(carrier)
		if _, taken := headers[name]; taken || checkHeaderName(name) != nil {
			return nil, setting.Refuse("dispatch_id", "its header must be a valid name that is not also in headers")
		}
		headers[name] = header{template{{placeholder: dispatchID}}, "{dispatch_id}"}
	}
	return headers, nil
}

func (c *compiler) headers(sources map[string]setting.Template) (map[string]header, error) {
	headers := map[string]header{}
	for _, key := range slices.Sorted(maps.Keys(sources)) {
		name := http.CanonicalHeaderKey(key)
		t, err := c.template(name, sources[key], inHeader)
		if _, twice := headers[name]; twice {
			err = errors.New("is given twice")
		} else if slices.ContainsFunc(t, func(p part) bool { return strings.ContainsFunc(p.text, unicode.IsControl) }) {
			err = errors.New("holds a line break or another control character")
		}
		if err = cmp.Or(checkHeaderName(name), err); err != nil {
			return nil, setting.At(err, "headers", key)
		}
		headers[name] = header{t, sources[key]}
	}
	return headers, nil
}

func checkHeaderName(name string) error {
	if !headerName.MatchString(name) || slices.Contains(transportHeaders, name) {
		return errors.New("is not the name of a header that may be set")
	}
	return nil
}

// count says how many times the request uses these placeholders.
func (r *call) count(placeholders ...string) (n int) {
	for _, use := range r.uses {
		if slices.Contains(placeholders, use.placeholder) {
			n++
		}
	}
	return n
}

func (r *call) params() []part {
	return slices.DeleteFunc(slices.Clone(r.uses), func(use part) bool { return use.param == "" })
}

// build makes the request. The same values and payload always give the same bytes.
func (r *call) build(v *values, payload []byte) (http.Request, error) {
	request := http.Request{Method: r.method, Header: maps.Clone(r.fixed)}
	for name, t := range r.headers {
		if t.omitted(v) {
			continue
		}
		value, err := t.fill(v)
		if err != nil {
			return request, err
		}
		request.Header[name] = []string{value}
	}
	content, err := r.body.encode(v, payload)
	if err != nil {
		return request, err
	}
	var query []byte
	if r.bodyInQuery {
		query = content
	} else if len(content) > 0 {
		request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(content)), int64(len(content))
	}
	request.URL, err = r.address.fill(v, query)
	return request, err
}
