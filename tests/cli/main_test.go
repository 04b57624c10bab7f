// Package cli_test runs the real binary's commands against running gateways.
package cli_test

import (
	"encoding/json"
	"flag"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const (
	individual = "ack:client-individual"
	// A marker is sent behind what must not arrive.
	marker = "marker"
	// hostile would retitle and clear a terminal, and spelled is how it must show.
	hostile = "\x1b]0;x\a\u009b2J\u202e"
	spelled = `\x1b]0;x\a\u009b2J\u202e`
)

func TestMain(m *testing.M) {
	defer gatewaytest.RemoveBinary()
	_ = flag.Set("test.parallel", "6") // The tests mostly wait for processes and timers.
	m.Run()
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// A run is one process of the binary.
type run struct {
	*exec.Cmd
	t        *testing.T
	out, err output
}

func trestle(t *testing.T, args ...string) *run {
	t.Helper()
	r := &run{Cmd: gatewaytest.Command(t, args...), t: t}
	r.Stdout, r.Stderr = &r.out, &r.err
	return r
}

func (r *run) env(variables ...string) *run {
	r.Env = append(r.Env, variables...)
	return r
}

func (r *run) input(text string) *run {
	r.Stdin = strings.NewReader(text)
	return r
}

func (r *run) start() *run {
	r.t.Helper()
	if r.Process == nil {
		check(r.t, r.Start())
	}
	return r
}

func (r *run) interrupt() {
	r.t.Helper()
	check(r.t, r.Process.Signal(os.Interrupt))
}

func (r *run) exits(code int) {
	r.t.Helper()
	r.start()
	defer time.AfterFunc(gatewaytest.Timeout, func() { _ = r.Process.Kill() }).Stop()
	_ = r.Wait()
	if r.ProcessState.ExitCode() != code {
		r.t.Fatalf("%q ended with %v, want exit status %d; it printed %.500q and %.500q", r.Args[1:], r.ProcessState, code, r.out.String(), r.err.String())
	}
}

// ok requires success, and returns standard output, which must hold the parts.
func (r *run) ok(parts ...string) string {
	r.t.Helper()
	r.exits(0)
	contains(r.t, r.out.String(), parts...)
	return r.out.String()
}

// fails requires exit status 1, and returns standard error, which must hold the parts.
func (r *run) fails(parts ...string) string {
	r.t.Helper()
	r.exits(1)
	contains(r.t, r.err.String(), parts...)
	return r.err.String()
}

func (r *run) decode(into any) {
	r.t.Helper()
	check(r.t, json.Unmarshal([]byte(r.ok()), into))
}

// A gateway's commands are aimed at it through TRESTLE_API.
type gateway struct {
	*gatewaytest.Gateway
	t *testing.T
}

func start(t *testing.T, toml string) gateway {
	t.Helper()
	return gateway{gatewaytest.Start(t, toml), t}
}

func (g gateway) url(scheme string) string { return scheme + "://" + g.Addr(scheme) }

func (g gateway) trestle(args ...string) *run {
	g.t.Helper()
	return trestle(g.t, args...).env("TRESTLE_API=" + g.url("http"))
}

func (g gateway) awaitConsumer(destination string) {
	g.t.Helper()
	gatewaytest.Until(g.t, "a consumer of "+destination, func() bool { return g.Destination(destination).Consumers > 0 })
}

// holds takes all of a queue's messages, and requires these bodies.
func (g gateway) holds(queue string, bodies ...string) {
	g.t.Helper()
	c := g.STOMP()
	c.Send(queue, marker)
	c.Subscribe("0", queue).ExpectAll(append(bodies, marker)...)
	c.Disconnect()
}

// vacantAddress is the near end of a connection: nothing listens there, and no other test can begin to.
func vacantAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}).Dial("tcp", listener.Addr().String())
	check(t, err)
	t.Cleanup(func() { _, _ = conn.Close(), listener.Close() })
	return conn.LocalAddr().String()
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

// contains takes any run of spaces in text for one, so that it can match a table's row.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	joined := strings.Join(strings.Fields(text), " ")
	for _, part := range parts {
		if !strings.Contains(joined, part) {
			t.Errorf("%.1500q lacks %q", text, part)
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%.1500q has %q", text, part)
		}
	}
}

func inert(t *testing.T, text string) {
	t.Helper()
	lacks(t, text, "\x1b", "\a", "\u009b", "\u202e")
}
