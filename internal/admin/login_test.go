package admin_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const staff = `
listen = ["http://127.0.0.1:0"]
[[role]]
name = "chief"
admin = true
[[role]]
name = "viewer"
monitor = true
` + users

func startStaffed(t *testing.T) (*gatewaytest.Gateway, *operator) {
	t.Helper()
	t.Parallel()
	g := gatewaytest.StartIn(t, t.TempDir(), staff)
	return g, operate(t, g)
}

// headers returns those of an answer, which must have this status.
func (o *operator) headers(method, path string, body any, status int) http.Header {
	o.t.Helper()
	request := o.request(o.t.Context(), method, path, body)
	response, err := web.Do(request)
	if err != nil {
		o.t.Fatal(err)
	}
	defer response.Body.Close()
	o.conform(request, response, must(io.ReadAll(response.Body)))
	same(o.t, "the status of "+path, response.StatusCode, status)
	return response.Header
}

func (o *operator) sessionCookie(user, password string) *http.Cookie {
	o.t.Helper()
	header := o.headers(http.MethodPost, "login", object{"user": user, "password": password}, http.StatusOK)
	return must(http.ParseSetCookie(header.Get("Set-Cookie")))
}

func (o *operator) loggedIn(user, password string) *operator {
	o.t.Helper()
	cookie := o.sessionCookie(user, password)
	return o.with("Cookie", cookie.Name+"="+cookie.Value)
}

func TestLogInAndOut(t *testing.T) {
	g, nobody := startStaffed(t)
	nobody.refused("login", object{"user": "boss", "password": "wrong"}, 401, "password is wrong")
	nobody.refused("login", object{"user": "app", "password": "a"}, 401, "neither admin nor monitor")
	nobody.refused("login", object{"user": "boss"}, 400, "password is missing")
	nobody.refused("login", object{"user": "boss", "password": strings.Repeat("x", 100_000)}, 413, "bytes")

	boss, elsewhere, eye := nobody.loggedIn("boss", "b"), nobody.loggedIn("boss", "b"), nobody.loggedIn("eye", "e")
	has(t, get[object](boss, "status"), object{"user": "boss", "admin": true, "logged_in": true})
	has(t, get[struct{ Refused object }](boss, "status").Refused, object{"login": 2})
	has(t, get[object](boss.as("eye:e"), "status"), object{"user": "eye", "logged_in": false})
	has(t, get[object](boss.as("eye:e").with("X-Requested-With", "fetch"), "status"), object{"user": "boss"})
	eye.refused("purge", object{"queue": "q"}, 403, "is a monitor")

	removal := must(http.ParseSetCookie(boss.headers(http.MethodPost, "logout", object{}, 200).Get("Set-Cookie")))
	same(t, "the age of the cookie after a logout", removal.MaxAge, -1)
	boss.refused("status", nil, 401, "session has ended")
	boss.post("logout", object{})
	has(t, get[object](elsewhere, "status"), object{"user": "boss"})
	elsewhere.loggedIn("eye", "e")
	elsewhere.refused("status", nil, 401, "session has ended")
	g.AwaitLog(`"user":"boss"`, "logged out")
}

func TestSessionCookie(t *testing.T) {
	_, nobody := startStaffed(t)
	cookie := nobody.sessionCookie("boss", "b")
	_, port, _ := strings.Cut(nobody.address(), ":")
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.Secure || !strings.HasSuffix(cookie.Name, "_"+port) || len(cookie.Value) < 26 {
		t.Errorf("the cookie is %s", cookie)
	}
	same(t, "Secure behind a proxy that ends TLS", nobody.with("Origin", "https://localhost").sessionCookie("boss", "b").Secure, true)
}

func TestOnlyProgramsAreAskedForBasic(t *testing.T) {
	_, nobody := startStaffed(t)
	challenge := func(o *operator) string { return o.headers(http.MethodGet, "status", nil, 401).Get("WWW-Authenticate") }
	same(t, "a program's challenge", challenge(nobody), `Basic realm="Trestle", charset="UTF-8"`)
	same(t, "a page's challenge", challenge(nobody.with("X-Requested-With", "fetch")), `Bearer realm="Trestle"`)
}

func TestAnotherSiteCannotUseOrChangeASession(t *testing.T) {
	_, nobody := startStaffed(t)
	boss := nobody.loggedIn("boss", "b")
	for path, body := range map[string]object{"login": {"user": "eye", "password": "e"}, "logout": {}, "purge": {"queue": "q"}} {
		boss.with("Origin", "https://other.example.com").refused(path, body, 403, "allowed_origins")
		boss.with("Origin", "http://localhost:3000").with("Content-Type", "text/plain").refused(path, body, 415, "Content-Type")
	}
	has(t, get[object](boss, "status"), object{"user": "boss"})
}

func TestSessionsFollowTheFile(t *testing.T) {
	g, nobody := startStaffed(t)
	boss, eye := nobody.loggedIn("boss", "b"), nobody.loggedIn("eye", "e")
	reload := func(old, replacement string) {
		t.Helper()
		if err := g.Reload(strings.Replace(staff, old, replacement, 1)); err != nil {
			t.Fatal(err)
		}
	}
	reload(`password = "b"`, `password = "new"`)
	boss.refused("status", nil, 401, "has changed")
	has(t, get[object](eye, "status"), object{"user": "eye"})
	reload(`name = "eye"`, `name = "ear"`)
	eye.refused("status", nil, 401, "no longer in the configuration")
	boss.refused("status", nil, 401, "has changed")
}

func TestAChangeOfItsUserEndsASessionAndItsWatch(t *testing.T) {
	_, nobody := startStaffed(t)
	boss := nobody.as("boss:b")
	put := func(item object) object {
		item["name"] = "ann"
		return boss.post("users", object{"items": []object{item}})
	}
	for reason, change := range map[string]func(ann *operator){
		"has changed":       func(*operator) { put(object{}) },
		"has been deleted":  func(*operator) { boss.post("users/delete", object{"name": "ann"}) },
		"is a monitor":      func(*operator) { put(object{"keep_password": true, "roles": []string{"viewer"}}) },
		"session has ended": func(ann *operator) { ann.post("logout", object{}) },
	} {
		added := succeed[pageOf[struct{ Password string }]](boss, http.MethodPost, "users", object{"items": []object{{"name": "ann", "roles": []string{"chief"}}}})
		ann := nobody.loggedIn("ann", added.Items[0].Password)
		put(object{"keep_password": true, "roles": []string{"chief", "viewer"}})
		_, end := ann.watch("topic", "a/b")
		boss.awaitDestination("a/b", object{"consumers": 1})
		change(ann)
		status := http.StatusUnauthorized
		if reason == "is a monitor" {
			status = http.StatusForbidden
		}
		ann.refused("messages?queue=q", nil, status, reason)
		until(t, "the watch to end", func() bool { return mismatch(boss.destination("a/b"), object{"consumers": 1}) != "" })
		_ = end() // The gateway has ended it already.
	}
}

func TestOpenGatewayHasNoSessions(t *testing.T) {
	_, o := start(t, "")
	o.refused("login", object{"user": "any", "password": "any"}, 400, "needs no login")
	has(t, get[object](o, "status"), object{"admin": true, "logged_in": false})
}
