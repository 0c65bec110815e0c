package local

import "os/exec"

// startTied starts cmd so that it cannot outlive this process. Call release after cmd has exited.
func startTied(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr.Pdeathsig = immediateShutdown
	return func() {}, cmd.Start()
}
