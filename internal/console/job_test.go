package console_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/tokens"
)

func TestActionsFollowRoleAndState(t *testing.T) {
	s := newSite(t)
	s.work()
	operator, approver, panel := s.person("o", "shop", tokens.Operate), s.person("a", "shop", tokens.Approve), s.person("p", "shop", tokens.Submit)
	for i, c := range []struct {
		supplier                  string
		outcome                   job.Outcome
		state                     job.State
		operator, approver, panel string
	}{
		{"acme", job.Unclear, job.OutcomeUnknown, "placed not_placed", "", ""},
		{"slow", job.Unclear, job.OutcomeUnknown, "lookup placed", "", ""}, // the absence wait runs
		{"acme", job.Denied, job.Suspended, "placed resume cancel", "", "cancel"},
		{"acme", "", job.AwaitingApproval, "cancel", "approve", "cancel"},
		{"slow", "", job.Accepted, "lookup completed failed", "", ""},
		{"acme", "", job.Completed, "", "", ""},
		{"acme", job.Rejected, job.Failed, "", "", ""},
	} {
		request := order(strconv.Itoa(i), c.outcome)
		request.Supplier, request.RequiresApproval = c.supplier, c.state == job.AwaitingApproval
		j := s.submit("shop", request, c.state)
		for who, want := range map[person]string{operator: c.operator, approver: c.approver, panel: c.panel} {
			if got := strings.Join(who.get(pathOf(j)).is(200).all(`name="action" value="(\w+)"`), " "); got != want {
				t.Errorf("a %s job of %s offers %q, want %q", c.state, c.supplier, got, want)
			}
		}
		if c.operator == "lookup placed" {
			operator.get(pathOf(j)).is(200, "Not yet", "may still appear at the supplier")
		}
		s.await(j.ID, c.state) // looking changed nothing
	}
}

func TestResolveAndStaleVersion(t *testing.T) {
	s := newSite(t)
	s.work()
	first, second := s.person("first", "shop", tokens.Operate), s.person("second", "shop", tokens.Operate)
	seen := s.submit("shop", order("order-1", job.Unclear), job.OutcomeUnknown)
	s.person("approver", "shop", tokens.Approve).act(seen, "placed", "guess").is(403, "role operate")

	first.get(first.act(seen, "not_placed", "support says no").location()).is(200, `role="status"`, "support says no")
	second.act(seen, "placed", "in their dashboard", "supplier_id", "S-9").
		is(409, "The job changed while you were looking", "first recorded the outcome", `value="in their dashboard"`, `value="S-9"`)
	second.act(seen, "not_placed", "no longer offered").is(409, "<q>no longer offered</q>")

	second.act(s.await(seen.ID, job.Suspended), "placed", "in their dashboard", "supplier_id", " S-9 ").is(303)
	if j := s.await(seen.ID, job.Completed); j.SupplierID != "S-9" || j.Attempts != 1 {
		t.Errorf("the job has the supplier ID %q after %d attempts", j.SupplierID, j.Attempts)
	}
}

func TestApproval(t *testing.T) {
	s := newSite(t)
	s.work()
	revision := func(tenant string, n int, payload string, state job.State) job.Job {
		return s.submit(tenant, job.Request{
			IdempotencyKey: "post-" + strconv.Itoa(n), Supplier: "acme", BusinessKey: "post", Revision: n, Payload: []byte(payload),
		}, state)
	}
	revision("shop", 1, `{"price": 1.10, "email": "old@secret.example", "title": "One"}`, job.Completed)
	revision("shop", 2, `{"title": "Two", "price": 1.10}`, job.AwaitingApproval)
	revision("other", 3, `{"title": "of another tenant"}`, job.Completed)
	j := revision("shop", 4, `{"title": "Tw\u006f", "price": 12345678901234567890.10, "email": "new@secret.example", "z": "a\u202eb"}`, job.AwaitingApproval)

	approver := s.person("editor", "", tokens.Approve)
	shown := approver.get(pathOf(j)).is(200, "values that you cannot see", "Hidden values are not compared", "direction-changing characters",
		`"price": 12345678901234567890.10`, `<ins>  "title": "Two",`, `>\u202e</mark>`).lacks("secret.example", "\u202e", "another tenant")
	if got := shown.all(`>revision (\d)</a>`); !slices.Equal(got, []string{"2", "1"}) {
		t.Errorf("compared with the revisions %v, want the previous one and the one that was placed", got)
	}
	if got := shown.all(`<del> *"(\w+)"`); !slices.Equal(got, []string{"price", "title", "price", "title"}) {
		t.Errorf("the lines removed are %v", got)
	}
	shown.is(200, `name="version" value="`+strconv.Itoa(j.Version)+`"`)
	fingerprint := shown.all(`name="fingerprint" value="(\w+)"`)[0]

	approver.act(j, "approve", "read it", "fingerprint", strings.Repeat("1", 64)).is(409, "other content")
	approver.act(j, "approve", "read it", "fingerprint", fingerprint, "valid_until", "2001-01-01T00:00").is(400, "in the past")
	approver.act(j, "approve", "read it", "fingerprint", fingerprint).is(303)
	s.await(j.ID, job.Completed)
	approver.get(pathOf(j)).is(200, "editor approved the content: read it", "last answer", "[redacted]").lacks("secret.example")
}

func TestDuplicatesAndTrace(t *testing.T) {
	s := newSite(t)
	request := order("order-1", "")
	request.Traceparent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	j, twin := s.submit("shop", request, job.Queued), s.submit("shop", order("order-2", ""), job.Queued)
	s.submit("shop", request, job.Queued)
	s.submit("shop", request, job.Queued)
	operator := s.person("on-call", "shop", tokens.Operate)
	operator.get(pathOf(j)).is(200, "Client retry × 2", "Lookalike × 1", "makes a new key on every retry", pathOf(twin),
		`href="https://jaeger.example/trace/4bf92f3577b34da6a3ce929d0e0e4736"`).lacks("hide part of this content", "direction-changing characters")
	operator.get("/console/").is(200, "Submitted: <b>2</b>", "Duplicates stopped: <b>2</b>", "Client retry <b>2</b>", "Submitted <b>2</b>", `<rect class="client_retry"`)
}

func TestDeepPayloadKeepsThePageSmall(t *testing.T) {
	s := newSite(t)
	request := order("deep", "")
	request.Payload = []byte(`{"a":` + strings.Repeat("[", 60) + strings.Repeat("0,", 100_000) + "7" + strings.Repeat("]", 60) + "}")
	shown := s.person("on-call", "shop", tokens.Operate).get(pathOf(s.submit("shop", request, job.Queued))).is(200, "0,7]")
	if shown.Body.Len() > 1<<20 {
		t.Errorf("the page has %d bytes", shown.Body.Len())
	}
}
