package fleet

import "syscall"

// endsWithParent keeps a test binary that panics or times out from leaving processes behind.
var endsWithParent = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
