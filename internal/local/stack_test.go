package local

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

const parentVariable = "ONCEWARD_TEST_STACK_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(parentVariable); dir != "" {
		if err := beParent(dir); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// beParent runs a stack and prints its database URL. It acknowledges Ctrl-C, and stops when its input ends.
func beParent(dir string) error {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	go func() { fmt.Println(<-interrupts) }()
	stack, err := Start(context.Background(), dir)
	if err != nil {
		return err
	}
	fmt.Println(stack.DatabaseURL)
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, stack.Stop())
}

type parent struct {
	*exec.Cmd
	input  io.Closer
	output *bufio.Reader
}

func startParent(t *testing.T, dir string) parent {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(os.Environ(), parentVariable+"="+dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	return parent{Cmd: cmd, input: input, output: bufio.NewReader(output)}
}

func (p parent) line(t *testing.T) string {
	t.Helper()
	line, err := p.output.ReadString('\n')
	must(t, err)
	return strings.TrimSpace(line)
}

func (p parent) kill(t *testing.T) {
	t.Helper()
	must(t, p.Process.Kill())
	wantError(t, p.Wait(), "killed")
}

func runStack(t *testing.T, dir string) *Stack {
	t.Helper()
	stack, err := Start(t.Context(), dir)
	must(t, err)
	t.Cleanup(func() { must(t, stack.Stop()) })
	return stack
}

func TestKilledParentLeavesNoServerAndLosesNoData(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := startParent(t, dir)
	address := first.line(t)
	wantValue(t, address, "CREATE TABLE kept AS SELECT 7 n; TABLE kept", "7")
	if _, err := Start(t.Context(), dir); !errors.Is(err, ErrInUse) {
		t.Fatalf("got %v, want ErrInUse", err)
	}
	first.kill(t)
	waitFor(t, "the orphan to exit", func() bool { return !listening(t, address) })

	second := startParent(t, dir)
	second.line(t)
	second.kill(t)
	wantValue(t, runStack(t, dir).DatabaseURL, "TABLE kept", "7") // Starts while the orphan may still be exiting.
}

func TestStackStartsAfterItsParentWasKilledDuringInitdb(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startParent(t, dir)
	waitForInitdb(t, filepath.Join(dir, "postgres"))
	p.kill(t)
	wantValue(t, runStack(t, dir).DatabaseURL, "SELECT 1", "1")
}

func TestCtrlCDoesNotReachPostgres(t *testing.T) {
	t.Parallel()
	p := startParent(t, t.TempDir())
	address := p.line(t)
	must(t, syscall.Kill(-p.Process.Pid, syscall.SIGINT))
	p.line(t)
	wantValue(t, address, "SELECT 1", "1")

	must(t, p.input.Close())
	must(t, p.Wait())
	if listening(t, address) {
		t.Error("PostgreSQL outlived Stop")
	}
}

func TestPostgresOutlivesTheThreadThatStartedIt(t *testing.T) {
	t.Parallel()
	var p *Postgres
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so the thread ends with this goroutine.
		var err error
		p, err = StartPostgres(t.Context(), PostgresOptions{Dir: t.TempDir()})
		started <- err
	}()
	must(t, <-started)
	defer func() { must(t, p.Stop()) }()
	wantValue(t, p.URL(), "CHECKPOINT; SELECT 1", "1")
}
