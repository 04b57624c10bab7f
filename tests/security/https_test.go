package security_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestLoginsOverHTTPSWithClientCertificates(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	dir := certify(t, t.TempDir(), ca, ca.Issue("gateway"))
	write(t, dir, "crl.pem", ca.Revoke())
	toml := tlsTable + "require_client_cert = true\ncrl = 'crl.pem'\n" + root + "[[user]]\nname = 'wall'\nmonitor = true\n"
	s := startIn(t, dir, listen("https"), toml)
	jar, err := cookiejar.New(nil)
	check(t, err)
	// ask makes a POST if there is a body. It returns the status, the cookies that are set and the answer.
	ask := func(certificate certtest.Pair, route, body string) string {
		method := http.MethodPost
		if body == "" {
			method = http.MethodGet
		}
		r, err := http.NewRequestWithContext(t.Context(), method, "https://"+s.AddrOf("https")+"/api/v1/"+route, strings.NewReader(body))
		check(t, err)
		r.Header.Set("Content-Type", "application/json")
		client := http.Client{Jar: jar, Timeout: gt.Timeout, Transport: &http.Transport{TLSClientConfig: ca.Client(certificate), DisableKeepAlives: true}}
		response, err := client.Do(r)
		check(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		check(t, err)
		return response.Status + response.Header.Get("Set-Cookie") + string(text)
	}
	const asRoot = `{"user": "root", "password": "root-secret"}`
	wall, laptop := ca.Issue("wall"), ca.Issue("laptop")

	contains(t, ask(wall, "status", ""), "200 OK", `"user":"wall"`, `"admin":false`, `"logged_in":false`)
	contains(t, ask(wall, "purge", `{"queue": "q"}`), "403 Forbidden")
	contains(t, ask(wall, "login", `{"user": "wall", "password": "any"}`), "401 Unauthorized", "certificate is enough")
	contains(t, ask(wall, "login", asRoot), "200 OK", "; Secure", "; HttpOnly", "SameSite=Strict")
	contains(t, ask(wall, "status", ""), `"user":"root"`, `"logged_in":true`)
	contains(t, ask(wall, "logout", "{}"), "200 OK")
	contains(t, ask(wall, "status", ""), `"user":"wall"`)

	contains(t, ask(laptop, "status", ""), "401 Unauthorized", "no user is named")
	s.shunned("https", ca.Client(certtest.NewAuthority().Issue("wall")))
	contains(t, ask(laptop, "login", asRoot), "200 OK")
	write(t, dir, "crl.pem", ca.Revoke(laptop))
	s.reload(toml)
	contains(t, ask(ca.Issue("desk"), "status", ""), "401 Unauthorized", "revokes the certificate")
}
