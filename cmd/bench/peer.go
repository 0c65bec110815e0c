package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward/internal/postgres"
)

// peerJob is a job as River and DBOS store it.
type peerJob struct {
	Key     string          `json:"key" river:"unique"`
	Payload json.RawMessage `json:"payload"`
}

// peers start a library with its settings, and return how to submit to it.
var peers = map[string]func() (submit func([]peerJob) error){
	"river":         func() func([]peerJob) error { return startRiver(32, riverCooldown) },
	"river-bulk":    func() func([]peerJob) error { return startRiver(12, riverCooldown) },
	"river-grouped": func() func([]peerJob) error { return grouped(startRiver(12, riverCooldown)) },
	"river-eager":   func() func([]peerJob) error { return startRiver(32, eagerCooldown) },
	"dbos":          func() func([]peerJob) error { return startDBOS(true) },
	"dbos-direct":   func() func([]peerJob) error { return startDBOS(false) },
}

// startPeer runs a library's front and its workers in one process, which is its fastest arrangement. The front has no
// authentication, takes a line for each job and answers with no body.
func (r *rig) startPeer(name string) *system {
	s := r.newSystem()
	s.address = s.spawnRole(name, "BENCH_DATABASE="+s.url, "BENCH_SUPPLIER="+s.supplier.url(), "GOGC=400")
	s.unfinished = map[byte]string{'r': riverUnfinished, 'd': dbosUnfinished}[name[0]]
	s.format = func(head, body []byte, orders []order) (_, _ []byte) {
		for _, o := range orders {
			body = append(append(append(body, o.key...), o.payload...), '\n')
		}
		return append(head, "POST / HTTP/1.1\r\nHost: bench\r\n"...), body
	}
	return s
}

func servePeer(name string) {
	submit, listener := peers[name](), must(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println(listener.Addr())
	check(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var jobs []peerJob
		for line := range bytes.Lines(must(io.ReadAll(r.Body))) {
			jobs = append(jobs, peerJob{string(line[:keyBytes]), bytes.TrimSpace(line[keyBytes:])})
		}
		err := submit(jobs)
		for postgres.LostRace(err) {
			err = submit(jobs)
		}
		if err != nil {
			log.Print(name, ": ", err)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})))
}

func peerPool(connections int32, lockTimeout string) *pgxpool.Pool {
	config := must(pgxpool.ParseConfig(os.Getenv("BENCH_DATABASE")))
	config.MaxConns = connections
	config.ConnConfig.RuntimeParams["lock_timeout"] = lockTimeout
	return must(pgxpool.NewWithConfig(background, config))
}

var (
	ordersURL      = os.Getenv("BENCH_SUPPLIER") + "/orders"
	supplierClient = &http.Client{Transport: &http.Transport{MaxConnsPerHost: 256, MaxIdleConnsPerHost: 256, DisableCompression: true}}
)

// place posts a job to the supplier and returns the order's ID.
func place(ctx context.Context, job peerJob) (string, error) {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, ordersURL, bytes.NewReader(job.Payload)))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", job.Key)
	answer, err := supplierClient.Do(request)
	if err != nil {
		return "", err
	}
	defer answer.Body.Close()
	var reply struct{ Order struct{ ID string } }
	err = json.NewDecoder(answer.Body).Decode(&reply)
	return reply.Order.ID, err
}
