// Package events_test checks a running gateway's events, and its topic for managing scheduled messages, from the outside.
//
// Events are published in the order in which they happened. So a test shows that one does not come by waiting for a later one.
package events_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	advisories    = "/topic/ActiveMQ.Advisory."
	notAuthorized = 0x87
)

func TestMain(m *testing.M) {
	gt.UseMemoryStoreUnlessLong()
	_ = flag.Set("test.parallel", "8") // The tests mostly wait for sockets.
	os.Exit(m.Run())
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Fatalf("got %q, want it to have %q", text, want)
	}
}

// user returns the TOML of a user whose password is its name, and whose grants hold for publishing and subscribing.
func user(name string, grants ...string) string {
	list, _ := json.Marshal(grants)
	return fmt.Sprintf("\n[[user]]\nname = %[1]q\npassword = %[1]q\npublish = %[2]s\nsubscribe = %[2]s\n", name, list)
}

func loginOf(user string) []string { return []string{"login:" + user, "passcode:" + user} }

// tenants is a gateway that has a STOMP listener with no mount, and one each for the mounts a/ and b/.
type tenants struct {
	*gt.Gateway
	t *testing.T
}

func startTenants(t *testing.T, toml string) *tenants {
	listen := `listen = ["stomp://127.0.0.1:0", "stomp://127.0.0.1:0?mount=a/", "stomp://127.0.0.1:0?mount=b/"]` + "\n"
	return &tenants{Gateway: gt.StartIn(t, t.TempDir(), listen+toml), t: t}
}

func (g *tenants) stomp(mount string, headers ...string) *gt.STOMP {
	g.t.Helper()
	conn, err := net.Dial("tcp", g.AddrOfMount("stomp", mount))
	if err != nil {
		g.t.Fatal(err)
	}
	return gt.NewSTOMP(g.t, conn).Connect(headers...)
}

func decode(t *testing.T, text string) (fields map[string]any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return fields
}

// field returns the value at a dotted path in a JSON body, as text.
func field(t *testing.T, body, path string) string {
	t.Helper()
	var value any = decode(t, body)
	for key := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	if value == nil {
		t.Fatalf("%s has no %s", body, path)
	}
	return fmt.Sprint(value)
}

// next requires the next message to have a value at a path of its body.
func next(t *testing.T, c *gt.STOMP, path, want string) gt.STOMPFrame {
	t.Helper()
	m := c.Message()
	equal(t, path+" of "+m.Body, field(t, m.Body, path), want)
	return m
}

// refused requires a frame to be answered with an ERROR that has a text in it.
func refused(t *testing.T, c *gt.STOMP, text, command string, headers ...string) {
	t.Helper()
	c.Post(command, "", headers...)
	contains(t, c.AwaitError().Body, text)
}

// post calls a route of the API, and returns its status and its answer.
func post(t *testing.T, g *gt.Gateway, route, request string) (status int, answer string) {
	t.Helper()
	client := http.Client{Timeout: gt.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post("http://"+g.Addr("http")+"/api/v1/"+route, "application/json", strings.NewReader(request))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(body)
}
