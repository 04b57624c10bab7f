package events_test

import (
	"regexp"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const quickly = "sys_interval = \"5ms\"\n"

// awaitValue reads until a value comes.
func awaitValue(t *testing.T, c *gt.MQTT, want string) {
	t.Helper()
	for m := c.Message(); m.Payload != want; m = c.Message() {
		t.Logf("%s is %s", m.Topic, m.Payload)
	}
}

func TestANewSubscriberGetsTheValuesAtOnceAndNothingIsStored(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, `sys_interval = "1h"`)
	g.MQTTSession(gt.MQTT311, "absent").Subscribe("a", 1).Disconnect()
	device := g.MQTT(gt.MQTT5, "device").Subscribe("b", 0).Subscribe("$queue/jobs", 1)
	device.Retain("a", "kept", 1)

	c := g.MQTT(gt.MQTT311, "dashboard").Subscribe("$SYS/broker/#", 1)
	values := map[string]string{}
	for values["events/dropped"] == "" {
		m := c.Message()
		equal(t, "the retain flag and the QoS of "+m.Topic, []any{m.Retain, m.QoS}, []any{true, byte(0)})
		values[m.Topic[len("$SYS/broker/"):]] = m.Payload
	}
	for topic, want := range map[string]string{
		"version": "trestle version .+", "uptime": `\d+ seconds`, "heap/current": `[1-9]\d+`,
		"clients/connected": "2", "clients/active": "2", "clients/disconnected": "1", "clients/total": "3", "clients/maximum": "2",
		"subscriptions/count": "4", "retained messages/count": "1", "store/messages/count": "1", "publish/messages/dropped": "0",
	} {
		if !regexp.MustCompile("^" + want + "$").MatchString(values[topic]) {
			t.Errorf("%s is %q, want %s", topic, values[topic], want)
		}
	}
	equal(t, "the number of retained values", g.Status().Retained, 1)
	equal(t, "the listed topic", g.Destination("/topic/$SYS.broker.version").Name, "")
	contains(t, g.STOMP().Subscribe("1", "/topic/$SYS.broker.version").Message().Body, "trestle version")
}

func TestValuesFollowWhenTheyChange(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, quickly)
	version := g.MQTT(gt.MQTT311, "version").Subscribe("$SYS/broker/version", 0)
	version.Message()
	received := g.MQTT(gt.MQTT311, "received").Subscribe("$SYS/broker/messages/received", 0)
	received.Expect("0")
	const sendNoRetained = 2 << 4
	clients := g.MQTT(gt.MQTT5, "clients").Subscribe("$SYS/broker/clients/connected", sendNoRetained)
	// Subscriptions take effect in order, so this value shows that the one above will hear of the next change.
	version.Subscribe("$SYS/broker/version", 0).Message()

	device := g.STOMP()
	equal(t, "the retain flag", clients.Message().Retain, false)
	device.SendAll("/topic/data", gt.Numbers(0, 50))
	awaitValue(t, received, "50")
	version.Quiet()
}

func TestAStoredSubscriptionGetsValuesAfterARestart(t *testing.T) {
	t.Parallel()
	g := gt.Start(t, quickly)
	g.MQTTSession(gt.MQTT311, "dashboard").Subscribe("$SYS/broker/clients/connected", 0).Disconnect()
	g.Stop()
	g.Start()
	c := g.MQTTSession(gt.MQTT311, "dashboard")
	g.STOMP()
	awaitValue(t, c, "2")
}

func TestAReloadTurnsTheValuesOn(t *testing.T) {
	t.Parallel()
	const listen = "listen = \"mqtt://127.0.0.1:0\"\n"
	g := gt.StartIn(t, t.TempDir(), listen+`sys_interval = "0s"`)
	c := g.MQTT(gt.MQTT311, "dashboard").Subscribe("$SYS/broker/version", 0).Subscribe("$SYS/clients/+/connected", 0)
	g.MQTT(gt.MQTT311, "marker")
	equal(t, "the first topic", c.Message().Topic, "$SYS/clients/marker/connected")
	if err := g.Reload(listen + quickly); err != nil {
		t.Fatal(err)
	}
	equal(t, "the next topic", c.Message().Topic, "$SYS/broker/version")
}
