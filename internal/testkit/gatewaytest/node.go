package gatewaytest

import (
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/internal/config"
)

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
		if n.Stop(); t.Failed() {
			t.Logf("the log of gateway %s:\n%s", name, n.Log())
		}
	})
	n.Start()
	return n
}

// BridgeAddr is for Cable.Plug. It is empty while the node is stopped, since its port may be another's by then.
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
