package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/dedupe/job"
)

// Guarantees says in plain sentences what a supplier's settings guarantee, and what will need a person.
// It returns nothing for an unknown supplier.
func (c *Config) Guarantees(name string) []string {
	entry, known := c.Suppliers[name]
	if !known {
		return nil
	}
	policy := entry.Policy.WithDefaults()
	signed := c.Webhooks[name] != nil && c.Webhooks[name].Signed()
	lines := append([]string{resends(&policy)}, settling(policy.Operations[""], signed)...)
	for _, operation := range slices.Sorted(maps.Keys(policy.Operations)) {
		for _, line := range settling(policy.Operations[operation], signed) {
			if !slices.Contains(lines, line) {
				lines = append(lines, fmt.Sprintf("Operation %s: %s", operation, line))
			}
		}
	}
	lines = append(lines, fmt.Sprintf("A job gets up to %d attempts within %s; then it waits for a person.", policy.Retry.Attempts, spell(policy.Retry.Within)))
	if policy.Breaker.Off {
		lines = append(lines, "The breaker is off: an outage can spend the budget of every waiting job, or leave each one unknown.")
	} else {
		lines = append(lines, fmt.Sprintf("After %d failures in a row, sends stop for %s or more, and waiting jobs spend no attempts.", policy.Breaker.After, spell(policy.Breaker.Wait)))
	}
	if policy.RequiresApproval {
		lines = append(lines, "Every job waits for a person to approve its exact content.")
	}
	return append(lines, fmt.Sprintf("Jobs that need a person go to %s.", cmp.Or(policy.Owner, "no one in particular: set owner")))
}

func resends(policy *job.Policy) string {
	const trust = " That is safe only if the supplier really deduplicates by it."
	switch policy.DedupesFor {
	case 0:
		return "The supplier does not deduplicate, so a request that may have arrived is not sent again while it is in doubt."
	case job.Forever:
		return "A request whose answer is lost is sent again under the same dispatch ID, at any time." + trust
	default:
		return fmt.Sprintf("A request whose answer is lost is sent again under the same dispatch ID, for up to %s.%s", spell(job.UsableWindow(policy.DedupesFor)), trust)
	}
}

// settling says how an operation's doubt and its placed orders come to an end.
func settling(op job.Operation, signedWebhook bool) []string {
	var doubt, end string
	switch {
	case op.AbsenceWait > 0:
		doubt = fmt.Sprintf("A lookup settles doubt without a person: it finds the order, or after %s proves it absent, and the job is sent again.", spell(op.AbsenceWait))
	case op.Lookup:
		doubt = `A lookup settles doubt when it finds the order. "Not found" proves nothing, so a job that cannot be sent again stays outcome_unknown for a person.`
	default:
		doubt = "There is no lookup: a job in doubt that cannot be sent again stays outcome_unknown for a person."
	}
	switch {
	case !op.Tracked:
		return []string{doubt, "A placed job is completed at once; what the supplier does with it later is not followed."}
	case op.PollEvery > 0 && signedWebhook:
		end = fmt.Sprintf("A placed job is accepted until a signed webhook, or a poll every %s, ends it.", spell(op.PollEvery))
	case op.PollEvery > 0:
		end = fmt.Sprintf("A placed job is accepted until a poll, every %s, ends it.", spell(op.PollEvery))
	case signedWebhook:
		end = "A placed job is accepted until a signed webhook ends it; nothing polls, so a lost webhook needs a person."
	default:
		end = "Nothing polls and no signed webhook reports: a job that its first answer does not end stays accepted for a person."
	}
	if op.Within > 0 {
		return []string{doubt, fmt.Sprintf("%s After %s it is flagged as overdue.", end, spell(op.Within))}
	}
	return []string{doubt, end + " It is never flagged as overdue: set status.within."}
}

// spell writes a duration as the configuration would.
func spell(d time.Duration) string {
	if d > day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}
