package job

import "time"

// Filter selects jobs, newest first. Every field that is set must match.
type Filter struct {
	IDs             []ID
	IdempotencyKeys []string
	DispatchID      DispatchID
	SupplierID      string
	BusinessKey     string
	States          []State
	Supplier        string
	Since, Until    time.Time // on the time of acceptance: Since <= t < Until
	Metadata        map[string]string
	Ref             string // any one of job ID, idempotency key, dispatch ID, supplier ID and business key
	Attention       bool   // only jobs that wait for a person: unknown, suspended, awaiting approval, flagged

	OldestFirst    bool
	IncludePayload bool
	Limit          int    // 100 when zero, or as many as there are IDs or keys; at most MaxBatch
	Cursor         string // the previous page's Next
}

// Page is one page of jobs. Next is empty on the last.
type Page struct {
	Jobs []Job  `json:"jobs"`
	Next string `json:"next,omitzero"`
}

// SupplierState is what holds for one supplier across the fleet.
type SupplierState struct {
	Name        string          `json:"name"`
	Owner       string          `json:"owner,omitzero"`
	Paused      bool            `json:"paused"`
	PausedBy    string          `json:"paused_by,omitzero"`
	PauseReason string          `json:"pause_reason,omitzero"`
	BreakerOpen bool            `json:"breaker_open"`
	NextProbeAt time.Time       `json:"next_probe_at,omitzero"`
	Workers     int             `json:"workers"` // live workers that serve it
	Jobs        map[State]int64 `json:"jobs"`
}

// SupplierList is the answer to GET /v1/suppliers.
type SupplierList struct {
	Suppliers []SupplierState `json:"suppliers"`
}
