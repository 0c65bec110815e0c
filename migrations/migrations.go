// Package migrations holds the numbered SQL that builds the onceward schema, in goose's format.
package migrations

import "embed"

// Files are the migrations. A released one never changes.
//
//go:embed *.sql
var Files embed.FS
