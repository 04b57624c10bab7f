package admin

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/trestle-mq/trestle/core/limit"
)

// maxLoginBytes has room for the longest token, and bounds what a client can send before it has logged in.
const maxLoginBytes = 80 << 10

// LoginSessions keeps the sessions of operators who have logged in with POST /api/v1/login.
type LoginSessions interface {
	// Begin checks a password or a token, and returns the id of a new session.
	Begin(r *http.Request, user, password string) (id string, err error)
	// Resume returns a session's operator, with the rights that it has now. Its error wraps access.ErrBadLogin.
	Resume(id string) (Operator, error)
	End(id string)
}

// isFromScript reports whether a page's script has made a request, and wants to ask for a login by itself.
func isFromScript(r *http.Request) bool { return r.Header.Get("X-Requested-With") != "" }

// challenge returns the WWW-Authenticate header of a 401. A browser answers Basic with a dialog of its own.
func challenge(r *http.Request) string {
	_, cookieErr := r.Cookie(cookieName(r))
	switch {
	case !isFromScript(r):
		return `Basic realm="Trestle", charset="UTF-8"`
	case cookieErr != nil && r.Header.Get("Authorization") == "":
		return `Bearer realm="Trestle"`
	default:
		// As in RFC 6750, the error tells a login that has failed from none at all.
		return `Bearer realm="Trestle", error="invalid_token"`
	}
}

// cookieName includes the port that the browser has used, because a browser shares cookies between a host's ports.
func cookieName(r *http.Request) string {
	_, text, _ := net.SplitHostPort(r.Host)
	port, err := strconv.ParseUint(text, 10, 16)
	switch {
	case err == nil:
	case r.TLS != nil:
		port = 443
	default:
		port = 80
	}
	return "trestle_session_" + strconv.FormatUint(port, 10)
}

// sessionID returns the value of the session cookie, or "".
func (r *request) sessionID() string {
	cookie, err := r.Cookie(cookieName(r.Request))
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setSessionID sets the session cookie, or with "" removes it. The cookie names no path, so a browser limits it to the
// folder of the login route, also where a proxy serves several gateways under different prefixes.
func (r *request) setSessionID(id string) {
	cookie := &http.Cookie{
		Name: cookieName(r.Request), Value: id, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		// The origin tells of a proxy that has ended the TLS.
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	}
	if id == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(r.w, cookie)
}

// identify finds a request's operator, by its session or else by what the request itself carries.
func (r *request) identify() (Operator, error) {
	hasHeader := r.Header.Get("Authorization") != ""
	id := r.sessionID()
	var sessionErr error
	// A program's header is its choice, but a browser adds any Basic login that it remembers to a script's requests.
	if id != "" && r.api.Sessions != nil && (!hasHeader || isFromScript(r.Request)) {
		operator, err := r.api.Sessions.Resume(id)
		if err == nil {
			operator.hasSession = true
			return operator, nil
		}
		sessionErr = err
	}
	operator, err := r.api.Operator(r.Request)
	if err != nil {
		return operator, limit.Login.Mark(cmp.Or(sessionErr, err))
	}
	return operator, nil
}

// withoutLogin returns the handler of a route that anyone may use, except the pages of other sites.
func (a *API) withoutLogin(handle func(*request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := &request{Request: r, Active: a.Active(), api: a, w: w}
		var body any
		err := cmp.Or(req.checkSite(), req.checkContentType())
		if err == nil {
			body, err = handle(req)
		}
		if err != nil {
			req.logRefusal(err)
			fail(w, r, err)
		} else if body != nil {
			answer(w, http.StatusOK, body)
		}
	}
}

func logIn(r *request) (any, error) {
	var login struct {
		User     string `json:"user"`
		Password string `json:"password"`
	}
	if err := r.decode(&login, maxLoginBytes); err != nil {
		return nil, err
	}
	if login.Password == "" {
		return nil, errors.New("password is missing; give the user's password, or a token")
	}
	id, err := r.api.Sessions.Begin(r.Request, login.User, login.Password)
	var operator Operator
	if err == nil {
		operator, err = r.api.Sessions.Resume(id)
	}
	if err != nil {
		return nil, limit.Login.Mark(err)
	}
	// The new cookie replaces any earlier one, whose session nobody could end afterwards.
	r.api.Sessions.End(r.sessionID())
	r.setSessionID(id)
	r.api.Log.Info().Str("client", r.RemoteAddr).Str("user", operator.User).Msg("an operator logged in")
	return map[string]any{"user": operator.User, "admin": operator.Admin}, nil
}

func logOut(r *request) (any, error) {
	id := r.sessionID()
	operator, err := r.api.Sessions.Resume(id)
	if err == nil {
		r.api.Log.Info().Str("client", r.RemoteAddr).Str("user", operator.User).Msg("an operator logged out")
	}
	r.api.Sessions.End(id)
	r.setSessionID("")
	return struct{}{}, nil
}
