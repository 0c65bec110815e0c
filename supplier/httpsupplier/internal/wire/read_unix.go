//go:build unix

package wire

import (
	"io"
	"net"
	"os"
	"syscall"
)

// immediateReader reads the descriptor directly: with a deadline in the past, Read would not ask the kernel at all.
func immediateReader(tcp net.Conn) (func([]byte) (int, error), error) {
	raw, err := tcp.(syscall.Conn).SyscallConn()
	var (
		into    []byte
		n       int
		readErr error
	)
	read := func(fd uintptr) { n, readErr = syscall.Read(int(fd), into) }
	return func(p []byte) (int, error) {
		into = p
		switch err := raw.Control(read); {
		case readErr == syscall.EAGAIN && err == nil:
			return 0, os.ErrDeadlineExceeded
		case readErr != nil || err != nil || n == 0:
			return 0, io.EOF
		}
		return n, nil
	}, err
}
