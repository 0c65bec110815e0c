package fakesupplier

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// Behaviour is what the supplier does with one request for an order.
type Behaviour uint8

// The behaviours. Those up to ActThenNUL place the order; the others do not.
const (
	Answer            Behaviour = iota // 200 with the order
	ActThenHangUp                      // closes the connection
	ActThenHang                        // stays silent until the caller gives up
	ActThenFail                        // 500
	ActThenRedirect                    // 307, to a page that counts as Totals.Redirected
	ActThenEscapedNUL                  // 200 with the order, whose status holds \u0000
	ActThenNUL                         // 200 with NUL bytes and no JSON
	HangUp                             // closes the connection
	Hang                               // stays silent until the caller gives up
	BadGateway                         // 502
	Throttle                           // 429 with Retry-After: 1
	Deny                               // 401
	Reject                             // 400
	ErrorIn200                         // 200 with {"error": "out of stock"}
)

// Behave chooses a request's behaviour. It runs under the supplier's lock, one call at a time, and must not call the supplier.
type Behave func(Request) Behaviour

// Always treats every request alike.
func Always(behaviour Behaviour) Behave { return func(Request) Behaviour { return behaviour } }

// Script treats each dispatch ID's first requests as listed, and answers its later ones.
func Script(behaviours ...Behaviour) Behave {
	return func(r Request) Behaviour {
		if r.Number > len(behaviours) {
			return Answer
		}
		return behaviours[r.Number-1]
	}
}

const (
	redirectTarget = "/elsewhere"
	maxBody        = 1 << 20
)

func (s *Supplier) send(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	dispatchID := r.Header.Get("Idempotency-Key")
	if err != nil || dispatchID == "" {
		write(w, http.StatusBadRequest, answer{Error: "an order needs an Idempotency-Key and a whole body"})
		return
	}
	behaviour, order, latency := s.arrive(dispatchID, string(body))
	time.Sleep(latency)
	if behaviour == Hang || behaviour == ActThenHang {
		<-r.Context().Done()
	}
	s.leave() // Before the answer, which frees the caller to send its next request.

	switch behaviour {
	case Answer:
		writeOrder(w, order)
	case ActThenHangUp, ActThenHang, HangUp, Hang:
		panic(http.ErrAbortHandler)
	case ActThenFail:
		write(w, http.StatusInternalServerError, answer{Error: "internal error"})
	case ActThenRedirect:
		http.Redirect(w, r, redirectTarget, http.StatusTemporaryRedirect)
	case ActThenEscapedNUL:
		order.Status += "\x00"
		writeOrder(w, order)
	case ActThenNUL:
		fmt.Fprint(w, "\x00\x00\xff\x00")
	case BadGateway:
		write(w, http.StatusBadGateway, answer{Error: "bad gateway"})
	case Throttle:
		w.Header().Set("Retry-After", "1")
		write(w, http.StatusTooManyRequests, answer{Error: "slow down"})
	case Deny:
		write(w, http.StatusUnauthorized, answer{Error: "bad credentials"})
	case Reject:
		write(w, http.StatusBadRequest, answer{Error: "bad order"})
	case ErrorIn200:
		write(w, http.StatusOK, answer{Error: "out of stock"})
	}
}

// arrive enters a request in the ledger, and acts on it if its behaviour says so.
func (s *Supplier) arrive(dispatchID, body string) (Behaviour, report, time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.entries[dispatchID]
	if entry == nil {
		entry = &Entry{}
		s.entries[dispatchID] = entry
	}
	request := Request{DispatchID: dispatchID, Number: len(entry.Requests) + 1, At: time.Now(), Body: body}
	if s.options.Behave != nil {
		request.Behaviour = s.options.Behave(request)
	}
	if s.options.ForgetBodies {
		request.Body = ""
	}
	entry.Requests = append(entry.Requests, request)
	s.totals.Requests++
	s.inFlight++
	s.totals.PeakInFlight = max(s.totals.PeakInFlight, s.inFlight)

	var order *Order
	if request.Behaviour <= ActThenNUL {
		order = s.place(entry, request)
	}
	return request.Behaviour, s.report(order), s.options.Latency
}

// place makes an order, unless the request repeats one inside the dedupe window.
func (s *Supplier) place(entry *Entry, request Request) *Order {
	if placed := len(entry.OrderIDs); placed > 0 {
		if latest := s.orders[entry.OrderIDs[placed-1]]; request.At.Sub(latest.At) < s.options.DedupesFor {
			return latest
		}
		s.totals.Duplicates++
	}
	s.totals.Orders++
	order := &Order{ID: s.idPrefix + strconv.Itoa(s.totals.Orders), DispatchID: request.DispatchID, At: request.At, Status: Pending}
	s.orders[order.ID] = order
	entry.OrderIDs = append(entry.OrderIDs, order.ID)
	return order
}

func (s *Supplier) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight--
}

func (s *Supplier) redirected(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	s.totals.Redirected++
	s.mu.Unlock()
	writeOrder(w, report{ID: "not-an-order"})
}
