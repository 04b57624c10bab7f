package mqtt_test

import (
	"slices"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestQueueHoldsMessagesAcrossACrashUntilOneIsAcknowledged(t *testing.T) {
	forVersions(t, versions, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		producer := g.MQTT(v, "producer").Subscribe("#", 1)
		producer.Publish("$queue/jobs/eu", "1", 1)
		producer.Publish("$queue/jobs/eu", "2", 2)
		producer.Quiet()
		g.Crash()

		worker := g.MQTT(v, "worker")
		equal(t, "granted for QoS 2", worker.Request(subscribePacket("$queue/jobs/eu", 2)).Reasons[0], 1)
		equal(t, "topic", worker.Take("1").Topic, "$queue/jobs/eu")
		equal(t, "QoS", worker.Expect("2").QoS, 1)
		worker.Close()
		g.STOMP().Subscribe("1", "/queue/jobs.eu").Expect("2")
	})
}

func TestQueueConsumersCompete(t *testing.T) {
	forVersions(t, standards, "[limits]\nmax_inflight = 5", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		workers := []*gt.MQTT{g.MQTT(v, "clean").Subscribe("$queue/jobs", 1), g.MQTTSession(v, "kept").Subscribe("$queue/jobs", 1)}
		publishAll(g.MQTT(v, "producer"), "$queue/jobs", numbers(0, 10)...)
		expectSharedOut(t, workers, numbers(0, 10))
	})
}

// expectSharedOut requires each client to get an equal part of the payloads, which it leaves unacknowledged.
func expectSharedOut(t *testing.T, clients []*gt.MQTT, payloads []string) {
	t.Helper()
	var got []string
	for _, c := range clients {
		for range len(payloads) / len(clients) {
			got = append(got, c.Message().Payload)
		}
		c.Quiet()
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(payloads))) {
		t.Fatalf("got %q, want each of %q once", got, payloads)
	}
}

func TestSessionConsumesFromAQueueOnlyWhileConnected(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		g.MQTTSession(v, "sleeper").Subscribe("$queue/jobs", 1).Disconnect()
		other := g.MQTT(v, "other").Subscribe("$queue/jobs", 1)
		publishAll(other, "$queue/jobs", "1", "2")
		other.Take("1", "2")
		other.Unsubscribe("$queue/jobs")
		other.Publish("$queue/jobs", "3", 1)
		other.Quiet()
		g.Crash()
		sleeper := g.MQTTSession(v, "sleeper")
		sleeper.Take("3")
		expectNoMore(t, g, sleeper, "$queue/jobs")
	})
}

func TestQueueConsumerAtQoS0SettlesAsItIsSent(t *testing.T) {
	g := start(t, "")
	c := g.MQTT(gt.MQTT311, "worker").Subscribe("$queue/jobs/+", 0)
	c.Publish("$queue/jobs/eu", "1", 1)
	p := c.Expect("1")
	equal(t, "QoS", p.QoS, 0)
	equal(t, "topic", p.Topic, "$queue/jobs/eu")
	equal(t, "depth", g.Destination("/queue/jobs.eu").Depth, 0)
}

// Both: [MQTT-3.3.2-3].
func TestConsumerQueueCollectsAVirtualTopic(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		groups := map[string]string{
			"$queue/Consumer/A/VirtualTopic/Orders": "$queue/Consumer/A/VirtualTopic/Orders",
			"$queue/Consumer/B/VirtualTopic/#":      "$queue/Consumer/B/VirtualTopic/Orders",
		}
		for filter := range groups {
			g.MQTT(v, "worker").Subscribe(filter, 1).Disconnect()
		}
		g.MQTT(v, "device").Publish("VirtualTopic/Orders", "order", 1)
		g.Crash()
		for filter, topic := range groups {
			equal(t, "topic", g.MQTT(v, "").Subscribe(filter, 1).Take("order").Topic, topic)
		}
	})
}
