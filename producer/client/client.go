// Package client calls Onceward's HTTP API from a panel.
//
// A call ends in one of three ways:
//
//   - No error: it took effect.
//   - A *job.Error: it was refused and changed nothing. errors.Is gives the cause, such as job.KeyReused.
//   - An *UnknownError, which matches job.Unavailable: it may have taken effect. Repeat it later with the same key.
package client

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/onceward/onceward/dedupe/job"
)

// Config says where Onceward is and how long to try.
type Config struct {
	URL   string // such as https://onceward.example.com
	Token string
	// Timeout bounds one try; 30s when zero.
	Timeout time.Duration
	// RetryFor is how long after its start a call may begin another try; 30s when zero, never when negative.
	RetryFor time.Duration
	// Transport carries the requests; a pool of the client's own when nil.
	Transport http.RoundTripper
}

// Client is safe for concurrent use. Keep one for the life of the process.
type Client struct {
	config Config
	http   http.Client
}

// New checks the configuration. It makes no connection.
func New(config Config) (*Client, error) {
	base, err := url.Parse(config.URL)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.User != nil || strings.ContainsAny(config.URL, "?#") {
		return nil, errors.New("the URL must look like https://onceward.example.com, with no credentials or query")
	}
	config.URL = strings.TrimRight(config.URL, "/")
	config.Token = strings.TrimSpace(config.Token)
	if config.Token == "" || strings.ContainsFunc(config.Token, unicode.IsControl) {
		return nil, errors.New("the token must be one line of text, as `onceward token create` prints it")
	}
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	config.RetryFor = cmp.Or(config.RetryFor, 30*time.Second)
	if config.Transport == nil {
		config.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second}
	}
	// A redirect would carry the token elsewhere, and turns a POST into a GET whose 200 looks like success.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{config: config, http: http.Client{Transport: config.Transport, CheckRedirect: stay}}, nil
}

// UnknownError says that no try got a verdict, so the call may or may not have taken effect.
// It is no ground for a refund or a new key.
type UnknownError struct {
	Last error // why the last try failed
}

func (e *UnknownError) Error() string { return "no verdict from Onceward: " + e.Last.Error() }

// Unwrap returns job.Unavailable and Last.
func (e *UnknownError) Unwrap() []error { return []error{job.Unavailable, e.Last} }
