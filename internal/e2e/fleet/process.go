package fleet

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/internal/testenv"
)

// shownBytes is how much of the end of a process's output a failed test shows.
const shownBytes = 4 << 10

// Process is a running onceward command. It is killed when the test ends.
type Process struct {
	URL string // where an API or a worker listens

	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr string // files
	exited         chan struct{}
}

// Result is how a process ended.
type Result struct {
	Code           int // -1 after a fatal signal
	Stdout, Stderr string
}

// Spawn starts onceward in an empty folder. Of the ONCEWARD_* and OTEL_* variables it sees only those in env.
func Spawn(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	output := t.TempDir()
	p := &Process{
		t: t, cmd: exec.Command(testenv.Binary(t), args...), exited: make(chan struct{}),
		stdout: filepath.Join(output, "stdout"), stderr: filepath.Join(output, "stderr"),
	}
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "ONCEWARD_") || strings.HasPrefix(variable, "OTEL_")
	})
	stdout, stderr := p.create(p.stdout), p.create(p.stderr)
	defer stdout.Close()
	defer stderr.Close()
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = t.TempDir(), append(inherited, env...), stdout, stderr, endsWithParent
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() && log != "" {
			t.Logf("onceward %s (process %d):\n%s", strings.Join(args, " "), p.PID(), log[max(0, len(log)-shownBytes):])
		}
	})
	return p
}

func (p *Process) create(path string) *os.File {
	file, err := os.Create(path)
	if err != nil {
		p.t.Fatal(err)
	}
	return file
}

func (p *Process) read(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		p.t.Fatal(err)
	}
	return string(text)
}

// PID is the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log is the standard error so far.
func (p *Process) Log() string { return p.read(p.stderr) }

// Stdout is the standard output so far.
func (p *Process) Stdout() string { return p.read(p.stdout) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// AwaitLog waits until either output matches a regular expression, and returns the match and its groups.
func (p *Process) AwaitLog(pattern string) (match []string) {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	testenv.Eventually(p.t, "output that matches "+pattern, func() bool {
		exited := p.Exited()
		if match = expression.FindStringSubmatch(p.Log() + p.Stdout()); match == nil && exited {
			p.t.Fatalf("the process ended without output that matches %s", pattern)
		}
		return match != nil
	})
	return match
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9, and returns once the process has gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if result := p.Wait(); result.Code != 0 {
		p.t.Fatalf("exit status %d after SIGTERM", result.Code)
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	testenv.Eventually(p.t, "the end of onceward "+strings.Join(p.cmd.Args[1:], " "), p.Exited)
	return Result{p.cmd.ProcessState.ExitCode(), p.Stdout(), p.Log()}
}
