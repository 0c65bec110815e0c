package console

import (
	"fmt"
	"html/template"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/story"
)

// None of these returns HTML: the templates escape everything.
var functions = template.FuncMap{
	"reveal": reveal, "plain": plain, "label": label, "sentence": sentence,
	"number": number, "short": short, "ago": ago, "exact": story.Time,
	"need": need, "answer": answer, "origin": story.Duplicate,
	"plural": func(n int, noun string) string { return story.Count(int64(n), noun) },
	"states": func() []job.State { return job.States },
}

// piece is a stretch of text: as it was written, or the escapes of characters that a reader would not see.
type piece struct {
	Text    string
	Escaped bool
}

// invisible covers controls, direction marks, joiners, fillers, variation selectors and every space but the plain one.
func invisible(r rune) bool {
	const brailleBlank = 0x2800
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) && r != '\n' && r != '\t'
	}
	return !unicode.IsPrint(r) || r == brailleBlank || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// reveal writes invisible characters as JSON escapes, so that a payload shown with them is still the same JSON.
func reveal(text string) (pieces []piece) {
	text = strings.ToValidUTF8(text, string(utf8.RuneError))
	for {
		start := strings.IndexFunc(text, invisible)
		if start < 0 {
			return append(pieces, piece{Text: text})
		}
		rest := strings.TrimLeftFunc(text[start:], invisible)
		var escapes []byte
		for _, unit := range utf16.Encode([]rune(text[start : len(text)-len(rest)])) {
			escapes = fmt.Appendf(escapes, `\u%04x`, unit)
		}
		pieces, text = append(pieces, piece{Text: text[:start]}, piece{string(escapes), true}), rest
	}
}

// plain is reveal for places that take no markup.
func plain(text string) string {
	var joined strings.Builder
	for _, p := range reveal(text) {
		joined.WriteString(p.Text)
	}
	return joined.String()
}

// label turns the name of a state, cause, flag or error into words.
func label(name any) string { return capital(strings.ReplaceAll(fmt.Sprint(name), "_", " ")) }

// sentence makes one of an error's text. A field's name at its start keeps its case.
func sentence(text string) string {
	if first, _, _ := strings.Cut(text, " "); strings.ContainsAny(first, "_:") {
		return text + "."
	}
	return capital(text) + "."
}

func capital(text string) string {
	_, first := utf8.DecodeRuneInString(text)
	return strings.ToUpper(text[:first]) + text[first:]
}

func number(n int64) string { return message.NewPrinter(language.English).Sprint(n) }

// short writes a number in at most five characters, as in 950, 1.5k and 25M.
func short(n int64) string {
	value, units := float64(n), []string{"", "k", "M", "G"}
	for ; value >= 999.5 && len(units) > 1; units = units[1:] {
		value /= 1000
	}
	return fmt.Sprintf("%.3g%s", value, units[0])
}

func ago(t time.Time) string {
	switch age := time.Since(t); {
	case age < time.Minute:
		return "just now"
	case age < time.Hour:
		return fmt.Sprintf("%d min ago", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%d h ago", age/time.Hour)
	default:
		return fmt.Sprintf("%d days ago", age/(24*time.Hour))
	}
}

func sum[K comparable](counts map[K]int64, keys []K) (total int64) {
	for _, key := range keys {
		total += counts[key]
	}
	return total
}

// parseTime reads a datetime-local field as UTC. An empty field is the zero time.
func parseTime(field, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse("2006-01-02T15:04", text)
	if err != nil {
		return t, job.Invalid.Errorf("the field %s takes a time in UTC, such as 2030-01-31T09:30", field)
	}
	return t, nil
}
