package dedupe

import (
	"encoding/json"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/dedupe/job"
)

// Bounds on what is stored of a supplier's or a person's words.
const (
	maxText    = 1000
	maxReceipt = 16 << 10
	maxResult  = 16 << 10 // one value
)

// storable makes any bytes fit a text column and its index, which refuse NUL, invalid UTF-8 and long values.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), maxText)], "\x00", "\uFFFD"), "\uFFFD")
}

func checkText(field, text string) error {
	if !job.ValidText(text, maxText) {
		return job.Invalid.Errorf("%s must be UTF-8 without NUL, and at most %d bytes", field, maxText)
	}
	return nil
}

// storableEvidence keeps whatever a supplier answers from failing the commit that it shares with other jobs.
func storableEvidence(e job.Evidence) job.Evidence {
	e.SupplierID, e.Status, e.Detail = storable(e.SupplierID), storable(e.Status), storable(e.Detail)
	if r := e.Receipt; r != nil && (len(r.Body) > maxReceipt || r.Status < 0 || r.Status > 999) {
		e.Receipt = &job.Receipt{Status: min(max(r.Status, 0), 999), Body: r.Body[:min(len(r.Body), maxReceipt)]}
	}
	if len(e.Result) > 0 {
		result := make(job.Values, len(e.Result))
		for name, raw := range e.Result {
			value := jsontext.Value(raw).Clone()
			tooDeep := strings.Count(string(raw), "[")+strings.Count(string(raw), "{") > maxText
			if len(raw) > maxResult || tooDeep || value.Format(jsontext.AllowInvalidUTF8(true)) != nil {
				value, _ = jsontext.AppendQuote(nil, storable(string(raw)))
			}
			result[storable(name)] = json.RawMessage(value)
		}
		e.Result = result
	}
	return e
}
