package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const keyBytes = 32

// shape is how jobs are submitted.
type shape struct{ clients, perCall int }

var (
	single = shape{clients: 256, perCall: 1}
	bulk   = shape{clients: 4, perCall: 500}
)

// workload is jobs under random keys, a tenth of them submitted twice.
type workload struct {
	shape
	jobs         int
	payloadBytes int // 200 when zero
	// fields gives a job's other JSON members, supplier included, each followed by a comma. Only Onceward reads them.
	fields func(job int) string
	seed   uint64
}

// order is one submission.
type order struct {
	number       int
	key, payload []byte
	fields       string
}

// requestFormat appends the head and the body of a call that submits some orders.
type requestFormat func(head, body []byte, orders []order) (_, _ []byte)

// filler is text that does not compress.
var filler = func() []byte {
	text := make([]byte, 256<<10)
	for i := range text {
		text[i] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"[rand.N(62)]
	}
	return text
}()

func (w *workload) fill(o *order, number int) {
	var random [keyBytes / 2]byte
	source := rand.NewPCG(w.seed, uint64(number))
	binary.LittleEndian.PutUint64(random[:], source.Uint64())
	binary.LittleEndian.PutUint64(random[8:], source.Uint64())
	o.number, o.key, o.fields = number, hex.AppendEncode(o.key[:0], random[:]), `"supplier":"acme",`
	if w.fields != nil {
		o.fields = w.fields(number)
	}
	size := cmp.Or(w.payloadBytes, 200)
	if size < 100 {
		o.payload = append(append(append(o.payload[:0], `{"n":"`...), o.key[:size-len(`{"n":""}`)]...), `"}`...)
		return
	}
	o.payload = append(append(append(o.payload[:0], `{"ref":"`...), o.key...), `","sku":"A-1042","quantity":2,"price":19.99,"note":"`...)
	o.payload = append(append(o.payload, filler[:size-len(o.payload)-len(`"}`)]...), `"}`...)
}

// jobOf maps submissions to jobs: every eleventh is a second copy of a job from anywhere in the run.
func (w *workload) jobOf(submission int) int {
	if submission%11 == 10 {
		return submission / 11 * 1_000_003 % w.jobs // a prime, so that no job is picked twice
	}
	return submission - submission/11
}

// client submits over one connection.
type client struct {
	*wire
	head, body []byte
}

func (s *system) dial() *client { return &client{wire: newWire(must(net.Dial("tcp", s.address)))} }

// call repeats a request that was answered 503, as a panel would.
func (c *client) call() {
	for {
		check(c.write(c.head, c.body))
		check(c.read())
		if !bytes.HasPrefix(c.start, []byte("HTTP/1.1 503")) {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	if !bytes.HasPrefix(c.start, []byte("HTTP/1.1 2")) || bytes.Contains(c.wire.body, []byte(`"error":`)) {
		check(fmt.Errorf("refused: %s%.500s", c.start, c.wire.body))
	}
}

// inParallel makes count calls over some connections, and returns how long that took.
func (s *system) inParallel(clients, count int, prepare func(c *client, call int, orders []order) []order) time.Duration {
	var next atomic.Int64
	var running sync.WaitGroup
	began := time.Now()
	for range clients {
		running.Go(func() {
			c := s.dial()
			defer c.Close()
			var orders []order
			for call := int(next.Add(1) - 1); call < count; call = int(next.Add(1) - 1) {
				orders = prepare(c, call, orders)
				c.call()
			}
		})
	}
	running.Wait()
	return time.Since(began)
}

// submit returns once every submission is answered.
func (s *system) submit(w workload) time.Duration {
	w.seed = rand.Uint64()
	total := w.jobs + w.jobs/10
	return s.inParallel(w.clients, (total+w.perCall-1)/w.perCall, func(c *client, call int, orders []order) []order {
		n := min(w.perCall, total-call*w.perCall)
		orders = slices.Grow(orders[:0], n)[:n]
		for i := range orders {
			w.fill(&orders[i], w.jobOf(call*w.perCall+i))
		}
		c.head, c.body = s.format(c.head[:0], c.body[:0], orders)
		return orders
	})
}

// throughput is jobs a second from the first submit to the last stored outcome.
func (s *system) throughput(w workload) float64 {
	return s.timed(w.jobs, func() {
		target := s.supplier.count(&s.supplier.orders) + w.jobs
		s.submit(w)
		s.awaitOrders(target)
	})
}

// awaitOrders waits until the supplier has exactly this many orders, and every outcome is stored.
func (s *system) awaitOrders(total int) {
	await("the supplier's orders", func() bool { return s.supplier.count(&s.supplier.orders) >= total })
	s.awaitNone(s.unfinished)
	s.supplier.with(func() {
		if s.supplier.orders != total || s.supplier.duplicates > 0 {
			check(fmt.Errorf("the supplier has %d orders and %d duplicates, want %d and 0", s.supplier.orders, s.supplier.duplicates, total))
		}
	})
}

// warmUp opens connections and prepares statements, with a fiftieth of the work.
func (s *system) warmUp(w workload) int {
	w.jobs = max(w.jobs/50, 1)
	target := s.supplier.count(&s.supplier.orders) + w.jobs
	s.submit(w)
	s.awaitOrders(target)
	return w.jobs
}

// timed returns how many of n things work does in a second, and logs where the CPU went.
func (s *system) timed(n int, work func()) float64 {
	cpu := func() []time.Duration {
		used := []time.Duration{cpuOf(os.Getpid()), s.rig.postgresCPU()}
		for _, p := range s.processes {
			used = append(used, p.cpu())
		}
		return used
	}
	names := []string{"load", "postgres"}
	for _, p := range s.processes {
		names = append(names, p.name)
	}
	before, began := cpu(), time.Now()
	work()
	rate := float64(n) / time.Since(began).Seconds()
	var shares []string
	for i, used := range cpu() {
		shares = append(shares, fmt.Sprintf("%s %.1f", names[i], float64((used-before[i]).Microseconds())/float64(n)))
	}
	fmt.Fprintf(os.Stderr, "  %7.0f/s; µs of CPU each: %s\n", rate, strings.Join(shares, ", "))
	return rate
}

// latencies are from submit to the supplier, sorted, for jobs at a steady rate. The first second is left out.
func (s *system) latencies(perSecond, seconds int) []time.Duration {
	w := workload{seed: rand.Uint64()}
	count, target := perSecond*(seconds+1), s.supplier.count(&s.supplier.orders)
	sent, start := make([]time.Duration, count), time.Now()
	s.inParallel(16, count, func(c *client, call int, _ []order) []order {
		orders := make([]order, 1)
		w.fill(&orders[0], call)
		c.head, c.body = s.format(c.head[:0], c.body[:0], orders)
		time.Sleep(time.Until(start.Add(time.Duration(call) * time.Second / time.Duration(perSecond))))
		sent[call] = time.Since(s.supplier.start)
		return nil
	})
	s.awaitOrders(target + count)
	s.supplier.with(func() {
		var o order
		for i := range sent {
			w.fill(&o, i)
			sent[i] = s.supplier.arrived[[keyBytes]byte(o.key)] - sent[i]
		}
	})
	return slices.Sorted(slices.Values(sent[perSecond:]))
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
