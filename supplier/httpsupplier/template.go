package httpsupplier

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// The placeholders, besides params.NAME.
const (
	dispatchID  = "dispatch_id"
	supplierID  = "supplier_id"
	supplierIDs = "supplier_ids"
	previousID  = "previous.supplier_id"
)

var placeholderName = regexp.MustCompile(`^(?:dispatch_id|supplier_ids?|previous\.supplier_id|params\.([\w.-]+))$`)

// place is where a placeholder stands, which decides how its value is escaped.
type place int

const (
	inField place = iota // escaped with the rest of the body
	inPath
	inQuery
	inHeader
)

// part is literal text or a placeholder.
type part struct {
	text        string
	placeholder string
	param       string // NAME of params.NAME
	place       place
}

type template []part

// values fill the placeholders of one request.
type values struct {
	dispatchID, supplierIDs, previousID string
	params                              map[string]string
}

func valuesOf(order *supplier.Order) values {
	return values{order.DispatchID.String(), order.SupplierID, order.PreviousSupplierID, order.Params}
}

func newPart(piece setting.Piece, at place) (part, error) {
	if piece.Placeholder == "" {
		return part{text: piece.Text}, nil
	}
	match := placeholderName.FindStringSubmatch(piece.Placeholder)
	if match == nil {
		return part{}, errors.New("unknown placeholder; use {dispatch_id}, {supplier_id}, {supplier_ids}, {params.NAME} " +
			"or {previous.supplier_id}, and {{ for a plain brace")
	}
	return part{placeholder: piece.Placeholder, param: match[1], place: at}, nil
}

// template compiles the value of the named header or field.
func (c *compiler) template(name string, source setting.Template, at place) (template, error) {
	pieces, err := source.Parse()
	if err != nil {
		return nil, err
	}
	t := make(template, len(pieces))
	for i, piece := range pieces {
		if t[i], err = newPart(piece, at); err != nil {
			return nil, err
		}
		if piece.Variable != "" {
			c.secrets = append(c.secrets, piece.Text)
		} else if len(pieces) == 1 {
			c.noteCredential(name, piece.Text)
		}
	}
	return t, nil
}

func (t template) placeholders() []part {
	var found []part
	for _, p := range t {
		if p.placeholder != "" {
			found = append(found, p)
		}
	}
	return found
}

// omitted reports whether the template is only the previous supplier ID, and there is none.
func (t template) omitted(v *values) bool {
	return len(t) == 1 && t[0].placeholder == previousID && v.previousID == ""
}

func (t template) fill(v *values) (string, error) {
	if len(t) == 1 {
		return t[0].fill(v)
	}
	var filled strings.Builder
	for _, p := range t {
		text, err := p.fill(v)
		if err != nil {
			return "", err
		}
		filled.WriteString(text)
	}
	return filled.String(), nil
}

func (p part) fill(v *values) (string, error) {
	var value string
	var known bool
	switch p.placeholder {
	case "":
		return p.text, nil
	case dispatchID:
		return v.dispatchID, nil
	case previousID:
		if v.previousID == "" {
			return "", nil
		}
		value, known = v.previousID, true
	case supplierID, supplierIDs:
		value, known = v.supplierIDs, v.supplierIDs != ""
	default:
		value, known = v.params[p.param]
	}
	switch {
	case !known:
		return "", fmt.Errorf("%s is missing", p.placeholder)
	case p.place == inQuery:
		return url.QueryEscape(value), nil
	case p.place == inPath && (value == "" || value == "." || value == ".."): // servers resolve these however they are escaped
		return "", fmt.Errorf(`%s goes into a URL's path, so it cannot be empty, "." or ".."`, p.placeholder)
	case p.place == inPath && p.placeholder == supplierIDs:
		return strings.ReplaceAll(url.PathEscape(value), "%2C", ","), nil
	case p.place == inPath:
		return url.PathEscape(value), nil
	case p.place == inHeader && (strings.ContainsFunc(value, unicode.IsControl) || strings.Trim(value, " ") != value):
		return "", fmt.Errorf("%s goes into a header, so it cannot hold control characters or outer spaces", p.placeholder)
	}
	return value, nil
}
