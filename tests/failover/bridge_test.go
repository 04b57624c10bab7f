//go:build databases && unix

package failover_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// One pair is on PostgreSQL and the other on MariaDB, and each fails over as the sender and as the receiver.
func TestBridgeFollowsTheActiveMembersExactlyOnce(t *testing.T) {
	t.Parallel()
	const durably = "activemq.subscriptionName:kept"
	west := startPair(t, servers[0], settings("west", longLease))
	cables := []*gatewaytest.Cable{gatewaytest.NewCable(t).Plug(west.active.BridgeAddr), gatewaytest.NewCable(t).Plug(west.standby.BridgeAddr)}
	east := startPair(t, servers[1], settings("east", longLease)+gatewaytest.Bridge("link", "", cables...))
	awaitLink := func(p *pair, what string, holds func(gatewaytest.Link) bool) {
		gatewaytest.Until(t, what, func() bool { return holds(p.active.Link("link")) })
	}

	for topic, way := range map[string]struct {
		from, to *pair
		along    gatewaytest.Way
	}{"/topic/westward": {east, west, gatewaytest.Out}, "/topic/eastward": {west, east, gatewaytest.Back}} {
		keeper := func() *gatewaytest.STOMP {
			return way.to.active.STOMP("client-id:"+topic).Subscribe("s", topic, durably)
		}
		keeper().Disconnect()
		gatewaytest.Until(t, "the demand", func() bool {
			way.from.active.STOMP().Send(topic, "probe", "expires:1")
			return way.from.active.Destination(topic).Consumers == 1
		})
		sent := 0
		for _, failing := range []*pair{way.from, way.to} {
			// First the messages are lost on their way, then their acknowledgements.
			for _, lost := range []gatewaytest.Way{way.along, 1 - way.along} {
				awaitLink(way.from, "an idle link", func(l gatewaytest.Link) bool { return l.State == "up" && l.Backlog == 0 })
				cables[0].Mute(lost)
				cables[1].Mute(lost)
				way.from.active.STOMP().SendAll(topic, numbers(sent, sent+100))
				awaitLink(way.from, "messages in doubt", func(l gatewaytest.Link) bool { return l.InDoubt > 0 })
				failing.failOver()
				sent += 100
				if failing == west && lost == gatewaytest.Back {
					// The dialler would learn only by its timeout that this connection is dead.
					cables[0].HalfOpen()
					cables[1].HalfOpen()
				}
			}
		}
		way.from.active.STOMP().Send(topic, marker)
		keeper().ExpectAll(append(numbers(0, sent), marker)...)
	}
}
