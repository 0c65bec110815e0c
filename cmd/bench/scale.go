package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

func idle(o *onceward) string {
	const seconds = 30
	time.Sleep(3 * time.Second)
	worker := o.processes[2]
	before := worker.cpu()
	time.Sleep(seconds * time.Second)
	return fmt.Sprintf("%.2f%% of a core for a worker with 20 suppliers", 100*(worker.cpu()-before).Seconds()/seconds)
}

// steadyRate is the supplier's orders a second, for as long as a backlog lasts.
func (o *onceward) steadyRate() float64 {
	const seconds = 10
	time.Sleep(2 * time.Second)
	before := o.supplier.count(&o.supplier.orders)
	time.Sleep(seconds * time.Second)
	return float64(o.supplier.count(&o.supplier.orders)-before) / seconds
}

func eightWorkers(o *onceward) string {
	o.supplier.with(func() { o.supplier.latency = 200 * time.Millisecond })
	o.submit(workload{shape: bulk, jobs: 30_000})
	one := o.steadyRate()
	for range 7 {
		o.start("worker")
	}
	eight := o.steadyRate()
	return fmt.Sprintf("a 200 ms supplier: %.0f jobs/s with 1 worker, %.0f with 8 (%.1fx)", one, eight, eight/one)
}

// backlog leaves ten times the jobs waiting at low priority for a slow supplier, and times normal jobs that pass them.
func backlog(o *onceward) string {
	o.supplier.with(func() { o.supplier.latency = 200 * time.Millisecond })
	o.submit(workload{shape: bulk, jobs: 10 * *jobs, fields: func(int) string { return `"supplier":"acme","priority":"low",` }})
	c, orders, w := o.dial(), make([]order, 1), workload{}
	var slowest time.Duration
	for i := range 20 {
		w.fill(&orders[0], i)
		c.head, c.body = o.format(c.head[:0], c.body[:0], orders)
		began := time.Now()
		c.call()
		await("the normal job", func() (arrived bool) {
			o.supplier.with(func() { _, arrived = o.supplier.arrived[[keyBytes]byte(orders[0].key)] })
			return arrived
		})
		slowest = max(slowest, time.Since(began))
	}
	return fmt.Sprintf("behind %d low-priority jobs, the slowest of 20 normal ones left in %.0f ms", 10**jobs, milliseconds(slowest))
}

// store finishes ten times the jobs, a few of them with a business key and metadata, and returns the rate.
func (o *onceward) store() float64 {
	o.supplier.with(func() { clear(o.supplier.arrived) })
	first := o.supplier.count(&o.supplier.orders)
	return o.throughput(workload{shape: bulk, jobs: 10 * *jobs, fields: func(job int) string {
		if job%100 > 0 {
			return `"supplier":"acme",`
		}
		return fmt.Sprintf(`"supplier":"acme","business_key":"invoice:%d","metadata":{"customer":"c%d","channel":"web"},`, first+job, first+job)
	}})
}

func reads(o *onceward) string {
	o.store()
	return o.slowestRead()
}

// slowestRead times each list filter and console page, as the median of three.
func (o *onceward) slowestRead() string {
	var id, key, dispatchID string
	check(o.db.QueryRow(background, "SELECT id::text, key, replace(dispatch_id::text, '-', '') FROM onceward.jobs ORDER BY id LIMIT 1").Scan(&id, &key, &dispatchID))
	early := o.supplier.start.Add(5 * time.Second).UTC().Format(time.RFC3339)
	paths := []string{"/metrics", "/v1/jobs/" + id, "/v1/jobs/" + id + "/history", "/console/", "/console/queue", "/console/search?q=" + key, "/console/jobs/" + id}
	for _, query := range []string{
		"limit=1000", "order=oldest", "include=payload", "id=" + id, "idempotency_key=" + key, "dispatch_id=" + dispatchID, "ref=" + key,
		fmt.Sprint("supplier_id=", firstOrderID+1), "business_key=invoice:100", "state=completed", "state=failed", "state=queued&state=cancelled",
		"supplier=acme", "supplier=other", "since=" + early, "until=" + early, "until=" + early + "&state=failed", "cursor=" + id, "attention=true",
		"metadata.customer=c100", "metadata.customer=none", "metadata.channel=web", "metadata.channel=web&state=failed",
	} {
		paths = append(paths, "/v1/jobs?"+query)
	}
	for _, query := range []string{"", "state=failed", "supplier=other", "state=awaiting_approval"} {
		paths = append(paths, "/console/jobs?"+query)
	}
	var slowest string
	var longest float64
	for _, path := range paths {
		took := median([]float64{o.get(path), o.get(path), o.get(path)})
		if log.Printf("  %6.1f ms  %s", took, path); took > longest {
			slowest, longest = path, took
		}
	}
	return fmt.Sprintf("the slowest of %d lists and pages at %d jobs: %.0f ms (%s)", len(paths), o.supplier.count(&o.supplier.orders), longest, slowest)
}

// get returns how many milliseconds a page took.
func (o *onceward) get(path string) float64 {
	request := must(http.NewRequest(http.MethodGet, "http://"+o.address+path, nil))
	request.Header.Set("Authorization", "Bearer "+o.tokens[0])
	request.AddCookie(&http.Cookie{Name: "onceward_console", Value: o.tokens[0]})
	began := time.Now()
	answer := must(http.DefaultClient.Do(request))
	defer answer.Body.Close()
	must(io.Copy(io.Discard, answer.Body))
	if answer.StatusCode != http.StatusOK {
		check(fmt.Errorf("%s: %s", path, answer.Status))
	}
	return milliseconds(time.Since(began))
}

// growth stores a hundred times the jobs, the first five minutes of them under an open snapshot.
func growth(o *onceward) string {
	w := workload{shape: bulk, jobs: *jobs}
	o.warmUp(w)
	usual := func() float64 { return median([]float64{o.throughput(w), o.throughput(w), o.throughput(w)}) }
	empty := usual()

	old := must(must(pgx.Connect(background, o.url)).BeginTx(background, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}))
	must(old.Exec(background, "SELECT FROM onceward.installation"))
	var underSnapshot []float64
	for began := time.Now(); time.Since(began) < 5*time.Minute; {
		underSnapshot = append(underSnapshot, o.store())
	}
	check(old.Conn().Close(background))

	for o.supplier.count(&o.supplier.orders) < 100**jobs {
		o.store()
	}
	full := usual()
	return fmt.Sprintf("%.0f jobs/s empty; at least %.0f under a snapshot for five minutes; %.0f (%.0f%%) when full; %s",
		empty, slices.Min(underSnapshot), full, 100*full/empty, o.slowestRead())
}
