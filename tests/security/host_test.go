package security_test

import (
	"io"
	"net"
	"net/http"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// asInAContainer is the head of a gateway on every interface. The tests reach it over loopback.
const asInAContainer = "allow_anonymous = true\nlisten = ['http://0.0.0.0:0', 'ws://0.0.0.0:0']\n"

// underHost makes a GET request to one of the site's listeners, whatever its Host header says.
func (s site) underHost(scheme, host, path string, header http.Header) (status int, body string) {
	s.t.Helper()
	_, port, err := net.SplitHostPort(s.AddrOf(scheme))
	check(s.t, err)
	r, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://127.0.0.1:"+port+path, nil)
	check(s.t, err)
	r.Host = host
	r.Header = header
	client := http.Client{Timeout: gt.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(r)
	check(s.t, err)
	defer response.Body.Close()
	if response.StatusCode == http.StatusSwitchingProtocols {
		return response.StatusCode, ""
	}
	text, err := io.ReadAll(response.Body)
	check(s.t, err)
	return response.StatusCode, string(text)
}

// upgrade returns the headers that open a WebSocket. A client that is no browser need not send an origin.
func upgrade(origin string) http.Header {
	header := http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"},
		"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
	}
	if origin != "" {
		header.Set("Origin", origin)
	}
	return header
}

// servesPagesOf requires the API and the WebSocket listener to let in a page that was loaded under this name.
func (s site) servesPagesOf(host string, login http.Header) {
	s.t.Helper()
	for _, path := range []string{"/", "/metrics", "/api/v1/status"} {
		status, _ := s.underHost("http", host, path, login)
		equal(s.t, "the status of "+host+path, status, http.StatusOK)
	}
	status, _ := s.underHost("ws", host, "/", upgrade("http://"+host))
	equal(s.t, "the status of a WebSocket to "+host, status, http.StatusSwitchingProtocols)
}

func TestAnotherSitesNameIsRefusedWhereNoLoginIsNeeded(t *testing.T) {
	t.Parallel()
	const host = "rebound.example.com:8161"
	s := startIn(t, t.TempDir(), asInAContainer, "")
	for _, path := range []string{"/", "/console/", "/metrics", "/api/v1/status", "/api/v1/messages?queue=a", "/api/v1/backup", "/debug/pprof/"} {
		status, body := s.underHost("http", host, path, http.Header{})
		equal(t, "the status of "+path, status, http.StatusForbidden)
		contains(t, body, "rebound.example.com", "allowed_origins")
	}
	status, body := s.underHost("ws", host, "/", upgrade("http://"+host))
	equal(t, "the status of a page's WebSocket", status, http.StatusForbidden)
	contains(t, body, "rebound.example.com", "allowed_origins")

	status, _ = s.underHost("ws", host, "/", upgrade(""))
	equal(t, "the status of a device's WebSocket", status, http.StatusSwitchingProtocols)
	for _, probe := range []string{"/healthz", "/readyz"} {
		status, _ = s.underHost("http", host, probe, http.Header{})
		equal(t, "the status of "+probe, status, http.StatusOK)
	}
}

func TestAddressesAndServiceNamesNeedNoSetting(t *testing.T) {
	t.Parallel()
	s := startIn(t, t.TempDir(), asInAContainer, "")
	for _, host := range []string{"localhost:8161", "192.0.2.7:8161", "[2001:db8::7]:8161", "east-1:8161", "trestle.mq.svc", "trestle.mq.svc.cluster.local:8161"} {
		s.servesPagesOf(host, http.Header{})
	}
}

func TestReloadDecidesWhichHostsPass(t *testing.T) {
	t.Parallel()
	const host = "mq.example.com"
	s := startIn(t, t.TempDir(), asInAContainer, "allowed_origins = ['mq.example.com']\n")
	s.servesPagesOf(host, http.Header{})

	s.reload(root)
	loggedIn := http.Request{Header: http.Header{}}
	loggedIn.SetBasicAuth("root", password("root"))
	s.servesPagesOf(host, loggedIn.Header)

	s.reload("")
	status, _ := s.underHost("http", host, "/api/v1/status", http.Header{})
	equal(t, "the status once the users are gone", status, http.StatusForbidden)
}
