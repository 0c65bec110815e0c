package campaign

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/testenv"
)

const (
	usualWorkers = 3
	nameVariable = "ONCEWARD_WORKER_NAME"
)

// processes are the API and the workers. One goroutine may handle the API while another handles the workers.
type processes struct {
	t          *testing.T
	fleet      *fleet.Fleet
	apiAddress string
	api        *fleet.Process

	workers []worker
	started int
	stopped map[string]bool // the workers that ended in order, by name
}

type worker struct {
	*fleet.Process
	name string
}

func startProcesses(t *testing.T, f *fleet.Fleet, apiAddress string) *processes {
	p := &processes{t: t, fleet: f, apiAddress: apiAddress, stopped: map[string]bool{}}
	p.startAPI()
	p.scale(usualWorkers)
	return p
}

// launch starts a command until it comes up, as a supervisor would: without the database it exits.
func (p *processes) launch(command, readyLog string, env ...string) (process *fleet.Process) {
	testenv.Eventually(p.t, "onceward "+command+" to start", func() bool {
		if process == nil {
			process = p.fleet.Spawn(env, command)
		}
		if strings.Contains(process.Log(), readyLog) {
			return true
		}
		if process.Exited() {
			process = nil
			time.Sleep(300 * time.Millisecond)
		}
		return false
	})
	return process
}

func (p *processes) startAPI() {
	p.api = p.launch("api", "listening", "ONCEWARD_LISTEN="+p.apiAddress, nameVariable+"=no-worker")
}

func (p *processes) signal(process *fleet.Process, signal syscall.Signal) {
	if process.Exited() {
		p.t.Errorf("process %d ended by itself", process.PID())
	}
	process.Signal(signal)
}

func (p *processes) killAPI() {
	p.signal(p.api, syscall.SIGKILL)
	p.api.Wait()
	p.startAPI()
}

// scale starts workers, or stops the oldest with SIGTERM.
func (p *processes) scale(count int) {
	for len(p.workers) < count {
		p.started++
		name := fmt.Sprintf("worker%04d", p.started)
		p.workers = append(p.workers, worker{p.launch("worker", "the worker is running", nameVariable+"="+name), name})
	}
	leaving := p.workers[:len(p.workers)-count]
	p.workers = p.workers[len(leaving):]
	for _, w := range leaving {
		p.signal(w.Process, syscall.SIGTERM)
	}
	for _, w := range leaving {
		result := w.Wait()
		if p.stopped[w.name] = result.Code == 0; result.Code != 0 && !strings.Contains(result.Stderr, "outcomes unrecorded") {
			p.t.Errorf("%s: exit status %d after SIGTERM", w.name, result.Code)
		}
	}
}

func (p *processes) oldest() worker { return p.workers[0] }

func (p *processes) killOldest() {
	victim := p.oldest()
	p.signal(victim.Process, syscall.SIGKILL)
	victim.Wait()
	p.workers = p.workers[1:]
}
