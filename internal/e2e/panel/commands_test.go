package panel_test

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/e2e/fleet"
	"github.com/onceward/onceward/internal/fakesupplier"
)

var words = strings.Fields

func TestAnOperatorClearsDoubtsFromAWorksheet(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	s.demo.Behave(fakesupplier.Script(fakesupplier.ActThenHangUp))
	s.SubmitAll(fleet.Requests("demo", "placed", 3)...)
	s.AwaitAll(job.OutcomeUnknown)
	s.demo.Behave(fakesupplier.Script(fakesupplier.HangUp))
	s.SubmitAll(fleet.Requests("demo", "lost", 3)...)
	s.AwaitAll(job.OutcomeUnknown)

	rows, err := csv.NewReader(strings.NewReader(s.MustRun(words("jobs list --state outcome_unknown --worksheet")...))).ReadAll()
	check(t, err)
	const version, key, dispatchID, outcome, supplierID = 1, 4, 5, 7, 8
	for _, row := range rows[1:] {
		id, _ := job.ParseDispatchID(row[dispatchID])
		switch orders := s.demo.Entry(id).OrderIDs; {
		case row[key] == "placed-0": // left for later
		case row[key] == "lost-0":
			row[outcome], row[version] = "not_placed", "1"
		case len(orders) == 0:
			row[outcome] = "not_placed"
		default:
			row[outcome], row[supplierID] = "placed", orders[0]
		}
	}
	var sheet strings.Builder
	check(t, csv.NewWriter(&sheet).WriteAll(rows))
	resolve := []string{"jobs", "resolve", "--file", file(t, sheet.String()), "--reason", "checked"}
	s.wantOutput(1, append(resolve, "--dry-run"), "(placed-1) would become completed", "(lost-1) would become suspended", "4 done, 1 refused, 1 without an outcome (a dry run")
	if left := len(s.Jobs(job.OutcomeUnknown)); left != 6 {
		t.Fatalf("the dry run left %d jobs in doubt", left)
	}
	s.wantOutput(1, resolve, "(lost-0) refused: the job changed", "4 done, 1 refused")
	if again := decode[struct{ Done, Refused, Skipped int }](t, s.Run(append(resolve, "--json")...).Stdout); again.Done != 0 || again.Refused != 5 || again.Skipped != 1 {
		t.Errorf("the same file again: %+v", again)
	}

	for _, j := range s.Jobs(job.OutcomeUnknown) {
		found := map[string]string{"placed-0": "placed", "lost-0": "not_placed"}[j.IdempotencyKey]
		one := []string{"jobs", "resolve", j.DispatchID.String(), "--outcome", found, "--reason", "checked"}
		s.wantOutput(1, words("jobs lookup "+j.IdempotencyKey), "no lookup")
		s.wantOutput(1, one, fmt.Sprint("add --if-version ", j.Version))
		s.wantOutput(0, append(one, fmt.Sprint("--if-version=", j.Version)), "is now")
	}
	s.wantOutput(1, words("jobs resume --supplier demo --reason lost"), "--all")
	s.wantOutput(1, words("jobs resume --all"), "needs a reason")
	s.wantOutput(0, words("jobs resume --all --supplier other --reason lost"), "0 done")
	s.wantOutput(0, words("jobs resume --all --supplier demo --reason lost"), "3 done, 0 refused")
	s.wantOrders(6)
	s.wantOutput(0, words("explain lost-1"), "It is unclear whether the supplier acted", "panel resumed the job: lost", "Duplicate: operator_resend")
}

func TestApprovalsPausesAndCancelling(t *testing.T) {
	t.Parallel()
	s := openShop(t)
	operator := " --token " + s.NewToken("oncall", "", "operate")
	s.wantOutput(0, words("suppliers pause demo --reason stocktake"+operator), "demo is paused by oncall: stocktake")
	requests := fleet.Requests("demo", "order", 4)
	for i := range requests {
		requests[i].RequiresApproval = true
	}
	requests[2].Metadata, requests[3].Metadata = map[string]string{"batch": "a;b"}, map[string]string{"batch": "a;b"}
	jobs := s.SubmitAll(requests...)
	s.wantOutput(0, words("suppliers list"+operator), "paused by oncall")

	approve := func(key string, reviewed job.Job) []string {
		return []string{"jobs", "approve", key, "--fingerprint", reviewed.Fingerprint.String(), "--valid-until", "2999-01-01T00:00:00Z"}
	}
	s.wantOutput(0, words("jobs show order-0"), jobs[0].Fingerprint.String(), `"order": "order-0"`)
	s.wantOutput(1, approve("order-0", jobs[1]), "other content")
	s.wantOutput(0, approve("order-0", jobs[0]), "is now queued")
	s.wantOutput(0, words("jobs revoke order-0 --reason mistake"), "is now awaiting_approval")
	s.wantOutput(0, words("jobs cancel order-0 --json"), `"state":"cancelled"`)
	s.wantOutput(0, words("jobs cancel --all --metadata batch=a;b"), "2 done")
	s.wantOutput(0, approve("order-1", jobs[1]), "is now queued")
	s.wantOutput(0, words("suppliers resume demo --json"+operator), `"paused":false`)
	s.Await(jobs[1].ID, job.Completed)
	if ledger := s.demo.Totals(); ledger.Requests != 1 {
		t.Errorf("%+v", ledger)
	}
}

func TestAReferenceNeverPicksTheWrongJob(t *testing.T) {
	t.Parallel()
	s := idleShop(t, "")
	first := s.Submit("demo", "1042")
	s.wantOutput(2, []string{"jobs", "cancel", ""}, "REF is empty")
	s.wantOutput(2, []string{"jobs", "revoke", ""}, "REF is empty")
	s.wantOutput(1, words("explain 1043"), "found no job")
	if output := s.wantOutput(1, words("jobs list --json --token wrong"), "token"); output != "" {
		t.Errorf("a failure looks like a list: %s", output)
	}

	refund := fleet.Request("demo", first.ID.String())
	refund.BusinessKey = "1042"
	s.SubmitAll(refund)
	s.wantOutput(1, words("jobs cancel 1042"), "names several jobs")
	if told := decode[struct{ Jobs []struct{ Job job.Job } }](t, s.MustRun(words("explain 1042 --json")...)); len(told.Jobs) != 2 {
		t.Errorf("%+v", told)
	}
	s.wantOutput(0, []string{"jobs", "cancel", first.ID.String()}, "(1042) is now cancelled")
}

func TestExplainNamesDuplicatesAndNoOutputSteersATerminal(t *testing.T) {
	t.Parallel()
	s := idleShop(t, "")
	const hostile = "a\x1b[2J\r\n\tb\u009b\u202e\x7f"
	request := job.Request{IdempotencyKey: "k\u202e", Supplier: "demo", Metadata: map[string]string{"note": hostile}, Payload: []byte("{\"a\":\"\\u001b\u009b\u202e\"}")}
	id := s.SubmitAll(request)[0].ID.String()
	s.SubmitAll(request)
	request.IdempotencyKey = "other"
	other := s.SubmitAll(request)[0]
	s.MustRun("jobs", "cancel", id, "--reason", hostile)
	s.wantOutput(0, []string{"explain", id}, "Duplicate: client_retry", "Onceward stopped this", "Duplicate: lookalike", other.ID.String(), "makes a new key on every retry")

	for _, command := range []string{"explain " + id, "jobs show " + id, "jobs list", "jobs list --worksheet", "jobs list --json", "explain --json " + id} {
		if output := s.wantOutput(0, words(command), `k\u202e`); strings.ContainsAny(output, "\x1b\r\t\u009b\u202e\x7f") {
			t.Errorf("%s: %q", command, output)
		}
	}
	if shown := decode[job.Job](t, s.MustRun("jobs", "show", id, "--json")); shown.Metadata["note"] != hostile {
		t.Errorf("JSON lost text: %q", shown.Metadata)
	}
}
