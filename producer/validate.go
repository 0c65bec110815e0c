package producer

import (
	"math"
	"slices"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// validate checks what holds under any configuration, fills in the revision, and returns the fingerprint.
func validate(r *job.Request) (job.Fingerprint, *job.Error) {
	if err := checkFields(r); err != nil {
		return job.Fingerprint{}, err
	}
	if r.BusinessKey == "" {
		r.Revision = 0
	} else if r.Revision == 0 {
		r.Revision = 1
	}
	return fingerprint(r)
}

func checkFields(r *job.Request) *job.Error {
	switch {
	case r.IdempotencyKey == "":
		return job.Invalid.Errorf("the idempotency key is missing; make one for each order, store it with the order, and send it on every try")
	case !job.ValidText(r.IdempotencyKey, job.MaxKeyBytes):
		return job.Invalid.Errorf("the idempotency key must be 1 to %d bytes of UTF-8 without NUL", job.MaxKeyBytes)
	case !job.ValidText(r.BusinessKey, job.MaxKeyBytes):
		return job.Invalid.Errorf("business_key must be at most %d bytes of UTF-8 without NUL", job.MaxKeyBytes)
	case r.Supplier == "":
		return job.Invalid.Errorf("supplier is missing")
	case !job.ValidName(r.Supplier):
		return job.Invalid.Errorf("unknown supplier: a name is 1 to 64 letters, digits, - or _")
	case r.Operation != "" && !job.ValidName(r.Operation):
		return job.Invalid.Errorf("unknown operation: a name is 1 to 64 letters, digits, - or _")
	case r.Revision < 0 || r.Revision > math.MaxInt32:
		return job.Invalid.Errorf("revision must be from 1 to %d", math.MaxInt32)
	case r.Revision > 1 && r.BusinessKey == "":
		return job.Invalid.Errorf("revision needs a business_key, which says what it is a revision of")
	case r.Priority != "" && !slices.Contains(job.Priorities[:], r.Priority):
		return job.Invalid.Errorf("priority must be high, normal or low")
	case !validTime(r.RunAt) || !validTime(r.ExpiresAt):
		return job.Invalid.Errorf("run_at and expires_at must lie between the years 1970 and 9999")
	case !r.ExpiresAt.IsZero() && !r.ExpiresAt.After(r.RunAt):
		return job.Invalid.Errorf("expires_at must be after run_at, or the job could never be sent")
	case !validLabels(r.Params):
		return labelsError("params")
	case !validLabels(r.Metadata):
		return labelsError("metadata")
	}
	return nil
}

func validTime(t time.Time) bool { return t.IsZero() || t.Unix() >= 0 && t.UTC().Year() <= 9999 }

func validLabels(labels map[string]string) bool {
	for name, value := range labels {
		if name == "" || !job.ValidText(name, job.MaxLabelBytes) || !job.ValidText(value, job.MaxLabelBytes) {
			return false
		}
	}
	return len(labels) <= job.MaxLabels
}

func labelsError(field string) *job.Error {
	return job.Invalid.Errorf("%s takes at most %d entries; each name and value is at most %d bytes of UTF-8 without NUL, and no name is empty",
		field, job.MaxLabels, job.MaxLabelBytes)
}

// sizeOf is about how much memory a valid request holds.
func sizeOf(r *job.Request) int {
	size := len(r.Payload) + len(r.IdempotencyKey)
	for _, labels := range [...]map[string]string{r.Params, r.Metadata} {
		for name, value := range labels {
			size += len(name) + len(value)
		}
	}
	return size
}
