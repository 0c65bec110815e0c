package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/events"
)

func servedOpenAPI() gjson.Result {
	served := httptest.NewRecorder()
	New(Config{}).ServeHTTP(served, httptest.NewRequest(http.MethodGet, "/openapi.json", nil))
	return gjson.ParseBytes(served.Body.Bytes())
}

func sameSet(t *testing.T, what string, documented gjson.Result, real []string) {
	t.Helper()
	var names []string
	for _, name := range documented.Array() {
		names = append(names, name.String())
	}
	equal(t, what, fmt.Sprint(slices.Sorted(slices.Values(names))), fmt.Sprint(slices.Sorted(slices.Values(real))))
}

func TestOpenAPIHasEveryRouteAndParameter(t *testing.T) {
	doc, routes := servedOpenAPI(), New(Config{}).routes()
	equal(t, "the document is JSON", json.Valid([]byte(doc.Raw)), true)
	sameSet(t, "paths", doc.Get("paths.@keys"), slices.Collect(maps.Keys(routes)))
	for path, item := range doc.Get("paths").Map() {
		var keys, placeholders []string
		for _, match := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(path, -1) {
			keys, placeholders = []string{"parameters"}, append(placeholders, match[1])
		}
		for method := range routes[path] {
			keys = append(keys, strings.ToLower(method))
		}
		sameSet(t, path, item.Get("@keys"), keys)
		sameSet(t, path+"'s parameters", item.Get("parameters.#.name"), placeholders)
	}
	listed := doc.Get("paths./v1/jobs.get.parameters")
	sameSet(t, "filters", listed.Get("#.name"), append(slices.Collect(maps.Keys(parameters)), "metadata"))
	for _, p := range listed.Array() {
		equal(t, p.Get("name").Str+" is repeatable", p.Get("schema.type").Str == "array", parameters[p.Get("name").Str].repeatable)
	}
	for _, ref := range regexp.MustCompile(`"#/([^"]+)"`).FindAllStringSubmatch(doc.Raw, -1) {
		equal(t, ref[0]+" exists", doc.Get(strings.ReplaceAll(ref[1], "/", ".")).IsObject(), true)
	}
}

func TestOpenAPIHasEveryField(t *testing.T) {
	schemas := servedOpenAPI().Get("components.schemas")
	types := map[string]any{
		"Problem": job.Error{}, "Request": job.Request{}, "Batch": job.Batch{}, "BatchResults": job.BatchResults{}, "Result": job.Result{},
		"Job": job.Job{}, "Approval": job.Approval{}, "Receipt": job.Receipt{}, "Page": job.Page{}, "StatusQuestion": statusQuestion{},
		"Action": job.Action{}, "History": job.History{}, "Event": job.Event{}, "Duplicate": job.Duplicate{}, "SupplierAction": supplierAction{},
		"SupplierList": job.SupplierList{}, "SupplierState": job.SupplierState{}, "EventOutcome": events.Outcome{}, "StartedJob": events.Started{},
		"Refusal": events.Refusal{}, "RefusedList": refusedList{}, "RefusedEvent": events.Refused{},
	}
	sameSet(t, "schemas", schemas.Get("@keys"), append(slices.Collect(maps.Keys(types)), "State"))
	for name, value := range types {
		var all, required []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(value)) {
			if key, options, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
				if all = append(all, key); options == "" {
					required = append(required, key)
				}
			}
		}
		sameSet(t, name+"'s fields", schemas.Get(name+".properties.@keys"), all)
		sameSet(t, name+"'s required fields", schemas.Get(name+".required"), required)
	}
	words := func(list any) []string { return strings.Fields(strings.Trim(fmt.Sprint(list), "[]")) }
	sameSet(t, "states", schemas.Get("State.enum"), words(job.States))
	sameSet(t, "causes", schemas.Get("Duplicate.properties.cause.enum"), words(job.Causes))
	sameSet(t, "priorities", schemas.Get("Job.properties.priority.enum"), words(job.Priorities))
}
