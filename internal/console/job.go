package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/story"
)

// maxSteps bounds a page: each step may carry a whole answer.
const maxSteps = 100

var jobPage = parsePage("job")

type jobView struct {
	Job        job.Job // redacted
	Facts      story.Facts
	TraceURL   string
	Done       string
	Refused    *refusal
	Offers     []offer
	Steps      []step
	Earlier    int64 // events left out of Steps
	Duplicates []job.Duplicate
	content
	Reviewing bool // the content is up for approval
	Changes   []change
}

type step struct {
	job.Event
	Text    string
	Entered job.State // empty if the state stayed
}

func jobPath(id job.ID) string { return root + "jobs/" + id.String() }

func (v *visit) jobID() (job.ID, error) {
	id, err := job.ParseID(v.r.PathValue("id"))
	if err != nil {
		return id, job.NotFound.Errorf("there is no such job")
	}
	return id, nil
}

func (c *console) job(v *visit) error { return c.showJob(v, http.StatusOK, nil) }

func (c *console) showJob(v *visit, status int, refused *refusal) error {
	id, err := v.jobID()
	if err != nil {
		return err
	}
	stored, offers, err := c.jobWithOffers(v, id, refused)
	if err != nil {
		return err
	}
	// The history is read after the job, so an action never carries a version newer than what its page tells.
	history, err := c.Operations.History(v.r.Context(), v.Who, id)
	if err != nil {
		return err
	}
	j, steps := c.Operations.Redacted(*stored), stepsOf(history.Events)
	earlier := max(0, len(steps)-maxSteps)
	view := jobView{
		Job: j, Facts: story.Summary(j), TraceURL: c.traceURL(j.TraceID), Refused: refused, Offers: offers,
		Steps: steps[earlier:], Earlier: int64(earlier), Duplicates: history.Duplicates, content: c.contentOf(*stored),
	}
	view.Reviewing = j.State == job.AwaitingApproval || slices.ContainsFunc(view.Offers, func(o offer) bool { return o.verb == job.Approve })
	if view.Reviewing {
		if view.Changes, err = c.changes(v, j, view.content); err != nil {
			return err
		}
	}
	// The confirmation comes from the history, so no address can claim something that did not happen.
	for _, s := range steps {
		if string(s.Kind) == v.r.Form.Get("done") && s.Actor == v.Who.Name {
			view.Done = s.Text
		}
	}
	if refused != nil {
		refused.Stale = refused.Code == job.Conflict && refused.Version != j.Version
		refused.Latest = steps[len(steps)-1].Text
	}
	v.show(status, jobPage, view)
	return nil
}

func stepsOf(events []job.Event) []step {
	steps := make([]step, len(events))
	var state job.State
	for i, text := range story.Events(events) {
		event := events[i]
		steps[i] = step{Event: event, Text: text}
		if event.State != "" && event.State != state {
			state, steps[i].Entered = event.State, event.State
		}
	}
	return steps
}

func (c *console) traceURL(traceID string) string {
	const placeholder = "{trace_id}"
	switch {
	case c.TraceURL == "" || traceID == "":
		return ""
	case strings.Contains(c.TraceURL, placeholder):
		return strings.ReplaceAll(c.TraceURL, placeholder, traceID)
	default:
		return strings.TrimRight(c.TraceURL, "/") + "/trace/" + traceID
	}
}
