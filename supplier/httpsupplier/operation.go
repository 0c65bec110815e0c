package httpsupplier

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/internal/wire"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// compiler turns a Config into operations, and collects the secrets that it meets.
type compiler struct {
	config  *Config
	secrets []string
	pools   map[url.URL]*wire.Pool
}

// operation is one endpoint, compiled.
type operation struct {
	send   *sender
	lookup *finder // nil: none
	poll   *poller // nil: none
	reader document.Reader
	params []part // every use of a param, by any of the three
	policy job.Operation
}

const defaultCarrier = "Idempotency-Key"

// operation compiles the named operation; the empty name is Config.Send.
func (c *compiler) operation(name string) (*operation, error) {
	own, sendKeys := Operation{Send: c.config.Send}, []string{"send"}
	if name != "" {
		own, sendKeys = c.config.Operations[name], []string{"operations", name}
	}
	// below places an error under the operation's own block, or under the supplier's that it inherits.
	below := func(err error, key string, isOwn bool) error {
		if isOwn {
			return setting.At(setting.At(err, key), sendKeys...)
		}
		return setting.At(err, key)
	}
	if _, err := c.headers(c.config.Headers); err != nil {
		return nil, err
	}
	op := &operation{policy: job.Operation{PollBatch: 1}, reader: document.Reader{Result: c.config.Result}}
	if own.Result != nil {
		op.reader.Result = own.Result
	}
	var err error
	if op.send, err = c.sender(own.Send); err != nil {
		return nil, setting.At(err, sendKeys...)
	}
	op.params = op.send.params()
	route := []string{c.config.Account, op.send.route}

	if lookup := cmp.Or(own.Lookup, c.config.Lookup); lookup != nil && !lookup.Off {
		if op.lookup, err = c.finder(lookup); err != nil {
			return nil, below(err, "lookup", own.Lookup != nil)
		}
		op.policy.Lookup = true
		// A lookup for orders may never find a refund, so its "not found" must not allow a second one.
		if lookup.Absent != nil && (name == "" || own.Lookup != nil) {
			op.policy.AbsenceWait = lookup.AbsenceIsProofAfter
		}
		op.params, route = append(op.params, op.lookup.params()...), append(route, op.lookup.route)
	}
	if status := cmp.Or(own.Status, c.config.Status); status != nil && !status.Off {
		if err := c.track(op, status); err != nil {
			return nil, below(err, "status", own.Status != nil)
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%+q", route))
	op.policy.Route = job.Route(binary.BigEndian.Uint64(sum[:]))
	return op, nil
}

func (c *compiler) track(op *operation, status *Status) (err error) {
	op.policy.Tracked, op.policy.Within = true, status.Within
	op.reader.Status, op.reader.Phases = status.Field, map[string]job.Phase{}
	for _, phase := range slices.Sorted(maps.Keys(status.Map)) {
		if !slices.Contains([]job.Phase{job.PhaseCompleted, job.PhaseFailed, job.PhaseReversed, job.PhaseReview}, phase) {
			return setting.At(setting.Refuse(string(phase), "unknown key; use completed, failed, reversed or review"), "map")
		}
		for _, word := range status.Map[phase] {
			if _, taken := op.reader.Phases[word]; taken || word == "" {
				return setting.At(setting.Refuse(string(phase), "holds a status that is empty or mapped twice"), "map")
			}
			op.reader.Phases[word] = phase
		}
	}
	switch {
	case len(op.reader.Phases) == 0:
		return setting.Refuse("map", "is required: without it no job would ever end")
	case status.Poll == nil:
		return nil
	case status.Field == "":
		return setting.Refuse("field", "is required to read a poll's answer")
	}
	if op.poll, err = c.poller(status.Poll); err != nil {
		return setting.At(err, "poll")
	}
	op.policy.PollEvery, op.policy.PollBatch = cmp.Or(status.Poll.Every, defaultPollEvery), max(status.Poll.Batch, 1)
	op.params = append(op.params, op.poll.params()...)
	return nil
}

func (op *operation) checkParams(params map[string]string) error {
	for _, use := range op.params {
		if _, err := use.fill(&values{params: params}); err != nil {
			return err
		}
	}
	var unused []string
	for name := range params {
		if !slices.ContainsFunc(op.params, func(use part) bool { return use.param == name }) {
			unused = append(unused, fmt.Sprintf("%.64q", name))
		}
	}
	if len(unused) > 0 {
		slices.Sort(unused)
		return fmt.Errorf("this operation has no placeholder for params %s; metadata keeps values that are not sent", strings.Join(unused, ", "))
	}
	return nil
}
