package events_test

import (
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// startPair returns a gateway whose bridge has some options, and the one that it dials.
func startPair(t *testing.T, options string) (near, far *gt.Node) {
	far = gt.StartNode(t, "far", "")
	cable := gt.NewCable(t)
	cable.Plug(far.BridgeAddr)
	near = gt.StartNode(t, "near", quickly+gt.Bridge("link", options, cable))
	return near, far
}

// awaitDemand waits until a gateway knows of a subscriber to a topic at another.
func awaitDemand(t *testing.T, g *gt.Node, topic string) {
	t.Helper()
	gt.Until(t, "the demand to arrive", func() bool { return g.Destination(topic).Consumers > 0 })
}

func TestEventsDoNotCrossABridgeUnasked(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"", `include = ["/topic/>"]`, `static = ["/topic/>"]`} {
		near, far := startPair(t, options)
		c := far.STOMP().Subscribe("1", "/topic/$SYS.clients.pump.>,"+advisories+"Consumer.Topic.plant").Subscribe("2", "/topic/marker")
		awaitDemand(t, near, "/topic/marker")
		local := near.STOMP().Subscribe("1", "/topic/$SYS.clients.pump.disconnected")
		near.MQTT(gt.MQTT311, "pump").Subscribe("plant", 0).Disconnect()
		local.Message()
		local.Send("/topic/marker", "marker")
		c.Expect("marker")
	}
}

func TestEventsCrossABridgeThatNamesThem(t *testing.T) {
	t.Parallel()
	near, far := startPair(t, `include = ["/topic/>", "$SYS/clients/#", "$SYS/broker/version", "`+advisories+`Consumer.>"]`)
	far.STOMP().Subscribe("1", "/topic/marker")
	awaitDemand(t, near, "/topic/marker")
	versions := far.STOMP().Subscribe("1", "/topic/$SYS.broker.version")
	versions.Message()
	versions.Message()
	near.STOMP().Subscribe("1", "/queue/jobs")
	c := far.STOMP().Subscribe("1", "/topic/$SYS.clients.pump.connected,"+advisories+"Consumer.Queue.jobs")
	awaitDemand(t, near, "/topic/$SYS.clients.pump.connected")
	awaitDemand(t, near, advisories+"Consumer.Queue.jobs")
	pump := near.MQTT(gt.MQTT311, "pump")
	next(t, c, "gateway", "near")
	pump.Subscribe("$queue/jobs", 1)
	m := next(t, c, consumed, "jobs")
	equal(t, "the headers", []string{m.Get("originBrokerName"), m.Get("consumerCount")}, []string{"near", "2"})
}

func TestAStaticBridgePushesEventsWithoutDemand(t *testing.T) {
	t.Parallel()
	near, far := startPair(t, `static = ["$SYS/clients/#"]`)
	far.STOMP().Subscribe("1", "/topic/marker")
	awaitDemand(t, near, "/topic/marker")
	near.MQTT(gt.MQTT311, "pump")
	gt.Until(t, "the event to arrive", func() bool { return far.Destination("/topic/$SYS.clients.pump.connected").Enqueued == 1 })
}
