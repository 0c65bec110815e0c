package local

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
)

const (
	loopback = "127.0.0.1"
	username = "onceward"
)

// FreePort returns a loopback TCP port on which nothing listens at the moment.
func FreePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return 0, fmt.Errorf("find a free port: %w", err)
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

func serverURL(scheme, password string, port int) string {
	u := url.URL{Scheme: scheme, User: url.UserPassword(username, password), Host: net.JoinHostPort(loopback, strconv.Itoa(port))}
	return u.String()
}
