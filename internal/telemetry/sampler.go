package telemetry

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/onceward/onceward/dedupe"
)

// newSampler reads OTEL_TRACES_SAMPLER and its argument. The SDK does too, but lets nothing wrap the result.
func newSampler(name, argument string) (sdk.Sampler, error) {
	var sampler sdk.Sampler
	root, parentBased := strings.CutPrefix(cmp.Or(name, "parentbased_always_on"), "parentbased_")
	switch root {
	case "always_on":
		sampler = sdk.AlwaysSample()
	case "always_off":
		sampler = sdk.NeverSample()
	case "traceidratio":
		ratio, err := strconv.ParseFloat(cmp.Or(argument, "1"), 64)
		if inRange := ratio >= 0 && ratio <= 1; err != nil || !inRange {
			return nil, fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %q; use a number from 0 to 1, such as 0.01", argument)
		}
		sampler = sdk.TraceIDRatioBased(ratio)
	default:
		return nil, fmt.Errorf("OTEL_TRACES_SAMPLER is %q; use always_on, always_off or traceidratio, with or without parentbased_ before it", name)
	}
	if parentBased {
		sampler = sdk.ParentBased(sampler)
	}
	return keepTrouble{sampler}, nil
}

// keepTrouble samples every duplicate and every unknown outcome, even in a trace that is not sampled.
type keepTrouble struct{ sdk.Sampler }

func (s keepTrouble) ShouldSample(span sdk.SamplingParameters) sdk.SamplingResult {
	for _, a := range span.Attributes {
		if a.Key == dedupe.AttributeDuplicate || a.Key == dedupe.AttributeUnknown {
			return sdk.AlwaysSample().ShouldSample(span)
		}
	}
	return s.Sampler.ShouldSample(span)
}
