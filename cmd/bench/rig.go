package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"

	"github.com/onceward/onceward/internal/local"
)

// rig is what all runs share: one PostgreSQL, with its durability settings on, and the built program.
type rig struct {
	dir, binary string
	postgres    *local.Postgres
	admin       *pgx.Conn
	databases   int
}

var background = context.Background()

func newRig() *rig {
	r := &rig{dir: must(os.MkdirTemp("", "onceward-bench"))}
	r.binary = filepath.Join(r.dir, "onceward")
	build := exec.Command("go", "build", "-C", "../..", "-o", r.binary, "./cmd/onceward")
	build.Stderr = os.Stderr
	check(build.Run())
	r.postgres = must(local.StartPostgres(background, local.PostgresOptions{Dir: filepath.Join(r.dir, "postgres"), Settings: map[string]string{
		"shared_buffers": "2GB", "max_wal_size": "8GB", "checkpoint_timeout": "30min", "jit": "off", "max_connections": "200",
	}}))
	r.admin = must(pgx.Connect(background, r.postgres.URL()))
	return r
}

func (r *rig) close() {
	_ = r.postgres.Kill()
	_ = os.RemoveAll(r.dir)
}

// system is one contender, running on a database of its own with a supplier of its own.
type system struct {
	rig       *rig
	name      string // of the database
	url       string
	db        *pgx.Conn
	supplier  *supplier
	processes []*process

	address    string
	format     requestFormat
	unfinished string // SQL that selects a row while some job's outcome is not stored
}

func (r *rig) newSystem() *system {
	r.databases++
	s := &system{rig: r, name: "run" + strconv.Itoa(r.databases), supplier: startSupplier()}
	must(r.admin.Exec(background, "CREATE DATABASE "+s.name))
	must(r.admin.Exec(background, "CHECKPOINT"))
	s.url = strings.Replace(r.postgres.URL(), "/postgres?", "/"+s.name+"?", 1)
	s.db = must(pgx.Connect(background, s.url))
	return s
}

func (s *system) close() {
	for _, p := range slices.Backward(s.processes) {
		_ = p.Process.Kill()
		_ = p.Wait()
	}
	s.supplier.close()
	check(s.db.Close(background))
	must(s.rig.admin.Exec(background, "DROP DATABASE "+s.name+" WITH (FORCE)"))
}

// awaitNone waits until a query selects no row.
func (s *system) awaitNone(query string) {
	await(query, func() bool {
		var some bool
		check(s.db.QueryRow(background, "SELECT EXISTS ("+query+")", pgx.QueryExecModeSimpleProtocol).Scan(&some))
		return !some
	})
}

func await(what string, done func() bool) {
	for began := time.Now(); !done(); time.Sleep(min(5*time.Millisecond+time.Since(began)/200, 100*time.Millisecond)) {
		if time.Since(began) > 15*time.Minute {
			check(fmt.Errorf("gave up waiting: %s", what))
		}
	}
}

// storedBytes is the size of every table and index, after a plain VACUUM.
func (s *system) storedBytes() (bytes float64) {
	must(s.db.Exec(background, "VACUUM"))
	check(s.db.QueryRow(background, "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables").Scan(&bytes))
	return bytes
}

// process is a child that ends with this program.
type process struct {
	*exec.Cmd
	name string
}

func (s *system) spawn(name string, command *exec.Cmd, env ...string) {
	command.Env, command.Stderr = append(os.Environ(), env...), os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(command.Start())
	s.processes = append(s.processes, &process{command, name})
}

// roleVariable makes this program serve as NATS or as a peer.
const roleVariable = "BENCH_ROLE"

// spawnRole returns the address that the role's process listens on.
func (s *system) spawnRole(role string, env ...string) string {
	command := exec.Command(must(os.Executable()))
	output := must(command.StdoutPipe())
	s.spawn(role, command, append(env, roleVariable+"="+role)...)
	return strings.TrimSpace(must(bufio.NewReader(output).ReadString('\n')))
}

func serveRole(role string) {
	if role != "nats" {
		servePeer(role)
	}
	fmt.Println(must(local.StartNATS(local.NATSOptions{Dir: os.Getenv("BENCH_DIR")})).URL())
	select {}
}

func (p *process) cpu() time.Duration { return cpuOf(p.Process.Pid) }

func cpuOf(pid int) time.Duration {
	return time.Duration(must(must(procfs.NewProc(pid)).Stat()).CPUTime() * float64(time.Second))
}

// peakMB is the most memory that the process has held.
func (p *process) peakMB() float64 {
	return float64(must(must(procfs.NewProc(p.Process.Pid)).NewStatus()).VmHWM) / 1e6
}

// postgresCPU is the time used by the server's processes, the ended ones too.
func (r *rig) postgresCPU() time.Duration {
	server := must(must(procfs.NewProc(r.postgres.PID())).Stat())
	seconds := float64(server.CUTime+server.CSTime) / 100
	for _, p := range must(procfs.AllProcs()) {
		if stat, err := p.Stat(); err == nil && stat.PPID == server.PID {
			seconds += stat.CPUTime()
		}
	}
	return time.Duration(seconds * float64(time.Second))
}
