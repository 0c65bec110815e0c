package local

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

// publicDir is a temporary folder that PostgreSQL's account can enter.
func publicDir(t *testing.T) (dir string, as account, realBin string) {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "onceward-programs-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o755))
	as, err = accountFor("")
	must(t, err)
	realBin, err = defaultSources(t.Context()).find(t.Context(), as, 0)
	must(t, err)
	return dir, as, realBin
}

// writeScripts fills bin with shell scripts, by name.
func writeScripts(t *testing.T, bin string, scripts map[string]string) {
	t.Helper()
	must(t, os.MkdirAll(bin, 0o755))
	for name, script := range scripts {
		must(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	}
}

func TestFindPassesOverUnusableInstallations(t *testing.T) {
	dir, as, realBin := publicDir(t)
	old, lone, linked := filepath.Join(dir, "old"), filepath.Join(dir, "lone"), filepath.Join(dir, "linked")
	writeScripts(t, old, map[string]string{"postgres": "echo 'postgres (PostgreSQL) 14.9'", "initdb": ""})
	writeScripts(t, lone, map[string]string{"postgres": "echo 'postgres (PostgreSQL) 17.1'"})
	must(t, os.Mkdir(linked, 0o755))
	must(t, os.Symlink(filepath.Join(realBin, "postgres"), filepath.Join(linked, "postgres")))

	bin, err := sources{installed: []string{"", dir, old, lone, linked}}.find(t.Context(), as, 0)
	if err != nil || bin != realBin {
		t.Fatalf("got %q, %v; want %q", bin, err, realBin)
	}
}

// The provider accepts only the release whose checksum it pins, so this stands in for a finished download.
func TestPostgresStartsFromTheProvidersPrivateCache(t *testing.T) {
	dir, _, realBin := publicDir(t)
	entry := filepath.Join(dir, "cache", "entry")
	must(t, os.MkdirAll(entry, 0o700))
	forward := func(name string) string { return fmt.Sprintf(`exec %q "$@"`, filepath.Join(realBin, name)) }
	installation := &embeddedpostgres.Installation{Dir: filepath.Join(entry, "postgresql"), Release: func() error { return nil }}
	writeScripts(t, filepath.Join(installation.Dir, "bin"), map[string]string{"postgres": forward("postgres"), "initdb": forward("initdb")})
	cached := func(context.Context, embeddedpostgres.BinaryRequest) (*embeddedpostgres.Installation, error) {
		return installation, nil
	}

	p, err := startPostgres(t.Context(), PostgresOptions{Dir: t.TempDir()}, sources{download: embeddedpostgres.ProviderFunc(cached)})
	must(t, err)
	defer func() { must(t, p.Stop()) }()
	wantValue(t, p.URL(), "SELECT 1", "1")
}

func TestAWrongDownloadIsRefusedWithAdvice(t *testing.T) {
	t.Parallel()
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "not the pinned release")
	}))
	defer mirror.Close()
	download := embeddedpostgres.DownloadProvider{BaseURL: mirror.URL, CacheDir: t.TempDir()}

	_, err := startPostgres(t.Context(), PostgresOptions{Dir: t.TempDir()}, sources{download: download})
	wantError(t, err, "install version 15 or later")
	wantError(t, err, "SHA-256 mismatch")
}
