package console

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/dedupe"
	"github.com/onceward/onceward/dedupe/job"
)

// period is what the charts cover: Columns steps, of which the last is still running.
type period struct {
	Name, Label, Unit string
	Step              time.Duration
	Columns           int
}

var periods = []period{
	{"1h", "1 hour", "per minute", time.Minute, 60},
	{"6h", "6 hours", "per 10 minutes", 10 * time.Minute, 36},
	{"24h", "24 hours", "per 30 minutes", 30 * time.Minute, 48},
}

var (
	overviewPage  = parsePage("overview")
	stoppedCauses = slices.DeleteFunc(slices.Clone(job.Causes), func(c job.Cause) bool { return !c.Stopped() })
)

type overviewView struct {
	dedupe.Overview
	Stopped int64
	Period  period
	Periods []period
	Charts  []chart
	Waiting []job.Job
}

func (c *console) overview(v *visit) error {
	p := periods[max(0, slices.IndexFunc(periods, func(p period) bool { return p.Name == v.r.Form.Get("period") }))]
	start := v.overview.Now.Truncate(p.Step).Add(-time.Duration(p.Columns-1) * p.Step)
	minutes, err := c.Operations.Minutes(v.r.Context(), v.Who, start)
	if err != nil {
		return err
	}
	waiting, err := c.Operations.List(v.r.Context(), v.Who, job.Filter{Attention: true, OldestFirst: true, Limit: 5})
	if err != nil {
		return err
	}

	seriesOf := func(name string, count func(dedupe.Minute) int64) series {
		s := series{Name: name, values: make([]int64, p.Columns)}
		for _, m := range minutes { // of which one may have begun since Now
			s.values[min(int(m.Start.Sub(start)/p.Step), p.Columns-1)] += count(m)
			s.Count += count(m)
		}
		return s
	}
	throughput := chart{Title: "Throughput", Unit: "jobs " + p.Unit, Empty: "No jobs in this period"}
	throughput.draw(p, start, []series{
		seriesOf("completed", func(m dedupe.Minute) int64 { return m.Jobs[job.Completed] }),
		seriesOf("failed", func(m dedupe.Minute) int64 { return m.Jobs[job.Failed] }),
	}, seriesOf("submitted", func(m dedupe.Minute) int64 { return m.Submitted }))

	var causes []series
	for _, cause := range stoppedCauses {
		causes = append(causes, seriesOf(string(cause), func(m dedupe.Minute) int64 { return m.Duplicates[cause] }))
	}
	duplicates := chart{Title: "Duplicates stopped", Unit: p.Unit, Empty: "No duplicates in this period"}
	duplicates.draw(p, start, causes)

	v.show(http.StatusOK, overviewPage, overviewView{
		Overview: v.overview, Stopped: sum(v.overview.Duplicates, stoppedCauses),
		Period: p, Periods: periods, Charts: []chart{throughput, duplicates}, Waiting: waiting.Jobs,
	})
	return nil
}

type series struct {
	Name   string
	Count  int64
	values []int64
}

// chart is drawn on a grid that is one unit wide for each column, and 100 high.
type chart struct {
	Title, Unit string
	Empty       string // cleared if there is anything to draw
	Scale       []int64
	Times       []string
	Columns     []column
	Lines       []string // the points of each
	Totals      []series
}

type column struct {
	Title string
	Bars  []bar
}

type bar struct {
	Name      string
	Y, Height float64
}

func (c *chart) draw(p period, start time.Time, stacked []series, lines ...series) {
	var highest int64
	for x := range p.Columns {
		var total int64
		for _, s := range stacked {
			total += s.values[x]
		}
		highest = max(highest, total)
	}
	for _, s := range lines {
		highest = max(highest, slices.Max(s.values))
	}
	if highest > 0 {
		c.Empty = ""
	}
	top := roundUp(highest)
	height := func(n int64) float64 { return 100 * float64(n) / float64(top) }
	clock := func(x int) string { return start.Add(time.Duration(x) * p.Step).Format("15:04") }
	c.Scale, c.Times = []int64{top, top / 2, 0}, []string{clock(0), clock(p.Columns / 2), clock(p.Columns) + " UTC"}
	c.Totals, c.Lines = slices.Concat(lines, stacked), make([]string, len(lines))

	for x := range p.Columns {
		col, y := column{Title: clock(x) + " UTC"}, 100.0
		for i, s := range c.Totals {
			n := s.values[x]
			if n > 0 {
				col.Title += "\n" + label(s.Name) + ": " + number(n)
			}
			if i < len(lines) {
				c.Lines[i] += fmt.Sprintf("%d.5,%.2f ", x, 100-height(n))
			} else if n > 0 {
				y -= height(n)
				col.Bars = append(col.Bars, bar{s.Name, y, height(n)})
			}
		}
		c.Columns = append(c.Columns, col)
	}
}

// roundUp returns a round, even number that is at least n.
func roundUp(n int64) int64 {
	for magnitude := int64(1); ; magnitude *= 10 {
		for _, step := range []int64{2, 4, 6, 8, 10, 12, 16} {
			if step*magnitude >= n {
				return step * magnitude
			}
		}
	}
}
