package mqtt_test

import (
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// Both: [MQTT-3.3.1-1].
func TestDeliveryThatACrashKeptFromTheDiskIsResentAsADuplicate(t *testing.T) {
	forVersions(t, standards, "limits.max_inflight = 1", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		for qos := byte(1); qos <= 2; qos++ {
			c, publisher := g.MQTTSession(v, "device").Subscribe("a", 2), g.MQTT(v, "")
			publisher.Publish("a", "sent", qos)
			first := c.Expect("sent")
			g.Crash()
			c = g.MQTTSession(v, "device")
			again := c.Take("sent")
			equal(t, "DUP", again.Dup, true)
			equal(t, "packet id", again.ID, first.ID)
			c.Sync()
			c.Disconnect()
		}
	})
}

// 5: [MQTT-4.3.3-7], [MQTT-3.3.2-5].
func TestAfterACrashOnlyTheQoS2DeliveryThatWasSentOutlivesItsExpiry(t *testing.T) {
	g := start(t, "")
	c, publisher := g.MQTTSession(gt.MQTT5, "device", gt.ReceiveMaximum.Number(1)).Subscribe("a", 2), g.MQTT(gt.MQTT5, "")
	publisher.Publish("a", "fills the window", 1)
	publisher.Publish("a", "sent", 2, gt.MessageExpiry.Number(2))
	publisher.Publish("a", "never sent", 2, gt.MessageExpiry.Number(2))
	expired := time.Now().Add(2*time.Second + time.Millisecond)
	blocker := c.Expect("fills the window")
	g.Disk.Hold()
	c.Ack(blocker)
	gt.Until(t, "the commit", g.Disk.Holding)
	// No marker can overtake the commit, so the test has to watch for a moment.
	p, err := c.Poll(50 * time.Millisecond)
	if err == nil {
		t.Fatalf("got %s before the store knew of it", p)
	}
	g.Disk.Release()
	first := c.Expect("sent")
	g.Kill()
	gt.Until(t, "the expiry", func() bool { return time.Now().After(expired) })
	g.Start()
	c = g.MQTTSession(gt.MQTT5, "device")
	again := c.Take("sent")
	equal(t, "DUP", again.Dup, true)
	equal(t, "packet id", again.ID, first.ID)
	expectNoMore(t, g, c, "a")
}
