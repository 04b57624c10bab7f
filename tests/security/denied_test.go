package security_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestDeniedQoS0PublishIsDroppedAndTheConnectionStays(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("u", "/topic/granted", ""))
	watcher := s.stomp("root").Subscribe("1", "/topic/>,/queue/>")
	for _, version := range []gt.MQTTVersion{gt.MQTT31, gt.MQTT311, gt.MQTT5} {
		c := s.dialMQTT(version).Connect(hello("u", "u"))
		c.Publish("secret", "denied", 0)
		c.Retain("secret", "denied", 0)
		c.Publish("$queue/secret", "denied", 0)
		c.Publish("granted", "marker", 1)
		watcher.Expect("marker")
	}
	s.counted("grant", 9)
	equal(t, "the number of log lines", lines(s.Log(), "dropped a message"), 3)
	equal(t, "the number of retained values", s.status().Retained, 0)
}

// The packets are those of a Mosquitto bridge with its default of `notifications true`.
func TestMosquittoBridgeGetsInWithoutAGrantForItsState(t *testing.T) {
	t.Parallel()
	const state = "$SYS/broker/connection/edge.plant/state"
	s := start(t, user("root", "", "/topic/> /topic/$SYS.>", "admin = true")+user("edge", "/topic/plant.>", ""))
	watcher := s.mqtt(hello("root", "root")).Subscribe("$SYS/broker/connection/#", 1).Subscribe("plant/#", 1)
	h := session("edge", "edge.plant")
	h.Will = &gt.Packet{Topic: state, Payload: "0", QoS: 1, Retain: true}
	for _, version := range []gt.MQTTVersion{gt.MQTT31, gt.MQTT311, gt.MQTT5} {
		h.Bridge = version != gt.MQTT5
		c := s.dialMQTT(version).Connect(h)
		c.Request(gt.Packet{Type: gt.Publish, Topic: state, Payload: "1", QoS: 1, Retain: true})
		c.Unsubscribe("plant/#")
		c.Publish("plant/7", "reading", 1)
		watcher.Take("reading")
		c.Drop()
	}
	s.mqtt(h).Publish("plant/7", "marker", 1)
	watcher.Take("marker")
	equal(t, "the number of retained values", s.status().Retained, 0)
}
