// Package setting holds what all configuration shares: variables, placeholders, and errors that name their key.
package setting

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// Template is text with ${NAME} for an environment variable and {name} for a placeholder.
// {{, }} and $${ stand for {, } and ${.
type Template string

// Piece is a part of a Template. The value of a variable is only ever text: it is not parsed again.
type Piece struct {
	Text        string
	Variable    string // the variable that Text came from, if any
	Placeholder string // when set, Text is empty
}

var (
	variables = regexp.MustCompile(`\$\$\{|\$\{[^{}]*\}?`)
	tokens    = regexp.MustCompile(variables.String() + `|\{\{|\}\}|\{[^{}]+\}|[{}]`)
	variable  = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)\}$`)
)

// Parse splits the template and reads its variables.
func (t Template) Parse() ([]Piece, error) { return split(string(t), tokens) }

// Expand reads the variables of a text that has no placeholders.
func Expand(text string) (string, error) {
	pieces, err := split(text, variables)
	var expanded strings.Builder
	for _, piece := range pieces {
		expanded.WriteString(piece.Text)
	}
	return expanded.String(), err
}

func split(text string, pattern *regexp.Regexp) ([]Piece, error) {
	var pieces []Piece
	done := 0
	for _, span := range pattern.FindAllStringIndex(text, -1) {
		if span[0] > done {
			pieces = append(pieces, Piece{Text: text[done:span[0]]})
		}
		piece, err := parseToken(text[span[0]:span[1]])
		if err != nil {
			return nil, err
		}
		pieces, done = append(pieces, piece), span[1]
	}
	if done < len(text) {
		pieces = append(pieces, Piece{Text: text[done:]})
	}
	return pieces, nil
}

func parseToken(token string) (Piece, error) {
	switch {
	case token == "$${" || token == "{{" || token == "}}":
		return Piece{Text: token[1:]}, nil
	case token == "{" || token == "}":
		return Piece{}, errors.New("a brace is not part of a placeholder; write {{ or }} for a plain one")
	case token[0] == '{':
		return Piece{Placeholder: token[1 : len(token)-1]}, nil
	}
	match := variable.FindStringSubmatch(token)
	if match == nil {
		return Piece{}, errors.New("a variable is written ${NAME}, with letters, digits and _; write $${ for a plain ${")
	}
	value := os.Getenv(match[1])
	if value == "" {
		return Piece{}, fmt.Errorf("the environment variable %s is unset or empty", match[1])
	}
	return Piece{Text: value, Variable: match[1]}, nil
}
