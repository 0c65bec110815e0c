package panel_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/jobfile"
	"github.com/onceward/onceward/producer/client"
)

type submitReport struct {
	client.Tally
	Refusals []jobfile.RowError
	Finished bool
}

func ordersCSV(prefix string, count int) string {
	var rows strings.Builder
	rows.WriteString("order\n")
	for i := range count {
		fmt.Fprintf(&rows, "%s%d\n", prefix, i)
	}
	return rows.String()
}

func TestAFileIsSubmittedOnceAndItsRefusalsHaveLines(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.Submit("demo", "taken")
	const sheet = "\ufeffMarch;;\r\norder;sku;quantity\r\n1;007;2\r\n;;\r\ntaken;A;1\r\n2;B;two\r\n1;007;2\r\n"
	submit := func(content string) []string {
		return []string{"submit", file(t, content), "--supplier", "demo", "--key-column", "order", "--type", "quantity=number"}
	}
	s.wantOutput(1, submit(sheet), "line 5: ", "line 6: column \"quantity\"", "line 7: line 3 has the same key", "1 new, 0 repeated, 3 refused")
	report := decode[submitReport](t, s.wantOutput(1, append(submit(strings.Replace(sheet, "two", "2", 1)), "--json"), "2 rows refused"))
	if report.Tally != (client.Tally{New: 1, Repeated: 1, Refused: 2}) || !report.Finished || report.Refusals[0].Key != "taken" || report.Refusals[1].Line != 7 {
		t.Errorf("%+v", report)
	}
	s.wantOutput(0, []string{"submit", file(t, `{"idempotency_key":"3","supplier":"demo","priority":"high","payload":{}}`)}, "1 new")
	s.wantOutput(1, []string{"submit", file(t, sheet), "--supplier", "demo"}, "--key-column")
	s.wantOrders(4)

	first := decode[job.Job](t, s.MustRun("jobs", "show", "1", "--json"))
	if sent := s.demo.Entry(first.DispatchID).Requests[0].Body; first.Priority != job.Low || sent != `{"order":"1","sku":"007","quantity":2}` {
		t.Errorf("priority %q, sent %s", first.Priority, sent)
	}
	s.wantOutput(0, []string{"jobs", "show", "3"}, "high")
}

func TestAnInterruptedFileIsFinishedByRunningItAgain(t *testing.T) {
	t.Parallel()
	s := idleShop(t, "")
	const rows = client.FullBatch + 100
	submit := []string{"submit", file(t, ordersCSV("order-", rows)), "--supplier", "demo", "--key-column", "order", "--json"}
	stored := make(chan struct{})
	first := s.Spawn([]string{"ONCEWARD_URL=" + s.proxy(announce(stored, delayAnswer))}, submit...)
	await(t, "the first call", stored)
	first.Signal(syscall.SIGINT)
	if result := first.Wait(); result.Code == 0 || !strings.Contains(result.Stderr, "same command again") || decode[submitReport](t, result.Stdout).Finished {
		t.Errorf("%+v", result)
	}
	report := decode[submitReport](t, s.MustRun(submit...))
	if jobs := len(s.Jobs()); jobs != rows || report.New+report.Repeated != rows || report.Repeated < job.MaxBatch || report.New < 100 {
		t.Errorf("%d jobs, %+v", jobs, report)
	}

	type list struct {
		Jobs []job.Job
		More bool
	}
	for flag, want := range map[string]int{"--oldest": 100, "--limit=1500": 1500, "--all": rows} {
		if got := decode[list](t, s.MustRun("jobs", "list", "--json", flag)); len(got.Jobs) != want || got.More != (want < rows) {
			t.Errorf("%s: %d jobs, more %v", flag, len(got.Jobs), got.More)
		}
	}
}
