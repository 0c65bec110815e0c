package rules

import (
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// Job is what Decide knows of a job: the terms fixed at submission, and its status.
type Job struct {
	ID               job.ID
	Operation        string
	Fingerprint      job.Fingerprint
	Priority         job.Priority
	RunAt, ExpiresAt time.Time
	Status
}

// Status is the part of a job that changes.
type Status struct {
	State      job.State
	Version    int // rises with every change that a person could care about
	Attempts   int
	UpdatedAt  time.Time
	LastSentAt time.Time // of the latest closed attempt
	SupplierID string
	Work       Work      // what to do at DueAt
	DueAt      time.Time // zero when Work is Idle
	Deadline   time.Time // when time alone changes the job, even while its Work is held up; may be zero
	Facts
}

// Work is what a worker must do next for a job. The values are stored.
type Work int16

// The kinds of work. Broker and Send each stand for three, one per priority: see At.
const (
	Idle   Work = 0
	Broker Work = 1 // wait for the job's message; DueAt is when it was published
	Send   Work = 4
	Lease  Work = 7 // end an attempt that was never answered
	Ask    Work = 8 // look the order up, or poll its status
)

// At returns Broker or Send work at a priority.
func (w Work) At(p job.Priority) Work { return w + Work(p.Rank()) }

// IsBroker reports whether the job waits for its message.
func (w Work) IsBroker() bool { return w >= Broker && w < Send }

// IsSend reports whether the job waits for a send slot.
func (w Work) IsSend() bool { return w >= Send && w < Lease }

// Token tells one attempt or action from any other. It is random and never zero.
type Token uint64

// Attempt is one request to the supplier, with the terms that it was made on.
type Attempt struct {
	Token     Token         `json:"token,omitzero"` // zero for the attempt that a restore presumes
	Number    int           `json:"n,omitzero"`
	Worker    string        `json:"worker,omitzero"`
	Basis     job.Basis     `json:"basis,omitzero"`
	StartedAt time.Time     `json:"start"`
	LeaseEnd  time.Time     `json:"end"`
	Route     job.Route     `json:"route,omitzero"`
	Window    time.Duration `json:"window,omitzero"`
	Wait      time.Duration `json:"wait,omitzero"`
}

// Stop is a decision that holds until a person or a proof of placement lifts it.
type Stop struct {
	State  job.State `json:"state"` // Failed, Cancelled or Suspended
	Reason string    `json:"reason"`
}

// Facts are what the state is derived from. They are stored as JSON, and are empty for a job that simply went through.
type Facts struct {
	Unheard bool  `json:"unheard,omitzero"` // taken without its message, which may still come and is no duplicate
	Acted   Token `json:"acted,omitzero"`   // the latest action, so that repeating its write changes nothing

	Attempt    *Attempt  `json:"attempt,omitzero"`    // in flight
	Doubts     []Attempt `json:"doubts,omitzero"`     // may have been acted on
	Unanswered []Attempt `json:"unanswered,omitzero"` // their lease ran out; an answer may still come
	ArrivedAt  time.Time `json:"arrived_at,omitzero"` // start of the first attempt that may have arrived
	Refused    bool      `json:"refused,omitzero"`    // rejected while in doubt: sending again is pointless
	Trouble    string    `json:"trouble,omitzero"`    // what went wrong with the latest attempt
	Stop       *Stop     `json:"stop,omitzero"`

	Spent      int       `json:"spent,omitzero"` // attempts of the current budget
	SpentSince time.Time `json:"spent_since,omitzero"`
	NotBefore  time.Time `json:"not_before,omitzero"`
	NextBasis  job.Basis `json:"next_basis,omitzero"`

	AskAt       time.Time   `json:"ask_at,omitzero"`
	Asks        int         `json:"asks,omitzero"`      // fruitless ones in a row
	WantedAt    time.Time   `json:"wanted_at,omitzero"` // a person or a webhook wants the supplier asked after this
	Hinted      bool        `json:"hinted,omitzero"`    // and it was only an unsigned webhook
	LastFinding job.Finding `json:"last_finding,omitzero"`

	NeedsApproval bool          `json:"needs_approval,omitzero"`
	Approval      *job.Approval `json:"approval,omitzero"`
	ApprovedRoute job.Route     `json:"approved_route,omitzero"`
	Withdrawn     string        `json:"withdrawn,omitzero"` // why there is no approval any more

	SupersededBy job.ID  `json:"superseded_by,omitzero"`
	Lineage      Lineage `json:"lineage,omitzero"`

	PlacedAt       time.Time  `json:"placed_at,omitzero"` // kept while accepted
	AwaitsID       bool       `json:"awaits_id,omitzero"` // done, but a lookup is fetching the supplier's ID
	FailedPlaced   bool       `json:"failed_placed,omitzero"`
	SupplierStatus string     `json:"supplier_status,omitzero"`
	StatusVersion  string     `json:"status_version,omitzero"`
	InReview       bool       `json:"in_review,omitzero"`
	Unmatched      bool       `json:"unmatched,omitzero"` // a report that may be another job's would have ended or reversed it
	Result         job.Values `json:"result,omitzero"`
	OtherIDs       []string   `json:"other_ids,omitzero"`  // of further orders that the supplier named
	TwiceSeen      bool       `json:"twice_seen,omitzero"` // an operator has dealt with them

	Reason string   `json:"reason,omitzero"`
	Owner  string   `json:"owner,omitzero"`
	Flag   job.Flag `json:"flag,omitzero"`
}

// Placed reports whether the supplier is known to have taken the order.
func (s *Status) Placed() bool {
	return s.State == job.Accepted || s.State == job.Completed || s.FailedPlaced
}

// InDoubt reports whether some closed attempt may have been acted on.
func (s *Status) InDoubt() bool { return len(s.Doubts) > 0 }

// Finished reports whether nothing more will happen unless someone brings news.
func (s *Status) Finished() bool { return s.State.Final() && s.Work == Idle }

// NeedsPerson reports whether the job belongs in the operators' queue.
func (s *Status) NeedsPerson() bool {
	return s.State == job.OutcomeUnknown || s.State == job.Suspended || s.State == job.AwaitingApproval ||
		s.Flag != "" || len(s.OtherIDs) > 0 && !s.TwiceSeen
}

// Polls reports whether asking about the job means a poll. Otherwise it means a lookup.
func (s *Status) Polls(op job.Operation) bool {
	return s.Placed() && s.SupplierID != "" && op.PollEvery > 0
}

// NextAttemptAt is the earliest time at which the job may be sent; it is zero if nothing holds it back.
func (j *Job) NextAttemptAt() time.Time { return Latest(j.NotBefore, j.RunAt) }

// Latest returns the later time.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Earliest returns the earlier time, and treats the zero time as never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Valid states the invariants that the inbox's constraints state again.
func (s *Status) Valid() bool {
	mayDoubt := s.State == job.Sending || s.State == job.Retrying || s.State == job.OutcomeUnknown
	return (s.Work == Idle) == s.DueAt.IsZero() &&
		(mayDoubt || !s.InDoubt()) &&
		(s.State != job.OutcomeUnknown || s.InDoubt()) &&
		(s.State != job.Sending || s.Work == Lease) &&
		(!s.Work.IsBroker() && !s.Work.IsSend() || s.State == job.Queued || s.State == job.Retrying)
}
