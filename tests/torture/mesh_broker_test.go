//go:build torture && linux

package torture_test

import (
	"fmt"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
	"github.com/trestle-mq/trestle/tests/torture/history"
	"github.com/trestle-mq/trestle/tests/torture/load"
)

// brokerSchemes has the protocol that each site of the ring speaks to the broker.
var brokerSchemes = []string{"mqtt", "openwire", "stomp"}

// A broker stands for another maker's. It is a gateway that the ring's sites dial as plain clients, each by a cable of its own.
// What a site calls export.SCHEME and import.SCHEME has the prefix ring. there.
type broker struct{ *site }

func startBroker(t *testing.T) broker {
	member := join(t, `name = "broker"`)
	s := &site{name: "broker", members: []*gatewaytest.Member{member}}
	for _, scheme := range brokerSchemes {
		s.cables = append(s.cables, gatewaytest.NewCable(t).Plug(func() string { return member.Listening(scheme) }))
	}
	return broker{s}
}

// bridge returns the TOML by which a site of the ring dials the broker. Topics cross over MQTT, and queues over the others.
func (b broker) bridge(i int) string {
	scheme, kind := brokerSchemes[i], "queue"
	if scheme == "mqtt" {
		kind = "topic"
	}
	return fmt.Sprintf(`
[[bridge]]
name = "broker"
peers = ["%[1]s://%[2]s"]
keepalive = %[3]q

[[bridge.route]]
direction = "out"
match = "/%[4]s/export.%[1]s.>"
remote_prefix = "ring."

[[bridge.route]]
direction = "in"
match = "/%[4]s/import.%[1]s.>"
remote_prefix = "ring."
`, scheme, b.cables[i].Addr(), meshTimeout, kind)
}

// addClients has each site exchange messages with the broker. They may come twice, but must first come in order.
func (b broker) addClients(l *load.Load, ring mesh) {
	for i, scheme := range brokerSchemes {
		route := func(from *site, sent string, to *site, received string) {
			var target load.Target
			if scheme == "mqtt" {
				target = load.To("/topic/"+sent, l.Worker(to.address, "/topic/"+received, "activemq.subscriptionName:all"))
			} else {
				target = load.To("/queue/"+sent, l.Worker(to.address, "/queue/"+received))
			}
			l.History.Declare(target.Queues[0], history.Terms{Repeats: true})
			l.Sender(from.address, sent, target)
		}
		out, in := "export."+scheme+".data", "import."+scheme+".data"
		route(ring[i], out, b.site, "ring."+out)
		route(b.site, "ring."+in, ring[i], in)
	}
}

// awaitSubscription waits until the MQTT bridge has subscribed, since the broker keeps no topic's messages for it before that.
func (b broker) awaitSubscription(t *testing.T, ring mesh) {
	awaitCrossing(t, b.site, "/topic/ring.import.mqtt.probe", ring[0], "/topic/import.mqtt.probe")
}
