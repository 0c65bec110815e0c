package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

const (
	oldestMajor     = 15
	downloadMajor   = 18
	downloadVersion = embeddedpostgres.V18

	// rootCache takes root's downloads: the server's account could not run them from root's home.
	rootCache = "/var/cache/onceward"
)

// sources are the places that PostgreSQL's programs may come from.
type sources struct {
	installed []string // Folders, best first.
	download  embeddedpostgres.BinaryProvider
}

func defaultSources(ctx context.Context) sources {
	installed := filepath.SplitList(os.Getenv("PATH"))
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		installed = append(installed, strings.TrimSpace(string(out)))
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin",
		"/usr/pgsql-*/bin",
		"/opt/homebrew/opt/postgresql*/bin",
		"/usr/local/opt/postgresql*/bin",
	} {
		dirs, _ := filepath.Glob(pattern) // Fails only for a malformed pattern.
		slices.Reverse(dirs)
		installed = append(installed, dirs...)
	}
	download := embeddedpostgres.DownloadProvider{Client: &http.Client{Timeout: 15 * time.Minute}}
	if os.Geteuid() == 0 {
		download.CacheDir = rootCache
	}
	return sources{installed: installed, download: download}
}

// find returns a folder of programs that the account can run. A major version of zero accepts any recent one.
func (s sources) find(ctx context.Context, as account, major int) (string, error) {
	for _, dir := range s.installed {
		bin, found, err := probe(as, dir)
		if err == nil && found >= oldestMajor && (major == 0 || found == major) {
			return bin, nil
		}
	}
	if major != 0 && major != downloadMajor {
		return "", fmt.Errorf("the data was written by PostgreSQL %d, and only that version (if %d or later) can open it: "+
			"put its programs on PATH, or choose another data folder", major, oldestMajor)
	}
	bin, err := s.fetch(ctx, as)
	if err != nil {
		return "", fmt.Errorf("found no usable PostgreSQL and could not download one; install version %d or later: %w",
			max(major, oldestMajor), err)
	}
	return bin, nil
}

func (s sources) fetch(ctx context.Context, as account) (string, error) {
	notice := time.AfterFunc(time.Second, func() { slog.Info("downloading PostgreSQL, once", "version", downloadVersion) })
	defer notice.Stop()
	request := embeddedpostgres.BinaryRequest{Version: downloadVersion, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH}
	installation, err := s.download.Acquire(ctx, request)
	if err != nil {
		return "", err
	}
	// The lease only guards against pruning the cache, which we never do.
	if err := installation.Release(); err != nil {
		return "", err
	}
	if as.credential != nil {
		// The provider makes its cache, and each entry in it, private.
		entry := filepath.Dir(installation.Dir)
		if err := errors.Join(os.Chmod(entry, 0o755), os.Chmod(filepath.Dir(entry), 0o755)); err != nil {
			return "", err
		}
	}
	bin, _, err := probe(as, filepath.Join(installation.Dir, "bin"))
	return bin, err
}

// probe runs the server found in dir. It returns its major version and its real folder, where its siblings are.
func probe(as account, dir string) (bin string, major int, err error) {
	if !filepath.IsAbs(dir) {
		return "", 0, exec.ErrDot
	}
	program, err := filepath.EvalSymlinks(filepath.Join(dir, "postgres"))
	if err != nil {
		return "", 0, err
	}
	bin = filepath.Dir(program)
	if _, err := os.Stat(filepath.Join(bin, "initdb")); err != nil {
		return "", 0, err
	}
	out, err := as.command(program, "--version").CombinedOutput()
	if err != nil {
		return "", 0, fmt.Errorf("run %s: %w: %s", program, err, out)
	}
	_, err = fmt.Sscanf(string(out), "postgres (PostgreSQL) %d", &major)
	return bin, major, err
}
