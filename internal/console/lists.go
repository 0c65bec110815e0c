package console

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/onceward/onceward/dedupe/job"
)

const pageSize = 50

var (
	queuePage, jobsPage = parsePage("queue"), parsePage("jobs")
	waitingStates       = []job.State{job.OutcomeUnknown, job.Suspended, job.AwaitingApproval}
)

type listView struct {
	Jobs        []job.Job
	Query       url.Values // the filters that are set
	First, Next string     // links to other pages
	Problem     string     // with the filters
	Tabs        []job.State
	AllTenants  bool
}

// list narrows a filter by the address's, and reads one page.
func (c *console) list(v *visit, filter job.Filter) (listView, error) {
	view := listView{Query: url.Values{}, AllTenants: v.Who.AllTenants}
	field := func(name string) string {
		value := v.r.Form.Get(name)
		if value != "" {
			view.Query.Set(name, value)
		}
		return value
	}
	filter.Ref, filter.Supplier = field("q"), strings.TrimSpace(field("supplier"))
	filter.Limit, filter.Cursor = pageSize, v.r.Form.Get("cursor")
	if state := field("state"); state != "" {
		filter.States = []job.State{job.State(state)}
	}
	var badMetadata, badSince, badUntil error
	if pair := field("metadata"); pair != "" {
		name, value, found := strings.Cut(pair, "=")
		if filter.Metadata = map[string]string{name: value}; !found {
			badMetadata = job.Invalid.Errorf("the metadata filter takes name=value")
		}
	}
	filter.Since, badSince = parseTime("since", field("since"))
	filter.Until, badUntil = parseTime("until", field("until"))
	if err := cmp.Or(badMetadata, badSince, badUntil); err != nil {
		return view, err
	}

	page, err := c.Operations.List(v.r.Context(), v.Who, filter)
	view.Jobs = page.Jobs
	first := v.r.URL.Path + "?" + view.Query.Encode()
	if filter.Cursor != "" {
		view.First = first
	}
	if page.Next != "" {
		view.Next = first + "&cursor=" + url.QueryEscape(page.Next)
	}
	return view, err
}

func (c *console) jobs(v *visit) error {
	view, err := c.list(v, job.Filter{})
	status := http.StatusOK
	if errors.Is(err, job.Invalid) {
		status, view.Problem = http.StatusBadRequest, err.Error()
	} else if err != nil {
		return err
	}
	v.show(status, jobsPage, view)
	return nil
}

func (c *console) queue(v *visit) error {
	view, err := c.list(v, job.Filter{Attention: true, OldestFirst: true})
	if err != nil {
		return err
	}
	view.Tabs = waitingStates
	v.show(http.StatusOK, queuePage, view)
	return nil
}

// search opens the one job that an ID names, or lists the several.
func (c *console) search(v *visit) error {
	ref := v.Search()
	page, err := c.Operations.List(v.r.Context(), v.Who, job.Filter{Ref: ref, Limit: 2})
	if trimmed := strings.TrimSpace(ref); err == nil && len(page.Jobs) == 0 && trimmed != ref {
		// The space was pasted along with the ID. It could have been part of a key.
		v.redirect(root + "search?q=" + url.QueryEscape(trimmed))
	} else if len(page.Jobs) == 1 {
		v.redirect(jobPath(page.Jobs[0].ID))
	} else if err == nil {
		v.redirect(root + "jobs?q=" + url.QueryEscape(ref))
	}
	return err
}

// need says what a job in the queue wants of a person.
func need(j job.Job) string {
	switch {
	case j.State == job.OutcomeUnknown:
		return "Find out whether it was placed"
	case j.State == job.Suspended:
		return "Mend the cause and resume, or cancel"
	case j.State == job.AwaitingApproval:
		return "Review the content"
	case j.Flag == job.Overdue:
		return "Ask the supplier why it is late"
	case j.Flag == job.Review:
		return "Review the supplier's status"
	default:
		return "Have the supplier cancel the second order"
	}
}
