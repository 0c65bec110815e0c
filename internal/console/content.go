package console

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/dedupe/job"
)

// content is what a job sends, as a person may see it.
type content struct {
	Content  string
	Redacted bool
}

// contentOf sorts keys and undoes needless escapes, neither of which is content. Numbers keep every digit.
func (c *console) contentOf(stored job.Job) content {
	hidden := c.Operations.Redacted(stored).Payload
	text := indent(hidden, jsontext.ReorderRawObjects(true))
	shown := content{Content: text, Redacted: !bytes.Equal(compact(hidden), compact(stored.Payload))}
	if len(stored.Params) > 0 {
		params, _ := json.Marshal(stored.Params, json.Deterministic(true)) // valid UTF-8, or the job had been refused
		shown.Content = "params: " + indent(params) + "\npayload: " + text
	}
	return shown
}

func compact(body []byte) []byte {
	value := jsontext.Value(slices.Clone(body))
	_ = value.Compact() // which leaves anything but JSON as it is
	return value
}

// answer shows the body of a supplier's answer, which may be JSON, an error page or any bytes.
func answer(body string) string { return plain(indent([]byte(strings.ReplaceAll(body, "\r\n", "\n")))) }

// indent lays JSON out. It leaves anything else as it is, and JSON that deep nesting would make many times larger.
func indent(body []byte, options ...jsontext.Options) string {
	value := jsontext.Value(slices.Clone(body))
	if value.Format(append(options, jsontext.WithIndent("  "))...) != nil || len(value) > max(32<<10, 4*len(body)) {
		return string(body)
	}
	return string(value)
}

// change is the difference from an earlier revision.
type change struct {
	From     job.Job
	Lines    []line
	Redacted bool
}

type line struct{ Kind, Text string }

// changes compares a job with the previous revision and, if the supplier does not have that one, with the latest it has.
func (c *console) changes(v *visit, j job.Job, now content) ([]change, error) {
	if j.BusinessKey == "" {
		return nil, nil
	}
	within := v.Who
	within.Tenant, within.AllTenants = j.Tenant, false // another tenant may use the same business key
	page, err := c.Operations.List(v.r.Context(), within, job.Filter{BusinessKey: j.BusinessKey, Supplier: j.Supplier})
	if err != nil {
		return nil, err
	}
	earlier := slices.DeleteFunc(page.Jobs, func(e job.Job) bool { return e.Operation != j.Operation || e.Revision >= j.Revision })
	slices.SortFunc(earlier, func(a, b job.Job) int { return cmp.Compare(b.Revision, a.Revision) })
	placed := slices.IndexFunc(earlier, func(e job.Job) bool { return e.State == job.Accepted || e.State == job.Completed })

	var changes []change
	for i, revision := range earlier {
		if i != 0 && i != placed {
			continue
		}
		stored, err := c.Operations.Get(v.r.Context(), within, revision.ID)
		if err != nil {
			return nil, err
		}
		before := c.contentOf(*stored)
		lines, err := diff(before.Content+"\n", now.Content+"\n")
		if err != nil {
			return nil, err
		}
		changes = append(changes, change{c.Operations.Redacted(*stored), lines, before.Redacted || now.Redacted})
	}
	return changes, nil
}

func diff(before, after string) ([]line, error) {
	unified, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), udiff.DefaultContextLines)
	var lines []line
	for i, hunk := range unified.Hunks {
		if i > 0 {
			lines = append(lines, line{Text: "⋯"})
		}
		for _, l := range hunk.Lines {
			lines = append(lines, line{l.Kind.String(), strings.TrimSuffix(l.Content, "\n")})
		}
	}
	return lines, err
}
