// Package listeners_test checks the rules of each listener, tokens and the users of bridges from outside, over real sockets.
package listeners_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) {
	gt.UseMemoryStoreUnlessLong()
	m.Run()
}

// These are reason codes of MQTT 5.
const (
	badLogin      = 0x86
	notAuthorized = 0x87
)

const (
	allGrants = "publish = ['/topic/>', '/queue/>']\nsubscribe = ['/topic/>', '/queue/>']\n"
	root      = "[[user]]\nname = 'root'\npassword = 'root-secret'\nadmin = true\n" + allGrants
)

var (
	rootLogin = []string{"login:root", "passcode:root-secret"}
	asRoot    = "Basic cm9vdDpyb290LXNlY3JldA=="
)

// listen returns the setting for listeners on free ports. Each is a scheme, with or without a query.
func listen(listeners ...string) string {
	var addresses []string
	for _, l := range listeners {
		scheme, _, _ := strings.Cut(l, "?")
		addresses = append(addresses, scheme+"://127.0.0.1:0"+strings.TrimPrefix(l, scheme))
	}
	return fmt.Sprintf("listen = %q\n", strings.Join(addresses, " "))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func write(t *testing.T, dir, file string, content []byte) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(dir, file), content, 0o600))
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, gt.Timeout)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// over returns an HTTP client that makes one request on conn, which may be TLS.
func over(conn net.Conn) *http.Client {
	dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	return &http.Client{Timeout: gt.Timeout, Transport: &http.Transport{DialContext: dial}}
}

// request makes a GET, or a POST if there is a body.
func request(t *testing.T, conn net.Conn, path, authorization, body string) (status int, answer string) {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	r, err := http.NewRequest(method, "http://"+conn.RemoteAddr().String()+path, strings.NewReader(body))
	check(t, err)
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Authorization", authorization)
	response, err := over(conn).Do(r)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(text)
}

func stompOverWebSocket(t *testing.T, conn net.Conn, header http.Header) *gt.STOMP {
	t.Helper()
	options := &websocket.DialOptions{HTTPClient: over(conn), HTTPHeader: header, Subprotocols: []string{"v12.stomp"}}
	ws, _, err := websocket.Dial(t.Context(), "ws://"+conn.RemoteAddr().String(), options) //nolint:bodyclose // The library closes it.
	check(t, err)
	return gt.NewSTOMP(t, websocket.NetConn(t.Context(), ws, websocket.MessageText))
}

func secure(t *testing.T, g *gt.Gateway, scheme string, settings *tls.Config) *tls.Conn {
	t.Helper()
	return tls.Client(dial(t, g.AddrOf(scheme)), settings)
}

func mqtt(t *testing.T, g *gt.Gateway, hello gt.Hello) *gt.MQTT {
	t.Helper()
	return gt.NewMQTT(t, dial(t, g.AddrOf("mqtt")), gt.MQTT5).Connect(hello)
}

func stomp(t *testing.T, g *gt.Gateway, headers ...string) *gt.STOMP {
	t.Helper()
	return gt.NewSTOMP(t, dial(t, g.AddrOf("stomp"))).Connect(headers...)
}

func refuses(t *testing.T, conn net.Conn, hello gt.Hello) {
	t.Helper()
	c := gt.NewMQTT(t, conn, gt.MQTT5)
	c.Write(hello.Encode(gt.MQTT5))
	c.AwaitConnack(badLogin)
}

// publish returns the reason code that a publish gets.
func publish(c *gt.MQTT, topic string) byte {
	return c.Request(gt.Packet{Type: gt.Publish, Topic: topic, QoS: 1, Payload: "x"}).Reason
}

// awaitAnswer waits until the API's answer holds a text.
func awaitAnswer(t *testing.T, g *gt.Gateway, path, text string) {
	t.Helper()
	gt.Until(t, text+" in "+path, func() bool {
		conn := dial(t, g.AddrOf("http"))
		defer conn.Close()
		_, answer := request(t, conn, path, asRoot, "")
		return strings.Contains(strings.Join(strings.Fields(answer), ""), text)
	})
}
