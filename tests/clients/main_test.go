//go:build clients

// Package clients_test runs other people's client libraries against the real binary.
// `make test-all` installs the npm ones, and .ci/run lists the Debian packages.
package clients_test

import (
	"bufio"
	"context"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// python is Debian's, which sees the libraries that apt installs.
const python = "/usr/bin/python3"

func TestMain(m *testing.M) {
	defer gatewaytest.RemoveBinary()
	m.Run()
}

func port(g *gatewaytest.Process, scheme string) string {
	_, number, _ := net.SplitHostPort(g.Addr(scheme))
	return number
}

// A script is a client that runs until the test ends.
type script struct {
	t      *testing.T
	output *os.File
	lines  *bufio.Scanner
}

// start runs a script from testdata, and waits until it has subscribed.
func start(t *testing.T, file string, args ...string) *script {
	t.Helper()
	interpreter := "node"
	if strings.HasSuffix(file, ".py") {
		interpreter = python
	}
	// The look at the file also makes a change to it end a cached result.
	if _, err := os.Stat("testdata/" + file); err != nil {
		t.Fatal(err)
	}
	output, sink, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	var complaints strings.Builder
	cmd := gatewaytest.Child(t.Context(), interpreter, append([]string{"testdata/" + file}, args...)...)
	cmd.Stdout, cmd.Stderr = sink, &complaints
	t.Cleanup(func() {
		_ = cmd.Wait() // the end of the test has killed it
		output.Close()
		if t.Failed() {
			t.Logf("%s said:\n%s", cmd.Args, &complaints)
		}
	})
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	sink.Close()
	s := &script{t, output, bufio.NewScanner(output)}
	s.expect("ready")
	return s
}

func (s *script) expect(lines ...string) {
	s.t.Helper()
	for _, want := range lines {
		_ = s.output.SetReadDeadline(time.Now().Add(gatewaytest.Timeout))
		if !s.lines.Scan() || s.lines.Text() != want {
			s.t.Fatalf("the script printed %q with error %v, want %q", s.lines.Text(), s.lines.Err(), want)
		}
	}
}

// run runs one of Mosquitto's clients to its end, and returns its output.
func run(t *testing.T, g *gatewaytest.Process, tool string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), gatewaytest.Timeout)
	defer cancel()
	cmd := gatewaytest.Child(ctx, tool, append([]string{"-h", "127.0.0.1", "-p", port(g, "mqtt")}, args...)...)
	cmd.Env = append(cmd.Environ(), "XDG_CONFIG_HOME="+t.TempDir()) // away from the user's own options
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd.Args, err, output)
	}
	return strings.TrimSuffix(string(output), "\n")
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %.200q, want %.200q", what, got, want)
	}
}
