package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/internal/rules"
	"github.com/onceward/onceward/dedupe/job"
)

func TestOutcomes(t *testing.T) {
	play(t, map[string]string{
		"the plain path": `submit > queued broker quiet bare; deliver > queued send !duplicate bare
			start > sending lease call by=first due=10s quiet; start at=1s > same !call
			answer placed id=A > completed finished id=A attempts=1 +attempt notify !duplicate bare`,
		"rejected":            `start; answer rejected > failed finished notify; start > same !call`,
		"denied":              `start; answer denied > suspended idle person; start > same !call`,
		"not executed":        `start; answer not_executed > retrying send !doubt !notify; start at=700ms > !call; start at=1s > call by=not_executed`,
		"unclear":             `start; answer unclear > outcome_unknown idle person; start at=1h > same !call`,
		"an unknown outcome":  `start; answer nonsense > outcome_unknown`,
		"an expired lease":    `start; tick at=9999ms > same; tick at=10s > outcome_unknown +attempt`,
		"exists":              `start; answer exists > completed id=`,
		"exists, looked up":   `set lookup; start; answer exists > accepted ask !person; ask > call; found id=A > completed finished id=A`,
		"exists, never found": `set lookup; start; answer exists` + strings.Repeat("; ask > accepted; absent", 5) + ` > completed finished`,
		"exists, lookup gone": `set lookup; start; answer exists; set lookup=false; ask > completed finished !call`,
		"released":            `set attempts=1; start; release > queued send attempts=0 quiet; again > same; start > call by=first`,
		"released late":       `start; tick at=10s; release > retrying !doubt +late_answer`,
		"released in doubt":   `set window=1h; start; answer unclear; start; release > retrying doubt attempts=1`,
	})
}

func TestMessages(t *testing.T) {
	play(t, map[string]string{
		"redelivered":       `deliver; deliver > same queue_redelivery; start; answer placed; deliver > same queue_redelivery`,
		"after its send":    `start; answer placed; deliver > completed !duplicate bare; deliver > queue_redelivery`,
		"after a cancel":    `cancel; deliver > cancelled !duplicate`,
		"lost":              `republish at=1m > call broker due=1m0s; deliver; republish > same !call`,
		"lost twice":        `republish at=1m > call broker; republish at=2m > queued send !call`,
		"lost and expired":  `submit expires_at=1m; republish at=1m > cancelled !call`,
		"keeps its place":   `deliver at=1s; tick at=1m > same due=1s`,
		"unknown operation": `set operation=new; start > queued !call due=10s; set operation=default; start > call attempts=1`,
		"unknown in doubt":  `set window=1h; start; answer unclear; set operation=new; start > retrying !call; set operation=default; start at=1m > call`,
		"unknown at expiry": `set lookup; start; set operation=new; tick at=10s > ask; ask > !call; set operation=default; ask > call`,
		"unknown and placed": `start; answer unclear; set operation=new; resolve placed id=A > accepted ask
			set operation=default; ask > accepted overdue person`,
	})
}

func TestDoubtSticks(t *testing.T) {
	const resent = `set window=1h; deliver; start; answer unclear > retrying doubt; start > by=dedupe_window; `
	play(t, map[string]string{
		"then 401":           resent + `answer denied > retrying doubt supplier_resend; cancel > conflict`,
		"then 429":           resent + `answer not_executed > retrying doubt supplier_resend`,
		"then no connection": resent + `answer not_executed never_left > retrying doubt !duplicate`,
		"then 400":           resent + `answer rejected > outcome_unknown idle`,
		"then conclusive":    resent + `answer rejected conclusive > failed`,
		"then placed":        resent + `answer placed id=A > completed supplier_resend bare`,
		"budget spent":       resent + `set attempts=2; answer denied > outcome_unknown`,
		"long Retry-After":   resent + `set window=forever; answer not_executed retry_after=25h > outcome_unknown`,
		"superseded":         resent + `supersede > sending; answer not_executed > outcome_unknown`,
		"expired":            `set window=1h; submit expires_at=1m; start; answer unclear > deadline=1m0s; tick at=1m > outcome_unknown`,
		"revoked":            `set window=1h approval; approve; start; answer unclear; revoke > outcome_unknown; approve > retrying doubt`,
	})
}

func TestDedupeWindow(t *testing.T) {
	const unclear = `set window=100s; start; answer unclear; `
	play(t, map[string]string{
		"the lease just fits":       unclear + `start at=80s > call`,
		"the lease does not fit":    unclear + `start at=80001ms > outcome_unknown !call +rule`,
		"it closes during a pause":  unclear + `tick > deadline=1m20.000001s; tick at=80000001us > outcome_unknown`,
		"a resend does not renew":   unclear + `start at=70s; answer unclear; start at=81s > outcome_unknown`,
		"a longer one is no help":   unclear + `set window=1h; start at=81s > outcome_unknown`,
		"a shorter one applies":     unclear + `set window=50s; start at=36s > outcome_unknown`,
		"another route":             unclear + `set route=2; start > outcome_unknown !call; set route=1; tick > retrying`,
		"from a 429":                `set window=100s; start; answer not_executed; start at=81s > call; answer unclear > outcome_unknown`,
		"not from a failed dial":    `set window=100s; start; answer not_executed never_left; start at=81s; answer unclear > retrying !duplicate`,
		"Retry-After beyond it":     `set window=100s; start; answer unclear retry_after=81s > outcome_unknown`,
		"configured after the fact": `start; answer unclear; set window=1h; tick > outcome_unknown`,
		"for ever":                  `set window=forever within=90000h; start; answer unclear; start at=80000h > call`,
	})
}

func TestLookups(t *testing.T) {
	const unclear = `set absence=1m; start; answer unclear > outcome_unknown ask due=1s; `
	const round = `; ask; nothing > quiet; ask; absent > quiet`
	play(t, map[string]string{
		"found": unclear + `ask > call; ask at=2s > !call; found id=A > completed finished +looked_up`,
		"proved absent": unclear + `ask at=70s; absent > retrying !doubt +looked_up
			start > call by=absence_proof; answer placed > completed supplier_resend`,
		"asked too early":       unclear + `ask at=69999ms; absent at=75s > doubt ask due=1m15s; ask > call; absent > retrying`,
		"no witness":            unclear + `ask at=70s; absent unwitnessed > outcome_unknown`,
		"no answer":             unclear + `ask at=70s; nothing > outcome_unknown`,
		"the asker died":        unclear + `ask > call due=21s; ask > call`,
		"a shorter wait":        unclear + `set absence=1s; ask at=69s; absent > doubt`,
		"a longer wait":         unclear + `set absence=2m; ask at=129s; absent > doubt`,
		"another route":         unclear + `set route=2; ask at=70s; absent > doubt`,
		"asked on another":      unclear + `set route=2; ask at=70s; set route=1; absent > doubt`,
		"absent, budget spent":  unclear + `set attempts=1; ask at=70s; absent > suspended`,
		"absent and superseded": unclear + `supersede; ask at=70s; absent > cancelled finished`,
		"history stays short":   unclear + `set absence=0; ask; nothing > +looked_up; ask; absent > +looked_up` + strings.Repeat(round, 3),
		"a weak lookup":         `set lookup; start; answer unclear; ask at=100h; absent > outcome_unknown ask`,
		"proof added later":     `set lookup; start; answer unclear; set absence=1m; ask at=1h; absent > doubt`,
		"an attempt in flight":  `set absence=1m window=1h; start; answer unclear; ask at=70s; start > call; absent > sending doubt`,
		"an attempt since":      `set absence=1m window=1h; start; answer unclear; ask at=70s; start > call; answer denied; absent > doubt`,
		"behind a held send":    `set lookup window=1h; start; answer unclear > send deadline=1s; tick at=1s > retrying ask`,
	})
}

func TestLateAnswers(t *testing.T) {
	const expired = `start; tick at=10s; `
	play(t, map[string]string{
		"before anyone noticed":  `start; answer placed at=1m > completed +attempt !+late_answer`,
		"placed":                 expired + `answer placed id=A > completed +late_answer`,
		"rejected":               expired + `answer rejected > failed`,
		"not executed":           expired + `answer not_executed > retrying !doubt`,
		"unclear":                expired + `answer unclear > outcome_unknown +late_answer`,
		"speaks only for itself": `set window=1h;` + expired + `start; answer unclear; answer rejected conclusive of=1 > retrying doubt`,
		"during a later attempt": `set window=1h;` + expired + `start; answer rejected of=1 > sending !doubt; answer placed > completed`,
		"reopens suspended":      expired + `resolve not_placed; answer placed id=A > completed notify`,
		"reopens cancelled":      expired + `resolve not_placed; cancel > finished; answer placed id=A > completed notify`,
		"long forgotten":         `set window=100h;` + strings.Repeat("start; ask;", 10) + `answer rejected of=1 > same; answer placed id=A of=1 > completed +late_answer`,
		"the same order":         `set window=1h;` + expired + `start; answer placed id=A; answer placed id=A of=1 > !+placed_twice !person`,
		"a second order": expired + `resolve not_placed; resume; start; answer placed id=B > operator_resend
			answer placed id=A of=1 > completed id=B +placed_twice notify person; resolve placed > completed !person`,
	})
}

func TestBudgetsAndTimes(t *testing.T) {
	play(t, map[string]string{
		"attempts": `set attempts=2; start; answer not_executed; start; answer not_executed > suspended
			set attempts=3; tick > suspended; resume > retrying; start > by=operator; answer not_executed > retrying attempts=3`,
		"time runs from the first": `set within=1m; start at=1h; answer not_executed; start at=1h1m > call; answer not_executed > suspended`,
		"Retry-After":              `start; answer not_executed retry_after=1h > retrying due=1h0m0s; start at=59m > !call`,
		"Retry-After beyond it":    `start; answer not_executed retry_after=forever > suspended; resume; start at=0s > call`,
		"run_at":                   `submit run_at=1h > queued send due=1h0m0s; start at=59m > !call; start > call`,
		"expired on arrival":       `submit expires_at=0s > cancelled finished notify`,
		"expired at the claim":     `submit expires_at=1m > deadline=1m0s; start at=1m > cancelled !call +rule`,
		"expired while suspended":  `submit expires_at=1m; start; answer denied > deadline=1m0s; tick at=1m > cancelled`,
		"expired, yet placed":      `submit expires_at=1s; start; tick at=2s > sending; answer placed > completed`,
		"expired while sending":    `submit expires_at=1s; start; answer not_executed at=2s > cancelled`,
	})
}

func TestWaitsDoubleWithJitterUpToTheLongest(t *testing.T) {
	firsts := map[time.Duration]bool{}
	for id := range byte(20) {
		l := newLedger(t)
		l.ID[15] = id
		l.apply(rules.Submit{})
		for n := range 15 {
			l.awaitDue()
			l.apply(rules.Start{Token: l.token()})
			l.apply(rules.Answer{Token: l.tokens, Answer: job.Answer{Outcome: job.NotExecuted}})
			wait, full := l.DueAt.Sub(l.now), min(time.Second<<n, 15*time.Minute)
			if wait > full || wait < full*3/4 {
				t.Fatalf("wait %d is %v, want up to a quarter less than %v", n+1, wait, full)
			}
			if n == 0 {
				firsts[wait] = true
			}
		}
	}
	if len(firsts) < 15 {
		t.Errorf("20 jobs retry at only %d different times", len(firsts))
	}
}

func TestApprovals(t *testing.T) {
	const held = `submit approval > awaiting_approval idle notify; `
	play(t, map[string]string{
		"approved":              held + `start > !call; approve > queued send +approve; start > call; answer placed; revoke > conflict`,
		"bad approvals":         held + `approve with=other_content > conflict; approve until=0s > invalid; revoke > conflict`,
		"expired":               held + `approve until=1m > deadline=1m0s; start at=1m > awaiting_approval !call`,
		"another route":         held + `approve; set route=2; start > awaiting_approval !call; approve; start > call`,
		"revoked":               held + `approve; revoke > awaiting_approval; start > !call`,
		"revoked while sending": held + `approve; start; revoke > sending; answer not_executed > awaiting_approval`,
		"checked on resuming":   held + `approve until=1m; start; answer denied; resume at=2m > awaiting_approval`,
		"cancelled":             held + `cancel > cancelled; approve > conflict`,
		"required later":        `deliver; approve > conflict; set approval; start > awaiting_approval !call`,
		"required and given":    `deliver; set approval; approve > queued; start > call`,
	})
}

func TestRevisions(t *testing.T) {
	play(t, map[string]string{
		"superseded":           `supersede > cancelled +revision; again > same`,
		"superseded, placed":   `start; supersede > sending; answer placed > completed`,
		"superseded, unplaced": `start; supersede; answer not_executed > cancelled`,
		"superseded, held":     `start; answer denied; supersede > cancelled`,
		"behind":               `submit behind > queued idle; start > !call; lineage > queued send +revision; start > call`,
		"behind a placed one":  `submit behind; lineage after_placed previous=A > awaiting_approval; approve; start > call previous=A`,
		"approved early":       `submit behind; approve until=1m > queued idle deadline=1m0s; lineage after_placed > send`,
		"waits again":          `restore 0s; resolve not_placed; resume; lineage behind > queued idle +revision; cancel; lineage > same`,
		"resends the same":     `set window=1h; submit previous=A; start; answer unclear; lineage previous=B > previous=A`,
	})
	var lineage rules.Lineage
	for _, step := range []struct {
		earlier rules.Status
		want    rules.Lineage
	}{
		{rules.Status{State: job.Cancelled}, rules.Lineage{}},
		{rules.Status{State: job.Failed, SupplierID: "A"}, rules.Lineage{}},
		{rules.Status{State: job.Completed, SupplierID: "B"}, rules.Lineage{AfterPlaced: true, Previous: "B"}},
		{rules.Status{State: job.Accepted, SupplierID: "C"}, rules.Lineage{Behind: true, AfterPlaced: true, Previous: "B"}},
	} {
		if lineage = lineage.After(&step.earlier); lineage != step.want {
			t.Errorf("after a %s revision: %+v, want %+v", step.earlier.State, lineage, step.want)
		}
	}
	for _, facts := range []rules.Facts{{Attempt: &rules.Attempt{}}, {Doubts: []rules.Attempt{{}}}} {
		if !(rules.Lineage{}).After(&rules.Status{Facts: facts}).Behind {
			t.Errorf("a revision does not wait for %+v", facts)
		}
	}
}

func TestStatusReports(t *testing.T) {
	const polled = `set poll=30s; start; answer placed id=A > accepted ask due=30s notify; `
	const hooked = `set webhook; start; answer placed id=A > accepted idle !person; `
	play(t, map[string]string{
		"polled": polled + `ask; found status=busy > accepted +polled; ask; found status=busy > quiet; ask; absent > accepted quiet
			ask; found phase=completed pin=1 > completed finished pin=1`,
		"a changing result":   polled + `ask; found pin=1 > +polled; ask; found pin=2 > quiet pin=2`,
		"a confirmed failure": polled + `webhook phase=failed > accepted due=0s +webhook; ask; found phase=failed > failed finished`,
		"a false failure":     polled + `webhook phase=failed; ask; found phase=completed > completed`,
		"a confirmed reversal": polled + `webhook phase=completed; webhook phase=reversed > completed ask
			ask; nothing > ask; ask; found phase=reversed > failed finished`,
		"a slow poll":         polled + `ask; webhook phase=completed; found status=busy > completed status=completed finished`,
		"hinted":              polled + `hint > quiet due=1s; hint at=500ms > due=1s; ask; found phase=completed > completed`,
		"polling removed":     polled + `set poll=0; ask > accepted overdue person; resolve completed > completed !person`,
		"repeated":            hooked + `webhook phase=completed > completed notify; again > same`,
		"never backwards":     hooked + `webhook phase=completed; webhook status=busy > completed status=completed; webhook phase=failed > completed`,
		"reordered numbers":   hooked + `webhook status=busy version=10; webhook phase=failed version=9 > accepted status=busy`,
		"reordered times":     hooked + `webhook status=busy version=2030-01-01T01:00:00Z; webhook phase=failed version=2030-01-01T02:00:00+02:00 > accepted`,
		"reordered texts":     hooked + `webhook status=busy version=b; webhook phase=failed version=a > accepted`,
		"reversed":            hooked + `webhook phase=completed; webhook phase=reversed > failed notify; webhook phase=completed > failed`,
		"review":              hooked + `webhook phase=review > accepted review person; webhook status=busy > !review !person`,
		"overdue":             hooked + `set overdue=1h; tick > deadline=1h0m0s; tick at=1h > overdue person +rule; webhook phase=completed > !person`,
		"another order":       hooked + `webhook id=B phase=failed > accepted +placed_twice`,
		"before the answer":   `set webhook; start; webhook id=A phase=completed > completed lease; answer unclear > completed finished`,
		"settles doubt":       `set webhook; start; answer unclear; webhook id=A > accepted !doubt`,
		"no ID to poll":       `set poll=30s; start; answer exists > accepted overdue person`,
		"hints leave no log":  `set lookup; start; answer placed id=A; hint > quiet; ask; absent > quiet finished; hint; ask; nothing > quiet`,
		"a refund, refunded":  `start; answer placed id=A; webhook id=A phase=reversed > completed`,
		"refused, then told":  `start; answer rejected; webhook id=A status=declined > accepted overdue person; resolve failed > failed`,
		"in doubt, untracked": `start; answer unclear; webhook id=A status=done > completed`,
		"a hint is no proof":  `start; answer unclear; hint > same`,
	})
}

func TestActions(t *testing.T) {
	const unknown = `start; answer unclear; `
	play(t, map[string]string{
		"cancel":            `cancel > cancelled finished +cancel; again > same; cancel > conflict`,
		"cancel a retry":    `start; cancel > conflict; answer not_executed; cancel > cancelled`,
		"cancel too late":   `start; cancel at=1m > conflict; answer placed; cancel > conflict`,
		"placed":            unknown + `resume > conflict; resolve placed id=A > completed id=A +resolve`,
		"not placed":        unknown + `resolve not_placed > suspended; resume > retrying; start > call by=operator`,
		"a change of mind":  unknown + `resolve not_placed; resolve placed > completed`,
		"bad resolutions":   unknown + `resolve maybe > invalid; resolve not_placed id=A > invalid; resolve completed > conflict; resolve failed > conflict`,
		"reason, version":   unknown + `resolve placed with=no_reason > invalid; resolve placed with=no_version > invalid; resolve placed with=old_version > conflict`,
		"during a lease":    `start; resolve not_placed > conflict; resolve placed > conflict; resolve not_placed at=10s > suspended`,
		"during the wait":   `set absence=1m;` + unknown + `resolve not_placed at=69s > conflict; resolve not_placed at=70s > suspended`,
		"never sent":        `set lookup; resolve placed > conflict; resolve not_placed > conflict; lookup > conflict; frobnicate > invalid`,
		"accepted, failed":  `set webhook; start; answer placed id=A; resolve not_placed > conflict; resolve failed id=B > conflict; resolve failed > failed finished`,
		"unknown operation": `start; answer denied; set operation=new; resume > conflict; cancel > cancelled`,
		"no lookup":         unknown + `lookup > conflict`,
		"lookup":            `set lookup;` + unknown + `ask; absent; lookup > ask due=1s; ask > call; absent > +looked_up outcome_unknown`,
		"lookup, suspended": `set lookup;` + unknown + `resolve not_placed; lookup > suspended ask; ask; found id=A > completed`,
	})
}

func TestRestore(t *testing.T) {
	play(t, map[string]string{
		"no dedupe":            `restore 0s at=1m > outcome_unknown +restored; start > !call`,
		"inside the window":    `set window=100s; restore 10s at=1m > retrying doubt; start at=90s > call by=dedupe_window; answer rejected > outcome_unknown`,
		"past the window":      `set window=100s; restore 10s at=91s > outcome_unknown`,
		"an earlier doubt":     `set window=100s; start; answer unclear; restore 10s at=81s > outcome_unknown`,
		"absence from now":     `set absence=1m; restore 0s at=1h; ask at=1h59s; absent > doubt; ask at=1h1m5s; absent > queued send`,
		"was sending":          `start; restore 0s at=1s > outcome_unknown; answer rejected conclusive > outcome_unknown`,
		"a conclusive resend":  `set window=1h; restore 0s; start; answer rejected conclusive > failed`,
		"was suspended":        `set absence=1m window=1h; start; answer denied; restore 0s > outcome_unknown; ask at=1m; absent > suspended`,
		"was approved":         `set approval absence=1m window=1h; approve; restore 0s > outcome_unknown; ask at=1m; absent > awaiting_approval`,
		"was placed":           `start; answer placed; restore 0s > same`,
		"was cancelled":        `cancel; restore 0s > same`,
		"submitted again":      `set window=1h; submit restored=0s at=1m > retrying doubt send`,
		"under a business key": `set window=1h absence=1m; submit restored=0s business_key > outcome_unknown; ask at=5m; absent > outcome_unknown; resolve not_placed; resume; start > call`,
	})
}

func TestBatchedPollsShareABeat(t *testing.T) {
	for _, placedAfter := range []time.Duration{0, time.Second, 59 * time.Second} {
		l := newLedger(t)
		l.configure(func(op *job.Operation) { op.Tracked, op.PollEvery, op.PollBatch = true, time.Minute, 100 })
		l.now = epoch.Add(placedAfter)
		l.apply(rules.Submit{})
		l.apply(rules.Start{Token: 1})
		l.apply(rules.Answer{Token: 1, Answer: job.Answer{Outcome: job.Placed, Evidence: job.Evidence{SupplierID: "A"}}})
		if due := l.DueAt.Sub(epoch); due != time.Minute {
			t.Errorf("a job placed after %v is polled after %v", placedAfter, due)
		}
	}
}

// BenchmarkPlainPath is one job that simply goes through.
func BenchmarkPlainPath(b *testing.B) {
	l := newLedger(b)
	placed := job.Answer{Outcome: job.Placed, Evidence: job.Evidence{SupplierID: "A"}}
	b.ReportAllocs()
	for b.Loop() {
		j, token := l.Job, l.token()
		for _, event := range []rules.Event{rules.Submit{}, rules.Delivery{}, rules.Start{Token: token}, rules.Answer{Token: token, Answer: placed}} {
			d, _ := rules.Decide(j, event, &l.policy, l.now)
			j.Status = d.Status
		}
		if j.State != job.Completed {
			b.Fatalf("the job is %s", j.State)
		}
	}
}
