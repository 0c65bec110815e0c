// Package hooks verifies and reads what arrives by webhook: suppliers' status reports, and events that start jobs.
// It stores nothing.
package hooks

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha1" // some senders still sign with HMAC-SHA1, which is not broken
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/document"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// Scheme is a way of signing.
type Scheme string

// The schemes.
const (
	Standard Scheme = "standard" // Standard Webhooks; the default
	Stripe   Scheme = "stripe"
	GitHub   Scheme = "github"
	HMAC     Scheme = "hmac" // as Format describes
	Hint     Scheme = "hint" // unsigned
)

// tolerance is how far a signed timestamp may be from now.
const tolerance = 5 * time.Minute

// Signature says how deliveries are signed and identified.
type Signature struct {
	Scheme  Scheme   `yaml:"scheme"`
	Secrets []string `yaml:"secret"`   // any one of them verifies
	EventID string   `yaml:"event_id"` // a path, in place of the scheme's own ID
	Format
}

// Format describes the hmac scheme. The signed text is URL, then the timestamp and a dot if there is one, then the body.
type Format struct {
	Header          string `yaml:"header"`
	Hash            string `yaml:"hash"`     // sha256 (the default), sha512 or sha1
	Encoding        string `yaml:"encoding"` // hex (the default) or base64
	Prefix          string `yaml:"prefix"`   // before the signature in its header
	TimestampHeader string `yaml:"timestamp_header"`
	URL             string `yaml:"url"`
}

var (
	hashes   = map[string]func() hash.Hash{"": sha256.New, "sha256": sha256.New, "sha512": sha512.New, "sha1": sha1.New}
	decoders = map[string]func(string) ([]byte, error){"": hex.DecodeString, "hex": hex.DecodeString, "base64": base64.StdEncoding.DecodeString}
)

// CheckStandardSecrets refuses what a Standard Webhooks library would not take as a secret.
func CheckStandardSecrets(secrets []string) error {
	if len(secrets) == 0 {
		return errors.New("is required")
	}
	for _, secret := range secrets {
		if _, err := standard.NewWebhook(secret); err != nil {
			return errors.New("a Standard Webhooks secret is base64, usually after whsec_; " +
				"make one with `echo whsec_$(openssl rand -base64 32)`, or encode a key that you were given as plain text")
		}
	}
	return nil
}

// resolved validates the signature and fills in what its scheme implies.
func (s Signature) resolved() (Signature, error) {
	s.Scheme = cmp.Or(s.Scheme, Standard)
	switch {
	case !slices.Contains([]Scheme{Standard, Stripe, GitHub, HMAC, Hint}, s.Scheme):
		return s, setting.Refuse("scheme", "must be standard, stripe, github, hmac or hint")
	case s.Scheme != HMAC && s.Format != Format{}:
		return s, setting.Refuse("scheme", "only hmac takes header, hash, encoding, prefix, timestamp_header and url")
	case s.Scheme == Hint && len(s.Secrets) > 0:
		return s, setting.Refuse("secret", "a hint is unsigned, so its secret would never be checked")
	case s.Scheme != Hint && (len(s.Secrets) == 0 || slices.Contains(s.Secrets, "")):
		return s, setting.Refuse("secret", "is required")
	case s.Scheme == HMAC && s.Header == "":
		return s, setting.Refuse("header", "is required: the header that holds the signature")
	case hashes[s.Hash] == nil:
		return s, setting.Refuse("hash", "must be sha256, sha512 or sha1")
	case decoders[s.Encoding] == nil:
		return s, setting.Refuse("encoding", "must be hex or base64")
	case s.Scheme == Standard:
		s.Format = Format{Header: standard.HeaderWebhookSignature, TimestampHeader: standard.HeaderWebhookTimestamp}
		return s, setting.At(CheckStandardSecrets(s.Secrets), "secret")
	case s.Scheme == Stripe:
		s.Header, s.EventID = "Stripe-Signature", cmp.Or(s.EventID, "id")
	case s.Scheme == GitHub:
		s.Format = Format{Header: "X-Hub-Signature-256", Prefix: "sha256="}
	}
	return s, nil
}

func (s *Signature) verify(header http.Header, body []byte, now time.Time) error {
	if s.Scheme == Hint {
		return nil
	}
	if header.Get(s.Header) == "" {
		return job.Unauthorized.Errorf("the %s header is missing", s.Header)
	}
	timestamp, signatures := s.claims(header)
	if s.Scheme == Stripe || s.TimestampHeader != "" {
		seconds, err := strconv.ParseInt(timestamp, 10, 64)
		if err != nil || seconds < now.Add(-tolerance).Unix() || seconds > now.Add(tolerance).Unix() {
			return job.Unauthorized.Errorf("the signature's timestamp is missing, or more than %v from now", tolerance)
		}
		timestamp += "."
	}
	for _, secret := range s.Secrets {
		if s.Scheme == Standard {
			if key, err := standard.NewWebhook(secret); err == nil && key.VerifyIgnoringTimestamp(body, header) == nil {
				return nil
			}
			continue
		}
		mac := hmac.New(hashes[s.Hash], []byte(secret))
		mac.Write([]byte(s.URL + timestamp))
		mac.Write(body)
		want := mac.Sum(nil)
		for _, signature := range signatures {
			if got, err := decoders[s.Encoding](signature); err == nil && hmac.Equal(got, want) {
				return nil
			}
		}
	}
	return job.Unauthorized.Errorf("the signature does not match")
}

// claims returns the timestamp and the signatures that a delivery offers.
func (s *Signature) claims(header http.Header) (timestamp string, signatures []string) {
	if s.Scheme != Stripe {
		if signature, ok := strings.CutPrefix(header.Get(s.Header), s.Prefix); ok {
			signatures = []string{signature}
		}
		return header.Get(s.TimestampHeader), signatures
	}
	for pair := range strings.SplitSeq(header.Get(s.Header), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(pair), "="); name {
		case "t":
			timestamp = value
		case "v1":
			signatures = append(signatures, value)
		}
	}
	return timestamp, signatures
}

// eventID returns a delivery's ID, which is empty if it has no usable one, and whether the signature covers it.
func (s *Signature) eventID(header http.Header, body []byte, doc document.Document) (id string, signed bool) {
	switch {
	case s.EventID != "":
		id, signed = doc.Word(s.EventID), s.Scheme != Hint
	case s.Scheme == Standard:
		id, signed = header.Get(standard.HeaderWebhookID), true
	case s.Scheme == GitHub:
		id = header.Get("X-GitHub-Delivery")
	default:
		id, signed = digest(body), true
	}
	if !document.IsWord(id) {
		return "", false
	}
	return id, signed
}

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return "sha256:" + hex.EncodeToString(sum[:])
}
