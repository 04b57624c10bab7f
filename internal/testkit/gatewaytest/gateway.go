// Package gatewaytest runs real gateways for tests, on loopback and with a Badger store, either inside the test's
// process or as the real binary. It also has raw STOMP and MQTT clients, whose codecs are independent of the
// gateway's, and ways to inject faults into disks and links. Everything that it starts ends with the test.
package gatewaytest

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/gateway"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/badger"
	"github.com/trestle-mq/trestle/storage/memory"
)

// Timeout is how long a test waits for something that must happen.
const Timeout = 30 * time.Second

// A Gateway runs inside the test's process, and is stopped when the test ends.
type Gateway struct {
	// Config may be changed while the gateway is stopped.
	Config config.Config
	// Disk wraps the running gateway's store, so that a test can block or fail its commits.
	Disk *Disk

	t       testing.TB
	running *gateway.Gateway
	// memory is the store of the latest run, if that was not Badger.
	memory *memory.Store
	log    lockedText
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
		g.Stop()
		if t.Failed() {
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
	store, err := g.openStore(log)
	if err != nil {
		g.t.Fatal(err)
	}
	g.Disk = newDisk(store)
	g.running, err = gateway.StartOn(g.Disk, g.Config, log)
	if err != nil {
		g.t.Fatal(err)
	}
}

var inMemory bool

// UseMemoryStoreUnlessLong makes this process's Gateways keep their records in memory, unless the build tag long is set.
// The records still survive Stop and Kill. It is for the TestMain of a package that starts hundreds of gateways
// and never looks at their files, because opening Badger under the race detector would take most of its time.
func UseMemoryStoreUnlessLong() { inMemory = !Long }

func (g *Gateway) openStore(log zerolog.Logger) (storage.Store, error) {
	if !inMemory {
		return badger.Open(g.Config.Storage.Dir, log)
	}
	if g.memory == nil {
		g.memory = memory.New()
	} else {
		g.memory = g.memory.Reopen()
	}
	return g.memory, nil
}

// Wipe deletes all the data of a stopped gateway.
func (g *Gateway) Wipe() {
	g.t.Helper()
	g.memory = nil
	if err := os.RemoveAll(g.Config.Storage.Dir); err != nil {
		g.t.Fatal(err)
	}
}

// Stop stops the gateway cleanly, as SIGTERM does.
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
	client := http.Client{Timeout: Timeout, Transport: &http.Transport{DisableKeepAlives: true}}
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

// Until waits for a condition, and fails the test if it does not hold within Timeout.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	poll := time.NewTicker(5 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(Timeout); !holds(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", Timeout, what)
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

// StartIn is Start for TOML that lists its own listeners, and whose relative paths begin at dir.
func StartIn(t testing.TB, dir, toml string) *Gateway {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(dir, "trestle.toml"), []byte(toml))
	if err != nil {
		t.Fatal(err)
	}
	g := &Gateway{Config: cfg, t: t}
	t.Cleanup(func() {
		g.Stop()
		if t.Failed() {
			t.Logf("the log of gateway %s:\n%.20000s", g.Config.Name, g.Log())
		}
	})
	g.Start()
	return g
}

// Reload reloads the configuration of a gateway from StartIn, as SIGHUP does.
func (g *Gateway) Reload(toml string) error {
	cfg, err := config.Parse(filepath.Join(filepath.Dir(g.Config.Storage.Dir), "trestle.toml"), []byte(toml))
	if err == nil {
		err = g.running.Reload(cfg)
	}
	if err == nil {
		g.Config = cfg
	}
	return err
}

// AddrOf is Addr for a scheme as a URL spells it, such as wss.
func (g *Gateway) AddrOf(scheme string) string {
	g.t.Helper()
	for _, l := range g.running.Listeners() {
		if strings.HasPrefix(l.String(), scheme+"://") {
			return l.Address
		}
	}
	g.t.Fatalf("the gateway has no %s listener", scheme)
	return ""
}

// AddrOfMount is AddrOf for the listener that has a mount, or with "" has none.
func (g *Gateway) AddrOfMount(scheme, mount string) string {
	g.t.Helper()
	for _, l := range g.running.Listeners() {
		if strings.HasPrefix(l.String(), scheme+"://") && string(l.Rules.Mount) == mount {
			return l.Address
		}
	}
	g.t.Fatalf("the gateway has no %s listener with the mount %q", scheme, mount)
	return ""
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// A Node is a Gateway that also listens for bridges.
type Node struct {
	*Gateway
	address atomic.Value
}

// StartNode is Start for a gateway of a network.
func StartNode(t testing.TB, name, toml string) *Node {
	t.Helper()
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "trestle.toml"), []byte(toml))
	if err != nil {
		t.Fatal(err)
	}
	cfg.Name, cfg.Listen = name, nil
	for _, scheme := range []string{"stomp", "mqtt", "http", "bridge"} {
		cfg.Listen = append(cfg.Listen, config.Listener{Scheme: scheme, Address: "127.0.0.1:0"})
	}
	n := &Node{Gateway: &Gateway{Config: cfg, t: t}}
	t.Cleanup(func() {
		n.Stop()
		if t.Failed() {
			t.Logf("the log of gateway %s:\n%s", name, n.Log())
		}
	})
	n.Start()
	return n
}

// BridgeAddr returns the address of the bridge listener, for Cable.Plug. It is empty while the node is stopped, since
// another process may have the port by then.
func (n *Node) BridgeAddr() string { return n.address.Load().(string) }

// Start is Gateway.Start.
func (n *Node) Start() {
	n.t.Helper()
	n.Gateway.Start()
	n.address.Store(n.Addr("bridge"))
}

// Stop is Gateway.Stop.
func (n *Node) Stop() {
	n.t.Helper()
	n.address.Store("")
	n.Gateway.Stop()
}

// Kill is Gateway.Kill.
func (n *Node) Kill() {
	n.t.Helper()
	n.Disk.Fail()
	n.Stop()
}

// Crash is Kill, then Start.
func (n *Node) Crash() {
	n.t.Helper()
	n.Kill()
	n.Start()
}

// A Link is an item of /api/v1/bridges.
type Link struct {
	Name, Peer, State, Reason string
	Dialled, Duplex           bool
	MessagesOut               int `json:"messages_out"`
	MessagesIn                int `json:"messages_in"`
	Backlog                   int
	InDoubt                   int `json:"in_doubt"`
}

// Link returns what the API says of a bridge's first link. Its Name is empty if there is none.
func (n *Node) Link(bridge string) Link {
	n.t.Helper()
	var page struct{ Items []Link }
	n.Get("/api/v1/bridges?name="+bridge, &page)
	return append(page.Items, Link{})[0]
}
