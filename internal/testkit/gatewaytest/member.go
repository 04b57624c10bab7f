package gatewaytest

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Binary returns the path of the real binary, which it builds on first use. See RemoveBinary.
func Binary() (string, error) { return buildBinary() }

// A Member is a Process that listens for bridges and may be a standby. It has new ports each time that it becomes active.
type Member struct {
	*Process
	// starting is held while Start replaces the Process, since any goroutine may call Listening.
	starting sync.Mutex
}

// Join runs the binary with the given TOML and further arguments, and waits until it answers over HTTP.
func Join(t testing.TB, toml string, args ...string) *Member {
	t.Helper()
	cmd := Command(t, append([]string{"serve", "--config", "trestle.toml"}, args...)...)
	cmd.Env = append(cmd.Env, "TRESTLE_LISTEN="+FreePorts+",bridge://127.0.0.1:0")
	if err := os.WriteFile(filepath.Join(cmd.Dir, "trestle.toml"), []byte(toml), 0o600); err != nil {
		t.Fatal(err)
	}
	m := &Member{Process: &Process{Dir: cmd.Dir, t: t, cmd: cmd, log: new(lockedText)}}
	t.Cleanup(func() {
		m.Kill()
		if t.Failed() {
			t.Logf("the log of a member:\n%s%s", m.earlier, m.Log())
		}
	})
	m.Start()
	return m
}

// Start runs an ended member again.
func (m *Member) Start() {
	m.t.Helper()
	cmd, exited, log := Child(m.t.Context(), m.cmd.Path, m.cmd.Args[1:]...), make(chan struct{}), new(lockedText)
	cmd.Dir, cmd.Env, cmd.Stderr = m.cmd.Dir, m.cmd.Env, log
	if err := cmd.Start(); err != nil {
		m.t.Fatal(err)
	}
	m.starting.Lock()
	m.earlier += m.Log()
	m.cmd, m.exited, m.log = cmd, exited, log
	m.starting.Unlock()
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState has the outcome
	}()
	Until(m.t, "the member to listen", func() bool { return m.Ended() || strings.Contains(m.Log(), `"address":"http://`) })
}

// Crash is Kill, then Start.
func (m *Member) Crash() {
	m.t.Helper()
	m.Kill()
	m.Start()
}

// PID returns the process id.
func (m *Member) PID() int { return m.cmd.Process.Pid }

// Ended reports whether the process has ended.
func (m *Member) Ended() bool {
	select {
	case <-m.exited:
		return true
	default:
		return false
	}
}

// Listening returns the address of a listener other than HTTP's, or "" unless the log says that the member is active.
func (m *Member) Listening(scheme string) string {
	m.starting.Lock()
	defer m.starting.Unlock()
	log := m.Log()
	if m.Ended() || strings.LastIndex(log, `"message":"ready"`) <= strings.LastIndex(log, "is now a standby") {
		return ""
	}
	for _, listener := range slices.Backward(m.Logged("listening", "address")) {
		if address, ok := strings.CutPrefix(listener, scheme+"://"); ok {
			return address
		}
	}
	return ""
}

// BridgeAddr returns the address of the bridge listener, for Cable.Plug.
func (m *Member) BridgeAddr() string { return m.Listening("bridge") }

// Active reports whether the member's log says that it is active.
func (m *Member) Active() bool { return m.Listening("stomp") != "" }

func (m *Member) dial(scheme string) net.Conn {
	m.t.Helper()
	var address string
	Until(m.t, "the member to be active", func() bool { address = m.Listening(scheme); return address != "" })
	conn, err := net.DialTimeout("tcp", address, Timeout)
	if err != nil {
		m.t.Fatal(err)
	}
	return conn
}

// STOMP connects a STOMP client, once the member is active.
func (m *Member) STOMP(headers ...string) *STOMP {
	m.t.Helper()
	return NewSTOMP(m.t, m.dial("stomp")).Connect(headers...)
}

// MQTT connects an MQTT client, once the member is active.
func (m *Member) MQTT(version MQTTVersion, hello Hello) *MQTT {
	m.t.Helper()
	return NewMQTT(m.t, m.dial("mqtt"), version).Connect(hello)
}

// Get returns the status and the body at a path of the HTTP API.
func (m *Member) Get(path string) (status int, body string) {
	m.t.Helper()
	client := http.Client{Timeout: Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + m.Addr("http") + path)
	if err != nil {
		m.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		m.t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

func firstItem[Item any](m *Member, path string) (zero Item) {
	m.t.Helper()
	var page struct{ Items []Item }
	if _, body := m.Get(path); json.Unmarshal([]byte(body), &page) != nil {
		m.t.Fatalf("GET %s answered %q", path, body)
	}
	return append(page.Items, zero)[0]
}

// Destination returns what the API says of one destination. Its Name is empty if that is not listed.
func (m *Member) Destination(name string) Destination {
	m.t.Helper()
	return firstItem[Destination](m, "/api/v1/destinations?name="+url.QueryEscape(name))
}

// Link returns what the API says of a bridge's first link. Its Name is empty if there is none.
func (m *Member) Link(bridge string) Link {
	m.t.Helper()
	return firstItem[Link](m, "/api/v1/bridges?name="+bridge)
}
