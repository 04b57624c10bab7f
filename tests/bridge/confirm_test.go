package bridge_test

import (
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestConfirmedDurableSubscriptionCountsTwoHopsAway(t *testing.T) {
	t.Parallel()
	// Each function subscribes, and returns a function that expects a message.
	for name, subscribe := range map[string]func(*node) func(string){
		"session": func(g *node) func(string) {
			c := g.MQTTSession(gatewaytest.MQTT311, "device").Subscribe("VirtualTopic/Orders", 2)
			return func(body string) { c.Take(body) }
		},
		"share": func(g *node) func(string) {
			c := g.MQTTSession(mqtt5, "device").Subscribe("$share/g/VirtualTopic/#", 1)
			return func(body string) { c.Take(body) }
		},
		"durable subscription": func(g *node) func(string) {
			c := durable(g, orders)
			return func(body string) { c.Expect(body) }
		},
		"consumer queue": func(g *node) func(string) {
			c := g.STOMP().Subscribe("s", groupA)
			return func(body string) { c.Expect(body) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := wire(t, "ab bc", nil)
			spread(t, n.a, n.c)
			spread(t, n.c, n.a)
			producer := n.c.STOMP()
			n.cables["bc"].Delay(60 * time.Millisecond)
			expect := subscribe(n.a)
			producer.Send(orders, "first")
			expect("first")
		})
	}
}

func TestStreamOfSubscriptionsIsConfirmedOverASilentLink(t *testing.T) {
	n := wire(t, "ab", settings{"ab": `timeout = "1h"`})
	n.cables["ab"].Mute(out, back)
	c, began := n.a.MQTTSession(mqtt5, "device"), time.Now()
	for _, topic := range numbers(0, 60) {
		c.Subscribe(topic, 1)
	}
	if took := time.Since(began); took > 20*time.Second {
		t.Errorf("60 subscriptions took %s, want only the first to wait a second", took)
	}
}

func TestDemandOutlivesAnUnsubscribeThatACrashUndid(t *testing.T) {
	n := wire(t, "ab", nil)
	device := n.b.MQTTSession(mqtt5, "device").Subscribe("news", 1)
	spread(t, n.b, n.a)
	other := n.b.STOMP()
	n.b.Disk.Hold()
	device.Post(gatewaytest.Packet{Type: gatewaytest.Unsubscribe, ID: 9, Filters: []gatewaytest.Filter{{Filter: "news"}}})
	gatewaytest.Until(t, "the commit", n.b.Disk.Holding)
	// Demand travels in order, so a withdrawal would arrive ahead of this.
	other.Post("SUBSCRIBE", "", "id:s", "destination:/topic/later")
	awaitConsumers(t, n.a, "/topic/later", 1)
	n.b.Kill()
	n.a.STOMP().Send("/topic/news", "kept")
	n.b.Start()
	n.b.MQTTSession(mqtt5, "device").Take("kept")
}

func TestAnswersKeepTheirOrderBehindAConfirmationThatWaits(t *testing.T) {
	n := wire(t, "ab", nil)
	n.cables["ab"].Delay(100 * time.Millisecond)
	subscribeAndSend := func(topic string) *client {
		c := n.a.STOMP("client-id:" + topic)
		c.Post("SUBSCRIBE", "", "id:s", "destination:/topic/"+topic, "activemq.subscriptionName:kept", "receipt:subscribed")
		c.Post("SEND", "", "destination:/queue/a", "receipt:sent")
		return c
	}
	leaving, failing := subscribeAndSend("leaving"), subscribeAndSend("failing")
	leaving.Post("DISCONNECT", "", "receipt:left")
	failing.Post("SEND", "")
	for _, c := range []*client{leaving, failing} {
		c.AwaitReceipt("subscribed")
		c.AwaitReceipt("sent")
	}
	leaving.AwaitReceipt("left")
	failing.AwaitError()
}

func TestReceiptComesBeforeTheBacklogThoughItWaitsForALink(t *testing.T) {
	n := wire(t, "ab", nil)
	n.cables["ab"].Delay(100 * time.Millisecond)
	c := n.a.STOMP()
	c.Send(groupA, "backlog")
	c.Post("SUBSCRIBE", "", "id:s", "destination:"+groupA, "receipt:subscribed")
	equal(t, "the first frame", c.Next().Command, "RECEIPT")
	c.Expect("backlog")
}
