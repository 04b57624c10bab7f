package format_test

import (
	"path/filepath"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// This file has the stores of a hub and its leaf, which are kept as folders only. To add a fixture:
//
//	go test ./tests/format -run Leaves -write format-3

// serveLeaf runs the leaf, whose cable leads nowhere yet.
func serveLeaf(t *testing.T, dir string) (*gatewaytest.Process, *gatewaytest.Cable) {
	cable := gatewaytest.NewCable(t)
	return serve(t, foldersIn(dir), "site", gatewaytest.Bridge("up", "leaf = true\nremote_prefix = 'sites/7/'", cable)), cable
}

func plug(cable *gatewaytest.Cable, hub *gatewaytest.Process) {
	address := hub.Addr("bridge")
	cable.Plug(func() string { return address })
}

func keeper(g *gatewaytest.Process, topic string) *gatewaytest.STOMP {
	return g.STOMP("client-id:keeper").Subscribe("s", topic, "activemq.subscriptionName:kept")
}

// generateLeaves leaves a durable demand and a waiting message at each end, and at the hub a queue's message that has come from the leaf.
func generateLeaves(t *testing.T) (dir string) {
	dir = t.TempDir()
	hub := serve(t, foldersIn(dir), "hub", "")
	leaf, cable := serveLeaf(t, dir)
	plug(cable, hub)
	keeper(hub, "/topic/sites.7.up").Disconnect()
	keeper(leaf, "/topic/down").Disconnect()
	leaf.STOMP().Send("/queue/jobs", "from the leaf")
	hub.STOMP().Subscribe("s", "/queue/sites.7.jobs", individual).Expect("from the leaf")
	hub.STOMP().Send("/queue/sites.7.probe", "probe")
	leaf.STOMP().Subscribe("s", "/queue/probe").Expect("probe")
	cable.Cut()
	hub.STOMP().Send("/topic/sites.7.down", "waited")
	leaf.STOMP().Send("/topic/up", "waited")
	hub.Kill()
	leaf.Kill()
	return dir
}

// checkLeaves publishes before the two have met, when only their records say what the other wants.
func checkLeaves(t *testing.T, archive []byte) {
	dir := unpack(t, archive)
	hub := serve(t, foldersIn(dir), "hub", "")
	leaf, cable := serveLeaf(t, dir)
	hub.STOMP().Send("/topic/sites.7.down", "new")
	leaf.STOMP().Send("/topic/up", "new")
	plug(cable, hub)
	keeper(hub, "/topic/sites.7.up").ExpectAll("waited", "new")
	keeper(leaf, "/topic/down").ExpectAll("waited", "new")
	leaf.STOMP().Subscribe("s", "/queue/jobs").Expect("from the leaf")
}

func TestKeptLeavesOpenWhole(t *testing.T) {
	t.Parallel()
	if *write != "" {
		keep(t, filepath.Join("testdata", "leaves", *write+".tar.gz"), pack(t, generateLeaves(t)))
	}
	for _, path := range kept(t, "leaves") {
		t.Run(filepath.Base(path), func(t *testing.T) { checkLeaves(t, read(t, path)) })
	}
}
