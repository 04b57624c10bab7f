package bridge_test

import (
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestFullSessionThatRefusesLosesNothingFromABridge(t *testing.T) {
	const policy = "[[policy]]\nmatch = '/topic/audit'\nmax_bytes = '16KiB'\noverflow = 'reject'"
	forDistances(t, settings{"b": policy, "c": policy}, func(t *testing.T, n *network, far *node) {
		far.MQTTSession(mqtt5, "clerk").Subscribe("audit", 1).Disconnect()
		other, bodies := subscribe(t, far, "/queue/other", n.a), kibibytes(200)
		n.a.STOMP().SendAll("/topic/audit", bodies)
		for range 10 {
			expectOnly(other, n.a, "/queue/other")
		}
		if held := far.Status().Backlog; held > 100 {
			t.Errorf("a session with room for 16 messages holds %d", held)
		}
		far.MQTTSession(mqtt5, "clerk").Take(bodies...)
	})
}

func TestFarCleanSessionHasNoGapPastItsMemory(t *testing.T) {
	const small = "limits.max_subscriber_bytes = '64KiB'"
	forDistances(t, settings{"a": small, "b": small, "c": small}, func(t *testing.T, n *network, far *node) {
		slow := far.MQTT(mqtt5, "slow", gatewaytest.ReceiveMaximum.Number(5)).Subscribe("news", 1)
		spread(t, far, n.a)
		bodies := kibibytes(500)
		n.a.STOMP().SendAll("/topic/news", bodies)
		slow.Take(bodies...)
	})
}

func TestBridgedBroadcastReachesEveryAbsentSession(t *testing.T) {
	const sessions, messages = 50, 200
	n := wire(t, "ab", nil)
	for _, id := range numbers(0, sessions) {
		n.b.MQTTSession(mqtt5, id).Subscribe("all", 1).Close()
	}
	n.a.STOMP().SendAll("/topic/all", numbers(0, messages))
	awaitCrossed(t, n.a, "ab", messages)
	n.b.Crash()
	equal(t, "the backlog", n.b.Status().Backlog, sessions*messages)
	n.b.MQTTSession(mqtt5, "7").Take(numbers(0, messages)...)
}
