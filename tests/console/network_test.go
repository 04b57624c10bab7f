//go:build browser

package console_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func bridgeTo(t *testing.T, name string, peer *gatewaytest.Node) string {
	t.Helper()
	return gatewaytest.Bridge(name, "", gatewaytest.NewCable(t).Plug(peer.BridgeAddr))
}

// chain starts dc1, dc2 and dc3, with a durable subscriber at dc3, and opens the Network page of dc1.
func chain(t *testing.T) (b *tab, dc1, dc2, dc3 *gatewaytest.Node) {
	t.Helper()
	dc2 = gatewaytest.StartNode(t, "dc2", "")
	dc1 = gatewaytest.StartNode(t, "dc1", bridgeTo(t, "west", dc2))
	dc3 = gatewaytest.StartNode(t, "dc3", bridgeTo(t, "east", dc2))
	dc3.STOMP("client-id:reader").Subscribe("1", "/topic/news", "activemq.subscriptionName:all")
	b = open(t, dc1.Gateway, "trace?destination=/topic/news")
	b.sees(".gets", "dc3")
	b.visit("network")
	b.sees(".map .node.up", "dc3")
	return b, dc1, dc2, dc3
}

func TestTheEndOfAChainIsLostAndForgotten(t *testing.T) {
	t.Parallel()
	b, dc1, dc2, dc3 := chain(t)
	dc3.Kill()
	b.sees(".map .node.down", "dc3", "unreachable")
	b.sees(".map .span-label.down", "east")
	dc1.STOMP().SendAll("/topic/news", gatewaytest.Numbers(0, 100))
	b.sees("tbody tr", "dc3", "the link from dc2 to dc3 is down", "Unreachable", "100", "Forget")
	b.visit("")
	b.sees(".troubles li", "Unreachable", "dc3", "Messages waiting: 100")
	b.counts(".well", 0)

	b.visit("network")
	b.sees(".map .node.down", "dc3")
	dc2.Operate("forget", map[string]any{"gateway": "dc3"})
	b.counts(".map .node", 2)
	b.counts(".map .span", 1)
	b.visit("")
	b.sees(".well", "All is well")
}

func TestALinkBehindALostGatewayIsUnknown(t *testing.T) {
	t.Parallel()
	b, _, dc2, _ := chain(t)
	dc2.Kill()
	b.sees(".map .span-label.unknown", "east", "unknown")
	b.counts(".map .up", 0)
	b.sees("tbody tr", "dc3", "the link from dc1 to dc2 is down", "dc2 (unknown)")
	dc2.Start()
	b.sees(".map .span-label.up", "east")
}

func TestForgetCountsFirstAndKeepsAGroupsBacklog(t *testing.T) {
	t.Parallel()
	const group = "/queue/Consumer.A.VirtualTopic.Orders"
	b, dc1, dc2, dc3 := chain(t)
	dc3.STOMP().Subscribe("g", group)
	gatewaytest.Until(t, "the group to reach dc1", func() bool { return dc1.Destination(group).Name != "" })
	dc3.Kill()
	b.sees(".map .node.down", "dc3")
	dc1.STOMP().SendAll("/topic/VirtualTopic.Orders", gatewaytest.Numbers(0, 7))
	dc1.STOMP().SendAll("/topic/news", gatewaytest.Numbers(0, 3))

	b.press("Forget")
	b.sees("dialog", "Topic messages that are deleted 3", "Consumer groups that end 1", group, "7 messages stays in the queue", "At dc1 only", "before that leaf returns")
	b.sees("dialog .caution", "wait for dc3 at dc2 are deleted too", "not counted", "--dry-run")
	b.confirm("Forget", "0 returned, 3 deleted, 0 dead-lettered. Groups ended: 1.")
	dc2.AwaitLog("forgot a gateway")
	dc2.STOMP().Subscribe("g", group).ExpectAll(gatewaytest.Numbers(0, 7)...)
}

func TestAMeshRoutesAroundALinkThatIsDown(t *testing.T) {
	t.Parallel()
	dc3 := gatewaytest.StartNode(t, "dc3", "")
	dc2 := gatewaytest.StartNode(t, "dc2", bridgeTo(t, "east", dc3))
	direct := gatewaytest.NewCable(t).Plug(dc3.BridgeAddr)
	dc1 := gatewaytest.StartNode(t, "dc1", bridgeTo(t, "west", dc2)+gatewaytest.Bridge("direct", `exclude = ["/topic/private.>"]`, direct))
	b := open(t, dc1.Gateway, "network")
	b.counts(".map .span.up", 3)
	b.sees("tbody tr", "direct", "Never", "/topic/private.>")
	direct.Cut()
	b.sees(".map .span-label.down", "direct")
	b.counts(".map .node.up", 2)
	b.counts("main button", 0)
	dc3.Kill()
	b.sees(".map .node.down", "dc3")
	b.counts(".map .span.up", 1)
}

func TestABrokersRoutesAreListed(t *testing.T) {
	t.Parallel()
	far := gatewaytest.Start(t, "")
	near := gatewaytest.Start(t, `
		[[bridge]]
		name = "cloud"
		peers = ["mqtt://`+far.Addr("mqtt")+`"]
		[[bridge.route]]
		direction = "out"
		match = "plant/#"
		remote_prefix = "site1/"`)
	b := open(t, near, "network")
	b.sees("tbody tr", "cloud", "MQTT broker, out only", "Up")
	b.sees("tbody tr", "cloud", "Route out /topic/plant.> /topic/site1.plant.>")
	b.sees("thead", "Refused")
}
