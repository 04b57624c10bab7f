package mqtt_test

import (
	"slices"
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

var ballast = strings.Repeat("x", 64<<10)

func TestLargeMessageAndTheNextReachEveryCleanSession(t *testing.T) {
	g := start(t, "")
	firmware, control := strings.Repeat("x", 1<<20), g.MQTT(gt.MQTT311, "control")
	var devices []*gt.MQTT
	for n, id := range numbers(0, sized(12, 100)) {
		devices = append(devices, g.MQTT(standards[n%2], id).Subscribe("fleet", byte(n%3)))
	}
	control.Publish("fleet", firmware, 2)
	control.Publish("fleet", "apply", 2)
	for _, device := range devices {
		device.Take(firmware, "apply")
	}
}

func TestCleanSessionHasNoGapPastItsMemoryAndCostsItsNeighbourNothing(t *testing.T) {
	forVersions(t, standards, "[limits]\nmax_subscriber_bytes = '128KiB'\nmax_inflight = 1", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		slow := []*gt.MQTT{g.MQTT(v, "once").Subscribe("a", 1), g.MQTT(v, "exactly").Subscribe("a", 2)}
		fast, publisher := g.MQTT(v, "fast").Subscribe("a", 0), g.MQTT(v, "publisher")
		var sent []string
		for _, n := range numbers(0, 10) {
			publisher.Publish("a", n+ballast, 2)
			publisher.Publish("a", n, 1)
			fast.Take(n+ballast, n)
			sent = append(sent, n+ballast, n)
		}
		for _, c := range slow {
			c.Take(sent...)
		}
	})
}

func TestCleanSessionThatCannotSpillIsClosedWithTheReason(t *testing.T) {
	g := start(t, "[limits]\nmax_subscriber_bytes = '128KiB'\nmax_spill_bytes = 0\nmax_inflight = 1")
	slow := g.MQTT(gt.MQTT5, "slow").Subscribe("a", 1)
	publishAll(g.MQTT(gt.MQTT5, "publisher"), "a", slices.Repeat([]string{ballast}, 5)...)
	if reason := slow.AwaitDisconnect(quotaExceeded).Properties.Text(gt.ReasonString); !strings.Contains(reason, "max_spill_bytes") {
		t.Errorf("the reason %q does not name the limit", reason)
	}
}

func TestPolicyLetsAFullSessionRefuse(t *testing.T) {
	g := start(t, "[[policy]]\nmatch = '/topic/audit.>'\nmax_bytes = '150KiB'\noverflow = 'reject'")
	g.MQTTSession(gt.MQTT311, "clerk").Subscribe("audit/#", 2).Disconnect()
	publishAll(g.MQTT(gt.MQTT5, ""), "audit/1", "0"+ballast, "1"+ballast)
	g.Crash()
	publisher := g.MQTT(gt.MQTT5, "")
	for qos := byte(1); qos <= 2; qos++ {
		equal(t, "reason", publisher.Request(publishPacket(0, "audit/1", ballast, qos)).Reason, quotaExceeded)
	}
	clerk := g.MQTTSession(gt.MQTT311, "clerk")
	clerk.Take("0"+ballast, "1"+ballast)
	clerk.Sync()
	publisher.Publish("audit/1", "2"+ballast, 2)
	clerk.Take("2" + ballast)
}

func TestLargeAbsentBacklogIsKeptAndPointedOut(t *testing.T) {
	g := start(t, "limits.disk_reserve = 0")
	g.Disk.SetFree(20 << 20)
	g.MQTTSession(gt.MQTT311, "away").Subscribe("a", 1).Disconnect()
	backlog := slices.Repeat([]string{ballast}, 20)
	publishAll(g.MQTT(gt.MQTT311, ""), "a", backlog...)
	g.AwaitLog("large backlog", "away")
	equal(t, "alert", g.Status().Troubles[0].Kind, "absent_backlog")
	g.MQTTSession(gt.MQTT311, "away").Take(backlog...)
}

func TestWillOfADeadClientDoesNotWaitAtAFullQueue(t *testing.T) {
	const toml = "limits.full_queue_timeout = '1h'\n[[policy]]\nmatch = '/queue/full'\nmax_bytes = '1KiB'"
	forVersions(t, standards, toml, func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		watcher := g.MQTT(v, "watcher").Subscribe("state", 1)
		device := g.DialMQTT(v).Connect(gt.Hello{ID: "device", Will: &gt.Packet{Topic: "state", Payload: "gone"}})
		device.Publish("$queue/full", ballast[:900], 1)
		for n := range 20 {
			device.Post(publishPacket(device.NextID(), "$queue/full", ballast[:200], byte(1+n%2)))
		}
		device.Close()
		watcher.Take("gone")
	})
}

func TestClientThatWaitsAtAFullQueueCanBeTakenOver(t *testing.T) {
	g := start(t, "limits.full_queue_timeout = '1h'\n[[policy]]\nmatch = '/queue/full'\nmax_bytes = '1KiB'")
	old := g.MQTTSession(gt.MQTT311, "device").Subscribe("commands", 1)
	old.Post(publishPacket(1, "$queue/full", ballast[:900], 1), publishPacket(2, "$queue/full", ballast[:900], 1))
	old.Await(gt.Puback, 1)
	expectNoMore(t, g, g.MQTTSession(gt.MQTT311, "device"), "commands")
}
