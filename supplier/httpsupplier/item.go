package httpsupplier

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// item finds one order in an answer. IDs are compared as text and never become part of a path:
// gjson would read their punctuation as syntax, and compare long numbers as floats.
type item struct {
	list  string // the path of the entries; without byID, of the one entry
	byID  bool
	key   string // the path of an entry's ID; empty when the entries are an object's members, named by ID
	inner string // the path from an entry to the order
}

func newItem(path, placeholder string) (item, error) {
	if !strings.Contains(path, "{") {
		return item{list: path}, nil
	}
	id := `\{` + placeholder + `\}`
	syntax := regexp.MustCompile(`^(?:([^{]+)\.)?(?:` + id + `|#\(([^{=]+?)\s*==?\s*"?` + id + `"?\))(?:\.([^{]+))?$`)
	match := syntax.FindStringSubmatch(path)
	if match == nil {
		return item{}, setting.Refuse("item", `must hold {%s} once, as a key (orders.{%[1]s}) or in a query (orders.#(id=="{%[1]s}"))`, placeholder)
	}
	return item{list: match[1], byID: true, key: match[2], inner: match[3]}, nil
}

// index returns a function that gives the order with an ID, or an empty document.
func (it item) index(answer document.Document) func(id string) document.Document {
	list := within(answer, it.list)
	if !it.byID {
		return func(string) document.Document { return list }
	}
	entries := map[string]document.Document{}
	for key, value := range gjson.Parse(string(list)).All() {
		entry, id := document.Document(value.Raw), key.Str
		if it.key != "" {
			id = entry.ID(it.key)
		}
		if _, seen := entries[id]; !seen {
			entries[id] = entry
		}
	}
	return func(id string) document.Document {
		return document.Document(strings.Clone(string(within(entries[id], it.inner))))
	}
}

func within(d document.Document, path string) document.Document {
	if path == "" {
		return d
	}
	return document.Document(d.Get(path).Raw)
}
