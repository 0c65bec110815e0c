package job

import (
	"encoding/hex"
	"errors"
	"strings"
)

// ID names a job. It is a version 7 UUID, so IDs sort by the time of acceptance.
type ID [16]byte

// DispatchID is what the supplier sees: the same 32 hex characters on every attempt of a job.
type DispatchID [16]byte

// Fingerprint is the SHA-256 of a job's content. An approval is bound to it.
type Fingerprint [32]byte

var (
	errID          = errors.New("a job ID is a UUID")
	errDispatchID  = errors.New("a dispatch ID is 32 hex characters")
	errFingerprint = errors.New("a fingerprint is 64 hex characters")
)

// ParseID reads a job ID in its 36-character form.
func ParseID(text string) (ID, error) {
	var id ID
	if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
		return id, errID
	}
	err := decodeHex(id[:], []byte(strings.ReplaceAll(text, "-", "")), errID)
	return id, err
}

// ParseDispatchID reads a dispatch ID.
func ParseDispatchID(text string) (DispatchID, error) {
	var id DispatchID
	err := id.UnmarshalText([]byte(text))
	return id, err
}

// IsZero reports whether the ID is unset.
func (id ID) IsZero() bool { return id == ID{} }

// AppendText implements encoding.TextAppender.
func (id ID) AppendText(b []byte) ([]byte, error) {
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		b = append(hex.AppendEncode(b, group), '-')
	}
	return hex.AppendEncode(b, id[10:]), nil
}

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return id.AppendText(make([]byte, 0, 36)) }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}

func (id ID) String() string {
	text, _ := id.MarshalText()
	return string(text)
}

// MarshalText implements encoding.TextMarshaler.
func (id DispatchID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *DispatchID) UnmarshalText(text []byte) error { return decodeHex(id[:], text, errDispatchID) }

func (id DispatchID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText implements encoding.TextMarshaler.
func (f Fingerprint) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, f[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Fingerprint) UnmarshalText(text []byte) error { return decodeHex(f[:], text, errFingerprint) }

func (f Fingerprint) String() string { return hex.EncodeToString(f[:]) }

func decodeHex(into, text []byte, malformed error) error {
	if len(text) != 2*len(into) {
		return malformed
	}
	if _, err := hex.Decode(into, text); err != nil {
		return malformed
	}
	return nil
}
