package producer

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/dedupe/job"
)

// canonical orders keys and drops white space and needless escapes. Numbers keep every digit.
var canonical = json.JoinOptions(jsontext.ReorderRawObjects(true), jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false))

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// fingerprint checks the payload and hashes the request's content. Fingerprints are stored, so its input never changes.
func fingerprint(r *job.Request) (job.Fingerprint, *job.Error) {
	switch {
	case len(r.Payload) > job.MaxPayloadBytes:
		return job.Fingerprint{}, job.TooLarge.Errorf("the payload is %d bytes; the limit is %d", len(r.Payload), job.MaxPayloadBytes)
	case jsontext.Value(r.Payload).Kind() != '{':
		return job.Fingerprint{}, job.Invalid.Errorf("payload must be a JSON object")
	case tooDeep(r.Payload):
		return job.Fingerprint{}, job.Invalid.Errorf("the payload nests deeper than %d levels", job.MaxPayloadDepth)
	}
	buffer := scratch.Get().(*[]byte)
	defer scratch.Put(buffer)
	input := appendTexts((*buffer)[:0], r.Supplier, r.Operation, r.BusinessKey)
	input = binary.BigEndian.AppendUint32(input, uint32(r.Revision))
	input, _ = binary.Append(input, binary.BigEndian, r.RequiresApproval)
	input = binary.BigEndian.AppendUint32(input, uint32(len(r.Params)))
	if len(r.Params) > 0 {
		for _, name := range slices.Sorted(maps.Keys(r.Params)) {
			input = appendTexts(input, name, r.Params[name])
		}
	}
	input, err := jsontext.AppendFormat(input, r.Payload, canonical)
	*buffer = input
	if err != nil {
		return job.Fingerprint{}, payloadError(err)
	}
	return sha256.Sum256(input), nil
}

func appendTexts(to []byte, texts ...string) []byte {
	for _, text := range texts {
		to = append(binary.BigEndian.AppendUint32(to, uint32(len(text))), text...)
	}
	return to
}

func tooDeep(payload []byte) bool {
	if bytes.Count(payload, []byte("{"))+bytes.Count(payload, []byte("[")) <= job.MaxPayloadDepth {
		return false
	}
	for tokens := jsontext.NewDecoder(bytes.NewBuffer(payload)); ; {
		if _, err := tokens.ReadToken(); err != nil || tokens.StackDepth() > job.MaxPayloadDepth {
			return err == nil
		}
	}
}

// payloadError names the place and the cause, and quotes nothing.
func payloadError(err error) *job.Error {
	var offset int64
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = syntax.ByteOffset
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return job.Invalid.Errorf("the payload repeats a field's name at byte %d, so a supplier could read it in two ways", offset)
	}
	return job.Invalid.Errorf("the payload is not valid JSON in UTF-8 at byte %d", offset)
}
