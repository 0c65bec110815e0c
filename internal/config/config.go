// Package config reads the YAML file that describes suppliers, event sources and tenants.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/hooks"
	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier"
	"github.com/onceward/onceward/supplier/httpsupplier/redact"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// DefaultRetention is how long a finished job keeps its payload, receipt and history.
const DefaultRetention = 90 * day

// Config is a validated file.
type Config struct {
	Suppliers supplier.Set
	Webhooks  map[string]*hooks.Webhook   // by supplier
	Redactors map[string]*redact.Redactor // by supplier; a missing one is nil, and hides nothing
	Sources   map[string]*hooks.Source
	Notify    map[string]Notify // by tenant
	Retention time.Duration     // job.Forever: nothing is removed
}

// Notify is where a tenant hears of its jobs.
type Notify struct {
	URL     string   `yaml:"url"`
	Secrets []string `yaml:"secret"` // Standard Webhooks secrets; sign with each
}

// file is the shape of the YAML.
type file struct {
	Suppliers map[string]supplierBlock      `yaml:"suppliers"`
	Sources   map[string]hooks.SourceConfig `yaml:"sources"`
	Tenants   map[string]tenantBlock        `yaml:"tenants"`
	Retention time.Duration                 `yaml:"retention,forever"`
}

type supplierBlock struct {
	httpsupplier.Config
	Webhook *hooks.WebhookConfig `yaml:"webhook"`
	Redact  []string             `yaml:"redact"`
}

type tenantBlock struct {
	Notify *Notify `yaml:"notify"`
}

// Load reads and parses a file.
func Load(path string) (*Config, error) {
	text, err := os.ReadFile(path) // the operator names the file
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	config, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// Parse validates YAML and reads the variables in it. An error gives the line, the key and the cause, and no value.
func Parse(text []byte) (*Config, error) {
	root, err := parseYAML(text)
	if err != nil {
		return nil, err
	}
	var f file
	var config *Config
	if err = decode(root, reflect.ValueOf(&f).Elem(), ""); err == nil {
		config, err = f.build()
	}
	if err != nil {
		var path []string
		if located, ok := errors.AsType[*setting.Error](err); ok {
			path = located.Path
		}
		return nil, fmt.Errorf("line %d: %w", root.lineOf(path), err)
	}
	return config, nil
}

func (f *file) build() (*Config, error) {
	c := &Config{
		Suppliers: supplier.Set{}, Webhooks: map[string]*hooks.Webhook{}, Redactors: map[string]*redact.Redactor{},
		Sources: map[string]*hooks.Source{}, Notify: map[string]Notify{}, Retention: cmp.Or(f.Retention, DefaultRetention),
	}
	if len(f.Suppliers) == 0 {
		return nil, setting.Refuse("suppliers", "needs at least one supplier")
	}
	return c, cmp.Or(each("suppliers", f.Suppliers, c.addSupplier), each("sources", f.Sources, c.addSource), each("tenants", f.Tenants, c.addTenant))
}

// each visits the blocks under a key, by name, up to the first error.
func each[Block any](key string, blocks map[string]Block, visit func(string, Block) error) error {
	for _, name := range slices.Sorted(maps.Keys(blocks)) {
		err := setting.ErrName
		if job.ValidName(name) {
			err = visit(name, blocks[name])
		}
		if err != nil {
			return setting.At(err, key, name)
		}
	}
	return nil
}

func (c *Config) addSupplier(name string, block supplierBlock) error {
	s, err := httpsupplier.New(block.Config)
	if err != nil {
		return err
	}
	entry := s.Entry()
	results := []map[string]string{block.Result}
	for _, op := range block.Operations {
		results = append(results, op.Result)
	}
	if hook := block.Webhook; hook != nil {
		if hook.Result == nil && block.Status != nil && hook.Status == block.Status.Field { // reports are shaped like answers
			hook.Result = block.Result
		}
		if c.Webhooks[name], err = hooks.NewWebhook(name, *hook, s.Phases()); err != nil {
			return setting.At(err, "webhook")
		}
		asks := func(op job.Operation) bool { return op.Lookup || op.PollEvery > 0 }
		if hook.Scheme == hooks.Hint && !slices.ContainsFunc(slices.Collect(maps.Values(entry.Policy.Operations)), asks) {
			return setting.Refuse("webhook", "a hint only makes Onceward ask the supplier, so it needs status.poll or lookup")
		}
		entry.Policy.Webhook, results = true, append(results, hook.Result)
	}
	c.Suppliers[name] = entry

	sources := map[string][]string{}
	for _, paths := range results {
		for result, path := range paths {
			sources[result] = append(sources[result], path)
		}
	}
	c.Redactors[name], err = redact.New(block.Redact, sources)
	return setting.At(err, "redact")
}

func (c *Config) addSource(name string, block hooks.SourceConfig) (err error) {
	if c.Sources[name], err = hooks.NewSource(name, block); err != nil {
		return err
	}
	return each("jobs", block.Jobs, func(_ string, rule hooks.JobConfig) error {
		entry, known := c.Suppliers[rule.Supplier]
		if !known {
			return setting.Refuse("supplier", "must name a supplier in this file")
		}
		if !entry.Policy.Serves(block.Tenant) {
			return setting.Refuse("supplier", "does not serve this source's tenant; add it to the supplier's tenants")
		}
		if _, known := entry.Policy.Operations[rule.Operation]; !known {
			return setting.Refuse("operation", "must name one of the supplier's operations")
		}
		sample := job.Request{Operation: rule.Operation, Params: map[string]string{}, Payload: []byte("{}")}
		for param := range rule.Params {
			sample.Params[param] = "sample"
		}
		checker, _ := entry.Supplier.(supplier.Checker)
		return setting.At(checker.Check(&sample), "params")
	})
}

func (c *Config) addTenant(name string, block tenantBlock) error {
	if block.Notify == nil {
		return nil
	}
	c.Notify[name] = *block.Notify
	_, err := httpsupplier.ParseURL(block.Notify.URL)
	return setting.At(cmp.Or(setting.At(err, "url"), setting.At(hooks.CheckStandardSecrets(block.Notify.Secrets), "secret")), "notify")
}
