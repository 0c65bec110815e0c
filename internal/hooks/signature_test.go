package hooks

import (
	"crypto/hmac"
	"crypto/sha1"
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
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

var now = time.Unix(1_800_000_000, 0)

func mac(h func() hash.Hash, key, text string) []byte {
	m := hmac.New(h, []byte(key))
	m.Write([]byte(text))
	return m.Sum(nil)
}

func headers(pairs ...string) http.Header {
	header := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		header.Set(pair[0], pair[1])
	}
	return header
}

var b64 = base64.StdEncoding.EncodeToString

// sender signs as a scheme's own documentation says.
type sender struct {
	Signature
	timed bool
	sign  func(key, at, body string) http.Header
}

var senders = map[string]sender{
	"standard": {Signature{}, true, func(key, at, body string) http.Header {
		return headers("webhook-id", "msg_1", "webhook-timestamp", at, "webhook-signature", "v1,b2xk v1,"+b64(mac(sha256.New, key, "msg_1."+at+"."+body)))
	}},
	"stripe": {Signature{Scheme: Stripe}, true, func(key, at, body string) http.Header {
		return headers("Stripe-Signature", "t="+at+",v1=00,v1="+hex.EncodeToString(mac(sha256.New, key, at+"."+body))+",v0=00")
	}},
	"github": {Signature{Scheme: GitHub}, false, func(key, _, body string) http.Header {
		return headers("X-GitHub-Delivery", "d1", "X-Hub-Signature-256", "sha256="+hex.EncodeToString(mac(sha256.New, key, body)))
	}},
	"square": {Signature{Scheme: HMAC, Format: Format{Header: "X-Sig", Encoding: "base64", URL: "https://shop.example/h"}}, false, func(key, _, body string) http.Header {
		return headers("X-Sig", b64(mac(sha256.New, key, "https://shop.example/h"+body)))
	}},
	"timed sha512": {Signature{Scheme: HMAC, Format: Format{Header: "X-Sig", Hash: "sha512", Prefix: "v=", TimestampHeader: "X-At"}}, true, func(key, at, body string) http.Header {
		return headers("X-At", at, "X-Sig", "v="+hex.EncodeToString(mac(sha512.New, key, at+"."+body)))
	}},
	"sha1": {Signature{Scheme: HMAC, Format: Format{Header: "X-Sig", Hash: "sha1"}}, false, func(key, _, body string) http.Header {
		return headers("X-Sig", strings.ToUpper(hex.EncodeToString(mac(sha1.New, key, body))))
	}},
}

// signature accepts the keys "old" and "new".
func (s sender) signature() Signature {
	if s.Secrets = []string{"old", "new"}; s.Scheme == "" {
		s.Secrets = []string{"whsec_" + b64([]byte("old")), b64([]byte("new"))}
	}
	return s.Signature
}

func stamp(offset time.Duration) string { return strconv.FormatInt(now.Add(offset).Unix(), 10) }

func TestSignatures(t *testing.T) {
	const body = `{"id":"evt_1"}`
	for name, s := range senders {
		hook := webhook(t, WebhookConfig{Signature: s.signature(), SupplierID: "id"})
		restamped := s.sign("new", stamp(-time.Hour), body)
		for _, values := range restamped {
			values[0] = strings.Replace(values[0], stamp(-time.Hour), stamp(0), 1)
		}
		for delivery, c := range map[string]struct {
			header http.Header
			valid  bool
		}{
			"the new key":  {s.sign("new", stamp(0), body), true},
			"the old key":  {s.sign("old", stamp(-4*time.Minute), body), true},
			"another key":  {s.sign("other", stamp(0), body), false},
			"no key":       {s.sign("", stamp(0), body), false},
			"another body": {s.sign("new", stamp(0), body+" "), false},
			"unsigned":     {http.Header{}, false},
			"stale":        {s.sign("new", stamp(-6*time.Minute), body), !s.timed},
			"ahead":        {s.sign("new", stamp(6*time.Minute), body), !s.timed},
			"no time":      {s.sign("new", "", body), !s.timed},
			"restamped":    {restamped, !s.timed},
		} {
			if _, err := hook.Parse(c.header, []byte(body), now); (err == nil) != c.valid || err != nil && !errors.Is(err, job.Unauthorized) {
				t.Errorf("%s, %s: got %v", name, delivery, err)
			}
		}
	}
}

func TestUnusableSignatureSettings(t *testing.T) {
	one := []string{"s"}
	for want, signature := range map[string]Signature{
		"scheme: must be":           {Scheme: "paypal", Secrets: one},
		"scheme: only hmac":         {Scheme: GitHub, Secrets: one, Format: Format{Header: "X"}},
		"secret: is required":       {Scheme: Stripe, Secrets: []string{"s", ""}},
		"secret: a hint":            {Scheme: Hint, Secrets: one},
		"secret: a Standard":        {Secrets: []string{"not base64"}},
		"secret: a Standard Webhoo": {Secrets: []string{"whsec_"}}, // an empty key, with which anyone can sign
		"header: is required":       {Scheme: HMAC, Secrets: one},
		"hash: must be":             {Scheme: HMAC, Secrets: one, Format: Format{Header: "X", Hash: "md5"}},
	} {
		if _, err := signature.resolved(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzSignature(f *testing.F) {
	f.Add("t="+stamp(0)+",v1=,v1=zz", stamp(0))
	f.Add("v1, v1,AA== sha256=", "-1")
	f.Fuzz(func(t *testing.T, claim, at string) {
		for name, s := range senders {
			signature, _ := s.signature().resolved()
			if signature.verify(headers("webhook-id", "1", signature.TimestampHeader, at, signature.Header, claim), []byte("{}"), now) == nil {
				t.Errorf("%s accepts a signature made without the key", name)
			}
		}
	})
}
