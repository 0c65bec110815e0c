package api

import (
	"reflect"
	"strings"
	"testing"
)

func FuzzParseFilter(f *testing.F) {
	f.Add("state=failed&metadata.a=b&limit=5&since=2030-01-01T00:00:00Z")
	f.Add("until=0001-01-01T00:00:00Z")
	f.Fuzz(func(t *testing.T, query string) {
		filter, err := parseFilter(query)
		if err == nil && strings.Trim(query, "&") != "" && reflect.DeepEqual(filter, must(parseFilter(""))) {
			t.Fatalf("%q was taken for no filter", query)
		}
	})
}

func FuzzQuotedKey(f *testing.F) {
	f.Add(`a"\\b`)
	f.Fuzz(func(t *testing.T, key string) {
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(key) + `"`
		equal(t, quoted, must(idempotencyKey([]string{quoted}, "")), key)
	})
}
