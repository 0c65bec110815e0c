package job

import "time"

// Verb names what a person may do to a job. It is the last part of the call's path.
type Verb string

// The verbs.
const (
	Cancel  Verb = "cancel"
	Resolve Verb = "resolve"
	Resume  Verb = "resume"
	Lookup  Verb = "lookup"
	Approve Verb = "approve"
	Revoke  Verb = "revoke"
)

// Verbs lists every verb.
var Verbs = []Verb{Cancel, Resolve, Resume, Lookup, Approve, Revoke}

// Resolution is an operator's finding.
type Resolution string

// The resolutions: the first two for a job in doubt, the others for an accepted one.
const (
	ResolvedPlaced    Resolution = "placed"
	ResolvedNotPlaced Resolution = "not_placed"
	ResolvedCompleted Resolution = "completed"
	ResolvedFailed    Resolution = "failed"
)

// Action is the body of a verb's call.
type Action struct {
	Reason  string `json:"reason,omitzero"`  // required to resolve, resume and revoke
	Version int    `json:"version,omitzero"` // the version that the person saw; required to resolve
	DryRun  bool   `json:"dry_run,omitzero"` // answer with the job as it would be, and change nothing

	Outcome    Resolution `json:"outcome,omitzero"`     // resolve
	SupplierID string     `json:"supplier_id,omitzero"` // resolve

	Fingerprint Fingerprint `json:"fingerprint,omitzero"` // approve
	ValidUntil  time.Time   `json:"valid_until,omitzero"` // approve
}
