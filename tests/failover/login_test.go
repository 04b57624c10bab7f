//go:build databases && unix

package failover_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestLoginSessionOfAStandbyOutlastsItsTakeover(t *testing.T) {
	t.Parallel()
	p := startPair(t, servers[0], settings("dc", longLease)+"[[user]]\nname = 'ops'\npassword = 'secret'\nadmin = true\n")
	jar, err := cookiejar.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	browser := http.Client{Jar: jar, Timeout: gatewaytest.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	api := "http://" + p.standby.Addr("http") + "/api/v1/"
	ask := func(method, route, body string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, api+route, strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := browser.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%s answered %d with %s: %v", route, response.StatusCode, text, err)
		}
		return string(text)
	}
	ask(http.MethodPost, "login", `{"user": "ops", "password": "secret"}`)
	status := ask(http.MethodGet, "status", "")
	if !strings.Contains(status, `"role":"standby"`) {
		t.Fatalf("the standby's status is %s", status)
	}
	p.active.Stop()
	gatewaytest.Until(t, "the takeover", func() bool { return strings.Contains(ask(http.MethodGet, "status", ""), `"role":"active"`) })
}
