package config

import (
	"cmp"
	"errors"
	"reflect"
	"regexp"
	"strconv"
	"time"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

const (
	day = 24 * time.Hour
	// maxDuration keeps sums of durations and times far from overflow.
	maxDuration = 100 * 365 * day
)

func decodeScalar(n *node, into reflect.Value, option string) error {
	if n.kind != plain && n.kind != quoted {
		return errors.New(`must be a single value; one that starts with { or [ needs quotes, as in "{dispatch_id}"`)
	}
	if into.Type() == reflect.TypeFor[setting.Template]() { // its reader must know which parts are secrets
		into.SetString(n.text)
		return nil
	}
	text, err := setting.Expand(n.text)
	if err != nil {
		return err
	}
	switch target := into.Addr().Interface().(type) {
	case *time.Duration:
		*target, err = parseDuration(text, option == "forever")
	case *float64:
		*target, err = parseRate(text)
	case *bool:
		if *target, err = strconv.ParseBool(text); err != nil {
			return errors.New("must be true or false")
		}
	case *int:
		// In Go a zero means the default, which is not what someone who writes 0 expects.
		if *target, err = strconv.Atoi(text); err != nil || *target < 0 || *target == 0 && option != "zero" {
			return errors.New("must be a positive whole number")
		}
	default:
		into.SetString(text)
	}
	return err
}

var (
	withDays = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(\d.*)?$`)
	rate     = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?/ ?(\d*)(ms|s|m|h|d)$`)
)

func parseDuration(text string, mayBeForever bool) (time.Duration, error) {
	if mayBeForever && text == "forever" {
		return job.Forever, nil
	}
	var days float64
	if match := withDays.FindStringSubmatch(text); match != nil {
		days, _ = strconv.ParseFloat(match[1], 64)
		text = cmp.Or(match[2], "0")
	}
	rest, err := time.ParseDuration(text)
	total := time.Duration(days*float64(day)) + rest
	if err != nil || rest > maxDuration || total <= 0 || total > maxDuration {
		return 0, errors.New("must be a positive duration such as 500ms, 30s, 1h30m or 3d, of at most 100 years")
	}
	return total, nil
}

// parseRate returns calls a second.
func parseRate(text string) (float64, error) {
	if match := rate.FindStringSubmatch(text); match != nil {
		calls, callsErr := strconv.ParseFloat(match[1], 64)
		period, err := parseDuration(cmp.Or(match[2], "1")+match[3], false)
		if callsErr == nil && err == nil && calls > 0 {
			return calls / period.Seconds(), nil
		}
	}
	return 0, errors.New("must be a positive rate such as 50/s, 600/m or 100/10s")
}
