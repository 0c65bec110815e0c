package api

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/dedupe/job"
)

// answerForm writes whatever a supplier said, with U+FFFD for bytes that are not UTF-8. Numbers keep every digit.
var answerForm = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), json.Deterministic(true))

// Header values that every answer shares.
var (
	jsonType    = []string{"application/json"}
	problemType = []string{"application/problem+json"}
)

const maxPooledBytes = 1 << 20

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// encode passes the JSON of value to use, which must not keep it.
func encode[T any](value *T, use func([]byte)) error {
	buffer := buffers.Get().(*bytes.Buffer)
	buffer.Reset()
	err := json.MarshalWrite(buffer, value, answerForm)
	if err == nil {
		buffer.WriteByte('\n')
		use(buffer.Bytes())
	}
	if buffer.Cap() <= maxPooledBytes {
		buffers.Put(buffer)
	}
	if err != nil {
		return errors.New("an answer cannot be encoded") // err could quote a payload
	}
	return nil
}

func answer[T any](w http.ResponseWriter, status int, value *T) error {
	return encode(value, func(body []byte) {
		header := w.Header()
		header["Content-Type"], header["Content-Length"] = jsonType, []string{strconv.Itoa(len(body))}
		if status >= http.StatusBadRequest {
			header["Content-Type"] = problemType
		}
		w.WriteHeader(status)
		_, _ = w.Write(body) // a caller that has gone repeats its call
	})
}

// answerLong writes a value that may take megabytes, without holding a copy of it.
func answerLong[T any](w http.ResponseWriter, value *T) error {
	w.Header()["Content-Type"] = jsonType
	if json.MarshalWrite(w, value, answerForm) != nil {
		panic(http.ErrAbortHandler) // cuts the connection, so that half an answer is not taken for a whole one
	}
	return nil
}

var errDatabase = job.Unavailable.Errorf("the database did not answer; repeat the call")

// problemOf keeps an error that is no refusal for the log, since it may name hosts and tables.
func problemOf(err error, log bool) *job.Error {
	if problem, ok := errors.AsType[*job.Error](err); ok {
		return problem
	}
	if log {
		slog.Warn("cannot answer a call", "error", err)
	}
	return errDatabase
}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	problem := problemOf(err, r.Context().Err() == nil)
	if problem.Code == job.Unavailable {
		w.Header().Set("Retry-After", "1")
	}
	_ = answer(w, problem.Status, problem) // a problem always encodes
}
