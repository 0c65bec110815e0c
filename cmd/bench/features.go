package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"log"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/onceward/onceward/internal/api"
)

// feature is one thing to time on Onceward alone. run returns the figure in words.
type feature struct {
	name  string
	setup setup
	run   func(*onceward) string
}

const secret = "a secret for the benchmark alone"

var (
	standardSecret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(secret))
	status         = `status: {field: order.status, map: {completed: [done]}, within: 1h`
)

var features = []feature{
	{"single", acme(), rate(workload{shape: single}, 1)},
	{"bulk", acme(), rate(workload{shape: bulk}, 1)},
	{"latency", acme(), latency},
	{"nats", acme(), overNATS},
	{"tiny", acme(), rate(workload{shape: bulk, payloadBytes: 20}, 1)},
	{"huge", acme(), rate(workload{shape: shape{clients: 32, perCall: 1}, payloadBytes: 200 << 10}, 50)},
	{"form", setup{config: strings.Replace(acme().config, "id: order.id", "id: order.id, encoding: form", 1)}, rate(workload{shape: bulk}, 1)},
	{"many", setup{config: suppliers(100), tenants: 1000}, rate(workload{shape: single, fields: func(job int) string {
		return fmt.Sprintf(`"supplier":"s%d",`, job/7%100)
	}}, 1)},
	{"business-keys", acme(), withBusinessKeys},
	{"limits", acme("limit: {rate: 1000000/s, in_flight: 256}"), rate(workload{shape: bulk}, 1)},
	{"tracing", setup{config: acme().config, env: []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=SUPPLIER", "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=0.01",
	}}, rate(workload{shape: bulk}, 1)},
	{"replays", acme(), replayStorm},
	{"retries", acme("breaker: {after: 0}"), retriesDue},
	{"webhooks", acme(status+"}", "webhook: {scheme: standard, secret: "+standardSecret+", supplier_id: id, status: status}"), webhooks},
	{"polls", acme(status + `, poll: {url: SUPPLIER/poll, encoding: json, fields: {ids: "{supplier_ids}"}, every: 20s, batch: 100, item: "{supplier_id}"}}`), polls},
	{"notifications", setup{config: acme().config + "\ntenants: {shop0: {notify: {url: SUPPLIER/notify, secret: " + standardSecret + "}}}"}, notifications},
	{"idle", setup{config: suppliers(20)}, idle},
	{"workers", setup{config: strings.Replace(acme().config, "256", "32", 1)}, eightWorkers},
	{"backlog", acme(), backlog},
	{"reads", acme(), reads},
	{"growth", acme(), growth}, // it takes a quarter of an hour, so it runs only by name
}

func featureNames() (names []string) {
	for _, f := range features {
		names = append(names, f.name)
	}
	return names
}

// featureStep returns nil for an unknown name.
func featureStep(name string) func(*rig) {
	var chosen []feature
	for _, f := range features {
		if f.name == name || name == "features" && f.name != "growth" {
			chosen = append(chosen, f)
		}
	}
	if chosen == nil {
		return nil
	}
	return func(r *rig) {
		for _, f := range chosen {
			log.Print(f.name)
			o := r.startOnceward(f.setup)
			figure := f.run(o)
			api, worker := o.peakMB()
			fmt.Printf("| %s | %s | %.0f / %.0f MB |\n", f.name, figure, api, worker)
			o.close()
		}
	}
}

func suppliers(n int) string {
	config := "suppliers:\n"
	for i := range n {
		config += fmt.Sprintf("  s%d: {send: {url: SUPPLIER/orders, id: order.id}}\n", i)
	}
	return config
}

// rate times a workload with this fraction of the jobs.
func rate(w workload, share int) func(*onceward) string {
	return func(o *onceward) string {
		w.jobs = *jobs / share
		o.warmUp(w)
		return medianOf("jobs/s", func() float64 { return o.throughput(w) })
	}
}

func medianOf(unit string, run func() float64) string {
	var rates []float64
	for range *runs {
		rates = append(rates, run())
	}
	return fmt.Sprintf("%.0f %s", median(rates), unit)
}

func latency(o *onceward) string {
	sorted := o.latencies(200, latencySeconds)
	return fmt.Sprintf("p50 %.2f ms, p99 %.2f ms", milliseconds(sorted[len(sorted)/2]), milliseconds(sorted[len(sorted)*99/100]))
}

func withBusinessKeys(o *onceward) string {
	return medianOf("jobs/s", func() float64 {
		run := rand.Uint32()
		return o.throughput(workload{shape: bulk, jobs: *jobs, fields: func(job int) string {
			return fmt.Sprintf(`"supplier":"acme","business_key":"invoice:%d:%d",`, run, job)
		}})
	})
}

func overNATS(o *onceward) string {
	conn := must(nats.Connect(o.natsURL))
	defer conn.Close()
	return medianOf("jobs/s", func() float64 {
		w, target := workload{jobs: *jobs, seed: rand.Uint64()}, o.supplier.count(&o.supplier.orders)+*jobs
		return o.timed(w.jobs, func() {
			var clients sync.WaitGroup
			for client := range bulk.clients {
				clients.Go(func() {
					orders, total := make([]order, bulk.perCall), w.jobs+w.jobs/10
					for first := client * bulk.perCall; first < total; first += bulk.clients * bulk.perCall {
						for i := range orders {
							w.fill(&orders[i], w.jobOf(min(first+i, total-1)))
						}
						_, body := o.submitRequest(nil, nil, orders)
						must(conn.RequestMsg(&nats.Msg{Subject: api.Subject, Header: nats.Header{"Authorization": {"Bearer " + o.tokens[0]}}, Data: body}, time.Minute))
					}
				})
			}
			clients.Wait()
			o.awaitOrders(target)
		})
	})
}

// replayStorm submits ten keys over and over.
func replayStorm(o *onceward) string {
	var w workload
	return medianOf("replays/s", func() float64 {
		return o.timed(*jobs, func() {
			o.inParallel(single.clients, *jobs, func(c *client, call int, _ []order) []order {
				orders := make([]order, 1)
				w.fill(&orders[0], call%10)
				c.head, c.body = o.format(c.head[:0], c.body[:0], orders)
				return nil
			})
			o.awaitOrders(10)
		})
	})
}

// retriesDue has every job told to come back in the same second, and times them from then.
func retriesDue(o *onceward) string {
	opens := time.Now().Add(time.Duration(*jobs/5000+5) * time.Second).Truncate(time.Second)
	o.supplier.with(func() { o.supplier.closedUntil = opens })
	o.submit(workload{shape: bulk, jobs: *jobs})
	o.awaitNone("SELECT FROM onceward.inbox_open WHERE state <> 'retrying'")
	if time.Now().After(opens) {
		check(fmt.Errorf("the first attempts were not done in time"))
	}
	time.Sleep(time.Until(opens))
	return fmt.Sprintf("%.0f retries/s", o.timed(*jobs, func() { o.awaitOrders(*jobs) }))
}

// acceptAll leaves every job accepted by the supplier, and not yet confirmed.
func (o *onceward) acceptAll() {
	o.submit(workload{shape: bulk, jobs: *jobs})
	o.awaitNone("SELECT FROM onceward.inbox_open WHERE state <> 'accepted'")
}

func webhooks(o *onceward) string {
	o.acceptAll()
	return fmt.Sprintf("%.0f webhooks/s", o.timed(*jobs, func() {
		o.inParallel(single.clients, *jobs, func(c *client, call int, _ []order) []order {
			c.body = fmt.Appendf(c.body[:0], `{"id":"%d","status":"done"}`, firstOrderID+1+call)
			now, mac := time.Now().Unix(), hmac.New(sha256.New, []byte(secret))
			fmt.Fprintf(mac, "event%d.%d.%s", call, now, c.body)
			c.head = fmt.Appendf(c.head[:0], "POST /v1/webhooks/acme HTTP/1.1\r\nHost: bench\r\nWebhook-Id: event%d\r\nWebhook-Timestamp: %d\r\nWebhook-Signature: v1,%s\r\n",
				call, now, base64.StdEncoding.EncodeToString(mac.Sum(nil)))
			return nil
		})
		o.awaitNone(o.unfinished)
	}))
}

// polls times one beat of polls that finishes every job.
func polls(o *onceward) string {
	o.acceptAll()
	var beat time.Time
	await("a quiet moment between beats", func() bool {
		var last time.Time
		check(o.db.QueryRow(background, "SELECT min(due_at), max(due_at) FROM onceward.inbox_open").Scan(&beat, &last))
		return beat.Equal(last) && time.Until(beat) > time.Second
	})
	o.supplier.with(func() { o.supplier.pollsDone = true })
	time.Sleep(time.Until(beat))
	return fmt.Sprintf("%.0f jobs polled/s, 100 a call", o.timed(*jobs, func() { o.awaitNone(o.unfinished) }))
}

func notifications(o *onceward) string {
	return medianOf("jobs/s, each notified", func() float64 {
		target := o.supplier.count(&o.supplier.orders) + *jobs
		return o.timed(*jobs, func() {
			o.submit(workload{shape: bulk, jobs: *jobs})
			await("the notifications", func() bool { return o.supplier.count(&o.supplier.notifications) >= target })
		})
	})
}
