package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// minimal has three lines, so what a test adds starts on line 4.
const minimal = "suppliers:\n  acme:\n    send: {url: https://acme.example/orders, id: id}\n"

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	config, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestErrorsNameTheLineAndCauseButNoValue(t *testing.T) {
	t.Setenv("SECRET", "canary!")
	t.Setenv("EMPTY", "")
	const source = "sources:\n  repo:\n    tenant: shop\n    scheme: github\n    secret: s\n    jobs:\n      a: "
	for added, want := range map[string]string{
		"    dedupe_for: 24h":                            "line 4: suppliers.acme.dedupe_for: unknown key; the keys here are account,",
		"    retry:\n      first: 1s\n      tries: 3":    "line 6: suppliers.acme.retry.tries: unknown key",
		"supplier: {}":                                   "line 4: supplier: unknown key",
		"    headers:\n      A: b\n      B: ${NOT_SET_}": "line 6: suppliers.acme.headers.B: the environment variable NOT_SET_ is unset",
		"    owner: ${EMPTY}":                            "line 4: suppliers.acme.owner: the environment variable EMPTY is unset or empty",
		"    timeout: 30s\n    dedupes_for: 35s":         "line 5: suppliers.acme.dedupes_for: dedupes_for (35s) is too short",
		"    retry: {first: 1m, longest: 1s}":            "line 4: suppliers.acme.retry: retry.longest (1s) is shorter",
		"    timeout: 30":                                "line 4: suppliers.acme.timeout: must be a positive duration",
		"    timeout: ${SECRET}":                         "line 4: suppliers.acme.timeout: must be a positive duration",
		"    timeout: forever":                           "line 4: suppliers.acme.timeout: must be a positive duration",
		"    concurrency: 0":                             "line 4: suppliers.acme.concurrency: must be a positive whole number",
		"    limit: {rate: 50}":                          "line 4: suppliers.acme.limit.rate: must be a positive rate",
		"    tenants: []":                                "line 4: suppliers.acme.tenants: is empty",
		"    owner:":                                     "line 4: suppliers.acme.owner: has no value",
		"    owner: a\n    owner: b":                     "line 5: duplicate key; it is also on line 4",
		"    headers: {A: canary ${SECRET}}":             "line 4: not valid YAML",
		"    headers: {A: \"canary}":                     "line 4: not valid YAML",
		"\towner: canary":                                "line 4: not valid YAML: indent with spaces, not tabs",
		"    owner: *canary":                             "line 4: this alias has no anchor",
		"---\nretention: 1d":                             "line 5: the file must hold one YAML document",
		"  a.b: {}":                                      "line 4: suppliers.a.b: a name is",
		"    redact:\n      - a\n      - a|b":            "line 6: suppliers.acme.redact.1: a path to hide",
		"    webhook: {scheme: hint, supplier_id: id}":   "line 4: suppliers.acme.webhook: a hint only",

		"    webhook: {secret: \"${SECRET}\", supplier_id: id}": "line 4: suppliers.acme.webhook.secret: a Standard Webhooks secret is base64",
		"tenants:\n  shop:\n    notify: {url: canary}":          "line 6: tenants.shop.notify.url: must be a valid http",
		source + "{supplier: other}":                            "line 10: sources.repo.jobs.a.supplier: must name a supplier",
		source + "{supplier: acme, operation: refund}":          "line 10: sources.repo.jobs.a.operation: must name one",
		source + "{supplier: acme, when: {a: \"(\"}}":           "line 10: sources.repo.jobs.a.when.a: is not a regular expression",
		"    tenants: [other]\n" + source + "{supplier: acme}":  "line 11: sources.repo.jobs.a.supplier: does not serve",
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			_, err := Parse([]byte(strings.ReplaceAll(minimal+added+"\n", "\n", lineEnd)))
			if err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "canary") {
				t.Errorf("%q: got %v, want %s", added, err, want)
			}
		}
	}
}

func TestDurationsAndRates(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"500ms": time.Second / 2, "3d": 72 * time.Hour, "1.5d": 36 * time.Hour, "1d12h30m": 36*time.Hour + 30*time.Minute, "forever": job.Forever,
		"0s": 0, "-1d": 0, "d": 0, "1d-1h": 0, "1d1d": 0, "99999d": 0, "1w": 0,
	} {
		if got, err := parseDuration(text, true); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]float64{"50/s": 50, "600/m": 10, "100/10s": 10, "0.5 / s": 0.5, "0/s": 0, "1/0s": 0, "1/w": 0} {
		if got, err := parseRate(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestAVariableIsOnlyText(t *testing.T) {
	const value = "a: b # {c} ${D}\n"
	t.Setenv("OWNER", value)
	if got := mustParse(t, minimal+"    owner: $${x}${OWNER}").Suppliers["acme"].Policy.Owner; got != "${x}"+value {
		t.Errorf("got %q", got)
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	config := mustParse(t, strings.Replace(minimal, "acme:", "acme: &base", 1)+"    owner: a\n    timeout: 5s\n  other:\n    owner: b\n    <<: *base\n")
	if got := config.Suppliers["other"].Policy; got.Owner != "b" || got.Timeout != 5*time.Second {
		t.Errorf("got %+v", got)
	}
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	if _, err := Parse([]byte(bomb)); err == nil || !strings.Contains(err.Error(), "a million values") {
		t.Errorf("got %v", err)
	}
}

// documented returns the YAML of the reference, with its variables set.
func documented(t testing.TB) (page string, examples []string) {
	text, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"ACME_TOKEN", "ACME_WEBHOOK_SECRET", "HOOK_SECRET", "SHOP_SECRET"} {
		t.Setenv(name, "whsec_c2VjcmV0IHNlY3JldCBzZWNyZXQgc2VjcmV0")
	}
	for _, match := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		examples = append(examples, match[1])
	}
	if len(examples) != 2 {
		t.Fatalf("found %d examples, want the smallest and the full one", len(examples))
	}
	return string(text), examples
}

func TestTheReferenceLoadsHoweverItIsSaved(t *testing.T) {
	_, examples := documented(t)
	full, least := mustParse(t, examples[1]), mustParse(t, examples[0]).Suppliers["acme"].Policy
	policy := full.Suppliers["acme"].Policy
	want := job.Operation{Route: policy.Operations[""].Route, Lookup: true, AbsenceWait: 2 * time.Minute, Tracked: true, PollEvery: 30 * time.Second, PollBatch: 1, Within: 3 * day}
	if policy.Operations[""] != want || policy.Limit != (job.Limit{PerSecond: 50, InFlight: 100}) || policy.DedupesFor != day || !policy.Webhook {
		t.Errorf("got %+v", policy)
	}
	if least.Retry != policy.Retry || least.Breaker != policy.Breaker || least.Timeout != policy.Timeout || least.DedupesFor != 0 || full.Retention != DefaultRetention {
		t.Errorf("the defaults are not those of the example: %+v", least)
	}
	for name, text := range map[string]string{
		"bom and crlf": "\ufeff" + strings.ReplaceAll(examples[1], "\n", "\r\n"),
		"markers":      "# Onceward\n---\n" + examples[1] + "...\n",
		"spaces":       strings.TrimSpace(strings.ReplaceAll(examples[1], "\n", "  \n\n")),
	} {
		path := filepath.Join(t.TempDir(), "onceward.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Load(path)
		if err != nil || !reflect.DeepEqual(got.Suppliers["acme"].Policy, policy) || !reflect.DeepEqual(got.Notify, full.Notify) || got.Sources["repo"] == nil {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestTheReferenceNamesEveryKey(t *testing.T) {
	page, _ := documented(t)
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Map, reflect.Slice:
			visit(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
				if key != "" && !strings.Contains(page, "`"+key+"`") && !strings.Contains(page, key+":") {
					t.Errorf("%s is not documented", key)
				}
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[file]())
}

func TestGuarantees(t *testing.T) {
	_, examples := documented(t)
	const lookup = "    lookup: {url: \"https://acme.example/{dispatch_id}\", id: id, absent: {status: 404}}\n"
	for text, sentences := range map[string][]string{
		minimal: {"does not deduplicate", "There is no lookup", "completed at once", "up to 20 attempts within 24h;", "After 5 failures in a row", "set owner"},
		examples[1]: {"for up to 21h36m. That is safe only if", "after 2m proves it absent", "a signed webhook, or a poll every 30s", "After 3d it is flagged",
			"Operation refund: A lookup settles doubt when it finds", "Operation refund: A placed job is completed at once", "go to payments-oncall"},
		minimal + lookup + "    dedupes_for: forever\n    breaker: {after: 0}\n    requires_approval: true": {
			"at any time", `"Not found" proves nothing`, "The breaker is off", "approve its exact content"},
		minimal + "    status: {field: s, map: {completed: done}}": {"Nothing polls and no signed webhook", "never flagged as overdue"},
	} {
		got := strings.Join(mustParse(t, text).Guarantees("acme"), "\n")
		for _, sentence := range sentences {
			if !strings.Contains(got, sentence) {
				t.Errorf("%q is missing from:\n%s", sentence, got)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	_, examples := documented(f)
	for _, seed := range append(examples, "", "a: &a [*a]", "<<: [1]", minimal+"    owner: |\n      a\n",
		`suppliers: {a: {send: {url: "http://u:${HOOK_SECRET}@h/{params.a}?b={{", fields: {a: [1, {b: null}]}, dispatch_id: {field: c.0}, id: i}}}`) {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		config, err := Parse(text)
		if err != nil {
			if strings.Contains(err.Error(), os.Getenv("HOOK_SECRET")) {
				t.Errorf("the error shows a secret: %v", err)
			}
		} else if _, err := config.Suppliers.Policies(); err != nil {
			t.Errorf("a worker would refuse this file: %v", err)
		}
	})
}
