package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestIdleConnectionsMakeRoomAtTheLimit(t *testing.T) {
	const limit = 3
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Listener = limitConnections(server.Config, server.Listener, limit)
	server.Start()
	defer server.Close()
	ended := make(chan error, 4*limit)
	for range 4 * limit {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: api\r\n\r\n")
		answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil || answer.StatusCode != http.StatusNotFound {
			t.Fatalf("got %v, %v; want the handler's answer", answer, err)
		}
		answer.Body.Close()
		go func() { _, err := io.ReadAll(conn); ended <- err }()
	}
	for range 3 * limit { // any of them may stay, but no more than the limit
		if err := <-ended; err != nil {
			t.Fatalf("an idle connection was not closed: %v", err)
		}
	}
}
