//go:build browser

package console_test

import (
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestAStuckConsumerIsPointedOut(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	g.STOMP().Subscribe("1", "/queue/jobs", "ack:client-individual", "activemq.prefetchSize:10")
	b := open(t, g, "")
	b.sees(".well", "no queue is piling up")
	producer := g.STOMP()
	gatewaytest.Until(t, "the alert", func() bool {
		producer.SendAll("/queue/jobs", gatewaytest.Numbers(0, 20))
		return len(g.Status().Troubles) > 0
	})
	b.sees(".troubles li", "Piling up", "/queue/jobs", "stuck or too slow")
	b.counts(".well", 0)
}

func TestBacklogsAreCountedAfterARestart(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	producer := g.STOMP()
	for _, n := range gatewaytest.Numbers(0, 3000) {
		producer.Post("SEND", n, "destination:/queue/idle."+n)
	}
	producer.Send("/queue/idle.7", "another")
	g.Stop()
	g.Start()
	b := open(t, g, "")
	b.sees(".troubles h2", "3,000 things to look at")
	b.sees(".troubles li:first-child", "No consumer", "/queue/idle.7", "waiting: 2")
	b.sees(".troubles li", "No consumer", "50 of 3,000")
	b.sees("nav a", "Overview", "3K")
	b.sees(".totals .card", "Since the start", "Published 0")
	for _, page := range []string{"queues", "topics", "clients", "sessions", destination("/queue/idle.7"), ""} {
		b.visit(page)
		b.sees(".footnote", "since the start of this gateway")
	}
}

func TestAWithdrawnGrantIsShownAsDenied(t *testing.T) {
	t.Parallel()
	const toml = `listen = ["http://127.0.0.1:0", "stomp://127.0.0.1:0"]
		[[user]]
		name = "boss"
		password = "b"
		admin = true
		[[user]]
		name = "reader"
		password = "r"
		publish = ["/topic/>"]
		subscribe = ["/topic/news"]`
	g := gatewaytest.StartIn(t, t.TempDir(), toml)
	reader := g.STOMP("login:reader", "passcode:r", "client-id:display").Subscribe("1", "/topic/news")
	b := newTab(t).load("http://boss:b@" + g.Addr("http") + "/#/trace?destination=/topic/news")
	b.sees(".gets", "Subscriber", "/topic/news")
	if err := g.Reload(strings.Replace(toml, "/topic/news", "/topic/weather", 1)); err != nil {
		t.Fatal(err)
	}
	b.sees(".misses", "Subscriber", "Denied")
	b.counts(".gets", 0)

	reader.Send("/topic/news", "secret")
	b.visit("clients")
	b.sees("td[data-title=Dropped]", "1")
	b.sees("tbody tr", "display", "Denied")
	b.counts(".badge.warn", 0)
	b.press("display")
	b.sees(".subscriptions li", "/topic/news", "Denied", "subscribe grants")
}

func TestAVirtualTopicShowsItsGroupsAndTheirSelectors(t *testing.T) {
	t.Parallel()
	const topic, group = "/topic/VirtualTopic.Orders", "/queue/Consumer.A.VirtualTopic.Orders"
	g := gatewaytest.Start(t, "")
	g.STOMP().Subscribe("1", group, "selector:region = 'eu'")
	g.STOMP().Subscribe("1", "/queue/Consumer.B.VirtualTopic.Orders")
	g.STOMP().Subscribe("1", "/queue/Consumer.B.VirtualTopic.Orders")
	b := open(t, g, "topics")
	b.sees("td[data-title=Consumers]", "3 in groups")
	b.press("VirtualTopic.Orders")
	b.sees(".stats", "Consumers 3 in groups", "Consumer queues 2")
	b.sees("td[data-title=Consumers]", "2")

	b.visit("trace?destination=" + topic)
	b.sees(".misses", "Consumer", group, "Selector", "region = 'eu'")
	b.sees(".gets", group, "Waits")
	b.fill("headers", "region:eu")
	b.press("Trace")
	b.counts(".misses", 0)
}

func TestAnOpenRetainedValueFollowsItsChanges(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	device := g.MQTT(gatewaytest.MQTT5, "device")
	device.Retain("door", "closed", 1)
	b := open(t, g, "retained")
	b.sees("tr", "door", " 6 B")
	b.press("door")
	b.sees(".body", "closed")
	device.Retain("door", "opened", 1)
	b.sees(".body", "opened")
	device.Retain("door", "", 1)
	b.sees(".notice", "door", "has been cleared")
	b.counts(".body", 0)
	device.Retain("door", "locked", 1)
	b.sees(".body", "locked")
	b.counts(".notice", 0)
}

func TestAMessageListSaysWhenItIsStale(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	client := g.STOMP()
	client.SendAll("/queue/jobs", []string{"first", "second"})
	b := open(t, g, destination("/queue/jobs"))
	b.sees(".freshness", "Read at")
	b.counts(".freshness button", 0)

	// The depth stays the same.
	g.Operate("purge", map[string]any{"queue": "jobs", "limit": 1})
	client.Send("/queue/jobs", "third")
	b.sees(".stats", "Depth 2", "Enqueued 3")
	b.sees(".freshness", "The queue has changed since")
	b.sees(".preview", "first")
	b.press("Refresh")
	b.sees(".preview", "third")
	b.counts(".freshness button", 0)
}

func TestALowDiskIsShownAndExplainsARefusal(t *testing.T) {
	t.Parallel()
	g := gatewaytest.Start(t, "")
	g.STOMP().Subscribe("1", "/queue/jobs")
	b := open(t, g, "")
	b.sees(".well", "All is well")
	g.Disk.SetFree(1)
	b.sees(".troubles li", "Disk low", "limits.disk_reserve")
	b.visit("trace?destination=/queue/jobs")
	b.sees("[role=alert]", "The publish would wait or fail", "limits.disk_reserve")
	b.counts(".gets", 0)
	g.Disk.SetFree(1 << 40)
	b.counts(".gets", 2)
	b.visit("")
	b.sees(".well", "All is well")
}
