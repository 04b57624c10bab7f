package events_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// nextPresence requires the next message to be on a topic, and returns its body.
func nextPresence(t *testing.T, c *gt.MQTT, topic string) map[string]any {
	t.Helper()
	m := c.Message()
	equal(t, "the topic", m.Topic, "$SYS/clients/"+topic)
	if m.QoS > 0 {
		c.Ack(m)
	}
	return decode(t, m.Payload)
}

func TestEachConnectAndDisconnectHasAnEvent(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, user("ops", "$SYS/#")+user("pump", "plant/#"))
	hello := gt.Hello{ID: "pump/7", User: "pump", Password: "pump"}
	c := g.DialMQTT(gt.MQTT311).Connect(gt.Hello{ID: "ops", User: "ops", Password: "ops"}).Subscribe("$SYS/clients/#", 0)

	refused(t, g.DialSTOMP(), "login refused", "CONNECT", "login:pump", "passcode:wrong")
	first := g.DialMQTT(gt.MQTT5).Connect(hello)
	e := nextPresence(t, c, "pump%2F7/connected")
	equal(t, "the event", []any{e["event"], e["client"], e["user"], e["protocol"], e["address"], e["gateway"]},
		[]any{"connected", "pump/7", "pump", "mqtt", first.Conn.LocalAddr().String(), "trestle"})

	second := g.DialMQTT(gt.MQTT5).Connect(hello)
	end := nextPresence(t, c, "pump%2F7/disconnected")
	equal(t, "the end of the first connection", []any{end["reason"], end["connection"], end["user"]}, []any{"taken_over", e["connection"], "pump"})
	nextPresence(t, c, "pump%2F7/connected")
	second.Drop()
	equal(t, "the reason", nextPresence(t, c, "pump%2F7/disconnected")["reason"], "lost")

	g.STOMP(loginOf("pump")...).Disconnect()
	nextPresence(t, c, "/connected")
	equal(t, "the reason", nextPresence(t, c, "/disconnected")["reason"], "closed")

	refused(t, g.STOMP(loginOf("pump")...), "unknown command", "NONSENSE")
	nextPresence(t, c, "/connected")
	e = nextPresence(t, c, "/disconnected")
	equal(t, "the reason", e["reason"], "error")
	contains(t, e["detail"].(string), "NONSENSE")
}

func TestAPersistentSessionKeepsTheEventsThroughAStop(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, "")
	g.MQTTSession(gt.MQTT311, "ops").Subscribe("$SYS/clients/pump/+", 1).Disconnect()
	g.MQTT(gt.MQTT311, "pump")
	g.Stop()
	g.Start()
	g.MQTT(gt.MQTT311, "pump")
	c := g.MQTTSession(gt.MQTT311, "ops")
	nextPresence(t, c, "pump/connected")
	equal(t, "the reason", nextPresence(t, c, "pump/disconnected")["reason"], "stopped")
	nextPresence(t, c, "pump/connected")
}

func TestAFullSessionCostsOtherSubscribersNoEvent(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, quickly+"[[policy]]\nmatch = \"$SYS/clients/#\"\nmax_bytes = \"1B\"\noverflow = \"block\"")
	g.MQTTSession(gt.MQTT311, "absent").Subscribe("$SYS/clients/pump/+", 1).Disconnect()
	dropped := g.MQTT(gt.MQTT311, "dropped").Subscribe("$SYS/broker/events/dropped", 0)
	c := g.MQTT(gt.MQTT311, "ops").Subscribe("$SYS/clients/pump/+", 1)
	g.MQTT(gt.MQTT311, "pump").Disconnect()
	nextPresence(t, c, "pump/connected")
	nextPresence(t, c, "pump/disconnected")
	awaitValue(t, dropped, "2")
}
