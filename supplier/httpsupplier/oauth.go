package httpsupplier

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/onceward/onceward/supplier/httpsupplier/setting"
)

// tokens caches one OAuth 2 access token. The library's own cache can neither drop a token nor give up with a context.
type tokens struct {
	config   clientcredentials.Config
	client   *http.Client
	timeout  time.Duration
	fetching chan struct{} // held by the one caller that fetches
	current  atomic.Pointer[token]
}

type token struct {
	*oauth2.Token
	header   []string
	secrets  secrets // the supplier's, and this token
	accepted atomic.Bool
}

func newTokens(config *OAuth2, attempt time.Duration) (*tokens, error) {
	if _, err := ParseURL(config.TokenURL); err != nil {
		return nil, setting.At(err, "token_url")
	}
	if config.ClientID == "" || config.ClientSecret == "" {
		return nil, errors.New("needs client_id and client_secret")
	}
	return &tokens{
		config:   clientcredentials.Config{TokenURL: config.TokenURL, ClientID: config.ClientID, ClientSecret: config.ClientSecret, Scopes: config.Scopes},
		client:   &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		timeout:  attempt / 2, // an order that leaves with no time for its answer ends in doubt
		fetching: make(chan struct{}, 1),
	}, nil
}

// get returns a valid token, or why there is none.
func (t *tokens) get(ctx context.Context, known secrets) (*token, string) {
	if cached := t.current.Load(); cached != nil && cached.Valid() {
		return cached, ""
	}
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	select {
	case t.fetching <- struct{}{}:
		defer func() { <-t.fetching }()
	case <-ctx.Done():
		return nil, describe(ctx, ctx.Err())
	}
	if cached := t.current.Load(); cached != nil && cached.Valid() {
		return cached, ""
	}
	fetched, err := t.config.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, "the token endpoint answered HTTP " + strconv.Itoa(refusal.Response.StatusCode)
	} else if err != nil {
		return nil, describe(ctx, err)
	}
	fresh := &token{Token: fetched, header: []string{fetched.Type() + " " + fetched.AccessToken}, secrets: known.with(spellings(fetched.AccessToken)...)}
	t.current.Store(fresh)
	return fresh, ""
}

// report drops a token that the supplier refused. It says whether the token had worked, so that a new one may.
func (t *tokens) report(used *token, status int) (stale bool) {
	if status != http.StatusUnauthorized {
		used.accepted.Store(true)
		return false
	}
	t.current.CompareAndSwap(used, nil)
	return used.accepted.Load()
}
