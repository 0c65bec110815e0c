package hooks

import (
	"errors"
	"net/http"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// WebhookConfig describes a supplier's status reports. Its strings are paths into a report.
type WebhookConfig struct {
	Signature
	When       map[string]string `yaml:"when"` // patterns; a report that does not match is about no order
	SupplierID string            `yaml:"supplier_id"`
	DispatchID string            `yaml:"dispatch_id"`
	Status     string            `yaml:"status"`
	Version    string            `yaml:"version"`
	Result     map[string]string `yaml:"result"`
}

// Webhook reads one supplier's status reports.
type Webhook struct {
	supplier string
	config   WebhookConfig
	when     document.Patterns
	reader   document.Reader
}

// NewWebhook validates the config. phases says what the supplier's status words mean.
func NewWebhook(supplier string, config WebhookConfig, phases map[string]job.Phase) (_ *Webhook, err error) {
	if config.Signature, err = config.resolved(); err != nil {
		return nil, err
	}
	if config.SupplierID == "" && config.DispatchID == "" {
		return nil, errors.New("needs supplier_id or dispatch_id, the path that says which order a report is about")
	}
	when, err := document.Compile(config.When)
	if err != nil {
		return nil, setting.At(err, "when")
	}
	return &Webhook{supplier, config, when, document.Reader{Status: config.Status, Phases: phases, Result: config.Result}}, nil
}

// Signed reports whether reports are believed. Others are only hints.
func (w *Webhook) Signed() bool { return w.config.Scheme != Hint }

// Parse verifies and reads a report. An error is a *job.Error: Unauthorized, or Invalid for a body that is not JSON.
// A report that names no order is no error, since the sender would repeat it: it has neither ID and no Finding.
func (w *Webhook) Parse(header http.Header, body []byte, now time.Time) (job.Webhook, error) {
	if err := w.config.verify(header, body, now); err != nil {
		return job.Webhook{}, err
	}
	doc := document.Parse(body)
	if doc == "" {
		return job.Webhook{}, job.Invalid.Errorf("the report is not JSON")
	}
	id, signed := w.config.eventID(header, body, doc)
	if !signed {
		id = digest(body)
	}
	hook := job.Webhook{Supplier: w.supplier, EventID: id}
	if !w.when.Match(doc) {
		return hook, nil
	}
	hook.Report.SupplierID = doc.ID(w.config.SupplierID)
	// Orders placed by other means carry references of other shapes.
	if dispatchID, err := job.ParseDispatchID(doc.Word(w.config.DispatchID)); err == nil {
		hook.DispatchID = dispatchID
	}
	switch {
	case hook.Report.SupplierID == "" && hook.DispatchID == job.DispatchID{}:
	case w.Signed():
		hook.Report.Finding, hook.Report.Version = job.Found, doc.Word(w.config.Version)
		w.reader.Read(doc, &hook.Report.Evidence)
	default:
		hook.Report.Finding = job.Hint
	}
	return hook, nil
}
