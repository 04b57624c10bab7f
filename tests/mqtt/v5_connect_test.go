package mqtt_test

import (
	"strings"
	"testing"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// 5: [MQTT-3.2.2-1], [MQTT-3.1.2-28], [MQTT-3.2.2-22], [MQTT-3.1.2-26].
func TestConnackAnnouncesTheLimitsAndWithholdsNoFeature(t *testing.T) {
	g := start(t, "[limits]\nmax_message_size = 5000\nreceive_maximum = 7\nmax_topic_aliases = 3")
	c := g.DialMQTT(gt.MQTT5).Connect(gt.Hello{ID: "device", KeepAlive: 65535, Properties: append(anHour, gt.User("k", "v"))})
	expectProperties(t, c.Connack, gt.MaximumPacketSize.Number(5000), gt.ReceiveMaximum.Number(7), gt.TopicAliasMaximum.Number(3))
}

// 5: [MQTT-3.1.3-6], [MQTT-3.1.3-7], [MQTT-3.2.2-16].
func TestAssignedClientIDNamesTheSession(t *testing.T) {
	g := start(t, "")
	first := g.MQTTSession(gt.MQTT5, "").Subscribe("a", 1)
	id := first.Connack.Properties.Text(gt.AssignedClientID)
	g.Crash()
	other := g.MQTT(gt.MQTT5, "")
	otherID := other.Connack.Properties.Text(gt.AssignedClientID)
	if id == "" || otherID == "" || id == otherID {
		t.Fatalf("the assigned ids are %q and %q", id, otherID)
	}
	other.Publish("a", "kept", 1)
	g.MQTTSession(gt.MQTT5, id).Take("kept")
}

// 5: [MQTT-3.1.2-21], [MQTT-3.1.2-22], [MQTT-3.2.2-22].
func TestServerKeepAliveBindsOnlyMQTT5(t *testing.T) {
	g := start(t, "[limits]\nmax_keepalive = 1")
	old := g.DialMQTT(gt.MQTT311).Connect(gt.Hello{KeepAlive: 600})
	var clients []*gt.MQTT
	for asked, told := range map[int]int{0: 1, 1: -1, 600: 1} {
		c := g.DialMQTT(gt.MQTT5).Connect(gt.Hello{KeepAlive: asked})
		equal(t, "Server Keep Alive", c.Connack.Properties.Number(gt.ServerKeepAlive), told)
		clients = append(clients, c)
	}
	for _, c := range clients {
		c.AwaitDisconnect(keepAliveTimeout)
	}
	old.Ping()
}

func TestPasswordNeedsNoUserNameInMQTT5(t *testing.T) {
	start(t, "").DialMQTT(gt.MQTT5).Connect(gt.Hello{Password: "token"}).Ping()
}

// 5: [MQTT-3.1.4-1], [MQTT-3.1.4-6], [MQTT-3.2.2-6], [MQTT-3.2.2-7], [MQTT-3.2.2-8].
func TestBadConnectPropertiesAreRefusedWithTheirReason(t *testing.T) {
	with := func(properties ...gt.Property) string { return gt.Hello{Properties: properties}.Encode(gt.MQTT5) }
	inWill := func(properties ...gt.Property) string {
		return gt.Hello{Will: &gt.Packet{Topic: "a", Properties: properties}}.Encode(gt.MQTT5)
	}
	expectFaults(t, start(t, ""), gt.MQTT5, false, []fault{
		{"authentication method [MQTT-4.12.0-1]", with(gt.AuthenticationMethod.Text("SCRAM-SHA-1")), badAuthenticationMethod},
		{"authentication data alone", with(gt.AuthenticationData.Text("x")), protocolError},
		{"session expiry twice", with(gt.SessionExpiry.Number(1), gt.SessionExpiry.Number(1)), protocolError},
		{"Receive Maximum 0", with(gt.ReceiveMaximum.Number(0)), protocolError},
		{"Maximum Packet Size 0", with(gt.MaximumPacketSize.Number(0)), protocolError},
		{"Request Problem Information 2", with(gt.RequestProblemInformation.Number(2)), protocolError},
		{"Request Response Information 2", with(gt.RequestResponseInformation.Number(2)), protocolError},
		{"a property of another packet", with(gt.WillDelay.Number(1)), malformedPacket},
		{"user property not UTF-8 [MQTT-1.5.7-1]", with(gt.User("k", "\xff")), malformedPacket},
		{"will delay twice", inWill(gt.WillDelay.Number(1), gt.WillDelay.Number(1)), protocolError},
		{"topic alias in a will", inWill(gt.TopicAlias.Number(1)), malformedPacket},
		{"wildcard in a will's response topic", inWill(gt.ResponseTopic.Text("#")), protocolError},
	})
}

// 5: [MQTT-4.13.1-1].
func TestBadPropertiesAndOptionsCloseTheConnectionWithTheirReason(t *testing.T) {
	const v = gt.MQTT5
	publish := func(topic string, properties ...gt.Property) string {
		return publishPacket(0, topic, "x", 0, properties...).Encode(v)
	}
	expectFaults(t, start(t, "[limits]\nmax_topic_aliases = 3"), v, true, []fault{
		{"padded length [MQTT-1.5.5-1]", "\xc0\x80\x00", malformedPacket},
		{"no property length [MQTT-2.2.2-1]", "\x30\x03\x00\x01a", malformedPacket},
		{"properties longer than their packet", "\x30\x05\x00\x01a\x09\x01", malformedPacket},
		{"unknown property", publish("a", gt.PropertyID(0x7f).Text("")), malformedPacket},
		{"a property of another packet", publish("a", gt.SessionExpiry.Number(1)), malformedPacket},
		{"content type twice", publish("a", gt.ContentType.Text("a"), gt.ContentType.Text("a")), protocolError},
		{"content type not UTF-8 [MQTT-3.3.2-19]", publish("a", gt.ContentType.Text("\xff")), malformedPacket},
		{"payload format 2", publish("a", gt.PayloadFormat.Number(2)), protocolError},
		{"response topic not UTF-8 [MQTT-3.3.2-13]", publish("a", gt.ResponseTopic.Text("\xff")), malformedPacket},
		{"wildcard in a response topic [MQTT-3.3.2-14]", publish("a", gt.ResponseTopic.Text("a/+")), protocolError},
		{"subscription id in a PUBLISH [MQTT-3.3.4-6]", publish("a", gt.SubscriptionID.Number(1)), protocolError},
		{"alias 0 [MQTT-3.3.2-8]", publish("a", gt.TopicAlias.Number(0)), topicAliasInvalid},
		{"alias past the maximum [MQTT-3.3.2-9]", publish("a", gt.TopicAlias.Number(4)), topicAliasInvalid},
		{"alias that was never set", publish("", gt.TopicAlias.Number(1)), protocolError},
		{"subscription id 0", subscribePacket("a", 0, gt.SubscriptionID.Number(0)).Encode(v), protocolError},
		{"two subscription ids", subscribePacket("a", 0, gt.SubscriptionID.Number(1), gt.SubscriptionID.Number(2)).Encode(v), protocolError},
		{"retain handling 3", subscribePacket("a", 0x30).Encode(v), protocolError},
		{"No Local on a shared subscription [MQTT-3.8.3-4]", subscribePacket("$share/g/a", gt.NoLocal).Encode(v), protocolError},
		{"PUBACK with a code of another packet [MQTT-3.4.2-1]", gt.Packet{Type: gt.Puback, ID: 1, Reason: 0x01}.Encode(v), protocolError},
		{"AUTH flags [MQTT-3.15.1-1]", "\xf1\x00", malformedPacket},
		{"session expiry first set in DISCONNECT", gt.Packet{Type: gt.Disconnect, Properties: anHour}.Encode(v), protocolError},
	})
}

// 5: [MQTT-3.14.2-3], [MQTT-3.2.2-19], [MQTT-3.1.2-24].
func TestReasonStringIsLeftOutWhereItWouldNotFit(t *testing.T) {
	g := start(t, "")
	small := gt.MaximumPacketSize.Number(20)
	c := g.MQTT(gt.MQTT5, "small", small)
	c.Write("\x00\x00")
	expectProperties(t, c.AwaitDisconnect(malformedPacket))

	c = g.DialMQTT(gt.MQTT5)
	c.Write(gt.Hello{Properties: gt.Properties{small, gt.AuthenticationMethod.Text("x")}}.Encode(gt.MQTT5))
	awaitRefusal(c, badAuthenticationMethod)
	expectProperties(t, c.Connack)
}

// 5: [MQTT-3.1.2-29], [MQTT-3.4.2-1], [MQTT-3.4.2-2], [MQTT-3.5.2-1], [MQTT-3.5.2-2], [MQTT-4.3.3-9].
func TestRefusedPublishGetsItsReasonAndKeepsTheConnection(t *testing.T) {
	g := start(t, "[[policy]]\nmatch = '/queue/full'\nmax_bytes = 1000\noverflow = 'reject'")
	payload := strings.Repeat("x", 600)
	g.MQTT(gt.MQTT5, "filler").Publish("$queue/full", payload, 1)
	for property, explained := range map[gt.Property]bool{
		gt.RequestProblemInformation.Number(1): true,
		gt.RequestProblemInformation.Number(0): false,
		gt.MaximumPacketSize.Number(20):        false,
	} {
		c := g.MQTT(gt.MQTT5, "device", property).Subscribe("a", 0)
		for topic, reason := range map[string]byte{"$queue/full": quotaExceeded, "$share/g/a": topicNameInvalid} {
			for _, qos := range []byte{1, 2} {
				answer := c.Request(publishPacket(0, topic, payload, qos))
				equal(t, "reason for "+topic, answer.Reason, reason)
				equal(t, "reason string", answer.Properties.Has(gt.ReasonString), explained)
				c.Post(publishPacket(answer.ID, "a", "new", 2))
				equal(t, "reason for the id's next use", c.Await(gt.Pubrec, answer.ID).Reason, 0)
				c.Take("new")
			}
		}
	}
	equal(t, "depth", g.Destination("/queue/full").Depth, 1)
}

func TestSuccessfulAcknowledgementsHaveNoProperties(t *testing.T) {
	c := start(t, "").MQTT(gt.MQTT5, "device").Subscribe("a", 0)
	for _, qos := range []byte{1, 2} {
		equal(t, "size", c.Request(publishPacket(0, "a", "x", qos, gt.User("k", "v"))).Size, 4)
	}
}

func TestClientsMayPutPropertiesOnEveryPacket(t *testing.T) {
	g := start(t, "")
	extras := gt.Properties{gt.ReasonString.Text("why"), gt.User("k", "v")}
	c := g.MQTTSession(gt.MQTT5, "device").Subscribe("a", 2, extras[1])
	c.Post(publishPacket(1, "a", "1", 1), publishPacket(2, "a", "2", 2), gt.Packet{Type: gt.Pubrel, ID: 2, Properties: extras})
	c.Await(gt.Puback, 1)
	c.Await(gt.Pubrec, 2)
	c.Await(gt.Pubcomp, 2)
	first, second := c.Expect("1"), c.Expect("2")
	c.Post(gt.Packet{Type: gt.Puback, ID: first.ID, Reason: 0x10, Properties: extras}, gt.Packet{Type: gt.Pubrec, ID: second.ID, Properties: extras})
	c.Await(gt.Pubrel, second.ID)
	c.Post(gt.Packet{Type: gt.Pubcomp, ID: second.ID, Properties: extras})
	c.Request(gt.Packet{Type: gt.Unsubscribe, Filters: []gt.Filter{{Filter: "b"}}, Properties: extras[1:]})
	c.Disconnect(extras...)
	expectNoMore(t, g, g.MQTTSession(gt.MQTT5, "device"), "a")
}
