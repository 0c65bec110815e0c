package httpsupplier_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/dedupe/job"
)

func withOAuth(issuer *server) string {
	return basic + `, oauth2: {token_url: "` + issuer.URL + `", client_id: shop, client_secret: "${CANARY}"}`
}

// issue hands out token-1, token-2 and so on.
func issue(seconds int) http.HandlerFunc {
	var issued atomic.Int32
	return func(w http.ResponseWriter, r *http.Request) {
		token := fmt.Sprintf(`{"access_token":"token-%d","token_type":"Bearer","expires_in":%d}`, issued.Add(1), seconds)
		answer(200, token, "Content-Type", "application/json")(w, r)
	}
}

func TestAFailedTokenFetchIsNotExecuted(t *testing.T) {
	remote := serve(t, placed)
	for _, handler := range []http.HandlerFunc{answer(401, canary), answer(500, ""), answer(200, "{}"), answer(307, "", "Location", remote.URL), raw("")} {
		got := load(t, remote.URL, withOAuth(serve(t, handler))).Send(t.Context(), order(`{}`))
		equal(t, got.Outcome, job.NotExecuted, got.NeverLeft, true, strings.Contains(fmt.Sprint(got, got.Receipt), "s3cret"), false)
	}
	equal(t, len(remote.arrived()), 0)
}

func TestSendsShareOneToken(t *testing.T) {
	issuer, remote := serve(t, issue(3600)), serve(t, placed)
	s := load(t, remote.URL, withOAuth(issuer))
	var sends sync.WaitGroup
	for range 16 {
		sends.Go(func() { equal(t, s.Send(t.Context(), order(`{}`)).Outcome, job.Placed) })
	}
	sends.Wait()
	equal(t, len(issuer.arrived()), 1, issuer.last().body, "grant_type=client_credentials", remote.last().Header.Get("Authorization"), "Bearer token-1")
}

func TestATokenNearItsEndIsReplacedBeforeTheOrder(t *testing.T) {
	remote := serve(t, placed)
	s := load(t, remote.URL, withOAuth(serve(t, issue(1))))
	s.Send(t.Context(), order(`{}`))
	s.Send(t.Context(), order(`{}`))
	equal(t, len(remote.arrived()), 2, remote.last().Header.Get("Authorization"), "Bearer token-2")
}

func TestARefusedTokenIsReplacedWithoutARepeat(t *testing.T) {
	remote := serve(t, placed)
	s := load(t, remote.URL, withOAuth(serve(t, issue(3600))))
	s.Send(t.Context(), order(`{}`))
	remote.set(answer(401, "token-1 has expired"))
	got := s.Send(t.Context(), order(`{}`))
	equal(t, got.Outcome, job.NotExecuted, got.NeverLeft, false, got.Receipt.Body, "[secret] has expired", len(remote.arrived()), 2)

	got = s.Send(t.Context(), order(`{}`)) // a new token that is refused too needs a person
	equal(t, got.Outcome, job.Denied, remote.last().Header.Get("Authorization"), "Bearer token-2", len(remote.arrived()), 3)
}
