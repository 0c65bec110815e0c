package api

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// parameter is one of the list's query parameters. A zero value in a Filter matches everything, so set refuses any.
type parameter struct {
	repeatable bool
	set        func(f *job.Filter, value string) error
}

const metadataPrefix = "metadata."

var parameters = map[string]parameter{
	"id": {true, func(f *job.Filter, v string) error {
		id, err := job.ParseID(v)
		f.IDs = append(f.IDs, id)
		return err
	}},
	"idempotency_key": {true, func(f *job.Filter, v string) error { f.IdempotencyKeys = append(f.IdempotencyKeys, v); return nil }},
	"state":           {true, func(f *job.Filter, v string) error { f.States = append(f.States, job.State(v)); return nil }},
	"dispatch_id": {false, func(f *job.Filter, v string) (err error) {
		if f.DispatchID, err = job.ParseDispatchID(v); err == nil && f.DispatchID == (job.DispatchID{}) {
			return errors.New("no dispatch ID is all zeros")
		}
		return err
	}},
	"supplier_id":  {false, func(f *job.Filter, v string) error { f.SupplierID = v; return nil }},
	"business_key": {false, func(f *job.Filter, v string) error { f.BusinessKey = v; return nil }},
	"supplier":     {false, func(f *job.Filter, v string) error { f.Supplier = v; return nil }},
	"ref":          {false, func(f *job.Filter, v string) error { f.Ref = v; return nil }},
	"cursor":       {false, func(f *job.Filter, v string) error { f.Cursor = v; return nil }},
	"since":        {false, func(f *job.Filter, v string) error { return setTime(&f.Since, v) }},
	"until":        {false, func(f *job.Filter, v string) error { return setTime(&f.Until, v) }},
	"attention":    {false, func(f *job.Filter, v string) error { return setFlag(&f.Attention, v, "true") }},
	"order":        {false, func(f *job.Filter, v string) error { return setFlag(&f.OldestFirst, v, "oldest") }},
	"include":      {false, func(f *job.Filter, v string) error { return setFlag(&f.IncludePayload, v, "payload") }},
	"limit": {false, func(f *job.Filter, v string) (err error) {
		if f.Limit, err = strconv.Atoi(v); err != nil || f.Limit < 1 || f.Limit > job.MaxBatch {
			return errors.New("it is a number from 1 to " + strconv.Itoa(job.MaxBatch))
		}
		return nil
	}},
}

func setTime(t *time.Time, value string) error {
	if t.UnmarshalText([]byte(value)) != nil || t.IsZero() {
		return errors.New("it is an RFC 3339 time, such as 2030-01-31T09:00:00Z; in a URL, write + as %2B")
	}
	return nil
}

func setFlag(flag *bool, value, only string) error {
	if *flag = value == only; !*flag {
		return errors.New("its only value is " + only)
	}
	return nil
}

// parseFilter refuses whatever it does not understand. Scripts act on lists, so a mistake must never widen one.
func parseFilter(rawQuery string) (f job.Filter, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return f, job.Invalid.Errorf("the query is not URL-encoded, or has too many parameters")
	}
	f.Metadata = map[string]string{}
	for name, values := range query {
		p, known := parameters[name]
		if label, ok := strings.CutPrefix(name, metadataPrefix); ok && label != "" {
			p.set, known = func(f *job.Filter, v string) error { f.Metadata[label] = v; return nil }, true
		}
		if !known {
			return f, job.Invalid.Errorf("unknown parameter %.64q", name)
		} else if len(values) > 1 && !p.repeatable {
			return f, job.Invalid.Errorf("the parameter %.64q may be given once", name)
		}
		for _, value := range values {
			if value == "" {
				return f, job.Invalid.Errorf("the parameter %.64q is empty", name)
			} else if err := p.set(&f, value); err != nil {
				return f, job.Invalid.Errorf("the parameter %s is wrong: %v", name, err)
			}
		}
	}
	return f, nil
}
