package bridge_test

import (
	"slices"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestNothingCrossesWithoutDemand(t *testing.T) {
	n := wire(t, "ab", nil)
	for _, destination := range []string{"/topic/left", "/queue/left"} {
		subscribe(t, n.b, destination, n.a).Disconnect()
	}
	wanted, producer := subscribe(t, n.b, "/topic/wanted", n.a), n.a.STOMP()
	for _, destination := range []string{"/topic/left", "/queue/left", "/topic/never", "/queue/never"} {
		producer.Send(destination, "unwanted")
	}
	expectOnly(wanted, n.a, "/topic/wanted")
	awaitCrossed(t, n.a, "ab", 1)
	awaitDepth(t, n.a, "/queue/left", 1)
}

func TestSelectorsAreAppliedBeforeTheLink(t *testing.T) {
	t.Parallel()
	for _, destination := range []string{"/topic/orders", "/queue/orders"} {
		t.Run(destination[1:6], func(t *testing.T) {
			n := wire(t, "ab bc", nil)
			red := n.c.STOMP().Subscribe("s", destination, "selector:colour = 'red'")
			large := n.c.STOMP().Subscribe("s", destination, "selector:size > 5")
			spread(t, n.c, n.a)
			producer := n.a.STOMP()
			producer.Send(destination, "neither", "colour:blue", "size:1")
			producer.Send(destination, "red", "colour:red", "size:1")
			producer.Send(destination, "large", "colour:blue", "size:9")
			red.Expect("red")
			large.Expect("large")
			awaitCrossed(t, n.a, "ab", 2)
		})
	}
}

func TestWildcardsOfBothProtocolsShareOneCopy(t *testing.T) {
	n := wire(t, "ab", nil)
	plus, hash := n.b.MQTT(mqtt5, "plus").Subscribe("plant/+/temp", 1), n.b.MQTT(gatewaytest.MQTT311, "hash").Subscribe("plant/7/#", 2)
	star := subscribe(t, n.b, "/topic/plant.*.temp", n.a)
	device := n.a.MQTT(mqtt5, "device")
	device.Publish("plant/8/speed", "nobody's", 1)
	device.Publish("plant/7/temp", "everybody's", 2, gatewaytest.User("unit", "K"))
	equal(t, "the topic", plus.Take("everybody's").Topic, "plant/7/temp")
	equal(t, "the QoS", hash.Take("everybody's").QoS, 2)
	equal(t, "the header", star.Expect("everybody's").Get("unit"), "K")
	device.Publish("plant/7/temp", "transient", 0)
	plus.Take("transient")
	awaitCrossed(t, n.a, "ab", 2)
}

func TestWildcardConsumerDrawsFromRemoteQueues(t *testing.T) {
	n := wire(t, "ab", nil)
	producer := n.a.STOMP()
	producer.Send("/queue/other", "stays")
	producer.Send("/queue/jobs.eu", "before")
	consumer := n.b.STOMP().Subscribe("s", "/queue/jobs.>")
	equal(t, "the destination", consumer.Expect("before").Get("destination"), "/queue/jobs.eu")
	producer.Send("/queue/jobs.us", "after")
	consumer.Expect("after")
	awaitCrossed(t, n.a, "ab", 2)
}

func TestSharedSubscriptionSpansGateways(t *testing.T) {
	n := wire(t, "ab bc", settings{"*": "prefer_local = false"})
	members := []*gatewaytest.MQTT{n.b.MQTT(mqtt5, "one").Subscribe("$share/g/plant/#", 1), n.c.MQTT(mqtt5, "two").Subscribe("$share/g/plant/#", 1)}
	spread(t, n.b, n.a)
	spread(t, n.c, n.a)
	device := n.a.MQTT(mqtt5, "device")
	for _, body := range numbers(10, 30) {
		device.Publish("plant/7", body, 1)
	}
	var got []string
	for _, member := range members {
		for range 10 {
			m := member.Message()
			member.Ack(m)
			equal(t, "the topic", m.Topic, "plant/7")
			got = append(got, m.Payload)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, numbers(10, 30)) {
		t.Errorf("the group got %v, want each of 10 to 29 once", got)
	}
	awaitCrossed(t, n.a, "ab", 20)
}

func TestDurableDemandOutlivesACutAndARestart(t *testing.T) {
	n := wire(t, "ab bc", nil)
	durable(n.c, "/topic/news").Disconnect()
	n.c.MQTTSession(mqtt5, "session").Subscribe("news", 1).Disconnect()
	subscribe(t, n.c, "/topic/fleeting", n.a)
	n.cut(t, "ab")
	n.a.STOMP().Send("/topic/fleeting", "dropped")
	n.a.STOMP().SendAll("/topic/news", numbers(0, 5))
	n.a.Crash()
	n.a.STOMP().SendAll("/topic/news", numbers(5, 10))
	equal(t, "the backlog", n.a.Link("ab").Backlog, 10)
	n.restore(t, "ab")
	expectOnly(durable(n.c, "/topic/news"), n.a, "/topic/news", numbers(0, 10)...)
	n.c.MQTTSession(mqtt5, "session").Take(append(numbers(0, 10), marker)...)
}

func TestDemandThatEndedDuringACutIsWithdrawn(t *testing.T) {
	n := wire(t, "ab", nil)
	keeper := durable(n.b, "/topic/news")
	spread(t, n.b, n.a)
	n.cut(t, "ab")
	keeper.Unsubscribe("s")
	keeper.Unsubscribe("s", "activemq.subscriptionName:kept")
	n.restore(t, "ab")
	wanted := subscribe(t, n.b, "/topic/wanted", n.a)
	n.a.STOMP().Send("/topic/news", "unwanted")
	expectOnly(wanted, n.a, "/topic/wanted")
	awaitCrossed(t, n.a, "ab", 1)
}
