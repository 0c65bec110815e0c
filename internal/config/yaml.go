package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

type kind int

const (
	empty kind = iota // a key with nothing after it
	plain             // an unquoted scalar
	quoted
	list
	mapping
)

// node is YAML with its aliases resolved. Scalars stay as they were written, so 007 and long numbers lose nothing.
type node struct {
	kind     kind
	key      string // in its mapping, or its index in its list
	line     int
	text     string
	children []node
	size     int // nodes below it, with aliases expanded
}

// maxNodes stops aliases that multiply each other.
const maxNodes = 1 << 20

var quotation = regexp.MustCompile(` ?["'][^"']{2,}["']`)

func parseYAML(text []byte) (*node, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("the file is not UTF-8 text")
	}
	text = bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
	file, err := parser.ParseBytes(text, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok { // its own text shows the lines around the fault
		if strings.Contains(syntax.GetMessage(), "\t") {
			return nil, fmt.Errorf("line %d: not valid YAML: indent with spaces, not tabs", syntax.GetToken().Position.Line)
		}
		return nil, fmt.Errorf("line %d: not valid YAML: %s (inside { } or [ ], quote a value that holds ${NAME} or a {placeholder})",
			syntax.GetToken().Position.Line, quotation.ReplaceAllString(syntax.GetMessage(), ""))
	} else if err != nil {
		return nil, errors.New("not valid YAML")
	}
	documents := slices.DeleteFunc(file.Docs, func(d *ast.DocumentNode) bool { return d.Body == nil || d.Body.Type() == ast.DirectiveType })
	if len(documents) == 0 {
		return &node{kind: mapping, line: 1}, nil
	}
	if len(documents) > 1 {
		return nil, refuseAt(documents[1].Body, "the file must hold one YAML document")
	}
	root, err := anchors{}.convert(documents[0].Body)
	return &root, err
}

func refuseAt(n ast.Node, cause string) error {
	return fmt.Errorf("line %d: %s", n.GetToken().Position.Line, cause)
}

type anchors map[string]node

func (a anchors) convert(source ast.Node) (n node, err error) {
	n.line = source.GetToken().Position.Line
	switch source := source.(type) {
	case *ast.AnchorNode:
		n, err = a.convert(source.Value)
		a[source.Name.GetToken().Value] = n
	case *ast.AliasNode:
		var known bool
		if n, known = a[source.Value.GetToken().Value]; !known {
			err = refuseAt(source, "this alias has no anchor above it; quote a value that starts with *")
		}
	case *ast.MappingNode:
		n.kind = mapping
		err = a.addMembers(&n, source.Values)
	case *ast.SequenceNode:
		n.kind = list
		for i, value := range source.Values {
			child, err := a.convert(value)
			if err != nil {
				return n, err
			}
			n.add(strconv.Itoa(i), child)
		}
	case *ast.MappingValueNode:
		n.kind = mapping
		err = a.addMembers(&n, []*ast.MappingValueNode{source})
	case *ast.LiteralNode:
		n.kind, n.text = quoted, source.Value.Value
	case *ast.TagNode, *ast.MappingKeyNode:
		err = refuseAt(source, "tags and ? keys are not supported; quote a value that starts with ! or ?")
	default:
		switch t := source.GetToken(); t.Type { // every other scalar is plain
		case token.ImplicitNullType:
		case token.SingleQuoteType, token.DoubleQuoteType:
			n.kind, n.text = quoted, t.Value
		default:
			n.kind, n.text = plain, t.Value
		}
	}
	if n.size > maxNodes {
		return n, refuseAt(source, "aliases expand to more than a million values")
	}
	return n, err
}

func (a anchors) addMembers(n *node, members []*ast.MappingValueNode) error {
	var merged []node
	lines := map[string]int{}
	for _, member := range members {
		key, keyErr := a.convert(member.Key)
		value, err := a.convert(member.Value)
		switch first, twice := lines[key.text]; {
		case keyErr != nil || err != nil:
			return errors.Join(keyErr, err)
		case twice:
			return refuseAt(member.Key, fmt.Sprintf("duplicate key; it is also on line %d", first))
		case !member.Key.IsMergeKey():
			value.line = key.line
			n.add(key.text, value)
		case value.kind == list:
			merged = value.children
		default:
			merged = []node{value}
		}
		lines[key.text] = key.line
	}
	for _, base := range merged {
		if base.kind != mapping {
			return fmt.Errorf("line %d: << merges only mappings", lines["<<"])
		}
		for _, child := range base.children {
			if _, set := lines[child.key]; !set {
				lines[child.key] = child.line
				n.add(child.key, child)
			}
		}
	}
	return nil
}

func (n *node) add(key string, child node) {
	child.key = key
	n.children, n.size = append(n.children, child), n.size+child.size+1
}

// lineOf returns the line of the last key on the path that the file has.
func (n *node) lineOf(path []string) int {
	for i := range n.children {
		if len(path) > 0 && n.children[i].key == path[0] {
			return n.children[i].lineOf(path[1:])
		}
	}
	return n.line
}
