package job

import "time"

// Outcome is what one attempt proved. Anything but the values below, the empty one included, counts as Unclear.
type Outcome string

// The outcomes.
const (
	Placed      Outcome = "placed"       // the supplier acted
	Exists      Outcome = "exists"       // the supplier acted on an earlier attempt
	NotExecuted Outcome = "not_executed" // the supplier did not act, and may later
	Denied      Outcome = "denied"       // the supplier did not act, and will not until a person fixes the account
	Rejected    Outcome = "rejected"     // the supplier did not act, and never will
	Unclear     Outcome = "unclear"      // the supplier may have acted
)

// Outcomes lists every outcome.
var Outcomes = []Outcome{Placed, Exists, NotExecuted, Denied, Rejected, Unclear}

// Phase is what a supplier's status word means.
type Phase string

// The phases. The empty phase is an unmapped or missing status: it is recorded and changes nothing.
const (
	PhaseCompleted Phase = "completed"
	PhaseFailed    Phase = "failed"
	PhaseReversed  Phase = "reversed"
	PhaseReview    Phase = "review"
)

// Evidence is what a supplier said about an order.
type Evidence struct {
	SupplierID string   `json:"supplier_id,omitzero"`
	Status     string   `json:"status,omitzero"` // the supplier's own word
	Phase      Phase    `json:"phase,omitzero"`
	Result     Values   `json:"result,omitzero"`
	Receipt    *Receipt `json:"receipt,omitzero"`
	// Detail says in a few words what happened. It reaches logs and spans, so it holds no payload, answer or secret.
	Detail string `json:"detail,omitzero"`
}

// Answer is the result of one attempt. The zero Answer is Unclear, which is always safe.
type Answer struct {
	Outcome Outcome
	Evidence
	// Conclusive says that the answer also speaks for every earlier attempt under this dispatch ID.
	Conclusive bool
	// NeverLeft says of a NotExecuted answer that no byte of the request can have reached the supplier.
	NeverLeft bool
	// RetryAfter is how long the supplier asked to be left alone.
	RetryAfter time.Duration
}

// Finding is what a lookup, poll or webhook learnt. The empty finding is "nothing".
type Finding string

// The findings.
const (
	Found  Finding = "found"  // the supplier has the order
	Absent Finding = "absent" // the supplier says that it has no such order
	Hint   Finding = "hint"   // an unsigned webhook: worth asking, not worth believing
)

// Report is the result of a lookup, a poll or a webhook. The zero Report proves nothing.
type Report struct {
	Finding Finding `json:"finding,omitzero"`
	Evidence
	// Version orders webhooks about one order: a number, an RFC 3339 time, or text that sorts. Empty when there is none.
	Version string `json:"version,omitzero"`
}

// Webhook is a verified status report, which names its order by dispatch ID, Report.SupplierID or both.
type Webhook struct {
	Supplier   string
	EventID    string // equal for two deliveries of one report
	DispatchID DispatchID
	Report     Report
}
