package job

import (
	"encoding/json"
	"strings"
	"time"
	"unicode/utf8"
)

// Limits on what a panel may submit.
const (
	MaxKeyBytes     = 255 // an idempotency key or a business key
	MaxPayloadBytes = 256 << 10
	MaxPayloadDepth = 64
	MaxLabels       = 32       // entries in params, and in metadata
	MaxLabelBytes   = 1024     // one name or value in them
	MaxBatch        = 1000     // jobs in one call, and on one page
	MaxBatchBytes   = 16 << 20 // the body of one batch call
)

// ValidText reports whether PostgreSQL can store the text, and it is at most limit bytes long.
func ValidText(text string, limit int) bool {
	return len(text) <= limit && utf8.ValidString(text) && !strings.Contains(text, "\x00")
}

// Request asks for one job. The same key with the same content always gives the same job.
type Request struct {
	IdempotencyKey   string            `json:"idempotency_key,omitzero"`
	Supplier         string            `json:"supplier"`
	Operation        string            `json:"operation,omitzero"`
	Params           map[string]string `json:"params,omitzero"`
	Payload          json.RawMessage   `json:"payload"`
	BusinessKey      string            `json:"business_key,omitzero"`
	Revision         int               `json:"revision,omitzero"`
	RequiresApproval bool              `json:"requires_approval,omitzero"`

	// The fields below are not content: a repeat that changes them gets the first job, unchanged.
	RunAt     time.Time         `json:"run_at,omitzero"`
	ExpiresAt time.Time         `json:"expires_at,omitzero"`
	Priority  Priority          `json:"priority,omitzero"`
	Metadata  map[string]string `json:"metadata,omitzero"`
	// Traceparent continues the panel's trace, for intakes that have no header to carry it.
	Traceparent string `json:"traceparent,omitzero"`
}

// Result answers one Request: 202 with a new job, 200 with an existing one, or an error.
type Result struct {
	Status int    `json:"status"`
	Job    *Job   `json:"job,omitzero"`
	Error  *Error `json:"error,omitzero"`
}

// Batch is the body of a batch call.
type Batch struct {
	Jobs []Request `json:"jobs"`
}

// BatchResults answers a Batch, in its order.
type BatchResults struct {
	Results []Result `json:"results"`
}
