// Package forward_test checks composite destinations from outside, over real sockets.
package forward_test

import (
	"flag"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	// A marker is sent behind what must not arrive.
	marker = "marker"
	listen = "listen = 'stomp://127.0.0.1:0 mqtt://127.0.0.1:0 openwire://127.0.0.1:0 http://127.0.0.1:0'\n"

	quotaExceeded = 0x97
)

func TestMain(m *testing.M) {
	defer gt.RemoveBinary()
	gt.UseMemoryStoreUnlessLong()
	_ = flag.Set("test.parallel", "8") // The tests mostly wait for sockets.
	m.Run()
}

func start(t *testing.T, toml string) *gt.Gateway {
	t.Helper()
	t.Parallel()
	return gt.StartIn(t, t.TempDir(), listen+toml)
}

// forward returns the TOML of a forward, with further lines. Spaces separate the targets.
func forward(from, to string, lines ...string) string {
	return fmt.Sprintf("[[forward]]\nfrom = %q\nto = %q\n%s\n", from, to, strings.Join(lines, "\n"))
}

// bounded returns a policy under which a queue has room for one large message, and not for two.
func bounded(queue, overflow string) string {
	return fmt.Sprintf("[[policy]]\nmatch = %q\nmax_bytes = '64KiB'\noverflow = %q\n", queue, overflow)
}

var large = strings.Repeat("x", 40<<10)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %#v, want %#v", what, got, want)
	}
}

func wantDepths(t *testing.T, g *gt.Gateway, want map[string]int) {
	t.Helper()
	for queue, depth := range want {
		equal(t, "the depth of "+queue, g.Destination("/queue/"+queue).Depth, depth)
	}
}

func wantError(t *testing.T, c *gt.STOMP, text string) {
	t.Helper()
	if got := c.AwaitError().Body; !strings.Contains(got, text) {
		t.Errorf("the error is %q, want it to have %q", got, text)
	}
}

func dial(t *testing.T, address string) net.Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, gt.Timeout)
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

// post sends a message through the API, and returns the status.
func post(t *testing.T, g *gt.Gateway, destination, body string) int {
	t.Helper()
	client := http.Client{Timeout: gt.Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	request := fmt.Sprintf(`{"destination": %q, "body": %q}`, destination, body)
	response, err := client.Post("http://"+g.Addr("http")+"/api/v1/messages", "application/json", strings.NewReader(request))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}
