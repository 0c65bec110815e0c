package api

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/tokens"
)

func (s *site) serveNATS() (conn *nats.Conn, stop func()) {
	conn = must(nats.Connect(s.natsURL))
	s.t.Cleanup(conn.Close)
	stop = must(s.ServeNATS(conn))
	equal(s.t, "flushing", conn.Flush(), nil)
	return conn, stop
}

// request has the status 200 whatever the reply says.
func (s *site) request(conn *nats.Conn, header, body string) response {
	message := &nats.Msg{Subject: Subject, Header: nats.Header{header: {"Bearer " + s.token}}, Data: []byte(body)}
	return response{t: s.t, call: Subject, status: 200, body: string(must(conn.RequestMsg(message, time.Minute)).Data)}
}

func TestNATSIntake(t *testing.T) {
	s := newSite(t, suppliers)
	conn, stop := s.serveNATS()
	second, stopSecond := s.another(suppliers).serveNATS()
	body := `{"jobs":[{"idempotency_key":"a",` + order[1:] + `,{"colour":"red"}]}`

	created := decoded[job.BatchResults](s.request(conn, "Authorization", body).want(200, `"status":202`, `"status":400`)).Results[0].Job
	s.call("GET "+pathOf(*created), "").want(200, `"sku":"A1"`)
	s.request(second, "authorization", body).want(200, `"status":200`, created.ID.String())
	s.request(conn, "Other", body).want(200, `{"status":401`)
	s.as(s.newToken("shop", tokens.Operate)).request(conn, "Authorization", body).want(200, `{"status":403`)
	s.request(conn, "Authorization", order).want(200, `{"status":400`)

	stopSecond()
	s.awaitFullBudgets()
	all := share{budget: s.submits}
	equal(t, "taking the budget", all.take(submitBudget), nil)
	s.request(conn, "Authorization", body).want(200, `{"status":503`)
	all.release()

	stop()
	equal(t, "replays, were each request taken by one process", s.duplicates(created.ID, job.ClientRetry), 1)
	_, err := conn.Request(Subject, nil, time.Minute)
	equal(t, "after stopping", err, nats.ErrNoResponders)
}

func TestANATSReplyFitsTheServer(t *testing.T) {
	s := newSite(t, suppliers)
	conn, stop := s.serveNATS()
	defer stop()
	body := batchOf(job.MaxBatch, `"supplier":"acme","payload":{},"metadata":{"note":"`+strings.Repeat("x", int(conn.MaxPayload())/1200)+`"}`)
	reply := s.request(conn, "Authorization", body)
	results := decoded[job.BatchResults](reply).Results
	equal(t, "new jobs", strings.Count(reply.body, `"status":202`), job.MaxBatch)
	equal(t, "metadata in an abridged reply", len(results[999].Job.Metadata), 0)
	s.call("GET "+pathOf(*results[999].Job), "").want(200, `"order-999"`)
}

func TestAnAbridgedResultFitsItsRoom(t *testing.T) {
	for _, result := range []job.Result{
		{Status: 202, Job: &job.Job{ID: job.ID{1}, State: job.AwaitingApproval, Version: math.MaxInt32}},
		job.KeyReused.Errorf("%s", strings.Repeat("\x01", 500)).Result(),
	} {
		for _, room := range []int{briefBytes, 1000} {
			if text := must(json.Marshal(abridge([]job.Result{result}, room).Results[0])); len(text) >= room {
				t.Errorf("%d bytes for a room of %d: %s", len(text), room, text)
			}
		}
	}
}
