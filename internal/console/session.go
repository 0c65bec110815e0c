package console

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/onceward/onceward/dedupe/job"
	"github.com/onceward/onceward/internal/tokens"
)

// The cookie holds the token itself, so every replica honours it and revoking the token ends the session.
const cookieName = "onceward_console"

// SignInLink returns an address that signs its visitor in to the console of the server at baseURL. The token stands in
// the fragment, so it reaches no log or Referer, and the page removes it from the address bar.
func SignInLink(baseURL, token string) string {
	return strings.TrimRight(baseURL, "/") + root + "sign-in#token=" + url.QueryEscape(token)
}

var signInPage = parsePage("signin")

type signInView struct {
	Next    string
	Problem string
	Current string // who is signed in already
}

func (c *console) holder(r *http.Request) (tokens.Principal, error) {
	cookie, err := r.Cookie(cookieName)
	if err != nil {
		return tokens.Principal{}, job.Unauthorized
	}
	return c.Tokens.Authenticate(r.Context(), cookie.Value)
}

// signedIn serves a page to a token's holder, and the sign-in form in its place to anyone else.
func (c *console) signedIn(page func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{w: w, r: r}
		who, err := c.holder(r)
		if errors.Is(err, job.Unauthorized) {
			view := signInView{Next: r.URL.RequestURI()}
			if r.Method == http.MethodPost {
				view.Problem = "Your session has ended, so nothing was done."
				if r.PathValue("name") != "" {
					view.Next = root + "suppliers"
				}
			}
			v.show(http.StatusUnauthorized, signInPage, view)
			return
		}
		if err == nil {
			v.overview, err = c.Operations.Overview(r.Context(), who)
		}
		if err == nil {
			v.RestoredSince, err = c.Operations.RestoredSince(r.Context())
		}
		if err == nil {
			v.Who = who
			err = page(v)
		}
		if err != nil {
			v.fail(err)
		}
	}
}

func (c *console) signInForm(w http.ResponseWriter, r *http.Request) {
	who, _ := c.holder(r) // nobody, on any error
	(&visit{w: w, r: r}).show(http.StatusOK, signInPage, signInView{Current: who.Name})
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	v, token, next := &visit{w: w, r: r}, strings.TrimSpace(r.PostForm.Get("token")), r.PostForm.Get("next")
	if _, err := c.Tokens.Authenticate(r.Context(), token); err != nil {
		problem := v.problemOf(err)
		v.show(problem.Status, signInPage, signInView{Next: next, Problem: sentence(problem.Detail)})
		return
	}
	http.SetCookie(w, sessionCookie(r, token))
	v.redirect(insideConsole(next))
}

func signOut(w http.ResponseWriter, r *http.Request) {
	cookie := sessionCookie(r, "")
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
	http.Redirect(w, r, root+"sign-in", http.StatusSeeOther)
}

// sessionCookie is Lax, not Strict, so that a link in an alert opens its job. Only posts change anything.
func sessionCookie(r *http.Request, token string) *http.Cookie {
	overTLS := r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:") || r.Header.Get("X-Forwarded-Proto") == "https"
	return &http.Cookie{Name: cookieName, Value: token, Path: root, HttpOnly: true, Secure: overTLS, SameSite: http.SameSiteLaxMode}
}

// insideConsole returns the address if it names a page of the console, and otherwise the overview's.
func insideConsole(address string) string {
	u, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(path.Clean(u.Path), root) {
		return root
	}
	return (&url.URL{Path: path.Clean(u.Path), RawQuery: u.RawQuery}).String()
}
