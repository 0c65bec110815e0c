//go:build !unix

package wire

import (
	"net"
	"time"
)

// immediateReader waits for a millisecond: with a deadline in the past, Read would not ask the kernel at all.
func immediateReader(tcp net.Conn) (func([]byte) (int, error), error) {
	return func(p []byte) (int, error) {
		if err := tcp.SetReadDeadline(time.Now().Add(time.Millisecond)); err != nil {
			return 0, err
		}
		defer tcp.SetReadDeadline(time.Time{}) //nolint:errcheck // it fails only on a closed connection
		return tcp.Read(p)
	}, nil
}
