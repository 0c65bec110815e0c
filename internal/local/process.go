package local

import (
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// immediateShutdown makes PostgreSQL end all its processes at once, without a checkpoint.
const immediateShutdown = syscall.SIGQUIT

// process is a child that receives immediateShutdown if this process dies.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // Set before exited is closed.
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		release, err := startTied(cmd)
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			release()
			close(p.exited)
		}
	}()
	return p, <-started
}

// signal reports whether the process exited within patience after sig.
func (p *process) signal(sig syscall.Signal, patience time.Duration) bool {
	// Signalling fails only once the process has gone.
	_ = p.cmd.Process.Signal(sig)
	_ = p.cmd.Process.Signal(syscall.SIGCONT)
	select {
	case <-p.exited:
		return true
	case <-time.After(patience):
		return false
	}
}

// kill returns once the process has gone.
func (p *process) kill() {
	if !p.signal(immediateShutdown, 30*time.Second) {
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}
