package httpsupplier

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// FuzzRequest checks that no payload or param displaces a configured field or changes the URL's structure.
func FuzzRequest(f *testing.F) {
	for _, payload := range []string{`{}`, ` { } `, `{"a":{"b":[1.10,null]}}`, `{"meta":{"x":1}}`, `{"meta":[]}`, `{"meta[ref]":1}`, `{"Action":1}`} {
		f.Add(payload, "a/b?c#d")
	}
	calls := map[Encoding]*call{}
	for _, encoding := range []Encoding{JSON, Form} {
		request := Request{URL: "https://acme.example/o/{params.p}/x?q={params.p}", Encoding: encoding, Fields: []byte(`{"action":"add"}`)}
		s, err := New(Config{Send: Send{Request: request, DispatchID: Carrier{Field: "meta.ref"}, ID: "id"}})
		if err != nil {
			f.Fatal(err)
		}
		calls[encoding] = s.operations[""].send.call
	}
	f.Fuzz(func(t *testing.T, payload, param string) {
		v := &values{dispatchID: "d1", params: map[string]string{"p": param}}
		if u, err := calls[JSON].address.fill(v, nil); err == nil {
			if u.Host != "acme.example" || u.Path != "/o/"+param+"/x" || strings.Count(u.EscapedPath(), "/") != 3 || u.Query().Get("q") != param {
				t.Errorf("the URL is %s", u)
			}
		}
		if !jsontext.Value(payload).IsValid() || !gjson.Parse(payload).IsObject() {
			return
		}
		if body, err := calls[JSON].body.encode(v, []byte(payload)); err == nil {
			var got struct {
				Action string
				Meta   struct{ Ref string }
			}
			if err := json.Unmarshal(body, &got); err != nil || got.Action != "add" || got.Meta.Ref != "d1" {
				t.Errorf("the JSON is %s: %v", body, err)
			}
		}
		if body, err := calls[Form].body.encode(v, []byte(payload)); err == nil {
			if got, err := url.ParseQuery(string(body)); err != nil || strings.Join(append(got["action"], got["meta[ref]"]...), " ") != "add d1" {
				t.Errorf("the form is %s: %v", body, err)
			}
		}
	})
}
