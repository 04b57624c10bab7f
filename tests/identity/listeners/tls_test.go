package listeners_test

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const tlsFiles = "[tls]\ncert = 'cert.pem'\nkey = 'key.pem'\nca = 'ca.pem'\n"

// folderWith returns a new folder with the files that tlsFiles names.
func folderWith(t *testing.T, ca *certtest.Authority, own certtest.Pair) string {
	t.Helper()
	dir := t.TempDir()
	write(t, dir, "ca.pem", ca.PEM)
	write(t, dir, "cert.pem", own.Cert)
	write(t, dir, "key.pem", own.Key)
	return dir
}

// A recordedConn keeps all that it has read.
type recordedConn struct {
	net.Conn
	mu    sync.Mutex
	input []byte
}

func (c *recordedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.input = append(c.input, p[:n]...)
	return n, err
}

func (c *recordedConn) largestRecord() (largest int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for at := 0; at+5 <= len(c.input); {
		size := 5 + int(binary.BigEndian.Uint16(c.input[at+3:]))
		largest = max(largest, size)
		at += size
	}
	return largest
}

func TestNoRecordExceedsMaxRecordSize(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	own := ca.Issue("gateway")
	own.Cert = slices.Concat(own.Cert, bytes.Repeat(ca.PEM, 50)) // This chain is longer than the largest record.
	const options = "?max_record_size=512&certificate_role=all"
	g := gt.StartIn(t, folderWith(t, ca, own), listen("mqtt+tls"+options, "stomp+tls"+options, "openwire+tls"+options, "wss"+options, "https"+options)+
		tlsFiles+"[[role]]\nname = 'all'\nadmin = true\n"+allGrants)
	body := strings.Repeat("x", 20_000)
	echo := func(c *gt.STOMP) {
		c.Connect().Subscribe("1", "/topic/large").Send("/topic/large", body)
		c.Expect(body)
	}
	uses := map[string]func(*testing.T, net.Conn){
		"mqtt+tls": func(t *testing.T, conn net.Conn) {
			c := gt.NewMQTT(t, conn, gt.MQTT5).Connect(gt.Hello{ID: "device"}).Subscribe("large", 0)
			c.Publish("large", body, 0)
			c.Expect(body)
		},
		"stomp+tls":    func(t *testing.T, conn net.Conn) { echo(gt.NewSTOMP(t, conn)) },
		"wss":          func(t *testing.T, conn net.Conn) { echo(stompOverWebSocket(t, conn, nil)) },
		"openwire+tls": func(t *testing.T, conn net.Conn) { check(t, conn.(*tls.Conn).Handshake()) },
		"https": func(t *testing.T, conn net.Conn) {
			status, _ := request(t, conn, "/metrics", "", "")
			equal(t, "the status", status, http.StatusOK)
		},
	}
	for scheme, use := range uses {
		for _, suite := range []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA} {
			t.Run(scheme+" "+tls.CipherSuiteName(suite), func(t *testing.T) {
				settings := ca.Client(ca.Issue("device"))
				settings.CipherSuites, settings.ClientSessionCache = []uint16{suite}, tls.NewLRUClientSessionCache(1)
				for _, resumes := range []bool{false, true} {
					raw := &recordedConn{Conn: dial(t, g.AddrOf(scheme))}
					conn := tls.Client(raw, settings)
					use(t, conn)
					equal(t, "whether the session was resumed", conn.ConnectionState().DidResume, resumes)
					if size := raw.largestRecord(); size > 512 {
						t.Errorf("a record has %d bytes", size)
					}
					raw.Close()
				}
			})
		}
	}
	onlyTLS13 := ca.Client(ca.Issue("device"))
	onlyTLS13.MinVersion = tls.VersionTLS13
	uses["mqtt+tls"](t, secure(t, g, "mqtt+tls", onlyTLS13))
}

// isRefused reports whether the gateway answers a handshake with an alert.
func isRefused(conn *tls.Conn) bool {
	_ = conn.SetDeadline(time.Now().Add(gt.Timeout))
	_, _ = io.WriteString(conn, gt.Hello{ID: "refused"}.Encode(gt.MQTT5)) // The read reports the error too.
	_, err := conn.Read(make([]byte, 1))
	return err != nil && strings.Contains(err.Error(), "remote error")
}

func TestCertificatesAreRequiredOnOneListenerOnly(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	g := gt.StartIn(t, folderWith(t, ca, ca.Issue("gateway")), listen("mqtt+tls?client_cert=required&certificate_role=sensor", "wss", "https")+
		tlsFiles+root+"[[role]]\nname = 'sensor'\npublish = ['/topic/plant.%u.>']\n")
	equal(t, "whether a client without a certificate is refused", isRefused(secure(t, g, "mqtt+tls", ca.Client())), true)
	device := gt.NewMQTT(t, secure(t, g, "mqtt+tls", ca.Client(ca.Issue("d1"))), gt.MQTT5).Connect(gt.Hello{ID: "d1"})
	reader := stompOverWebSocket(t, secure(t, g, "wss", ca.Client()), nil).Connect(rootLogin...).Subscribe("1", "/topic/plant.>")
	equal(t, "the answer for another's topic", publish(device, "plant/d2/t"), notAuthorized)
	device.Publish("plant/d1/t", "own", 1)
	reader.Expect("own")
	for path, authorization := range map[string]string{"/healthz": "", "/metrics": asRoot} {
		status, _ := request(t, secure(t, g, "https", ca.Client()), path, authorization, "")
		equal(t, "the status of "+path, status, http.StatusOK)
	}
	namesake := gt.NewMQTT(t, secure(t, g, "mqtt+tls", ca.Client(ca.Issue("root"))), gt.MQTT5).Connect(gt.Hello{ID: "root"})
	equal(t, "the answer for a certificate with the name of a user who has a password", publish(namesake, "plant/d1/t"), notAuthorized)
}

func TestRevocationClosesConnectionsAndRefusesSessions(t *testing.T) {
	t.Parallel()
	for name, users := range map[string]string{"without users": "", "with a role": root + "[[role]]\nname = 'all'\nbridge = true\n" + allGrants} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ca, options := certtest.NewAuthority(), "?client_cert=required"
			if users != "" {
				options += "&certificate_role=all"
			}
			lost, dir := ca.Issue("lost"), folderWith(t, ca, ca.Issue("hub"))
			write(t, dir, "crl.pem", ca.Revoke())
			toml := "name = 'hub'\n" + listen("mqtt+tls"+options, "stomp+tls"+options, "wss"+options, "bridge+tls"+options, "http") + tlsFiles + "crl = 'crl.pem'\n" + users
			g := gt.StartIn(t, dir, toml)
			edge := gt.StartIn(t, folderWith(t, ca, lost), "name = 'lost'\n"+listen("http")+tlsFiles+
				fmt.Sprintf("[[bridge]]\nname = 'b'\npeers = ['bridge+tls://%s']\n", g.AddrOf("bridge+tls")))
			awaitAnswer(t, edge, "/api/v1/bridges", `"state":"up"`)
			resuming := ca.Client(lost)
			resuming.ClientSessionCache = tls.NewLRUClientSessionCache(1)
			gt.NewMQTT(t, secure(t, g, "mqtt+tls", resuming), gt.MQTT5).Connect(gt.Hello{ID: "first"}).Disconnect()
			resumed := secure(t, g, "mqtt+tls", resuming)
			device := gt.NewMQTT(t, resumed, gt.MQTT5).Connect(gt.Hello{ID: "lost"})
			equal(t, "whether the session was resumed", resumed.ConnectionState().DidResume, true)
			program := gt.NewSTOMP(t, secure(t, g, "stomp+tls", ca.Client(lost))).Connect()
			page := stompOverWebSocket(t, secure(t, g, "wss", ca.Client(lost)), nil).Connect()
			kept := gt.NewMQTT(t, secure(t, g, "mqtt+tls", ca.Client(ca.Issue("kept"))), gt.MQTT5).Connect(gt.Hello{ID: "kept"})

			write(t, dir, "crl.pem", ca.Revoke(lost))
			check(t, g.Reload(toml))
			device.AwaitDisconnect(notAuthorized)
			program.AwaitError()
			page.AwaitError()
			edge.AwaitLog("a link is down", "revoke")
			kept.Ping()
			equal(t, "whether a resumed session is refused", isRefused(secure(t, g, "mqtt+tls", resuming)), true)
			equal(t, "whether a new session is refused", isRefused(secure(t, g, "mqtt+tls", ca.Client(lost))), true)
		})
	}
}

func TestLegacyCiphersAdmitRSAKeyExchangeOnTheirListener(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	g := gt.StartIn(t, folderWith(t, ca, ca.IssueRSA("gateway")), listen("mqtt+tls?legacy_ciphers=true", "stomp+tls")+tlsFiles)
	old := ca.Client()
	old.MaxVersion, old.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA256}
	gt.NewMQTT(t, secure(t, g, "mqtt+tls", old), gt.MQTT311).Connect(gt.Hello{ID: "old"})
	equal(t, "whether the other listener refuses", isRefused(secure(t, g, "stomp+tls", old)), true)
}

func TestRevocationClosesADialledLink(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	lost, dir := ca.Issue("hub"), folderWith(t, ca, ca.Issue("edge"))
	hub := gt.StartIn(t, folderWith(t, ca, lost), "name = 'hub'\n"+listen("bridge+tls")+tlsFiles)
	write(t, dir, "crl.pem", ca.Revoke())
	toml := "name = 'edge'\n" + listen("http") + tlsFiles + "crl = 'crl.pem'\n" +
		fmt.Sprintf("[[bridge]]\nname = 'b'\npeers = ['bridge+tls://%s']\n", hub.AddrOf("bridge+tls"))
	edge := gt.StartIn(t, dir, toml)
	awaitAnswer(t, edge, "/api/v1/bridges", `"state":"up"`)
	write(t, dir, "crl.pem", ca.Revoke(lost))
	check(t, edge.Reload(toml))
	edge.AwaitLog("a link is down", "tls.crl revokes")
	edge.AwaitLog("the TLS handshake failed", "tls.crl revokes")
}

func TestCertificateCannotTakeTheSessionOfANamesakeWithAPassword(t *testing.T) {
	t.Parallel()
	ca := certtest.NewAuthority()
	g := gt.StartIn(t, folderWith(t, ca, ca.Issue("gateway")), listen("mqtt+tls?certificate_role=all&client_cert=required", "stomp+tls?certificate_role=all&client_cert=required", "mqtt", "stomp")+
		tlsFiles+root+"[[role]]\nname = 'all'\n"+allGrants)
	namesake, hello := ca.Client(ca.Issue("root")), gt.Hello{ID: "laptop", Resume: true, User: "root", Password: "root-secret", Properties: gt.Properties{gt.SessionExpiry.Number(3600)}}
	cannotTakeIt := func() {
		t.Helper()
		for _, resumes := range []bool{true, false} {
			c := gt.NewMQTT(t, secure(t, g, "mqtt+tls", namesake), gt.MQTT5)
			c.Write(gt.Hello{ID: "laptop", Resume: resumes}.Encode(gt.MQTT5))
			c.AwaitConnack(notAuthorized)
		}
	}
	owner := mqtt(t, g, hello).Subscribe("private", 1)
	cannotTakeIt()
	owner.Disconnect()
	stomp(t, g, append(rootLogin, "client-id:app")...).Subscribe("1", "/topic/private", "activemq.subscriptionName:d").Disconnect()
	stomp(t, g, rootLogin...).Send("/topic/private", "kept")
	g.Stop()
	g.Start()
	cannotTakeIt()
	durable := gt.NewSTOMP(t, secure(t, g, "stomp+tls", namesake))
	durable.Post("CONNECT", "", "accept-version:1.2", "client-id:app")
	equal(t, "whether the durable subscription is refused", strings.Contains(durable.AwaitError().Body, "another user"), true)
	mqtt(t, g, hello).Take("kept")
}
