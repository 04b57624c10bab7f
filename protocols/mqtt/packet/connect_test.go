package packet

import (
	"strings"
	"testing"
)

// withDefaults fills in what the connect helpers send and what absent properties mean.
func withDefaults(c Connect) Connect {
	c.KeepAlive, c.ReceiveMaximum, c.RequestProblemInfo = 60, 65535, true
	return c
}

var connectAcceptances = []acceptance{
	{"3.1 with a long identifier", 0, connect31(0, strings.Repeat("x", 200)),
		withDefaults(Connect{Version: V31, ClientID: strings.Repeat("x", 200)})},
	{"empty identifier, clean session 3.1.1 [MQTT-3.1.3-7]", 0, connect311(0x02, ""),
		withDefaults(Connect{Version: V311, CleanStart: true})},
	{"empty identifier without clean start [MQTT-3.1.3-6]", 0, connect5(0, block(), ""),
		withDefaults(Connect{Version: V5})},
	{"byte order mark is kept [MQTT-1.5.4-3]", 0, connect311(0, "\ufeffc"),
		withDefaults(Connect{Version: V311, ClientID: "\ufeffc"})},
	{"3.1.1 bridge", 0, frame(0x10, "MQTT", 0x84, 0, 0, 60, "c"),
		withDefaults(Connect{Version: V311, Bridge: true, ClientID: "c"})},
	{"3.1 bridge", 0, frame(0x10, "MQIsdp", 0x83, 0, 0, 60, "c"),
		withDefaults(Connect{Version: V31, Bridge: true, ClientID: "c"})},
	{"empty will payload", 0, connect311(0x2c, "c", "t", ""),
		withDefaults(Connect{Version: V311, ClientID: "c", Will: &Will{Topic: "t", Payload: []byte{}, QoS: 1, Retain: true}})},
	{"empty user name and password", 0, connect311(0xc0, "c", "", ""),
		withDefaults(Connect{Version: V311, ClientID: "c", HasUsername: true, Password: []byte{}})},
	{"binary password without a user name in 5", 0, connect5(0x40, block(), "c", "\x00\xff"),
		withDefaults(Connect{Version: V5, ClientID: "c", Password: []byte{0, 0xff}})},
	{"3.1 ends before its user name", 0, connect31(0xc0, "c"),
		withDefaults(Connect{Version: V31, ClientID: "c"})},
	{"3.1 ends before its password", 0, connect31(0xc0, "c", "u"),
		withDefaults(Connect{Version: V31, ClientID: "c", HasUsername: true, Username: "u"})},
	{"3.1 disregards will options without a will", 0, connect31(0x38, "c"),
		withDefaults(Connect{Version: V31, ClientID: "c"})},
	{"empty authentication method", 0, connect5(0, block(0x15, ""), "c"),
		withDefaults(Connect{Version: V5, ClientID: "c", HasAuthMethod: true})},
	{
		"every field, in order [MQTT-3.1.3-1]", 0,
		connect5(0xf6,
			block(0x16, "\xff", 0x15, "SCRAM", 0x11, 1, 2, 3, 4, 0x21, 0, 20, 0x27, 0, 1, 0, 0, 0x22, 0, 7, 0x19, 1, 0x17, 0, 0x26, "k", "v"),
			"c",
			block(0x18, 0, 0, 0, 9, 0x01, 1, 0x02, 0, 0, 0, 0, 0x03, "text/plain", 0x08, "re", 0x09, "\x00", 0x26, "b", "1", 0x26, "a", "2"),
			"gone", "bye", "user", "secret"),
		Connect{
			Version: V5, CleanStart: true, KeepAlive: 60, ClientID: "c",
			HasUsername: true, Username: "user", Password: []byte("secret"),
			SessionExpiry: 0x01020304, ReceiveMaximum: 20, MaximumPacketSize: 65536, TopicAliasMaximum: 7,
			HasAuthMethod: true, AuthMethod: "SCRAM",
			Will: &Will{Topic: "gone", Payload: []byte("bye"), QoS: 2, Retain: true, Delay: 9, Properties: PublishProperties{
				PayloadFormat: 1, HasPayloadFormat: true, HasMessageExpiry: true,
				ContentType: []byte("text/plain"), ResponseTopic: []byte("re"), CorrelationData: []byte{0},
				User: []UserProperty{{[]byte("b"), []byte("1")}, {[]byte("a"), []byte("2")}},
			}},
		},
	},
}

var connectRejections = []rejection{
	{"reserved flag [MQTT-3.1.2-3]", 0, connect5(0x03, block(), "c"), MalformedPacket, "reserved"},
	{"reserved flag 3.1.1 [MQTT-3.1.2-3]", 0, connect311(0x03, "c"), MalformedPacket, "reserved"},
	{"will flag without a will [MQTT-3.1.2-9]", 0, connect5(0x04, block(), "c"), MalformedPacket, "cut short"},
	{"will without a payload [MQTT-3.1.2-9]", 0, connect311(0x04, "c", "t"), MalformedPacket, "will payload"},
	{"will QoS without a will [MQTT-3.1.2-11]", 0, connect5(0x08, block(), "c"), MalformedPacket, "without a will"},
	{"will QoS without a will 3.1.1 [MQTT-3.1.2-13]", 0, connect311(0x10, "c"), MalformedPacket, "without a will"},
	{"will QoS 3 [MQTT-3.1.2-12]", 0, connect5(0x1c, block(), "c", block(), "t", ""), MalformedPacket, "QoS 3"},
	{"will QoS 3 in 3.1", 0, connect31(0x1c, "c", "t", ""), MalformedPacket, "QoS 3"},
	{"will retain without a will [MQTT-3.1.2-13]", 0, connect5(0x20, block(), "c"), MalformedPacket, "without a will"},
	{"user name without its flag [MQTT-3.1.2-16]", 0, connect5(0, block(), "c", "u"), MalformedPacket, "after its last field"},
	{"user name missing [MQTT-3.1.2-17]", 0, connect5(0x80, block(), "c"), MalformedPacket, "user name"},
	{"password without its flag [MQTT-3.1.2-18]", 0, connect311(0x80, "c", "u", "p"), MalformedPacket, "after its last field"},
	{"password missing [MQTT-3.1.2-19]", 0, connect311(0xc0, "c", "u"), MalformedPacket, "password"},
	{"password alone 3.1.1 [MQTT-3.1.2-22]", 0, connect311(0x40, "c", "p"), MalformedPacket, "without a user name"},
	{"half a user name in 3.1", 0, connect31(0x80, "c", 0), MalformedPacket, "user name"},
	{"no identifier [MQTT-3.1.3-3]", 0, connect5(0x02, block()), MalformedPacket, "client identifier"},
	{"identifier not UTF-8 [MQTT-3.1.3-4]", 0, connect311(0x02, "\xff"), MalformedPacket, "client identifier is not well-formed"},
	{"NUL in identifier [MQTT-1.5.4-2]", 0, connect311(0x02, "c\x00"), MalformedPacket, "U+0000"},
	{"empty identifier, kept session 3.1.1 [MQTT-3.1.3-8]", 0, connect311(0, ""), ClientIdentifierNotValid, "clean session"},
	{"empty identifier, kept session in 3.1", 0, connect31(0, ""), ClientIdentifierNotValid, "clean session"},
	{"will topic not UTF-8 [MQTT-3.1.3-11]", 0, connect311(0x04, "c", "\xff", ""), MalformedPacket, "will topic is not well-formed"},
	{"wildcard in will topic [MQTT-4.7.0-1]", 0, connect311(0x04, "c", "a/#", ""), TopicNameInvalid, "wildcard"},
	{"empty will topic [MQTT-4.7.3-1]", 0, connect311(0x04, "c", "", ""), TopicNameInvalid, "empty"},
	{"user name not UTF-8 [MQTT-3.1.3-12]", 0, connect311(0x80, "c", "\xc3"), MalformedPacket, "user name is not well-formed"},
	{"Receive Maximum 0", 0, connect5(0, block(0x21, 0, 0), "c"), ProtocolError, "Receive Maximum is 0"},
	{"Maximum Packet Size 0", 0, connect5(0, block(0x27, 0, 0, 0, 0), "c"), ProtocolError, "Maximum Packet Size is 0"},
	{"Request Problem Information 2", 0, connect5(0, block(0x17, 2), "c"), ProtocolError, "Problem Information is 2"},
	{"Request Response Information 2", 0, connect5(0, block(0x19, 2), "c"), ProtocolError, "Response Information is 2"},
	{"authentication data alone", 0, connect5(0, block(0x16, "x"), "c"), ProtocolError, "without an Authentication Method"},
	{"will payload format 2", 0, connect5(0x04, block(), "c", block(0x01, 2), "t", ""), ProtocolError, "0 or 1"},
	{"wildcard in will response topic", 0, connect5(0x04, block(), "c", block(0x08, "+"), "t", ""), ProtocolError, "wildcard"},
}

func TestConnectAccepted(t *testing.T) { runAcceptances(t, connectAcceptances) }
func TestConnectRejected(t *testing.T) { runRejections(t, connectRejections) }

func TestRefusedConnectNamesTheVersionToAnswerIn(t *testing.T) {
	for _, tc := range []struct {
		rule    string
		body    []byte
		version Version
		reason  Reason
		cause   string
	}{
		{"empty body", nil, 0, MalformedPacket, "protocol name"},
		{"no level", wire("MQTT"), 0, MalformedPacket, "protocol level"},
		{"unknown name [MQTT-3.1.2-1]", wire("mqtt", 4, 2, 0, 0, "c"), 0, MalformedPacket, `"mqtt"`},
		{"level 6 [MQTT-3.1.2-2]", wire("MQTT", 6), V311, UnsupportedProtocolVersion, "level 6"},
		{"level 3 under the new name", wire("MQTT", 3, 2, 0, 0, "c"), V311, UnsupportedProtocolVersion, "level 3"},
		{"level 4 under the old name", wire("MQIsdp", 4, 2, 0, 0, "c"), V31, UnsupportedProtocolVersion, "level 4"},
		{"level 5 under the old name", wire("MQIsdp", 5, 2, 0, 0, 0, "c"), V31, UnsupportedProtocolVersion, "level 5"},
		{"bridge bit on level 5", wire("MQTT", 0x85, 2, 0, 0, 0, "c"), V311, UnsupportedProtocolVersion, "level 133"},
		{"ends after level 5", wire("MQTT", 5), V5, MalformedPacket, "flags"},
		{"ends after level 3", wire("MQIsdp", 3), V31, MalformedPacket, "flags"},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			c, err := DecodeConnect(tc.body)
			wantError(t, err, tc.reason, tc.cause)
			wantEqual(t, c.Version, tc.version)
		})
	}
}

var disconnectAcceptances = []acceptance{
	{"empty", V311, frame(0xe0), Disconnect{}},
	{"empty in 5", V5, frame(0xe0), Disconnect{}},
	{"reason alone still asks for the will", V5, frame(0xe0, 0x04), Disconnect{Reason: DisconnectWithWill}},
	{"session expiry 0 is not absent", V5, frame(0xe0, 0, block(0x11, 0, 0, 0, 0)), Disconnect{HasSessionExpiry: true}},
	{"session expiry among other properties", V5, frame(0xe0, 0x80, block(0x1f, "why", 0x11, 0, 0, 1, 0, 0x26, "k", "v")),
		Disconnect{Reason: UnspecifiedError, SessionExpiry: 256, HasSessionExpiry: true}},
}

var disconnectRejections = []rejection{
	{"body before 5", V311, frame(0xe0, 0), MalformedPacket, "after its last field"},
	{"trailing byte", V5, frame(0xe0, 0, block(), 0), MalformedPacket, "after its last field"},
	{"properties longer than the packet", V5, frame(0xe0, 0, 5, 0x11), MalformedPacket, "property block"},
}

func TestDisconnectAccepted(t *testing.T) { runAcceptances(t, disconnectAcceptances) }
func TestDisconnectRejected(t *testing.T) { runRejections(t, disconnectRejections) }
