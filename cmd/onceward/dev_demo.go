package main

import (
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/internal/fakesupplier"
)

// demoYAML describes two fake suppliers that dev itself serves. A job's result shows what the supplier counted.
const demoYAML = `
suppliers:
  demo:
    dedupes_for: forever
    send: {url: "%[1]s/demo/orders", id: order.id}
    result: {requests: order.requests, orders: order.orders}
    breaker: {after: 0}
  demo-no-dedupe:
    owner: you
    send: {url: "%[1]s/demo-no-dedupe/orders", id: order.id}
    result: {requests: order.requests, orders: order.orders}
    breaker: {after: 0}
`

func demoConfig(url string) (*config.Config, error) {
	return config.Parse(fmt.Appendf(nil, demoYAML, url))
}

func mountDemo(mux *http.ServeMux) {
	for path, options := range map[string]fakesupplier.Options{"/demo": {DedupesFor: job.Forever}, "/demo-no-dedupe": {}} {
		options.Behave, options.ForgetBodies = loseAnswerIfAsked, true
		mux.Handle(path+"/", http.StripPrefix(path, fakesupplier.New(options)))
	}
}

func loseAnswerIfAsked(request fakesupplier.Request) fakesupplier.Behaviour {
	if request.Number == 1 && gjson.Get(request.Body, "lose_answer").Bool() {
		return fakesupplier.ActThenHangUp
	}
	return fakesupplier.Answer
}
