package hooks

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// JobConfig turns an event into a request. The placeholders of its templates are paths into the event.
type JobConfig struct {
	Supplier         string                      `yaml:"supplier"`
	Operation        string                      `yaml:"operation"`
	When             map[string]string           `yaml:"when"`    // patterns, by path
	Payload          string                      `yaml:"payload"` // a path; the whole event when empty
	BusinessKey      setting.Template            `yaml:"business_key"`
	Revision         string                      `yaml:"revision"` // a path
	Params           map[string]setting.Template `yaml:"params"`
	Metadata         map[string]setting.Template `yaml:"metadata"` // an entry that the event cannot fill is left out
	Priority         job.Priority                `yaml:"priority"`
	RequiresApproval bool                        `yaml:"requires_approval"`
}

// rule is a JobConfig, compiled.
type rule struct {
	name             string
	config           JobConfig
	when             document.Patterns
	businessKey      template
	params, metadata map[string]template
}

type template []setting.Piece

func newRule(name string, config JobConfig) (*rule, error) {
	when, whenErr := document.Compile(config.When)
	key, keyErr := config.BusinessKey.Parse()
	params, paramsErr := parseAll(config.Params)
	metadata, metadataErr := parseAll(config.Metadata)
	switch {
	case !job.ValidName(name):
		return nil, setting.ErrName
	case config.Priority != "" && !slices.Contains(job.Priorities[:], config.Priority):
		return nil, setting.Refuse("priority", "must be high, normal or low")
	case config.Revision != "" && config.BusinessKey == "":
		return nil, setting.Refuse("revision", "needs business_key")
	case len(key) > 0 && !slices.ContainsFunc(key, func(piece setting.Piece) bool { return piece.Placeholder != "" }):
		return nil, setting.Refuse("business_key", "needs a {path} into the event: as it is, every event would be the same job")
	}
	return &rule{name, config, when, key, params, metadata}, cmp.Or(
		setting.At(whenErr, "when"), setting.At(keyErr, "business_key"), setting.At(paramsErr, "params"), setting.At(metadataErr, "metadata"))
}

func parseAll(sources map[string]setting.Template) (_ map[string]template, err error) {
	templates := make(map[string]template, len(sources))
	for name, source := range sources {
		if templates[name], err = source.Parse(); err != nil {
			return nil, setting.At(err, name)
		}
	}
	return templates, nil
}

func (r *rule) request(event document.Document) (request job.Request, err *job.Error) {
	c := &r.config
	request = job.Request{Supplier: c.Supplier, Operation: c.Operation, Priority: c.Priority, RequiresApproval: c.RequiresApproval}
	path := cmp.Or(c.Payload, "@this")
	payload := event.Get(path)
	if !payload.IsObject() {
		return request, job.Invalid.Errorf("payload: the event has no object at %s", path)
	}
	request.Payload = []byte(payload.Raw)
	if request.BusinessKey, err = r.businessKey.fill("business_key", event); err != nil {
		return request, err
	}
	if c.Revision != "" {
		revision, err := strconv.ParseInt(event.Word(c.Revision), 10, 32)
		if err != nil || revision < 1 {
			return request, job.Invalid.Errorf("revision: the event has no positive whole number at %s", c.Revision)
		}
		request.Revision = int(revision)
	}
	request.Metadata, _ = fillAll("metadata", r.metadata, event)
	request.Params, err = fillAll("params", r.params, event)
	return request, err
}

// fillAll returns the entries that the event can fill, and the first reason why another cannot be.
func fillAll(kind string, templates map[string]template, event document.Document) (filled map[string]string, first *job.Error) {
	if len(templates) > 0 {
		filled = make(map[string]string, len(templates))
	}
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		text, err := templates[name].fill(kind+"."+name, event)
		if first = cmp.Or(first, err); err == nil {
			filled[name] = text
		}
	}
	return filled, first
}

func (t template) fill(name string, event document.Document) (string, *job.Error) {
	var filled strings.Builder
	for _, piece := range t {
		if piece.Placeholder != "" {
			value := event.Get(piece.Placeholder)
			if piece.Text = document.Text(value); piece.Text == "" || value.Type == gjson.JSON {
				return "", job.Invalid.Errorf("%s: the event has no text or number at %s", name, piece.Placeholder)
			}
		}
		filled.WriteString(piece.Text)
	}
	if filled.Len() > job.MaxLabelBytes {
		return "", job.Invalid.Errorf("%s: longer than %d bytes", name, job.MaxLabelBytes)
	}
	return filled.String(), nil
}
