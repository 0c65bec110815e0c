package console

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/operations"
)

// action is one thing that a person can do to a job. There is no plain retry: a repeat is not harmless.
type action struct {
	Name    string
	verb    job.Verb
	outcome job.Resolution
	fits    func(job.Job) bool // whether it is worth offering; the ledger says whether it is allowed

	Icon, Title, Help, Prompt, Caution string
}

func in(states ...job.State) func(job.Job) bool {
	return func(j job.Job) bool { return slices.Contains(states, j.State) }
}

// actions are in the order of the page: what risks least comes first.
var actions = []action{{
	Name: "approve", verb: job.Approve, fits: func(j job.Job) bool { return j.State == job.AwaitingApproval || j.InDoubt && j.Approval == nil },
	Icon: "completed", Title: "Approve this content", Help: "Lets exactly the content above be sent, once.", Prompt: "What you checked",
}, {
	Name: "lookup", verb: job.Lookup, fits: in(job.OutcomeUnknown, job.Retrying, job.Suspended, job.Accepted),
	Icon: "search", Title: "Ask the supplier", Help: "Looks the order up now. A lookup places nothing.", Prompt: "Why you ask",
}, {
	Name: "placed", verb: job.Resolve, outcome: job.ResolvedPlaced, fits: func(j job.Job) bool { return !j.PlacedTwice && (j.InDoubt || j.State == job.Suspended) },
	Icon: "completed", Title: "Record as placed", Help: "You found the order at the supplier. It is never sent again.", Prompt: "Where you saw the order",
}, {
	Name: "not_placed", verb: job.Resolve, outcome: job.ResolvedNotPlaced, fits: func(j job.Job) bool { return j.InDoubt },
	Icon: "suspended", Title: "Record as not placed", Help: "You are sure that the supplier has no such order. It suspends the job.",
	Prompt: "How you made sure", Caution: "If the order does exist, resuming the job can order twice, and cancelling it refunds an order that was placed.",
}, {
	Name: "twice", verb: job.Resolve, outcome: job.ResolvedPlaced, fits: func(j job.Job) bool { return j.PlacedTwice },
	Icon: "copies", Title: "Record the second order as dealt with", Help: "Takes the job off the queue. Nothing is sent.", Prompt: "What became of it",
}, {
	Name: "completed", verb: job.Resolve, outcome: job.ResolvedCompleted, fits: unconfirmed,
	Icon: "completed", Title: "Record as completed", Help: "The supplier has fulfilled the order.", Prompt: "Where you saw it",
}, {
	Name: "failed", verb: job.Resolve, outcome: job.ResolvedFailed, fits: unconfirmed,
	Icon: "failed", Title: "Record as failed", Help: "The supplier will not fulfil the order.", Prompt: "Where you saw it", Caution: "This is final, and the panel may refund.",
}, {
	Name: "resume", verb: job.Resume, fits: in(job.Suspended),
	Icon: "sending", Title: "Resume", Help: "Sends the same content under the same dispatch ID, with a fresh budget of attempts.", Prompt: "What was mended",
}, {
	Name: "revoke", verb: job.Revoke, fits: func(j job.Job) bool { return j.Approval != nil && !j.State.Final() },
	Icon: "awaiting_approval", Title: "Withdraw the approval", Help: "No further attempt starts until someone approves again.", Prompt: "What changed",
}, {
	Name: "cancel", verb: job.Cancel, fits: in(job.AwaitingApproval, job.Queued, job.Retrying, job.Suspended),
	Icon: "cancelled", Title: "Cancel the job", Help: "It is not placed, and never will be.", Prompt: "Why it is not wanted", Caution: "This is final, and the panel may refund.",
}}

func unconfirmed(j job.Job) bool { return j.State == job.Accepted || j.Flag != "" }

type offer struct {
	action
	Open   bool
	Typed  url.Values // kept from a refused form
	NotYet string     // why it must wait
}

// refusal is an action that did not go through.
type refusal struct {
	job.Error
	name    string
	Reason  string
	Version int  // that the person saw
	Stale   bool // the job has moved on
	Latest  string
}

// jobWithOffers reads again if the job moves meanwhile, since the dry runs are then refused as stale.
func (c *console) jobWithOffers(v *visit, id job.ID, refused *refusal) (*job.Job, []offer, error) {
	const maxReads = 4
	var seen *job.Job
	var offers []offer
	for range maxReads {
		current, err := c.Operations.Get(v.r.Context(), v.Who, id)
		if err != nil || seen != nil && current.Version == seen.Version {
			return current, offers, err
		}
		seen = current
		if offers, err = c.offers(v, *seen, refused); err != nil {
			return nil, nil, err
		}
	}
	return seen, offers, nil
}

// offers tries each action as a dry run, so the console and the ledger cannot disagree on what is allowed.
func (c *console) offers(v *visit, j job.Job, refused *refusal) ([]offer, error) {
	var offers []offer
	for _, a := range actions {
		if !a.fits(j) || !operations.MayAct(v.Who, a.verb) {
			continue
		}
		o := offer{action: a, Open: a.verb == job.Approve && j.State == job.AwaitingApproval}
		if refused != nil {
			if o.Open = refused.name == a.Name; o.Open {
				o.Typed = v.r.PostForm
			}
		}
		trial := job.Action{DryRun: true, Reason: "dry run", Version: j.Version, Outcome: a.outcome, Fingerprint: j.Fingerprint}
		switch _, err := c.Operations.Act(v.r.Context(), v.Who, j.ID, a.verb, trial); {
		case err == nil:
			offers = append(offers, o)
		case !errors.Is(err, job.Conflict):
			return nil, err
		case a.outcome == job.ResolvedNotPlaced:
			o.NotYet = err.Error()
			offers = append(offers, o)
		}
	}
	return offers, nil
}

func (c *console) act(v *visit) error {
	id, err := v.jobID()
	if err != nil {
		return err
	}
	name := v.r.PostForm.Get("action")
	i := slices.IndexFunc(actions, func(a action) bool { return a.Name == name })
	if i < 0 {
		return job.Invalid.Errorf("there is no such action")
	}
	decision, err := actions[i].read(v.r.PostForm)
	if err == nil {
		_, err = c.Operations.Act(v.r.Context(), v.Who, id, actions[i].verb, decision)
	}
	if err != nil {
		problem := v.problemOf(err)
		return c.showJob(v, problem.Status, &refusal{Error: *problem, name: name, Reason: decision.Reason, Version: decision.Version})
	}
	v.redirect(jobPath(id) + "?done=" + string(actions[i].verb))
	return nil
}

// read demands a reason and a version of every action, which is more than the API does.
func (a action) read(form url.Values) (decision job.Action, err error) {
	decision = job.Action{Outcome: a.outcome, Reason: strings.TrimSpace(form.Get("reason")), SupplierID: strings.TrimSpace(form.Get("supplier_id"))}
	if decision.Version, err = strconv.Atoi(form.Get("version")); err != nil || decision.Version < 1 {
		return decision, job.Invalid.Errorf("the form does not say which version of the job you saw")
	}
	if decision.Reason == "" {
		return decision, job.Invalid.Errorf("give a reason")
	}
	if a.verb != job.Approve {
		return decision, nil
	}
	if err := decision.Fingerprint.UnmarshalText([]byte(form.Get("fingerprint"))); err != nil {
		return decision, job.Invalid.Errorf("%v", err)
	}
	decision.ValidUntil, err = parseTime("valid until", form.Get("valid_until"))
	return decision, err
}
