package packet

import (
	"bytes"
	"fmt"
	"testing"
)

func TestRemainingLengthBoundaries(t *testing.T) {
	for n, encoded := range map[int][]byte{
		0: {0}, 127: {0x7f},
		128: {0x80, 1}, 16383: {0xff, 0x7f},
		16384: {0x80, 0x80, 1}, 2097151: {0xff, 0xff, 0x7f},
		2097152: {0x80, 0x80, 0x80, 1}, 268435455: {0xff, 0xff, 0xff, 0x7f},
	} {
		header := wire(0x3b, encoded)
		for cut := range header {
			h, err := ReadHeader(header[:cut])
			if h.Len != 0 || err != nil {
				t.Errorf("ReadHeader(% x) = %+v, %v; want a call for more", header[:cut], h, err)
			}
		}
		h, err := ReadHeader(wire(header, 0xff))
		wantEqual(t, err, nil)
		wantEqual(t, h, Header{Type: TypePublish, Flags: 0x0b, Len: len(header), Remaining: n})
		wantEqual(t, h.Check(V5), nil)
		wantBytes(t, appendVarint(nil, n), encoded)
	}
}

var headerAcceptances = []acceptance{
	{"PINGREQ", V311, wire(0xc0, 0), TypePingreq},
	{"empty AUTH", V5, wire(0xf0, 0), TypeAuth},
	{"padded length in 3.1.1", V311, wire(0xc0, 0x80, 0x80, 0x80, 0), TypePingreq},
}

var headerRejections = []rejection{
	{"type 0, from its first byte", V311, wire(0), MalformedPacket, "type 0"},
	{"length of five bytes, from its fourth", V311, wire(0x30, 0x80, 0x80, 0x80, 0x80), MalformedPacket, "4 bytes"},
	{"length of 1001 bytes", V311, wire(0x30, bytes.Repeat([]byte{0x80}, 1000), 0), MalformedPacket, "4 bytes"},
	{"padded length [MQTT-1.5.5-1]", V5, wire(0xc0, 0x80, 0), MalformedPacket, "fewest bytes"},
	{"padded PUBLISH length [MQTT-1.5.5-1]", V5, wire(0x30, 0x84, 0x80, 0, "a", 0), MalformedPacket, "fewest bytes"},
	{"CONNACK", V311, frame(0x20, 0, 0), ProtocolError, "server may send CONNACK"},
	{"SUBACK", V5, frame(0x90, 0, 1, 0, 0), ProtocolError, "server may send SUBACK"},
	{"UNSUBACK", V31, frame(0xb0, 0, 1), ProtocolError, "server may send UNSUBACK"},
	{"PINGRESP", V5, frame(0xd0), ProtocolError, "server may send PINGRESP"},
	{"AUTH in 3.1.1", V311, frame(0xf0), MalformedPacket, "MQTT 5"},
	{"AUTH in 3.1", V31, frame(0xf0), MalformedPacket, "MQTT 5"},
	{"PINGREQ with a body", V311, frame(0xc0, 0), MalformedPacket, "must be empty"},
}

func TestHeaderAccepted(t *testing.T) { runAcceptances(t, headerAcceptances) }
func TestHeaderRejected(t *testing.T) { runRejections(t, headerRejections) }

func TestReservedHeaderFlags(t *testing.T) {
	for _, tc := range []struct {
		clause string
		packet Type
		flags  byte
	}{
		{"[MQTT-2.1.3-1]", TypeConnect, 0},
		{"[MQTT-2.1.3-1]", TypePuback, 0},
		{"[MQTT-2.1.3-1]", TypePubrec, 0},
		{"[MQTT-3.6.1-1]", TypePubrel, 2},
		{"[MQTT-2.1.3-1]", TypePubcomp, 0},
		{"[MQTT-3.8.1-1]", TypeSubscribe, 2},
		{"[MQTT-3.10.1-1]", TypeUnsubscribe, 2},
		{"[MQTT-2.1.3-1]", TypePingreq, 0},
		{"[MQTT-3.14.1-1]", TypeDisconnect, 0},
	} {
		t.Run(fmt.Sprint(tc.packet, " ", tc.clause), func(t *testing.T) {
			for _, v := range []Version{0, V31, V311, V5} {
				for flags := range byte(16) {
					err := Header{Type: tc.packet, Flags: flags, Len: 2}.Check(v)
					retry := v == V31 && tc.flags == 2 && flags == 0x0a
					if retry || flags == tc.flags {
						wantEqual(t, err, nil)
					} else {
						wantError(t, err, MalformedPacket, "header flags")
					}
				}
			}
		})
	}
	wantError(t, Header{Type: TypeAuth, Flags: 1, Len: 2}.Check(V5), MalformedPacket, "header flags")
}

func TestNames(t *testing.T) {
	wantEqual(t, fmt.Sprint(V31, V311, V5, Version(9)), "3.1 3.1.1 5 level 9")
	wantEqual(t, fmt.Sprint(Type(0), TypeConnect, TypeAuth, Type(16)), "packet type 0 CONNECT AUTH packet type 16")
	wantEqual(t, fmt.Sprint(QoSNotSupported, Reason(0xff)), "QoS not supported reason 0xFF")
	wantEqual(t, Errorf(QuotaExceeded, "%d topics", 3).Error(), "quota exceeded: 3 topics")
}
