//go:build !linux

package local

import (
	"os/exec"
	"strconv"
	"syscall"
)

// startTied starts cmd so that it cannot outlive this process. Call release after cmd has exited.
// There is no parent-death signal here, so a shell waits for the end of a pipe that only we hold open.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	watchdog := exec.Command("/bin/sh", "-c", `read -r _; kill -QUIT "$0"`, strconv.Itoa(cmd.Process.Pid))
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = watchdog.StdinPipe(); err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		end(cmd)
		return nil, err
	}
	return func() { end(watchdog) }, nil
}

func end(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
