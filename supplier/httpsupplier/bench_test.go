package httpsupplier_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// BenchmarkSend sends to a server that parses nothing, so nearly all allocation and user time is the sender's.
func BenchmarkSend(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answerEachBrace(conn)
		}
	}()
	s, err := httpsupplier.New(httpsupplier.Config{
		Headers: map[string]setting.Template{"Authorization": "Bearer 0123456789abcdef"},
		Send:    httpsupplier.Send{Request: httpsupplier.Request{URL: setting.Template("http://" + listener.Addr().String() + "/orders")}, ID: "order.id"},
	})
	if err != nil {
		b.Fatal(err)
	}
	order := supplier.Order{DispatchID: job.DispatchID{1}, Payload: []byte(`{"sku":"A1","quantity":2,"link":"https://shop.example/p/1042"}`)}
	b.ReportAllocs()
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			if answer := s.Send(ctx, order); answer.Outcome != job.Placed {
				b.Error(answer.Detail)
			}
			cancel()
		}
	})
}

// answerEachBrace takes a closing brace for the end of a request.
func answerEachBrace(conn net.Conn) {
	defer conn.Close()
	const body = `{"order":{"id":"ord_1042","status":"pending"}}`
	answer := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nDate: Sat, 02 Jan 2027 10:00:00 GMT\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	request := make([]byte, 4096)
	for n, err := conn.Read(request); err == nil; n, err = conn.Read(request) {
		if bytes.HasSuffix(request[:n], []byte("}")) {
			_, _ = conn.Write(answer) // the next read fails too
		}
	}
}
