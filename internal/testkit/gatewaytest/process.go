package gatewaytest

import (
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// FreePorts is a value of `listen` with every kind of listener on a free port.
const FreePorts = "stomp://127.0.0.1:0,mqtt://127.0.0.1:0,ws://127.0.0.1:0,http://127.0.0.1:0"

// A Process is the real binary, serving. It is killed when the test ends.
type Process struct {
	// Dir is its working directory.
	Dir string

	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
	log    *lockedText
	// earlier is the log of the runs before this one.
	earlier string
}

// Serve runs the binary with the given TOML, a folder of its own, and every kind of listener on a free port.
func Serve(t testing.TB, toml string) *Process {
	t.Helper()
	cmd := Command(t, "serve", "--config", "trestle.toml", "--listen", FreePorts)
	if err := os.WriteFile(filepath.Join(cmd.Dir, "trestle.toml"), []byte(toml), 0o600); err != nil {
		t.Fatal(err)
	}
	return Launch(t, cmd)
}

// Launch starts a Command that serves, and waits until it logs that it is ready.
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Dir: cmd.Dir, t: t, cmd: cmd, log: new(lockedText)}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("the log of %s:\n%s%s", cmd.Args[1:], p.earlier, p.Log())
		}
	})
	p.Start()
	return p
}

// Start runs an ended process again, on the same data and on new ports.
func (p *Process) Start() {
	p.t.Helper()
	p.earlier, p.log = p.earlier+p.Log(), new(lockedText)
	cmd, exited := Child(p.t.Context(), p.cmd.Path, p.cmd.Args[1:]...), make(chan struct{})
	cmd.Dir, cmd.Env, cmd.Stderr = p.cmd.Dir, p.cmd.Env, p.log
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState has the outcome
	}()
	Until(p.t, "the gateway to be ready", func() bool {
		select {
		case <-exited:
			p.t.Fatalf("the gateway ended with %s", cmd.ProcessState)
		default:
		}
		return strings.Contains(p.Log(), `"message":"ready"`) || strings.Contains(p.Log(), " INF ready ")
	})
}

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
}

// Wait returns the exit code, once the process has ended.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.t.Fatalf("the gateway has not ended after %s", Timeout)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM, and requires the exit code 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if p.Wait() != 0 {
		p.t.Fatalf("SIGTERM ended the gateway with %s", p.cmd.ProcessState)
	}
}

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	p.t.Helper()
	if p.exited != nil {
		_ = p.cmd.Process.Kill() // it may have ended already
		p.Wait()
	}
}

// Crash is Kill, then Start.
func (p *Process) Crash() {
	p.t.Helper()
	p.Kill()
	p.Start()
}

// Log returns what the latest run has written to standard error.
func (p *Process) Log() string { return p.log.String() }

// Logged returns a field of each JSON line in Log that has this message.
func (p *Process) Logged(message, field string) (values []string) {
	for line := range strings.Lines(p.Log()) {
		var fields map[string]any
		if json.Unmarshal([]byte(line), &fields) == nil && fields["message"] == message {
			value, _ := fields[field].(string)
			values = append(values, value)
		}
	}
	return values
}

// Addr returns the host and port of the listener with this scheme.
func (p *Process) Addr(scheme string) string {
	p.t.Helper()
	for _, listener := range p.Logged("listening", "address") {
		if address, ok := strings.CutPrefix(listener, scheme+"://"); ok {
			return address
		}
	}
	p.t.Fatalf("the gateway has logged no %s listener", scheme)
	return ""
}

// Depth returns how many messages the API says that a queue holds.
func (p *Process) Depth(queue string) int {
	p.t.Helper()
	client := http.Client{Timeout: Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + p.Addr("http") + "/api/v1/destinations?name=" + url.QueryEscape(queue))
	if err != nil {
		p.t.Fatal(err)
	}
	defer response.Body.Close()
	var page struct{ Items []Destination }
	if err := json.NewDecoder(response.Body).Decode(&page); err != nil || len(page.Items) != 1 {
		p.t.Fatalf("the API lists %+v for %s, with error %v", page.Items, queue, err)
	}
	return page.Items[0].Depth
}

func (p *Process) dial(scheme string) net.Conn {
	p.t.Helper()
	conn, err := net.DialTimeout("tcp", p.Addr(scheme), Timeout)
	if err != nil {
		p.t.Fatal(err)
	}
	return conn
}

// STOMP connects a STOMP client.
func (p *Process) STOMP(headers ...string) *STOMP {
	p.t.Helper()
	return NewSTOMP(p.t, p.dial("stomp")).Connect(headers...)
}

// MQTT connects an MQTT client.
func (p *Process) MQTT(version MQTTVersion, hello Hello) *MQTT {
	p.t.Helper()
	return NewMQTT(p.t, p.dial("mqtt"), version).Connect(hello)
}
