// Package gatewaytest runs real gateways for tests, on loopback and over Badger, and has raw clients to talk to them.
package gatewaytest

import (
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/gateway"
	"github.com/trestle-mq/trestle/storage/badger"
)

// Patience is how long a test waits for something that must happen.
const Patience = 30 * time.Second

// A Gateway runs inside the test's process, and is stopped when the test ends.
type Gateway struct {
	// Config may be changed while the gateway is stopped.
	Config config.Config
	// Disk stands between the running gateway and its store.
	Disk *Disk

	t       testing.TB
	running *gateway.Gateway
	log     lockedText
}

// Start runs a gateway with the given TOML, a folder of its own, and every kind of listener on a free port.
func Start(t testing.TB, toml string) *Gateway {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "trestle.toml"), []byte(toml))
	if err != nil {
		t.Fatal(err)
	}
	cfg.Listen = nil
	for _, scheme := range []string{"stomp", "mqtt", "ws", "http"} {
		cfg.Listen = append(cfg.Listen, config.Listener{Scheme: scheme, Address: "127.0.0.1:0"})
	}
	g := &Gateway{Config: cfg, t: t}
	t.Cleanup(func() {
		if g.Stop(); t.Failed() {
			t.Logf("the log of gateway %s:\n%s", g.Config.Name, g.Log())
		}
	})
	g.Start()
	return g
}

// Start runs a stopped gateway again, on the same data and on new ports.
func (g *Gateway) Start() {
	g.t.Helper()
	log := zerolog.New(&g.log).With().Timestamp().Logger()
	store, err := badger.Open(g.Config.Storage.Dir, log)
	if err != nil {
		g.t.Fatal(err)
	}
	g.Disk = newDisk(store)
	if g.running, err = gateway.StartOn(g.Disk, g.Config, log); err != nil {
		g.t.Fatal(err)
	}
}

// Stop is what SIGTERM does.
func (g *Gateway) Stop() {
	g.t.Helper()
	if g.running == nil {
		return
	}
	g.Disk.Release()
	if err := g.running.Stop(); err != nil && !g.Disk.failed() {
		g.t.Errorf("stop: %v", err)
	}
	g.running = nil
}

// Kill stops the gateway as a crash would: nothing more is committed, not even what Disk.Hold is holding.
func (g *Gateway) Kill() {
	g.t.Helper()
	g.Disk.Fail()
	g.Stop()
}

// Crash is Kill, then Start.
func (g *Gateway) Crash() {
	g.t.Helper()
	g.Kill()
	g.Start()
}

// Addr returns the host and port of the listener with this scheme.
func (g *Gateway) Addr(scheme string) string {
	g.t.Helper()
	for _, l := range g.running.Listeners() {
		if l.Scheme == scheme {
			return l.Address
		}
	}
	g.t.Fatalf("the gateway has no %s listener", scheme)
	return ""
}

// Log returns all that the gateway has logged, as lines of JSON.
func (g *Gateway) Log() string { return g.log.String() }

// AwaitLog waits for a line that holds all of the texts.
func (g *Gateway) AwaitLog(texts ...string) {
	g.t.Helper()
	Until(g.t, "a log line with "+strings.Join(texts, " and "), func() bool {
	lines:
		for line := range strings.Lines(g.Log()) {
			for _, text := range texts {
				if !strings.Contains(line, text) {
					continue lines
				}
			}
			return true
		}
		return false
	})
}

// Get decodes the JSON at a path of the HTTP API into answer, and returns the status.
func (g *Gateway) Get(path string, answer any) int {
	g.t.Helper()
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + g.Addr("http") + path)
	if err != nil {
		g.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && answer != nil {
		err = json.Unmarshal(body, answer)
	}
	if err != nil {
		g.t.Fatalf("GET %s answered %d with %q: %v", path, response.StatusCode, body, err)
	}
	return response.StatusCode
}

// Until waits for a condition, and fails the test if it does not come.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(Patience); !holds(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", Patience, what)
		}
	}
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
