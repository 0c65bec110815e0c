package job

import "time"

// History is a job's story, oldest event first, and the duplicates met on the way.
type History struct {
	Events     []Event     `json:"events"`
	Duplicates []Duplicate `json:"duplicates"`
}

// Kind says what an Event records. A person's action has its Verb as its kind.
type Kind string

// The kinds of event, besides the verbs.
const (
	KindSubmitted   Kind = "submitted"    // the job was accepted
	KindAttempt     Kind = "attempt"      // a request to the supplier; without an Outcome it is still in flight
	KindLateAnswer  Kind = "late_answer"  // an attempt's answer, after its lease ran out
	KindLookup      Kind = "looked_up"    // a lookup's finding
	KindPoll        Kind = "polled"       // a poll brought news
	KindWebhook     Kind = "webhook"      // a webhook brought news
	KindRevision    Kind = "revision"     // another revision of the business key arrived or moved
	KindRestored    Kind = "restored"     // a database restore put the job in doubt
	KindRule        Kind = "rule"         // time or a change of configuration moved the job
	KindPlacedTwice Kind = "placed_twice" // the supplier named a second order
)

// Basis is what allowed an attempt.
type Basis string

// The bases.
const (
	BasisFirst   Basis = "first"         // nothing was sent before
	BasisUnacted Basis = "not_executed"  // every earlier attempt is known not to have been acted on
	BasisWindow  Basis = "dedupe_window" // in doubt, but inside the supplier's dedupe window
	BasisAbsence Basis = "absence_proof" // a lookup proved that the supplier has no such order
	BasisResume  Basis = "operator"      // an operator resumed the job
)

// Event is one step of a History.
type Event struct {
	At     time.Time `json:"at"`
	Kind   Kind      `json:"kind"`
	Actor  string    `json:"actor"`           // a token's name, a worker, the supplier, or "onceward"
	State  State     `json:"state,omitzero"`  // the job's state afterwards
	Detail string    `json:"detail,omitzero"` // a person's reason, or what was found

	Attempt   int       `json:"attempt,omitzero"`
	Worker    string    `json:"worker,omitzero"`
	StartedAt time.Time `json:"started_at,omitzero"`
	AllowedBy Basis     `json:"allowed_by,omitzero"`
	Outcome   Outcome   `json:"outcome,omitzero"`
	Answer    *Receipt  `json:"answer,omitzero"`
}

// Cause says where a duplicate came from.
type Cause string

// The causes of duplicates.
const (
	ClientRetry       Cause = "client_retry"       // the same key again
	SameBusinessKey   Cause = "same_business_key"  // another key for the same business key and revision
	EventRedelivery   Cause = "event_redelivery"   // the source sent its event again
	QueueRedelivery   Cause = "queue_redelivery"   // JetStream delivered a claimed job again
	SupplierResend    Cause = "supplier_resend"    // Onceward sent again after a request that may have arrived
	OperatorResend    Cause = "operator_resend"    // the same, because an operator resumed the job
	WebhookRedelivery Cause = "webhook_redelivery" // the supplier sent its report again
	Lookalike         Cause = "lookalike"          // the same content under another key within an hour: a separate job
)

// Causes lists every cause.
var Causes = []Cause{ClientRetry, SameBusinessKey, EventRedelivery, QueueRedelivery, SupplierResend, OperatorResend, WebhookRedelivery, Lookalike}

// Stopped reports whether a duplicate of this cause ends at Onceward and never reaches the supplier.
func (c Cause) Stopped() bool { return c != SupplierResend && c != OperatorResend && c != Lookalike }

// Duplicate counts the duplicates of one cause. The original is left out.
type Duplicate struct {
	Cause   Cause     `json:"cause"`
	Count   int64     `json:"count"`
	FirstAt time.Time `json:"first_at"`
	LastAt  time.Time `json:"last_at"`
	LastBy  string    `json:"last_by,omitzero"` // the token, source, supplier or worker behind the latest
	Jobs    []ID      `json:"jobs,omitzero"`    // for Lookalike: up to ten of the other jobs
}
