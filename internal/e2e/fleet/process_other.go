//go:build !linux

package fleet

import "syscall"

// endsWithParent needs a parent-death signal, which only Linux has.
var endsWithParent *syscall.SysProcAttr
