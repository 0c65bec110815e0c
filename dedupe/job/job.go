// Package job holds the types that panels, suppliers and the ledger share. Their JSON form is the HTTP API's.
package job

import (
	"encoding/json"
	"time"
)

// State says what is known about a job.
type State string

// The states of a job. Only Failed and Cancelled mean that the panel may refund.
const (
	AwaitingApproval State = "awaiting_approval" // held; certainly not placed
	Queued           State = "queued"            // not tried yet
	Sending          State = "sending"           // an attempt is committed and leased
	Retrying         State = "retrying"          // safe to send again; waits for its time
	OutcomeUnknown   State = "outcome_unknown"   // may have happened; not safe to send
	Suspended        State = "suspended"         // certainly not placed; automation gave up
	Accepted         State = "accepted"          // the supplier has it; completion is pending
	Completed        State = "completed"         // done at the supplier
	Failed           State = "failed"            // refused or failed by the supplier
	Cancelled        State = "cancelled"         // withdrawn, expired or superseded before it was placed
)

// States lists every state, in the order a job may meet them.
var States = []State{AwaitingApproval, Queued, Sending, Retrying, OutcomeUnknown, Suspended, Accepted, Completed, Failed, Cancelled}

// Final reports whether only new evidence from the supplier can change the state.
func (s State) Final() bool { return s == Completed || s == Failed || s == Cancelled }

// InTransit reports whether the job is on its way to the supplier. Entering any other state notifies the panel.
func (s State) InTransit() bool { return s == Queued || s == Sending || s == Retrying }

// Priority orders the jobs of one supplier. The empty priority is Normal.
type Priority string

// The priorities.
const (
	High   Priority = "high"
	Normal Priority = "normal"
	Low    Priority = "low"
)

// Priorities lists the priorities, highest first.
var Priorities = [...]Priority{High, Normal, Low}

// Rank is the priority's index in Priorities.
func (p Priority) Rank() int {
	switch p {
	case High:
		return 0
	case Low:
		return 2
	default:
		return 1
	}
}

// Flag asks the owner of an accepted job to look at it.
type Flag string

// The flags.
const (
	Overdue Flag = "overdue" // accepted for longer than status.within
	Review  Flag = "review"  // the supplier's status is one of status.map.review
)

// Job is a job as it is now.
type Job struct {
	ID             ID          `json:"id"`
	State          State       `json:"state"`
	Version        int         `json:"version"`
	Tenant         string      `json:"tenant"`
	IdempotencyKey string      `json:"idempotency_key"`
	Supplier       string      `json:"supplier"`
	DispatchID     DispatchID  `json:"dispatch_id"`
	Fingerprint    Fingerprint `json:"fingerprint"`
	Attempts       int         `json:"attempts"`
	CreatedAt      time.Time   `json:"created_at"`
	UpdatedAt      time.Time   `json:"updated_at"`

	SupplierID     string    `json:"supplier_id,omitzero"`
	SupplierStatus string    `json:"supplier_status,omitzero"`
	Result         Values    `json:"result,omitzero"`
	Reason         string    `json:"reason,omitzero"`
	Owner          string    `json:"owner,omitzero"`
	Flag           Flag      `json:"flag,omitzero"`
	InDoubt        bool      `json:"in_doubt,omitzero"` // some attempt may have been acted on
	LastSentAt     time.Time `json:"last_sent_at,omitzero"`
	NextAttemptAt  time.Time `json:"next_attempt_at,omitzero"`
	NextCheckAt    time.Time `json:"next_check_at,omitzero"` // the next lookup or poll
	Approval       *Approval `json:"approval,omitzero"`
	SupersededBy   ID        `json:"superseded_by,omitzero"`
	SourceEventID  string    `json:"source_event_id,omitzero"`
	PlacedTwice    bool      `json:"placed_twice,omitzero"`
	TraceID        string    `json:"trace_id,omitzero"`

	Operation        string            `json:"operation,omitzero"`
	Params           map[string]string `json:"params,omitzero"`
	BusinessKey      string            `json:"business_key,omitzero"`
	Revision         int               `json:"revision,omitzero"`
	RequiresApproval bool              `json:"requires_approval,omitzero"`
	RunAt            time.Time         `json:"run_at,omitzero"`
	ExpiresAt        time.Time         `json:"expires_at,omitzero"`
	Priority         Priority          `json:"priority,omitzero"`
	Metadata         map[string]string `json:"metadata,omitzero"`

	// Payload and Receipt are present only where asked for, and until retention removes them.
	Payload json.RawMessage `json:"payload,omitzero"`
	Receipt *Receipt        `json:"receipt,omitzero"`
}

// Values are named JSON values copied from a supplier's answers.
type Values map[string]json.RawMessage

// Approval is one person's consent to send exactly this content.
type Approval struct {
	By          string      `json:"by"`
	At          time.Time   `json:"at"`
	Fingerprint Fingerprint `json:"fingerprint"`
	ValidUntil  time.Time   `json:"valid_until,omitzero"`
}

// Receipt is a supplier's answer. Body may hold any bytes; JSON shows those that are not UTF-8 as U+FFFD.
type Receipt struct {
	Status int    `json:"status,omitzero"`
	Body   string `json:"body"`
}
