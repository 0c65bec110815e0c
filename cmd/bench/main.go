// Command bench measures Onceward beside River and DBOS, and then feature by feature. It runs on Linux, from this
// folder, and starts every server that it needs. docs/performance.md gives the method and the figures.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

var (
	jobs     = flag.Int("jobs", 100_000, "jobs in one run; slower systems and larger jobs get a share of it")
	runs     = flag.Int("runs", 3, "runs to take the median of")
	profiles = flag.String("profiles", "", "folder for CPU profiles of Onceward's processes")
)

func main() {
	log.SetFlags(0)
	if role := os.Getenv(roleVariable); role != "" {
		serveRole(role)
	}
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: go run . [flags] [peers | features | NAME...]\nnames: %v\n", featureNames())
		flag.PrintDefaults()
	}
	flag.Parse()
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"peers"}
	}
	var steps []func(*rig)
	for _, name := range names {
		step := featureStep(name)
		if name == "peers" {
			step = compare
		} else if step == nil {
			flag.Usage()
			os.Exit(2)
		}
		steps = append(steps, step)
	}

	r := newRig()
	cleanUp = r.close
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer context.AfterFunc(ctx, func() { check(context.Cause(ctx)) })()
	for _, step := range steps {
		step(r)
	}
	r.close()
}

// cleanUp runs before a failure ends the program. Child processes end with it by themselves.
var cleanUp = func() {}

// check ends the program on an error: a run that went wrong has no figure.
func check(err error) {
	if err != nil {
		log.Print("bench: ", err)
		cleanUp()
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
