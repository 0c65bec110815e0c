// Package httpsupplier places orders with an HTTP API that a Config describes.
//
// It turns orders into requests and answers into evidence. Each call makes at most one request to the supplier,
// and whatever an answer does not prove is job.Unclear.
package httpsupplier

import (
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier/internal/wire"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// Supplier is a supplier.Supplier, Finder, Poller and Checker.
type Supplier struct {
	tokens     *tokens // nil without OAuth 2
	secrets    secrets
	operations map[string]*operation
	policy     job.Policy
}

var _ interface {
	supplier.Supplier
	supplier.Finder
	supplier.Poller
	supplier.Checker
} = (*Supplier)(nil)

// New compiles the config, reading the variables in its templates. An error is a *setting.Error where one key is at fault.
func New(config Config) (*Supplier, error) {
	policy, err := config.policy()
	if err != nil {
		return nil, err
	}
	s := &Supplier{operations: map[string]*operation{}, policy: policy}
	c := &compiler{config: &config, pools: map[url.URL]*wire.Pool{}}
	if s.operations[""], err = c.operation(""); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(config.Operations)) {
		if !job.ValidName(name) {
			return nil, setting.At(setting.ErrName, "operations", name)
		}
		if s.operations[name], err = c.operation(name); err != nil {
			return nil, err
		}
	}
	for name, op := range s.operations {
		s.policy.Operations[name] = op.policy
	}
	if config.OAuth2 != nil {
		if s.tokens, err = newTokens(config.OAuth2, policy.Timeout); err != nil {
			return nil, setting.At(err, "oauth2")
		}
		c.secrets = append(c.secrets, config.OAuth2.ClientSecret)
	}
	s.secrets = spellings(c.secrets...)
	return s, nil
}

func (c *Config) policy() (job.Policy, error) {
	policy := job.Policy{
		Owner: c.Owner, Tenants: c.Tenants, RequiresApproval: c.RequiresApproval,
		Timeout: c.Timeout, Concurrency: c.Concurrency, DedupesFor: c.DedupesFor,
		Limit: job.Limit(c.Limit), Retry: job.Retry(c.Retry), Breaker: job.Breaker{Wait: c.Breaker.Wait},
	}
	if after := c.Breaker.After; after != nil {
		policy.Breaker.After, policy.Breaker.Off = *after, *after == 0
	}
	if slices.ContainsFunc(c.Tenants, func(name string) bool { return !job.ValidName(name) }) {
		return policy, setting.At(setting.ErrName, "tenants")
	}
	policy = policy.WithDefaults()
	err := policy.Validate()
	for _, key := range []string{"dedupes_for", "retry"} {
		if err != nil && strings.HasPrefix(err.Error(), key) {
			return policy, setting.At(err, key)
		}
	}
	return policy, err
}

// Entry returns the supplier with the policy that its config implies.
func (s *Supplier) Entry() supplier.Entry { return supplier.Entry{Supplier: s, Policy: s.policy} }

// Phases returns the status words that mean the same to every tracked operation.
// A webhook is read before its job is known, so it may rely on no others.
func (s *Supplier) Phases() map[string]job.Phase {
	var shared map[string]job.Phase
	for _, op := range s.operations {
		if op.policy.Tracked {
			if shared == nil {
				shared = maps.Clone(op.reader.Phases)
			}
			maps.DeleteFunc(shared, func(word string, phase job.Phase) bool { return op.reader.Phases[word] != phase })
		}
	}
	return shared
}

// Check refuses a request that could never be sent, looked up or polled. It leaves unknown operations to the caller.
func (s *Supplier) Check(request *job.Request) error {
	op := s.operations[request.Operation]
	if op == nil {
		return nil
	}
	if err := errors.Join(op.checkParams(request.Params), op.send.body.check(request.Payload)); err != nil {
		return job.Invalid.Errorf("%s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return nil
}
