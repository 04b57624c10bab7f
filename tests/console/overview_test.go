//go:build browser

package console_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/admin/console"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/protocols/transport"
)

func TestFromEmptyToAlertsToGone(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "delivery.max_redeliveries = 0")
	b := open(t, g, "")
	b.sees(".brand", "Active")
	for _, page := range [][2]string{
		{"queues", "trestle pub"}, {"topics", "trestle pub"}, {"retained", "retain:true"}, {"clients", "trestle sub"},
		{"sessions", "clean session"}, {"network", "[[bridge]]"}, {"trace", "Name a destination"}, {"watch", "Name a topic"},
		{destination("/queue/absent"), "no such queue"}, {"absent", "no such page"}, {"", "Ready for a first message"},
	} {
		b.visit(page[0])
		b.sees(".empty", page[1])
	}

	worker := g.STOMP().Subscribe("1", "/queue/jobs", "ack:client-individual")
	worker.Send("/queue/jobs", "poison")
	worker.Nack(worker.Message())
	b.sees(".troubles li", "Dead letters", "/queue/DLQ.jobs")
	b.sees(".legend div", "STOMP 1")
	b.sees(".legend div", "Messages waiting 1")
	b.until(`document.querySelector('.chart .line')?.getBBox().height > 0`)

	b.press("/queue/DLQ.jobs")
	b.press("Retry all")
	b.confirm("Retry", "Retried 1 message.")
	worker.Expect("poison")
	b.sees(".empty", "The queue is empty")

	g.Stop()
	b.sees("[role=alert]", "The gateway does not answer")
	b.sees(".brand", "Unreachable")
}

func TestStandby(t *testing.T) {
	t.Parallel()
	api := &admin.API{
		About: admin.About{Name: "dc1", Store: "sql"}, Console: console.Handler(),
		Active:   func() *admin.Active { return nil },
		Operator: func(*http.Request) (admin.Operator, error) { return admin.Operator{Admin: true}, nil },
		Origins:  func() transport.Origins { return transport.Origins{Loopback: true} },
	}
	server := httptest.NewServer(api.Handler())
	t.Cleanup(server.Close)
	b := newTab(t).load(server.URL + "/#/queues")
	b.sees(".brand", "dc1", "Standby")
	b.sees("main", "standby member of a failover group", "A standby takes no clients")
	b.counts("main button, [role=alert]", 0)
}

func TestNetworkTraceAndForget(t *testing.T) {
	t.Parallel()
	far := gatewaytest.StartNode(t, "far", "")
	cable := gatewaytest.NewCable(t).Plug(far.BridgeAddr)
	near := gatewaytest.StartNode(t, "near", gatewaytest.Bridge("wan", `exclude = ["/topic/private"]`, cable))
	far.STOMP("client-id:reader").Subscribe("1", "/topic/news", "activemq.subscriptionName:all")
	local := near.STOMP().Subscribe("1", "/topic/news", "selector:region = 'eu'")

	b := open(t, near.Gateway, "trace?destination=/topic/news")
	b.sees(".gets", "far", "over bridge wan")
	b.sees(".misses", "Selector", "region = 'eu'")
	b.fill("headers", "region:eu")
	b.press("Trace")
	b.counts(".gets", 2)
	b.fill("destination", "/topic/private")
	b.press("Trace")
	b.sees(".misses", "far", "Excluded")

	b.visit("network")
	b.sees(".map .span-label.up", "wan", "0/s out", "0 waiting")
	b.counts("main button", 0)
	local.SendAll("/topic/news", gatewaytest.Numbers(0, 5))
	b.until(`/[1-9][.\d]*\/s out/.test(document.querySelector('.span-label').textContent)`)
	gatewaytest.Until(t, "the link to drain", func() bool { return near.Link("wan").Backlog == 0 })
	cable.Cut()
	b.sees(".map .node.down", "far")
	local.SendAll("/topic/news", gatewaytest.Numbers(0, 3))
	b.sees(".map .span-label.down", "3 waiting")

	b.do(chromedp.EmulateViewport(360, 700))
	b.until(`innerWidth === 360 && document.documentElement.scrollWidth <= 360`)
	b.press("Forget")
	b.confirm("Forget", "Forgot far.")
	if backlog := near.Link("wan").Backlog; backlog != 0 {
		t.Errorf("%d messages still wait for the forgotten gateway", backlog)
	}
	b.visit("")
	b.sees(".troubles li", "Link down", "wan")
}

func TestABrokerIsDrawnButCannotBeForgotten(t *testing.T) {
	t.Parallel()
	far := gatewaytest.Start(t, "")
	near := gatewaytest.Start(t, `
		limits.max_message_size = "1KiB"
		[[bridge]]
		name = "old"
		peers = ["stomp://`+far.Addr("stomp")+`"]
		[[bridge.route]]
		direction = "in"
		match = "/queue/jobs"`)
	far.STOMP().Send("/queue/jobs", strings.Repeat("x", 2000))

	b := open(t, near, "")
	b.sees(".troubles li", "Link stalled", "old")
	b.visit("network")
	b.sees(".map .span-label.stalled", "old")
	b.counts(".map .arrow", 1)
	b.sees("tbody tr", "Stalled", "stays at the peer", "STOMP broker, in only")
	far.Stop()
	b.sees(".map .node.down", "127.0.0.1", "STOMP broker")
	b.counts("main button", 0)
}

func TestManyLeavesAreDrawnAsOneBox(t *testing.T) {
	t.Parallel()
	hub := gatewaytest.StartNode(t, "hub", "")
	addLeaf := func(name string) *gatewaytest.Node {
		options := "leaf = true\nremote_prefix = 'sites/" + name + "/'"
		return gatewaytest.StartNode(t, name, gatewaytest.Bridge("up", options, gatewaytest.NewCable(t).Plug(hub.BridgeAddr)))
	}
	first := addLeaf("f0")
	b := open(t, hub.Gateway, "network")
	b.sees(".map .node.up", "f0", "leaf, reachable")
	b.sees("tbody tr", "Leaf, under sites/f0/")
	for _, number := range gatewaytest.Numbers(1, 9) {
		addLeaf("f" + number)
	}
	b.sees(".map .node.up", "9 leaves", "all reachable")
	b.counts(".map .node", 2)
	first.Stop()
	b.sees(".map .node.down", "9 leaves", "1 unreachable")
}
