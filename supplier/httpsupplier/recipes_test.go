package httpsupplier_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/config"
	"github.com/onceward/onceward/supplier"
	"github.com/onceward/onceward/supplier/httpsupplier"
)

// recipe is a supplier of docs/recipes.md, pointed at a fake. Each variable holds its own name.
type recipe struct {
	*httpsupplier.Supplier
	t      *testing.T
	name   string
	config *config.Config
	mux    *http.ServeMux

	mu   sync.Mutex // also guards each fake's ledger
	lose bool
}

func loadRecipe(t *testing.T, name string) *recipe {
	page, err := os.ReadFile("../../docs/recipes.md")
	match := regexp.MustCompile("(?s)```yaml\n(suppliers:\n  " + name + ":.*?)```").FindSubmatch(page)
	if err != nil || match == nil {
		t.Fatalf("no recipe for %s: %v", name, err)
	}
	r := &recipe{t: t, name: name, mux: http.NewServeMux()}
	fake := serve(t, func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.lose && !strings.HasSuffix(request.URL.Path, "/token") {
			r.lose = false
			r.mux.ServeHTTP(httptest.NewRecorder(), request)
			raw("")(w, request)
			return
		}
		r.mux.ServeHTTP(w, request)
	})
	for _, variable := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllSubmatch(match[1], -1) {
		t.Setenv(string(variable[1]), string(variable[1]))
	}
	text := regexp.MustCompile(`https://([^/@]*@)?[\w.-]+`).ReplaceAllStringFunc(string(match[1]), func(origin string) string {
		if strings.HasSuffix(origin, "onceward.shop.example") { // signed or sent as text, never called
			return origin
		}
		return "http://" + origin[len("https://"):max(strings.Index(origin, "@")+1, len("https://"))] + fake.Listener.Addr().String()
	})
	if r.config, err = config.Parse([]byte(text)); err != nil {
		t.Fatal(err)
	}
	r.Supplier = r.config.Suppliers[name].Supplier.(*httpsupplier.Supplier)
	return r
}

// on serves a route to callers with this Authorization header.
func (r *recipe) on(pattern, authorization string, handle func(request *http.Request, body gjson.Result) http.HandlerFunc) {
	r.mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
		_ = request.ParseForm()
		body, _ := io.ReadAll(request.Body)
		if request.Header.Get("Authorization") != authorization {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handle(request, gjson.ParseBytes(body))(w, request)
	})
}

func (r *recipe) send(o supplier.Order) job.Answer { return r.Send(r.t.Context(), o) }

// sendAndLose lets the fake act and hang up.
func (r *recipe) sendAndLose(o supplier.Order) {
	r.mu.Lock()
	r.lose = true
	r.mu.Unlock()
	equal(r.t, r.send(o).Outcome, job.Unclear)
}

func (r *recipe) poll(id string) job.Report { return r.Poll(r.t.Context(), placedOrders(id))[0] }

func (r *recipe) report(header, signature, body string) job.Webhook {
	hook, err := r.config.Webhooks[r.name].Parse(http.Header{header: {signature}}, []byte(body), time.Unix(1_800_000_000, 0))
	equal(r.t, err, nil)
	return hook
}

func sign(key, text string) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func basicAuth(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func another(payload string) supplier.Order {
	return supplier.Order{DispatchID: job.DispatchID{9}, Payload: []byte(payload)}
}

func TestStripeRecipe(t *testing.T) {
	r := loadRecipe(t, "stripe")
	const key = "Bearer STRIPE_SECRET_KEY"
	intent := func(reference, status string) string {
		return fmt.Sprintf(`{"id":"pi_1","status":%q,"metadata":{"dispatch_id":%q}}`, status, reference)
	}
	type saved struct {
		form, body string
		status     int
	}
	byKey, charged := map[string]saved{}, []string{}
	r.on("POST /v1/payment_intents", key, func(request *http.Request, _ gjson.Result) http.HandlerFunc {
		form := request.PostForm
		first, seen := byKey[request.Header.Get("Idempotency-Key")]
		switch {
		case seen && first.form != form.Encode():
			return answer(400, `{"error":{"type":"idempotency_error"}}`)
		case seen:
			return answer(first.status, first.body, "Idempotent-Replayed", "true")
		case form.Get("payment_method") == "pm_declined":
			first = saved{form.Encode(), `{"error":{"type":"card_error","code":"card_declined"}}`, 402}
		case form.Get("confirm") == "true":
			first = saved{form.Encode(), intent(form.Get("metadata[dispatch_id]"), "processing"), 200}
			charged = append(charged, form.Get("metadata[dispatch_id]"))
		}
		byKey[request.Header.Get("Idempotency-Key")] = first
		return answer(first.status, first.body)
	})
	r.on("GET /v1/payment_intents/search", key, func(request *http.Request, _ gjson.Result) http.HandlerFunc {
		if len(charged) > 0 && request.Form.Get("query") == "metadata['dispatch_id']:'"+charged[0]+"'" {
			return answer(200, `{"data":[`+intent(charged[0], "processing")+`]}`)
		}
		return answer(200, `{"data":[]}`)
	})
	r.on("GET /v1/payment_intents/pi_1", key, func(*http.Request, gjson.Result) http.HandlerFunc { return answer(200, intent(dispatch, "succeeded")) })

	o, declined := order(`{"amount":500,"payment_method":"pm_1","metadata":{"cart":"7"}}`), another(`{"payment_method":"pm_declined"}`)
	equal(t, r.Lookup(t.Context(), o).Finding, job.Finding(""))
	r.sendAndLose(o)
	equal(t, r.Lookup(t.Context(), o).SupplierID, "pi_1", r.send(o).SupplierID, "pi_1", r.send(order(`{"amount":6}`)).Outcome, job.Unclear)
	first, replay := r.send(declined), r.send(declined)
	equal(t, first.Outcome, job.Rejected, first.Conclusive, false, replay.Outcome, job.Rejected, replay.Conclusive, true)
	equal(t, r.poll("pi_1").Phase, job.PhaseCompleted, charged, []string{dispatch})
	for _, c := range []struct {
		event, status string
		phase         job.Phase
	}{{"succeeded", "succeeded", job.PhaseCompleted}, {"payment_failed", "requires_payment_method", job.PhaseFailed}, {"created", "requires_payment_method", ""}} {
		body := `{"id":"evt_1","type":"payment_intent.` + c.event + `","data":{"object":` + intent(dispatch, c.status) + `}}`
		hook := r.report("Stripe-Signature", fmt.Sprintf("t=1800000000,v1=%x", sign("STRIPE_WEBHOOK_SECRET", "1800000000."+body)), body)
		equal(t, hook.Report.Phase, c.phase, hook.DispatchID == o.DispatchID, c.phase != "")
	}
}

func TestPayPalRecipe(t *testing.T) {
	r := loadRecipe(t, "paypal")
	const token = "Bearer token-1"
	captured := func(status string) string {
		return `{"id":"5O1","status":"COMPLETED","purchase_units":[{"payments":{"captures":[{"id":"3C6","status":"` + status + `"}]}}]}`
	}
	var captures []string
	r.on("POST /v1/oauth2/token", basicAuth("PAYPAL_CLIENT_ID:PAYPAL_CLIENT_SECRET"), func(*http.Request, gjson.Result) http.HandlerFunc { return issue(31668) })
	r.on("POST /v2/checkout/orders/{id}/capture", token, func(request *http.Request, _ gjson.Result) http.HandlerFunc {
		switch id := request.Header.Get("PayPal-Request-Id"); {
		case request.PathValue("id") != "5O1":
			return answer(422, `{"name":"UNPROCESSABLE_ENTITY","details":[{"issue":"INSTRUMENT_DECLINED"}]}`)
		case len(captures) == 0:
			captures = append(captures, id)
			return answer(201, captured("PENDING"))
		case id != "" && id == captures[0]:
			return answer(200, captured("PENDING"))
		}
		return answer(422, `{"name":"UNPROCESSABLE_ENTITY","details":[{"issue":"ORDER_ALREADY_CAPTURED"}]}`)
	})
	r.on("GET /v2/checkout/orders/5O1", token, func(*http.Request, gjson.Result) http.HandlerFunc { return answer(200, captured("COMPLETED")) })

	capture := func(o supplier.Order, id string) supplier.Order {
		o.Params = map[string]string{"order": id}
		return o
	}
	r.sendAndLose(capture(order(`{}`), "5O1"))
	got := r.send(capture(order(`{}`), "5O1"))
	equal(t, got.Outcome, job.Placed, got.Status, "PENDING", got.Phase, job.Phase(""), string(got.Result["capture_id"]), `"3C6"`)
	equal(t, r.send(capture(another(`{}`), "5O1")).Outcome, job.Denied, r.send(capture(another(`{}`), "8X2")).Outcome, job.Rejected)
	equal(t, r.poll(got.SupplierID).Phase, job.PhaseCompleted, captures, []string{dispatch})
}

func TestSquareRecipe(t *testing.T) {
	r := loadRecipe(t, "square")
	const token = "Bearer SQUARE_ACCESS_TOKEN"
	paid := map[string]gjson.Result{}
	payment := func(request gjson.Result, status string) string {
		return fmt.Sprintf(`{"payment":{"id":"p1","status":%q,"reference_id":%q,"updated_at":"2027-01-02T10:00:00.123Z"}}`, status, request.Get("reference_id").Str)
	}
	r.on("POST /v2/payments", token, func(_ *http.Request, body gjson.Result) http.HandlerFunc {
		key := body.Get("idempotency_key").Str
		switch first, seen := paid[key]; {
		case key == "" || len(key) > 45 || len(body.Get("reference_id").Str) > 40:
			return answer(400, `{"errors":[{"category":"INVALID_REQUEST_ERROR","code":"VALUE_TOO_LONG"}]}`)
		case seen && first.Raw != body.Raw:
			return answer(400, `{"errors":[{"category":"INVALID_REQUEST_ERROR","code":"IDEMPOTENCY_KEY_REUSED"}]}`)
		case body.Get("source_id").Str == "declined":
			return answer(402, `{"errors":[{"category":"PAYMENT_METHOD_ERROR","code":"GENERIC_DECLINE"}],"payment":{"id":"p2","status":"FAILED"}}`)
		}
		paid[key] = body
		return answer(200, payment(body, "PENDING"))
	})
	r.on("GET /v2/payments/p1", token, func(*http.Request, gjson.Result) http.HandlerFunc {
		return answer(200, payment(paid[dispatch], "COMPLETED"))
	})

	o := order(`{"source_id":"ccof:1","amount_money":{"amount":500,"currency":"USD"}}`)
	r.sendAndLose(o)
	equal(t, r.send(o).SupplierID, "p1", r.send(order(`{}`)).Outcome, job.Unclear, r.send(another(`{"source_id":"declined"}`)).Outcome, job.Rejected)
	equal(t, r.poll("p1").Phase, job.PhaseCompleted, len(paid), 1)
	body := `{"event_id":"e1","type":"payment.updated","data":{"object":` + payment(paid[dispatch], "COMPLETED") + `}}`
	signature := base64.StdEncoding.EncodeToString(sign("SQUARE_SIGNATURE_KEY", "https://onceward.shop.example/v1/webhooks/square"+body))
	hook := r.report("X-Square-Hmacsha256-Signature", signature, body)
	equal(t, hook.EventID, "e1", hook.DispatchID, o.DispatchID, hook.Report.Phase, job.PhaseCompleted, hook.Report.Version, "2027-01-02T10:00:00.123Z")
}

func TestDTOneRecipe(t *testing.T) {
	r := loadRecipe(t, "dtone")
	key := basicAuth("DTONE_KEY:DTONE_SECRET")
	transaction := func(status string) string {
		return `{"id":2240790346,"external_id":"` + dispatch + `","status":{"class":{"message":"` + status + `"}},"pin":{"code":"0042"}}`
	}
	confirmed := map[string]bool{}
	r.on("POST /v1/async/transactions", key, func(_ *http.Request, body gjson.Result) http.HandlerFunc {
		id := body.Get("external_id").Str
		switch _, used := confirmed[id]; {
		case used:
			return answer(400, `{"errors":[{"code":1007001}]}`)
		case body.Get("product_id").Int() != 1:
			return answer(400, `{"errors":[{"code":1006001}]}`)
		}
		confirmed[id] = body.Get("auto_confirm").Type == gjson.True
		return answer(201, transaction("CONFIRMED"))
	})
	r.on("GET /v1/transactions", key, func(request *http.Request, _ gjson.Result) http.HandlerFunc {
		if confirmed[request.Form.Get("external_id")] {
			return answer(200, "["+transaction("COMPLETED")+"]")
		}
		return answer(200, "[]")
	})
	r.on("GET /v1/transactions/2240790346", key, func(*http.Request, gjson.Result) http.HandlerFunc { return answer(200, transaction("REVERSED")) })

	o := order(`{"product_id":1}`)
	r.sendAndLose(o)
	equal(t, r.send(o).Outcome, job.Exists, r.send(another(`{"product_id":2}`)).Outcome, job.Denied, confirmed, map[string]bool{dispatch: true})
	found := r.Lookup(t.Context(), o)
	equal(t, found.SupplierID, "2240790346", found.Phase, job.PhaseCompleted, string(found.Result["pin"]), `"0042"`)
	hidden := r.config.Redactors["dtone"]
	equal(t, strings.Contains(hidden.Receipt(found.Receipt).Body+string(hidden.Values(found.Result)["pin"]), "0042"), false)
	hook := r.report("", "", transaction("REVERSED"))
	equal(t, hook.Report.Finding, job.Hint, hook.Report.Phase, job.Phase(""), r.poll(hook.Report.SupplierID).Phase, job.PhaseReversed)
}

func TestFormAPIRecipe(t *testing.T) {
	r := loadRecipe(t, "reseller")
	orders := 0
	r.on("POST /api/v2", "", func(request *http.Request, _ gjson.Result) http.HandlerFunc {
		form := request.PostForm
		problem := map[string]string{"2": "Not enough funds on balance", "3": "Incorrect service ID", "4": "Try again later"}[form.Get("service")]
		switch {
		case form.Get("key") != "RESELLER_KEY":
			problem = "Invalid API key"
		case form.Get("action") == "status" && form.Get("orders") == "1,2,3":
			return answer(200, `{"1":{"status":"Partial","charge":"0.278","remains":"157"},"2":{"status":"In progress"},"3":{"error":"Incorrect order ID"}}`)
		case form.Get("action") == "add" && problem == "":
			orders++
			return answer(200, fmt.Sprintf(`{"order":%d}`, orders))
		}
		return answer(200, `{"error":"`+problem+`"}`)
	})

	r.sendAndLose(order(`{"service":1,"quantity":100}`))
	equal(t, r.Entry().Policy.DedupesFor, time.Duration(0), r.send(another(`{"service":1}`)).SupplierID, "2")
	for service, outcome := range map[string]job.Outcome{"2": job.Denied, "3": job.Rejected, "4": job.Unclear} {
		equal(t, r.send(another(`{"service":`+service+`}`)).Outcome, outcome)
	}
	reports := r.Poll(t.Context(), placedOrders("1", "2", "3"))
	equal(t, reports[0].Phase, job.PhaseCompleted, string(reports[0].Result["remains"]), `"157"`, reports[1].Status, "In progress", reports[2].Finding, job.Finding(""), orders, 2)
}
