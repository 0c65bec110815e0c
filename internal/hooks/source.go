package hooks

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// SourceConfig describes a sender of events, and the jobs that they start.
type SourceConfig struct {
	Tenant string `yaml:"tenant"`
	Signature
	Jobs map[string]JobConfig `yaml:"jobs"`
}

// Source reads one sender's events.
type Source struct {
	Tenant    string
	name      string
	signature Signature
	rules     []*rule // by name
}

// Event is a verified delivery.
type Event struct {
	ID   string // equal for two deliveries of one event; a hash of the body when the event has none
	Jobs []EventJob
	Err  *job.Error // why the event as a whole is unusable; it then has no Jobs
}

// EventJob is what one rule made of an event: a request, or why it could not.
type EventJob struct {
	Name    string
	Request job.Request
	Err     *job.Error
}

// NewSource validates the config. It does not know which suppliers exist.
func NewSource(name string, config SourceConfig) (*Source, error) {
	switch {
	case !job.ValidName(name):
		return nil, setting.ErrName
	case !job.ValidName(config.Tenant):
		return nil, setting.Refuse("tenant", "is required; %w", setting.ErrName)
	case config.Scheme == Hint:
		return nil, setting.Refuse("scheme", "a hint is unsigned, so anyone could start jobs; use standard, stripe, github or hmac")
	case len(config.Jobs) == 0:
		return nil, setting.Refuse("jobs", "is required")
	}
	signature, err := config.resolved()
	if err != nil {
		return nil, err
	}
	source := &Source{Tenant: config.Tenant, name: name, signature: signature}
	for _, name := range slices.Sorted(maps.Keys(config.Jobs)) {
		r, err := newRule(name, config.Jobs[name])
		if err != nil {
			return nil, setting.At(err, "jobs", name)
		}
		source.rules = append(source.rules, r)
	}
	return source, nil
}

// Parse verifies an event and applies the rules whose `when` matches, in the order of their names.
// Its only error is a *job.Error that is Unauthorized.
func (s *Source) Parse(header http.Header, body []byte, now time.Time) (Event, error) {
	if err := s.signature.verify(header, body, now); err != nil {
		return Event{}, err
	}
	doc := document.Parse(body)
	id, signed := s.signature.eventID(header, body, doc)
	event := Event{ID: id}
	if id == "" {
		event.ID, event.Err = digest(body), job.Invalid.Errorf("the event has no ID of 1 to %d printable bytes", job.MaxKeyBytes)
	}
	if doc == "" {
		event.Err = job.Invalid.Errorf("the event is not JSON")
	}
	for _, r := range s.rules {
		if event.Err != nil || !r.when.Match(doc) {
			continue
		}
		request, err := r.request(doc)
		request.IdempotencyKey = s.key(r.name, "id:"+id)
		// Whoever has seen a delivery can repeat it under another unsigned ID. A business key stops that, or else the body.
		if !signed && r.config.BusinessKey == "" {
			request.IdempotencyKey = s.key(r.name, "body:"+digest(body))
		}
		event.Jobs = append(event.Jobs, EventJob{r.name, request, err})
	}
	return event, nil
}

// key is unambiguous because names hold no colon.
func (s *Source) key(rule, identity string) string {
	prefix := "event:" + s.name + ":" + rule + ":"
	if len(prefix)+len(identity) > job.MaxKeyBytes {
		identity = digest([]byte(identity))
	}
	return prefix + identity
}
