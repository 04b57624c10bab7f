// Package security_test checks logins, grants, TLS, reloading and limits from outside, over real sockets.
package security_test

import (
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// TestMain fixes rapid's seed, unless RAPID_SEED or -rapid.seed gives one.
func TestMain(m *testing.M) {
	if os.Getenv("RAPID_SEED") == "" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			panic(err)
		}
	}
	defer gt.RemoveBinary()
	gt.UseMemoryStoreUnlessLong()
	_ = flag.Set("test.parallel", "6") // The tests mostly wait for timers.
	m.Run()
}

// The reason codes of MQTT 5.
const (
	badLogin        = 0x86
	notAuthorized   = 0x87
	filterInvalid   = 0x8F
	nameInvalid     = 0x90
	receiveExceeded = 0x93
	aliasInvalid    = 0x94
	tooLarge        = 0x95
	quotaExceeded   = 0x97
)

const (
	plain      = "stomp mqtt ws http"
	everything = "/topic/> /queue/>"
)

// root may do anything.
var root = user("root", everything, everything, "admin = true")

func password(name string) string { return name + "-secret" }

// user returns a [[user]] whose grants are parted by spaces.
func user(name, publish, subscribe string, more ...string) string {
	list := func(grants string) []byte {
		text, _ := json.Marshal(append([]string{}, strings.Fields(grants)...)) // which is TOML too
		return text
	}
	return fmt.Sprintf("[[user]]\nname = %q\npassword = %q\npublish = %s\nsubscribe = %s\n%s\n",
		name, password(name), list(publish), list(subscribe), strings.Join(more, "\n"))
}

func listen(schemes string) string {
	return `listen = "` + strings.Join(strings.Fields(schemes), "://127.0.0.1:0 ") + "://127.0.0.1:0\"\n"
}

// A site is a gateway, as one test or subtest sees it.
type site struct {
	*gt.Gateway
	t    *testing.T
	head string // of its configuration
}

func start(t *testing.T, toml string) site { return startIn(t, t.TempDir(), listen(plain), toml) }

func startIn(t *testing.T, dir, head, toml string) site {
	t.Helper()
	return site{gt.StartIn(t, dir, head+toml), t, head}
}

func (s site) run(name string, test func(*testing.T, site)) {
	s.t.Run(name, func(t *testing.T) { test(t, site{s.Gateway, t, s.head}) })
}

func (s site) reload(toml string) {
	s.t.Helper()
	check(s.t, s.Reload(s.head+toml))
}

func dial(t testing.TB, address string) net.Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, gt.Timeout)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func (s site) dialSTOMP() *gt.STOMP { return gt.NewSTOMP(s.t, dial(s.t, s.AddrOf("stomp"))) }

func (s site) dialMQTT(version gt.MQTTVersion) *gt.MQTT {
	return gt.NewMQTT(s.t, dial(s.t, s.AddrOf("mqtt")), version)
}

func login(name string, headers ...string) []string {
	return append([]string{"login:" + name, "passcode:" + password(name)}, headers...)
}

func hello(name, id string) gt.Hello { return gt.Hello{ID: id, User: name, Password: password(name)} }

func session(name, id string) gt.Hello {
	h := hello(name, id)
	h.Resume, h.Properties = true, gt.Properties{gt.SessionExpiry.Number(3600)}
	return h
}

func (s site) stomp(name string, headers ...string) *gt.STOMP {
	s.t.Helper()
	return s.dialSTOMP().Connect(login(name, headers...)...)
}

func (s site) mqtt(h gt.Hello) *gt.MQTT {
	s.t.Helper()
	return s.dialMQTT(gt.MQTT5).Connect(h)
}

// refuses returns the reason string of a CONNECT's refusal.
func (s site) refuses(version gt.MQTTVersion, h gt.Hello, reason byte) string {
	s.t.Helper()
	c := s.dialMQTT(version)
	c.Write(h.Encode(version))
	c.AwaitConnack(reason)
	c.AwaitClose()
	return c.Connack.Properties.Text(gt.ReasonString)
}

// fails returns the text of the ERROR that a frame gets.
func fails(c *gt.STOMP, command, body string, headers ...string) string {
	c.Post(command, body, append(headers, "receipt:wrongly-accepted")...)
	return c.AwaitError().Body
}

func subscribe(c *gt.MQTT, filter string) gt.Packet {
	return c.Request(gt.Packet{Type: gt.Subscribe, Filters: []gt.Filter{{Filter: filter, Options: 1}}})
}

func publish(c *gt.MQTT, topic string) gt.Packet {
	return c.Request(gt.Packet{Type: gt.Publish, Topic: topic, QoS: 1, Payload: "x"})
}

// answered requires an answer to have a reason code, and returns its reason string.
func answered(t *testing.T, p gt.Packet, reason byte) string {
	t.Helper()
	if append(p.Reasons, p.Reason)[0] != reason {
		t.Errorf("got %s, want the reason %#x", p, reason)
	}
	return p.Properties.Text(gt.ReasonString)
}

func request(settings *tls.Config, method, url, name string) (status int, body string, err error) {
	r, err := http.NewRequest(method, url, strings.NewReader("{}"))
	if err != nil {
		return 0, "", err
	}
	r.Header.Set("Content-Type", "application/json")
	if name != "" {
		r.SetBasicAuth(name, password(name))
	}
	client := http.Client{Timeout: gt.Timeout, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: settings}}
	response, err := client.Do(r)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

func get(t testing.TB, address, path string, answer any) {
	t.Helper()
	status, body, err := request(nil, http.MethodGet, "http://"+address+path, "root")
	if err != nil || status != http.StatusOK || json.Unmarshal([]byte(body), answer) != nil {
		t.Fatalf("GET %s answered %d with %q: %v", path, status, body, err)
	}
}

type status struct {
	Retained, Queues int
	Refused, Dropped map[string]int
}

func statusAt(t testing.TB, address string) (s status) {
	t.Helper()
	get(t, address, "/api/v1/status", &s)
	return s
}

func (s site) status() status { return statusAt(s.t, s.AddrOf("http")) }

func (s site) destination(name string) gt.Destination {
	s.t.Helper()
	var page struct{ Items []gt.Destination }
	get(s.t, s.AddrOf("http"), "/api/v1/destinations?name="+name, &page)
	return append(page.Items, gt.Destination{})[0]
}

// counted waits until a counter of refusals has reached a number, and requires it to be no higher.
func (s site) counted(key string, want int) {
	s.t.Helper()
	gt.Until(s.t, fmt.Sprintf("%d refusals for %s", want, key), func() bool { return s.status().Refused[key] >= want })
	equal(s.t, "the counter "+key, s.status().Refused[key], want)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, dir, file string, content []byte) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(dir, file), content, 0o600))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.1000q lacks %q", text, part)
		}
	}
}
