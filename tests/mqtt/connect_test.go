package mqtt_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// Both: [MQTT-3.1.3-5], [MQTT-3.1.3-2].
func TestClientIDsOfAnyLengthAndAlphabetAreAccepted(t *testing.T) {
	forVersions(t, versions, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		var clients []*gt.MQTT
		for _, id := range []string{"a", "A", "0123456789abcdefghijXYZ", "mqttjs_0a1b2c3d", "a/+/# .*>", "датчик", strings.Repeat("x", 65535)} {
			clients = append(clients, g.MQTTSession(v, id))
		}
		for _, c := range clients {
			c.Ping()
		}
	})
}

// Both: [MQTT-3.1.3-6].
func TestClientsWithEmptyIDsAreKeptApart(t *testing.T) {
	forVersions(t, versions, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		first, second := g.MQTT(v, "").Subscribe("a", 1), g.MQTT(v, "")
		second.Publish("a", "hello", 1)
		first.Take("hello")
		second.Quiet()
	})
}

// 3.1.1: [MQTT-3.1.3-8], [MQTT-3.1.3-9], [MQTT-3.2.2-4], [MQTT-3.2.2-5], [MQTT-3.1.4-5].
func TestEmptyIDCannotHaveAPersistentSessionBeforeMQTT5(t *testing.T) {
	forVersions(t, versions[:2], "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		watcher, c := g.MQTT(v, "watcher").Subscribe("a", 0), g.DialMQTT(v)
		c.Write(gt.Hello{Resume: true}.Encode(v) + publishPacket(0, "a", "behind a refusal", 0).Encode(v))
		c.AwaitConnack(2)
		c.AwaitClose()
		expectNoMore(t, g, watcher, "a")
	})
}

// Both: [MQTT-3.1.2-2].
func TestUnknownProtocolLevelGetsTheCodeThatMakesClientsFallBack(t *testing.T) {
	g := start(t, "")
	for _, protocol := range []string{"\x00\x04MQTT\x06", "\x00\x04MQTT\x03", "\x00\x04MQTT\x85", "\x00\x06MQIsdp\x02", "\x00\x06MQIsdp\x04"} {
		c := g.DialMQTT(gt.MQTT311)
		c.Write(gt.MQTTFrame(0x10, protocol, "\x02\x00\x00", gt.MQTTString("id")))
		c.AwaitConnack(1)
		c.AwaitClose()
	}
}

func TestBridgeGetsNoEchoAndSeesTheRetainFlag(t *testing.T) {
	forVersions(t, versions[:2], "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		bridge := g.DialMQTT(v).Connect(gt.Hello{ID: "edge.bridge", Resume: true, Bridge: true}).Subscribe("#", 1)
		local := g.MQTT(v, "local").Subscribe("a", 1)
		bridge.Publish("a", "from the bridge", 1)
		local.Take("from the bridge")
		local.Retain("b", "kept", 1)
		local.Publish("b", "passing", 1)
		equal(t, "retain", bridge.Take("kept").Retain, true)
		equal(t, "retain", bridge.Take("passing").Retain, false)
	})
}

// Both: [MQTT-3.2.0-1].
func TestPacketsPipelinedBehindConnectAreAnsweredInOrder(t *testing.T) {
	forVersions(t, versions, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.DialMQTT(v)
		c.Write(gt.Hello{ID: "eager", Resume: true, Properties: anHour}.Encode(v) +
			subscribePacket("a", 1).Encode(v) + publishPacket(2, "a", "hello", 1).Encode(v))
		c.AwaitConnack(0)
		equal(t, "the second packet", c.Next().Type, gt.Suback)
		c.Await(gt.Puback, 2)
		c.Take("hello")
	})
}

func TestPublishBetweenConnectAndAnImmediateCloseIsDelivered(t *testing.T) {
	forVersions(t, standards, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		watcher, c := g.MQTT(v, "watcher").Subscribe("a", 1), g.DialMQTT(v)
		c.Write(gt.Hello{}.Encode(v) + publishPacket(1, "a", "1", 1).Encode(v) + publishPacket(0, "a", "2", 0).Encode(v))
		c.Close()
		watcher.Take("1", "2")
	})
}

func TestInputMayComeAByteAtATime(t *testing.T) {
	forVersions(t, standards, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c, payload := g.DialMQTT(v), strings.Repeat("x", 200)
		for _, b := range []byte(gt.Hello{ID: "slow"}.Encode(v) + subscribePacket("a", 0).Encode(v) + publishPacket(0, "a", payload, 0).Encode(v)) {
			c.Write(string([]byte{b}))
		}
		c.AwaitConnack(0)
		c.Await(gt.Suback, 1)
		c.Take(payload)
	})
}

// Both: [MQTT-3.2.0-1].
func TestConnackComesFirstInAReconnectStorm(t *testing.T) {
	g := start(t, "")
	devices := sized(45, 200)
	storm := func(behind ...gt.Packet) (clients []*gt.MQTT) {
		for n := range devices {
			c := g.DialMQTT(versions[n%len(versions)])
			c.Write(gt.Hello{ID: strconv.Itoa(n), Resume: true, Properties: anHour, Will: &gt.Packet{Topic: "gone", QoS: 1}}.Encode(c.Version))
			c.Post(behind...)
			clients = append(clients, c)
		}
		for _, c := range clients {
			c.AwaitConnack(0)
		}
		return clients
	}
	for _, c := range storm(subscribePacket("all", 1)) {
		c.Await(gt.Suback, 1)
	}
	g.MQTT(gt.MQTT311, "console").Publish("all", "waiting", 1)
	for _, c := range storm() {
		c.Take("waiting")
	}
}

func TestPlaceholderLoginsAreAccepted(t *testing.T) {
	forVersions(t, versions, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		for user, password := range map[string]string{"DVES_USER": "DVES_PASS", "guest": "guest", "alone": "", "binary": "\x00\xff"} {
			c := g.DialMQTT(v).Connect(gt.Hello{User: user, Password: password}).Subscribe(user, 1)
			c.Publish(user, "in", 1)
			c.Take("in")
		}
	})
}

// 3.1.1: [MQTT-3.1.4-2]. 5: [MQTT-3.1.4-3].
func TestSecondConnectionTakesTheSessionOver(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		old := g.MQTTSession(v, "twin").Subscribe("a", 1)
		old.Publish("a", "unfinished", 1)
		sent := old.Expect("unfinished")
		heir := g.MQTTSession(v, "twin")
		old.AwaitDisconnect(sessionTakenOver)
		equal(t, "session present", heir.Connack.SessionPresent, true)
		equal(t, "packet id", heir.Take("unfinished").ID, sent.ID)
		expectNoMore(t, g, heir, "a")
	})
}

func TestOfManyRivalsForAnIDOneRemains(t *testing.T) {
	g := start(t, "")
	var rivals []*gt.MQTT
	for range 30 {
		rivals = append(rivals, g.DialMQTT(gt.MQTT311))
	}
	for n, c := range rivals {
		c.Write(gt.Hello{ID: "twin", Resume: n%2 == 0}.Encode(gt.MQTT311))
	}
	for _, c := range rivals {
		c.AwaitConnack(0)
	}
	last := g.MQTT(gt.MQTT311, "twin")
	for _, c := range rivals {
		c.AwaitClose()
	}
	last.Ping()
}

func TestSTOMPAndMQTTClientIDsAreSeparate(t *testing.T) {
	g := start(t, "")
	service, device := g.STOMP("client-id:same"), g.MQTT(gt.MQTT311, "same")
	service.Sync()
	device.Ping()
}

// 3.1.1: [MQTT-3.1.2-24]. 5: [MQTT-3.1.2-22]. Both: [MQTT-3.12.4-1].
func TestKeepAlive(t *testing.T) {
	forVersions(t, standards, "", func(t *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		unlimited := g.MQTT(v, "unlimited").Subscribe("gone", 0)
		talking := g.DialMQTT(v).Connect(gt.Hello{KeepAlive: 2})
		began := time.Now()
		silent := g.DialMQTT(v).Connect(gt.Hello{KeepAlive: 2, Will: &gt.Packet{Topic: "gone", Payload: "silent"}})
		gt.Until(t, "the silent client's will", func() bool {
			talking.Ping()
			will, _ := unlimited.Poll(100 * time.Millisecond)
			return will.Payload == "silent"
		})
		if waited := time.Since(began); waited < 3*time.Second {
			t.Errorf("dropped after %s, which is less than one and a half times the keep-alive", waited)
		}
		silent.AwaitDisconnect(keepAliveTimeout)
		talking.Ping()
		g.AwaitLog("keep-alive")
	})
}

func TestConnectionWithoutConnectIsClosed(t *testing.T) {
	g := start(t, "[limits]\nconnect_timeout = '100ms'")
	mute, halting := g.DialMQTT(gt.MQTT311), g.DialMQTT(gt.MQTT311)
	halting.Write("\x10\x20\x00")
	mute.AwaitClose()
	halting.AwaitClose()
	g.AwaitLog("connect_timeout")
}

func TestStoppingGatewayClosesItsClients(t *testing.T) {
	forVersions(t, standards, "", func(_ *testing.T, g *gt.Gateway, v gt.MQTTVersion) {
		c := g.MQTT(v, "device")
		g.Stop()
		c.AwaitDisconnect(serverShuttingDown)
	})
}
