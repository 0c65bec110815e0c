package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const program = "github.com/onceward/onceward/cmd/onceward"

// Binary returns the path of the onceward program, built once for the test binary.
func Binary(t testing.TB) string {
	t.Helper()
	requireMain(t)
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(scratch, "onceward")
	if _, err := goTool("build", "-o", path, program); err != nil {
		return "", err
	}
	// "go test" caches a result until a file that the test process itself touched changes.
	sources, err := goTool("list", "-deps", "-f", `{{if and .Module .Module.Main}}{{$dir := .Dir}}{{$dir}}
{{range .GoFiles}}{{$dir}}/{{.}}
{{end}}{{range .EmbedFiles}}{{$dir}}/{{.}}
{{end}}{{end}}`, program)
	for source := range strings.Lines(sources) {
		_, _ = os.Stat(strings.TrimSpace(source))
	}
	return path, err
})

func goTool(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = packageDir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, out)
	}
	return string(out), nil
}
