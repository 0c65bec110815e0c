package main

import (
	"fmt"
	"log"
	"slices"
)

const latencySeconds = 10

// contender is a row of the comparison. It names the peer's settings for each workload; an empty name leaves one out.
type contender struct {
	title                 string
	single, bulk, latency string
	share                 int // it gets this fraction of the jobs, so that every run takes some seconds
	figures               [figureCount][]float64
}

const (
	singleRate = iota
	bulkRate
	latencyP50
	latencyP99
	bytesEach
	figureCount
)

// compare runs the contenders in turn, several times over, and prints the medians.
func compare(r *rig) {
	const ours = "onceward"
	contenders := []*contender{
		{title: "Onceward", single: ours, bulk: ours, latency: ours, share: 1},
		{title: "River", single: "river", bulk: "river-bulk", latency: "river-eager", share: 2},
		{title: "River behind a group commit", single: "river-grouped", share: 2},
		{title: "DBOS", single: "dbos", bulk: "dbos", latency: "dbos-direct", share: 10},
		{title: "DBOS without its queue", single: "dbos-direct", bulk: "dbos-direct", share: 10},
	}
	measure := func(name string, run func(*system)) {
		if name == "" {
			return
		}
		log.Print(name)
		var s *system
		if name == ours {
			s = r.startOnceward(acme()).system
		} else {
			s = r.startPeer(name)
		}
		defer s.close()
		run(s)
	}
	for range *runs {
		for _, c := range contenders {
			note := func(figure int, value float64) { c.figures[figure] = append(c.figures[figure], value) }
			measure(c.single, func(s *system) {
				w := workload{shape: single, jobs: *jobs / c.share}
				s.warmUp(w)
				note(singleRate, s.throughput(w))
			})
			measure(c.bulk, func(s *system) {
				w := workload{shape: bulk, jobs: *jobs / c.share}
				warm := s.warmUp(w)
				note(bulkRate, s.throughput(w))
				note(bytesEach, s.storedBytes()/float64(w.jobs+warm))
			})
			measure(c.latency, func(s *system) {
				sorted := s.latencies(200, latencySeconds)
				note(latencyP50, milliseconds(sorted[len(sorted)/2]))
				note(latencyP99, milliseconds(sorted[len(sorted)*99/100]))
			})
		}
	}
	printComparison(contenders)
}

// printComparison follows each peer's figure with how many times better Onceward's is.
func printComparison(contenders []*contender) {
	fmt.Println("| System | Single, jobs/s | Bulk, jobs/s | Latency p50, ms | p99, ms | Stored bytes a job |\n|---|---|---|---|---|---|")
	for i, c := range contenders {
		fmt.Print("| ", c.title)
		for figure, values := range c.figures {
			if fmt.Print(" | "); len(values) == 0 {
				continue
			}
			digits, ratio := 0, median(values)/median(contenders[0].figures[figure])
			if slices.Contains([]int{latencyP50, latencyP99}, figure) {
				digits = 1
			} else if figure != bytesEach {
				ratio = 1 / ratio
			}
			if fmt.Printf("%.*f", digits, median(values)); i > 0 {
				fmt.Printf(" (%.1fx)", ratio)
			}
		}
		fmt.Println(" |")
	}
}
