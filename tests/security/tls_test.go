package security_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	secured  = "stomp+tls mqtt+tls wss https bridge+tls"
	tlsTable = "[tls]\ncert = 'cert.pem'\nkey = 'key.pem'\nca = 'ca.pem'\n"
)

// certify writes the files of tlsTable, and returns dir.
func certify(t testing.TB, dir string, trusted *certtest.Authority, own certtest.Pair) string {
	t.Helper()
	write(t, dir, "ca.pem", trusted.PEM)
	write(t, dir, "cert.pem", own.Cert)
	write(t, dir, "key.pem", own.Key)
	return dir
}

// secure returns a stream to a TLS listener.
func (s site) secure(scheme string, settings *tls.Config) net.Conn {
	s.t.Helper()
	if scheme != "wss" {
		return tls.Client(dial(s.t, s.AddrOf(scheme)), settings)
	}
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: settings}}}
	conn, _, err := websocket.Dial(s.t.Context(), "wss://"+s.AddrOf(scheme), options) //nolint:bodyclose // the connection owns the body
	check(s.t, err)
	conn.SetReadLimit(-1)
	return (&gt.WebSocket{Conn: conn}).Stream()
}

func (s site) overHTTPS(settings *tls.Config, name string) int {
	s.t.Helper()
	status, _, err := request(settings, http.MethodGet, "https://"+s.AddrOf("https")+"/api/v1/status", name)
	check(s.t, err)
	return status
}

// shunned requires the gateway to end the handshake with an alert.
func (s site) shunned(scheme string, settings *tls.Config) {
	s.t.Helper()
	conn := tls.Client(dial(s.t, s.AddrOf(scheme)), settings)
	check(s.t, conn.SetDeadline(time.Now().Add(gt.Timeout)))
	if _, err := conn.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "remote error: tls") {
		s.t.Errorf("reading from %s gave %v, want a TLS alert", scheme, err)
	}
}

func TestTLSOnEveryKindOfListener(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	s := startIn(t, certify(t, t.TempDir(), ca, ca.Issue("gateway")), listen(secured), tlsTable+root)
	device := gt.NewMQTT(t, s.secure("mqtt+tls", ca.Client()), gt.MQTT5).Connect(hello("root", "a")).Subscribe("a", 1)
	page := gt.NewSTOMP(t, s.secure("wss", ca.Client())).Connect(login("root")...).Subscribe("1", "/topic/a")
	large := strings.Repeat("x", 300_000)
	gt.NewSTOMP(t, s.secure("stomp+tls", ca.Client())).Connect(login("root")...).Send("/topic/a", large)
	device.Take(large)
	page.Expect(large)
	equal(t, "the status with a login", s.overHTTPS(ca.Client(), "root"), http.StatusOK)
	equal(t, "the status without", s.overHTTPS(ca.Client(), ""), http.StatusUnauthorized)

	old := ca.Client()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	s.shunned("mqtt+tls", old)
	unsecured := gt.NewSTOMP(t, dial(t, s.AddrOf("stomp+tls")))
	unsecured.Post("CONNECT", "", login("root")...)
	unsecured.AwaitClose()
	s.AwaitLog("TLS handshake", "does not look like")
}

func TestClientCertificateIsALogin(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	const pump = "[[user]]\nname = 'pump'\npublish = ['/topic/%u']\nmonitor = true\n"
	s := startIn(t, certify(t, t.TempDir(), ca, ca.Issue("gateway")), listen(secured), tlsTable+"require_client_cert = true\n"+root+hashed+pump)
	own, unlisted := ca.Client(ca.Issue("pump")), ca.Client(ca.Issue("unlisted"))
	for _, scheme := range []string{"mqtt+tls", "wss"} {
		c := gt.NewMQTT(t, s.secure(scheme, own), gt.MQTT5).Connect(gt.Hello{ID: scheme})
		answered(t, publish(c, "pump"), 0)
		answered(t, publish(c, "root"), notAuthorized)
	}
	stomp := func(settings *tls.Config) *gt.STOMP { return gt.NewSTOMP(t, s.secure("stomp+tls", settings)) }
	stomp(own).Connect("login:pump").Send("/topic/pump", "x")
	contains(t, fails(stomp(own), "CONNECT", "", "login:root"), "password is wrong")
	contains(t, fails(stomp(unlisted), "CONNECT", ""), `no user is named "unlisted"`)
	contains(t, fails(stomp(unlisted), "CONNECT", "", "login:pump", "passcode:any"), "password is wrong")
	stomp(unlisted).Connect(login("root")...)
	equal(t, "the status for a monitor's certificate", s.overHTTPS(own, ""), http.StatusOK)
	equal(t, "the status for another", s.overHTTPS(unlisted, ""), http.StatusUnauthorized)

	for scheme := range strings.FieldsSeq(secured) {
		s.shunned(scheme, ca.Client())
		s.shunned(scheme, ca.Client(certtest.NewAuthority().Issue("pump")))
	}
}

func TestCertificateDoesNotReplaceAPassword(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	users := root + hashed + user("edge", everything, everything, "bridge = true")
	hub := startNamed(t, certify(t, t.TempDir(), ca, ca.Issue("hub")), "hub", secured, tlsTable+users)
	own := ca.Client(ca.Issue("root"))

	for _, scheme := range []string{"stomp+tls", "wss"} {
		stomp := func() *gt.STOMP { return gt.NewSTOMP(t, hub.secure(scheme, own)) }
		contains(t, fails(stomp(), "CONNECT", ""), `"root" has a password`)
		contains(t, fails(stomp(), "CONNECT", "", "login:root"), "password is wrong")
		contains(t, fails(stomp(), "CONNECT", "", "login:root", "passcode:wrong"), "password is wrong")
		stomp().Connect(login("root")...)
	}
	for _, scheme := range []string{"mqtt+tls", "wss"} {
		refuses := func(h gt.Hello, reason byte) {
			c := gt.NewMQTT(t, hub.secure(scheme, own), gt.MQTT5)
			c.Write(h.Encode(gt.MQTT5))
			c.AwaitConnack(reason)
		}
		refuses(gt.Hello{ID: "a"}, notAuthorized)
		refuses(gt.Hello{ID: "a", User: "root"}, badLogin)
		refuses(gt.Hello{ID: "a", User: "root", Password: "wrong"}, badLogin)
		gt.NewMQTT(t, hub.secure(scheme, own), gt.MQTT5).Connect(hello("root", scheme))
	}
	equal(t, "the status with the certificate alone", hub.overHTTPS(own, ""), http.StatusUnauthorized)
	equal(t, "the status with the password too", hub.overHTTPS(own, "root"), http.StatusOK)

	edge := startNamed(t, certify(t, t.TempDir(), ca, ca.Issue("edge")), "edge", "", tlsTable+bridgeTo(hub, "bridge+tls", "none", "")+
		bridgeTo(hub, "bridge+tls", "wrong", "user = 'edge'\npassword = 'wrong'")+bridgeTo(hub, "bridge+tls", "right", as("edge")))
	edge.AwaitLog(`"none"`, "has a password")
	edge.AwaitLog(`"wrong"`, "password is wrong")
	edge.awaitLink("right")
}

func TestReloadReplacesCertificatesAndKeepsConnections(t *testing.T) {
	t.Parallel()
	old, fresh := certtest.NewAuthority(), certtest.NewAuthority()
	const rootByCertificate = "[[user]]\nname = 'root'\npublish = ['/topic/>']\nsubscribe = ['/topic/>']\nadmin = true\n"
	dir, toml := certify(t, t.TempDir(), old, old.Issue("gateway")), tlsTable+"require_client_cert = true\n"+rootByCertificate
	s := startIn(t, dir, listen(secured), toml)
	resuming := old.Client(old.Issue("root"))
	resuming.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	before := gt.NewSTOMP(t, s.secure("stomp+tls", resuming)).Connect().Subscribe("1", "/topic/a")

	write(t, dir, "key.pem", fresh.Issue("gateway").Key)
	if s.Reload(s.head+toml) == nil {
		t.Error("a key that is not the certificate's was taken")
	}
	equal(t, "the status after a failed reload", s.overHTTPS(old.Client(old.Issue("root")), ""), http.StatusOK)

	certify(t, dir, fresh, old.Issue("gateway"))
	s.reload(toml)
	s.shunned("stomp+tls", resuming)

	certify(t, dir, fresh, fresh.Issue("gateway"))
	s.reload(toml)
	equal(t, "the status under the new authority", s.overHTTPS(fresh.Client(fresh.Issue("root")), ""), http.StatusOK)
	gt.NewSTOMP(t, s.secure("wss", fresh.Client(fresh.Issue("root")))).Connect().Send("/topic/a", "across")
	before.Expect("across")
}

func TestOpenWireAndABridgeShareASocketBehindAProxyAndTLS(t *testing.T) {
	t.Parallel()
	// Listeners with port 0 do not share a socket, so the test has to name a port.
	address := gt.UnassignedAddress(t)
	ca := certtest.NewAuthority()
	dir := certify(t, t.TempDir(), ca, ca.Issue("gateway"))
	shared := address + "?proxy_protocol=true"
	startIn(t, dir, "listen = ['http://127.0.0.1:0', 'bridge+tls://"+shared+"', 'openwire+tls://"+shared+"']\n", tlsTable+root)

	const wireFormat = "\x01ActiveMQ\x00\x00\x00\x0c"
	preamble := string(wire.AppendPreamble(nil))
	for opening, want := range map[string]string{"\x00\x00\x00\x0e" + wireFormat + "\x00": wireFormat, preamble: preamble} {
		socket := dial(t, address)
		check(t, socket.SetDeadline(time.Now().Add(gt.Timeout)))
		_, err := io.WriteString(socket, "PROXY TCP4 192.0.2.1 192.0.2.9 1111 61617\r\n")
		check(t, err)
		conn := tls.Client(socket, ca.Client())
		_, err = io.WriteString(conn, opening)
		check(t, err)
		answer := make([]byte, len(opening))
		_, err = io.ReadFull(conn, answer)
		check(t, err)
		contains(t, string(answer), want)
	}
}

func TestProxyProtocol(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	head := "listen = ['mqtt://127.0.0.1:0', 'http://127.0.0.1:0'"
	for _, scheme := range []string{"stomp", "mqtt+tls", "ws"} {
		head += ", '" + scheme + "://127.0.0.1:0?proxy_protocol=true'"
	}
	s := startIn(t, certify(t, t.TempDir(), ca, ca.Issue("gateway")), head+"]\n", tlsTable+root)
	behind := func(scheme, header string) net.Conn {
		conn := dial(t, s.AddrOf(scheme))
		_, err := io.WriteString(conn, header)
		check(t, err)
		return conn
	}
	const (
		version1 = "PROXY TCP4 192.0.2.1 192.0.2.9 1111 1883\r\n"
		version2 = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xc0\x00\x02\x02\xc0\x00\x02\x09\x08\xae\x07\x5b"
	)
	dial(t, s.AddrOf("stomp")) // a silent connection holds no other up
	service := gt.NewSTOMP(t, behind("stomp", version1)).Connect(login("root")...).Subscribe("1", "/topic/a")
	gt.NewMQTT(t, tls.Client(behind("mqtt+tls", version2), ca.Client()), gt.MQTT5).Connect(hello("root", "a")).Publish("a", "through", 1)
	service.Expect("through")
	_, clients, err := request(nil, http.MethodGet, "http://"+s.AddrOf("http")+"/api/v1/clients", "root")
	check(t, err)
	contains(t, clients, "192.0.2.1:1111", "192.0.2.2:2222")
	behind("ws", version1+"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	s.AwaitLog("refused a WebSocket", "192.0.2.1:1111")

	bare := s.dialSTOMP()
	bare.Post("CONNECT", "", login("root")...)
	bare.AwaitClose()
	s.AwaitLog("PROXY header failed")
	unasked := s.dialMQTT(gt.MQTT5)
	unasked.Write(version1 + hello("root", "b").Encode(gt.MQTT5))
	unasked.AwaitClose()
}
