package httpsupplier

import (
	"encoding/json"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// Config describes one supplier. It mirrors the YAML in docs/configuration.md, and every zero value is the safe default.
// Paths are gjson paths, and patterns are regular expressions.
type Config struct {
	Owner            string                      `yaml:"owner"`
	Account          string                      `yaml:"account"` // part of the route: change it with the account
	Tenants          []string                    `yaml:"tenants"`
	RequiresApproval bool                        `yaml:"requires_approval"`
	Headers          map[string]setting.Template `yaml:"headers"` // on every request
	OAuth2           *OAuth2                     `yaml:"oauth2"`
	Timeout          time.Duration               `yaml:"timeout"`
	Concurrency      int                         `yaml:"concurrency"`
	Limit            Limit                       `yaml:"limit"`
	Send             Send                        `yaml:"send"`
	Operations       map[string]Operation        `yaml:"operations"`
	DedupesFor       time.Duration               `yaml:"dedupes_for,forever"`
	Retry            Retry                       `yaml:"retry"`
	Breaker          Breaker                     `yaml:"breaker"`
	Lookup           *Lookup                     `yaml:"lookup"`
	Status           *Status                     `yaml:"status"`
	Result           map[string]string           `yaml:"result"` // paths to copy to job.result, by name
}

// OAuth2 holds client credentials.
type OAuth2 struct {
	TokenURL     string   `yaml:"token_url"`
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes"`
}

// Limit is a job.Limit.
type Limit struct {
	PerSecond float64 `yaml:"rate"`
	InFlight  int     `yaml:"in_flight"`
}

// Retry is a job.Retry.
type Retry struct {
	Attempts int           `yaml:"attempts"`
	Within   time.Duration `yaml:"within"`
	First    time.Duration `yaml:"first"`
	Longest  time.Duration `yaml:"longest"`
}

// Breaker stops sends after consecutive failures.
type Breaker struct {
	After *int          `yaml:"after,zero"` // nil: the default; 0: off
	Wait  time.Duration `yaml:"wait"`
}

// Encoding is the form of a request's body.
type Encoding string

// The encodings.
const (
	JSON Encoding = "json"
	Form Encoding = "form"
)

// Request is what sends, lookups and polls have in common.
type Request struct {
	URL      setting.Template            `yaml:"url"`
	Method   string                      `yaml:"method"` // POST for a send or with an Encoding, else GET
	Encoding Encoding                    `yaml:"encoding"`
	Fields   json.RawMessage             `yaml:"fields"` // an object to add to the payload; its strings are templates
	Headers  map[string]setting.Template `yaml:"headers"`
}

// Send places an order.
type Send struct {
	Request
	DispatchID Carrier `yaml:"dispatch_id"`
	ID         string  `yaml:"id"` // the path of the supplier's ID in the answer
	Rules      []Rule  `yaml:"rules"`
}

// Carrier says where the dispatch ID goes. The zero Carrier is the header Idempotency-Key.
type Carrier struct {
	Header string `yaml:"header"`
	Field  string `yaml:"field"` // keys joined by dots
}

// Operation is a further endpoint. It takes nothing from Config.Send; a nil Lookup, Status or Result is the supplier's.
type Operation struct {
	Send
	Lookup *Lookup           `yaml:"lookup"`
	Status *Status           `yaml:"status"`
	Result map[string]string `yaml:"result"`
}

// Match selects answers. Without Status it never selects a 3xx or a 5xx.
type Match struct {
	Status []int             `yaml:"status"`
	Header map[string]string `yaml:"header"` // patterns, by header name
	Body   map[string]string `yaml:"body"`   // patterns, by path; @this also reads an answer that is not JSON
}

// Rule gives the answers that it selects an outcome.
type Rule struct {
	Match
	Outcome    job.Outcome `yaml:"outcome"`
	Conclusive bool        `yaml:"conclusive"`
}

// Lookup finds an order by its dispatch ID.
type Lookup struct {
	Off bool `yaml:",off"`
	Request
	Item                string        `yaml:"item"` // the path of the order in the answer; other paths start there
	ID                  string        `yaml:"id"`
	Absent              *Match        `yaml:"absent"`
	AbsenceIsProofAfter time.Duration `yaml:"absence_is_proof_after"`
}

// Status follows a placed order to its end.
type Status struct {
	Off    bool                   `yaml:",off"`
	Field  string                 `yaml:"field"`
	Map    map[job.Phase][]string `yaml:"map"`
	Poll   *Poll                  `yaml:"poll"`
	Within time.Duration          `yaml:"within"`
}

// Poll asks for the status of placed orders.
type Poll struct {
	Request
	Every time.Duration `yaml:"every"` // 30s when zero
	Batch int           `yaml:"batch"`
	Item  string        `yaml:"item"` // the path of one order in the answer; other paths start there
}
