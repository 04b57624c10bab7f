package listeners_test

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestLoginSessionEndsWithItsToken(t *testing.T) {
	t.Parallel()
	p := newProvider(t)
	g := gt.StartIn(t, t.TempDir(), listen("http")+p.toml())
	jar, err := cookiejar.New(nil)
	check(t, err)
	browser := http.Client{Jar: jar, Timeout: gt.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	api := "http://" + g.AddrOf("http") + "/api/v1/"
	logIn := func(lifetime time.Duration) int {
		response, err := browser.Post(api+"login", "application/json", strings.NewReader(fmt.Sprintf(`{"password": %q}`, p.token(t, lifetime))))
		check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	status := func() int {
		response, err := browser.Get(api + "status")
		check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	equal(t, "the answer to the login", logIn(time.Hour), http.StatusOK)
	equal(t, "the status with a session", status(), http.StatusOK)
	// On a busy machine, a token may expire on its way.
	gt.Until(t, "a login with a short token", func() bool { return logIn(3*time.Second) == http.StatusOK })
	gt.Until(t, "the session to end", func() bool { return status() == http.StatusUnauthorized })
}
