package packet

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

var (
	everyPublishProperty = block(0x01, 1, 0x02, 0, 0, 1, 0, 0x23, 0, 5, 0x03, "text/plain", 0x08, "re/ply", 0x09, "\x00\xff",
		0x26, "k", "2", 0x26, "k", "1", 0x26, "", "")
	everyPublishPropertyDecoded = PublishProperties{
		PayloadFormat: 1, HasPayloadFormat: true, MessageExpiry: 256, HasMessageExpiry: true, TopicAlias: 5,
		ContentType: []byte("text/plain"), ResponseTopic: []byte("re/ply"), CorrelationData: []byte{0, 0xff},
		User: []UserProperty{{[]byte("k"), []byte("2")}, {[]byte("k"), []byte("1")}, {[]byte{}, []byte{}}},
	}
)

var publishAcceptances = []acceptance{
	{"no identifier at QoS 0 [MQTT-2.2.1-2]", V311, frame(0x31, "t", 0, 1),
		wholePublish{Retain: true, Topic: []byte("t"), Payload: []byte{0, 1}}},
	{"empty payload", V31, frame(0x3c, "t", 1, 0),
		wholePublish{Dup: true, QoS: 2, ID: 256, Topic: []byte("t"), Payload: []byte{}}},
	{"no properties [MQTT-2.2.2-1]", V5, frame(0x32, "t", 0, 1, block(), 7),
		wholePublish{QoS: 1, ID: 1, Topic: []byte("t"), Payload: []byte{7}}},
	{"topic is left to CheckTopic", V311, frame(0x30, "#\xff"),
		wholePublish{Topic: []byte("#\xff"), Payload: []byte{}}},
	{"every property, users in order [MQTT-3.3.2-18]", V5, frame(0x30, "", everyPublishProperty, 7),
		wholePublish{Topic: []byte{}, Payload: []byte{7}, HasProperties: true, Properties: everyPublishPropertyDecoded}},
	{"zero and empty are not absent", V5, frame(0x30, "t", block(0x01, 0, 0x02, 0, 0, 0, 0, 0x03, "", 0x09, "")),
		wholePublish{Topic: []byte("t"), Payload: []byte{}, HasProperties: true, Properties: PublishProperties{
			HasPayloadFormat: true, HasMessageExpiry: true, ContentType: []byte{}, CorrelationData: []byte{},
		}}},
}

func publishWith(properties ...any) []byte { return frame(0x30, "t", block(properties...)) }

var publishRejections = []rejection{
	{"QoS 3 [MQTT-3.3.1-4]", V311, frame(0x36, "t", 0, 1), MalformedPacket, "QoS 3"},
	{"DUP at QoS 0 [MQTT-3.3.1-2]", V5, frame(0x38, "t", 0), ProtocolError, "DUP"},
	{"identifier 0 [MQTT-2.2.1-3]", V311, frame(0x32, "t", 0, 0), ProtocolError, "identifier is 0"},
	{"no topic [MQTT-3.3.2-1]", V311, frame(0x30, 0), MalformedPacket, "topic name"},
	{"topic longer than the packet", V311, frame(0x30, 0, 2, 0x61), MalformedPacket, "topic name"},
	{"half an identifier", V311, frame(0x34, "t", 1), MalformedPacket, "packet identifier"},
	{"no property length [MQTT-2.2.2-1]", V5, frame(0x30, "t"), MalformedPacket, "property length is cut short"},
	{"padded property length [MQTT-1.5.5-1]", V5, frame(0x30, "t", 0x80, 0), MalformedPacket, "fewest bytes"},
	{"property length of five bytes", V5, frame(0x30, "t", 0x80, 0x80, 0x80, 0x80, 1), MalformedPacket, "4 bytes"},
	{"properties longer than the packet", V5, frame(0x30, "t", 3, 0x01, 1), MalformedPacket, "property block"},
	{"property runs into the payload", V5, frame(0x30, "t", 4, 0x03, "ab"), MalformedPacket, "Content Type is cut short"},
	{"payload format 2", V5, publishWith(0x01, 2), ProtocolError, "0 or 1"},
	{"alias 0 [MQTT-3.3.2-8]", V5, publishWith(0x23, 0, 0), TopicAliasInvalid, "Topic Alias is 0"},
	{"response topic not UTF-8 [MQTT-3.3.2-13]", V5, publishWith(0x08, "\xff"), MalformedPacket, "Response Topic is not well-formed"},
	{"plus in response topic [MQTT-3.3.2-14]", V5, publishWith(0x08, "a/+"), ProtocolError, "wildcard"},
	{"hash in response topic [MQTT-3.3.2-14]", V5, publishWith(0x08, "#"), ProtocolError, "wildcard"},
	{"empty response topic [MQTT-4.7.3-1]", V5, publishWith(0x08, ""), ProtocolError, "Response Topic is empty"},
	{"content type not UTF-8 [MQTT-3.3.2-19]", V5, publishWith(0x03, "\xff"), MalformedPacket, "Content Type is not well-formed"},
	{"user key not UTF-8 [MQTT-1.5.7-1]", V5, publishWith(0x26, "\xff", "v"), MalformedPacket, "UTF-8"},
	{"NUL in user value [MQTT-1.5.7-1]", V5, publishWith(0x26, "k", "\x00"), MalformedPacket, "U+0000"},
	{"subscription identifier [MQTT-3.3.4-6]", V5, publishWith(0x0b, 1), ProtocolError, "only a server"},
}

func TestPublishAccepted(t *testing.T) { runAcceptances(t, publishAcceptances) }
func TestPublishRejected(t *testing.T) { runRejections(t, publishRejections) }

func TestReusedPublishForgetsTheLastPacket(t *testing.T) {
	var p wholePublish
	wantEqual(t, p.Decode(V5, 0x0d, wire("t", 0, 1, everyPublishProperty, 7)), nil)

	wantEqual(t, p.Decode(V5, 0, wire("u", block(0x23, 0, 1))), nil)
	wantEqual(t, p, wholePublish{
		Topic: []byte("u"), Payload: []byte{}, HasProperties: true,
		Properties: PublishProperties{TopicAlias: 1, User: []UserProperty{}},
	})
	wantEqual(t, p.Properties.User[:3], make([]UserProperty, 3))

	wantEqual(t, p.Decode(V5, 0, wire("u", block())), nil)
	wantEqual(t, p.HasProperties, false)
}

func TestPublishAliasesItsBodyWithoutSpareCapacity(t *testing.T) {
	for _, properties := range [][]byte{block(), block(0x09, "c")} {
		body := slices.Grow(wire("t", properties, 7), 16)
		var p wholePublish
		wantEqual(t, p.Decode(V5, 0, body), nil)
		fields := [][]byte{p.Topic, p.Payload}
		if p.HasProperties {
			fields = append(fields, p.Properties.CorrelationData)
		}
		clear(body)
		for _, field := range fields {
			wantBytes(t, field[:cap(field)], []byte{0})
		}
	}
}

func TestAppendPublish(t *testing.T) {
	longest := strings.Repeat("t", 65535)
	for _, tc := range []struct {
		rule    string
		version Version
		qos     byte
		topic   string
		props   *PublishProperties
		want    []byte
	}{
		{"no identifier at QoS 0 [MQTT-2.2.1-2]", V311, 0, "t", nil, frame(0x30, "t", 7)},
		{"no properties before 5", V311, 1, "t", &everyPublishPropertyDecoded, frame(0x32, "t", 1, 2, 7)},
		{"nil properties [MQTT-2.2.2-1]", V5, 2, "t", nil, frame(0x34, "t", 1, 2, 0, 7)},
		{"empty properties [MQTT-2.2.2-1]", V5, 0, "t", &PublishProperties{}, frame(0x30, "t", 0, 7)},
		{"response topic, correlation data and users [MQTT-3.3.2-15] [MQTT-3.3.2-16] [MQTT-3.3.2-17]",
			V5, 0, "", &everyPublishPropertyDecoded, frame(0x30, "", everyPublishProperty, 7)},
		{"zero and empty are not absent", V5, 0, "t",
			&PublishProperties{HasPayloadFormat: true, HasMessageExpiry: true, ContentType: []byte{}, CorrelationData: []byte{}},
			frame(0x30, "t", block(0x01, 0, 0x02, 0, 0, 0, 0, 0x03, "", 0x09, ""), 7)},
		{"several subscription identifiers [MQTT-3.3.4-4]", V5, 0, "t",
			&PublishProperties{SubscriptionIDs: []uint32{1, 128, 268435455}},
			frame(0x30, "t", block(0x0b, 1, 0x0b, 0x80, 1, 0x0b, 0xff, 0xff, 0xff, 0x7f), 7)},
		{"longest strings", V5, 0, longest, &PublishProperties{ContentType: []byte(longest)},
			frame(0x30, longest, block(0x03, longest), 7)},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			got := AppendPublish([]byte{0xee}, tc.version, PublishFlags(tc.qos, false, false), tc.topic, 0x0102, tc.props, []byte{7})
			wantBytes(t, got, wire(0xee, tc.want))
			wantEqual(t, PublishSize(tc.version, tc.qos, tc.topic, tc.props, 1), len(tc.want))
		})
	}
}

func TestAppendPublishUsesTheShortestLength(t *testing.T) { // [MQTT-1.5.5-1]
	for _, remaining := range []int{127, 128, 16383, 16384, 2097151, 2097152} {
		payload := bytes.Repeat([]byte{7}, remaining-3)
		want := frame(0x30, "t", payload)
		wantBytes(t, AppendPublish(nil, V311, 0, "t", 0, nil, payload), want)
		wantEqual(t, PublishSize(V311, 0, "t", nil, len(payload)), len(want))
	}
}

func TestPublishFlagsNeverSetDupAtQoS0(t *testing.T) { // [MQTT-3.3.1-2]
	wantEqual(t, PublishFlags(0, true, true), byte(0x01))
	wantEqual(t, PublishFlags(2, true, false), byte(0x0c))
}

var ackAcceptances = []acceptance{
	{"identifier alone", V311, frame(0x40, 1, 0), Ack{ID: 256}},
	{"identifier alone in 5", V5, frame(0x70, 0xff, 0xff), Ack{ID: 65535}},
	{"3.1 PUBREL retry with DUP", V31, frame(0x6a, 0, 1), Ack{ID: 1}},
	{"reason without a property length", V5, frame(0x40, 0, 1, 0x10), Ack{ID: 1, Reason: NoMatchingSubscribers}},
	{"reason and properties", V5, frame(0x50, 0, 1, 0x97, block(0x1f, "full", 0x26, "k", "v")), Ack{ID: 1, Reason: QuotaExceeded}},
}

var ackRejections = []rejection{
	{"identifier 0", V311, frame(0x40, 0, 0), ProtocolError, "PUBACK packet identifier is 0"},
	{"identifier 0 with a reason", V5, frame(0x62, 0, 0, 0), ProtocolError, "PUBREL packet identifier is 0"},
	{"half an identifier", V5, frame(0x50, 1), MalformedPacket, "cut short"},
	{"reason before 5", V311, frame(0x40, 0, 1, 0), MalformedPacket, "after its last field"},
	{"trailing byte", V5, frame(0x70, 0, 1, 0, block(), 0), MalformedPacket, "after its last field"},
	{"reason string not UTF-8 [MQTT-1.5.4-1]", V5, frame(0x40, 0, 1, 0x80, block(0x1f, "\xff")), MalformedPacket, "Reason String"},
}

func TestAckAccepted(t *testing.T) { runAcceptances(t, ackAcceptances) }
func TestAckRejected(t *testing.T) { runRejections(t, ackRejections) }
