package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
	"github.com/onceward/onceward/internal/testenv"
)

// The page's commands run in one shell. Each line shown below a command must be in its output, with … for any text.
func TestTheApprovalsPageIsTrue(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/approvals.md")
	if err != nil {
		t.Fatal(err)
	}
	repository := fleet.NewSupplier(t, fakesupplier.Options{})
	f := fleet.New(t, string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1]))
	f.Env = []string{"REPOSITORY_URL=" + repository.URL + "/orders"}
	f.API()
	worker := f.Worker()

	const separator = "--end of output--"
	steps := regexp.MustCompile("(?m)^\\$ (.*\n(?:    .*\n)*)((?:[^$`].*\n)*)").FindAllStringSubmatch(string(page), -1)
	var script strings.Builder
	for _, step := range steps {
		script.WriteString(step[1] + "echo " + separator + "\n")
	}
	shell := exec.CommandContext(t.Context(), "sh", "-c", script.String())
	shell.Env = []string{"PATH=" + filepath.Dir(testenv.Binary(t)) + ":" + os.Getenv("PATH"), "ONCEWARD_URL=" + f.URL, "ONCEWARD_DATABASE_URL=" + f.DatabaseURL}
	output, err := shell.CombinedOutput()
	outputs := strings.Split(string(output), separator+"\n")
	if err != nil || len(outputs) != len(steps)+1 {
		t.Fatalf("%v\n%s", err, output)
	}
	for i, step := range steps {
		if step[2] == "" && outputs[i] != "" {
			t.Errorf("$ %s%swant no output", step[1], outputs[i])
		}
		for line := range strings.Lines(step[2]) {
			if !regexp.MustCompile("(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*")).MatchString(outputs[i]) {
				t.Errorf("$ %s%swant %s", step[1], outputs[i], line)
			}
		}
	}
	worker.Stop()
	if writes := repository.Requests(); len(writes) != 1 || writes[0].Body != `{"summary": "Three of five agreed."}` {
		t.Errorf("the repository got %+v", writes)
	}
}
