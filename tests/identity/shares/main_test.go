// Package shares_test checks deny rules and each user's share of the gateway from outside, over real sockets.
package shares_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestMain(m *testing.M) {
	gt.UseMemoryStoreUnlessLong()
	_ = flag.Set("test.parallel", "12") // The tests mostly wait for the gateway's timers.
	m.Run()
}

// These are reason codes of MQTT 5.
const (
	notAuthorized = 0x87
	takenOver     = 0x8E
	quotaExceeded = 0x97
)

// head begins every configuration.
const head = `listen = "stomp://127.0.0.1:0 mqtt://127.0.0.1:0 http://127.0.0.1:0"
`

// everything is the grants of a user who may use every name.
const everything = `
publish = ["/topic/>", "/queue/>"]
subscribe = ["/topic/>", "/queue/>"]
`

const tokens = `
[jwt]
key_file = "public.pem"
issuer = "issuer"
audience = "trestle"
`

var (
	root       = "[[user]]\nname = \"root\"\npassword = \"root-secret\"\nadmin = true" + everything
	signingKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
)

// member returns a role that may use every name but for its further lines, and a user of the same name who has it.
func member(name string, lines ...string) string {
	return role(name, lines...) + fmt.Sprintf("[[user]]\nname = %q\npassword = %q\nroles = [%q]\n", name, password(name), name)
}

func role(name string, lines ...string) string {
	return fmt.Sprintf("[[role]]\nname = %q%s%s\n", name, everything, strings.Join(lines, "\n"))
}

func password(user string) string { return user + "-secret" }

// A site is a gateway that has the user root and accepts tokens.
type site struct {
	*gt.Gateway
	t    *testing.T
	head string
}

func start(t *testing.T, toml string) site { return startWith(t, head, toml) }

func startWith(t *testing.T, head, toml string) site {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	public, err := x509.MarshalPKIXPublicKey(signingKey.Public())
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "public.pem"), pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), 0o600))
	head += tokens + root
	return site{gt.StartIn(t, dir, head+toml), t, head}
}

func (s site) reload(toml string) {
	s.t.Helper()
	check(s.t, s.Reload(s.head+toml))
}

func (s site) restart() {
	s.Stop()
	s.Start()
}

func (s site) token(user, role string) string {
	claims := jwt.MapClaims{"iss": "issuer", "aud": "trestle", "sub": user, "roles": []string{role}, "exp": time.Now().Add(time.Hour).Unix()}
	token, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(signingKey)
	check(s.t, err)
	return token
}

func (s site) stomp(user string, headers ...string) *gt.STOMP {
	s.t.Helper()
	return s.STOMP(append(headers, "login:"+user, "passcode:"+password(user))...)
}

func hello(user, id string) gt.Hello { return gt.Hello{ID: id, User: user, Password: password(user)} }

func session(user, id string) gt.Hello {
	h := hello(user, id)
	h.Resume, h.Properties = true, gt.Properties{gt.SessionExpiry.Number(3600)}
	return h
}

func (s site) mqtt(h gt.Hello) *gt.MQTT {
	s.t.Helper()
	return s.DialMQTT(gt.MQTT5).Connect(h)
}

// refuses returns the reason string of a CONNECT's refusal.
func (s site) refuses(h gt.Hello, reason byte) string {
	s.t.Helper()
	c := s.DialMQTT(gt.MQTT5)
	c.Write(h.Encode(gt.MQTT5))
	c.AwaitConnack(reason)
	c.AwaitClose()
	return c.Connack.Properties.Text(gt.ReasonString)
}

// api calls the HTTP API as root, and requires success. With a body it posts. answer may be nil.
func (s site) api(path, body string, answer any) {
	s.t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.Addr("http")+"/api/v1/"+path, bytes.NewBufferString(body))
	check(s.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("root", password("root"))
	client := http.Client{Timeout: gt.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		s.t.Fatalf("%s answered %d with %q: %v", path, response.StatusCode, text, err)
	}
	if answer != nil {
		check(s.t, json.Unmarshal(text, answer))
	}
}

// addUser stores a user, and returns a CONNECT for its persistent session.
func (s site) addUser(user, role string) gt.Hello {
	s.t.Helper()
	var added struct{ Items []struct{ Password string } }
	s.api("users", fmt.Sprintf(`{"items": [{"name": %q, "roles": [%q]}]}`, user, role), &added)
	h := session(user, user)
	h.Password = added.Items[0].Password
	return h
}

func (s site) status() (status gt.Status) {
	s.t.Helper()
	s.api("status", "", &status)
	return status
}

func (s site) awaitBacklog(messages int) {
	s.t.Helper()
	gt.Until(s.t, fmt.Sprintf("a backlog of %d messages", messages), func() bool { return s.status().Backlog == messages })
}

// fails returns the text of the ERROR that a frame gets.
func fails(c *gt.STOMP, command, body string, headers ...string) string {
	c.Post(command, body, append(headers, "receipt:wrongly-accepted")...)
	return c.AwaitError().Body
}

func subscribe(c *gt.MQTT, filter string) gt.Packet {
	return c.Request(gt.Packet{Type: gt.Subscribe, Filters: []gt.Filter{{Filter: filter, Options: 1}}})
}

func publish(c *gt.MQTT, topic, payload string) gt.Packet {
	return c.Request(gt.Packet{Type: gt.Publish, Topic: topic, QoS: 1, Payload: payload})
}

func retain(c *gt.MQTT, topic, payload string) gt.Packet {
	return c.Request(gt.Packet{Type: gt.Publish, Topic: topic, QoS: 1, Payload: payload, Retain: true})
}

// answered requires an answer to have a reason code, and returns its reason string.
func answered(t *testing.T, p gt.Packet, reason byte) string {
	t.Helper()
	if append(p.Reasons, p.Reason)[0] != reason {
		t.Errorf("got %s, want the reason %#x", p, reason)
	}
	return p.Properties.Text(gt.ReasonString)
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

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%.1000q lacks %q", text, part)
		}
	}
}
