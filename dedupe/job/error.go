package job

import "fmt"

// Code is the cause of an Error. It is an error itself, so errors.Is(err, job.KeyReused) works.
type Code string

// The causes of errors.
const (
	Invalid      Code = "invalid"      // the request is malformed; its key stays unused
	Unauthorized Code = "unauthorized" // a bad token or signature
	Forbidden    Code = "forbidden"    // the token lacks the role
	NotFound     Code = "not_found"    // no such thing in this tenant
	Conflict     Code = "conflict"     // a wrong state, a stale version, or a clash of business keys
	TooLarge     Code = "too_large"    // past a stated limit
	KeyReused    Code = "key_reused"   // the key belongs to a job with other content
	Unavailable  Code = "unavailable"  // the outcome is not known: repeat the call with the same key
)

var httpStatus = map[Code]int{
	Invalid: 400, Unauthorized: 401, Forbidden: 403, NotFound: 404, Conflict: 409, TooLarge: 413, KeyReused: 422, Unavailable: 503,
}

func (c Code) Error() string { return string(c) }

// Errorf returns an Error with this cause. The text is shown to users and must hold no payload or secret.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Status: httpStatus[c], Code: c, Detail: fmt.Sprintf(format, args...)}
}

// Error is a refusal, in the form of an RFC 9457 problem.
type Error struct {
	Status int    `json:"status"`
	Code   Code   `json:"title"`
	Detail string `json:"detail"`
}

func (e *Error) Error() string { return e.Detail }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Code }

// Result is the answer to a Request that e refuses.
func (e *Error) Result() Result { return Result{Status: e.Status, Error: e} }
