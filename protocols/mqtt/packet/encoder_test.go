package packet

import (
	"strings"
	"testing"
)

var ackTypes = []Type{TypePuback, TypePubrec, TypePubrel, TypePubcomp}

// appendReply appends any reply that has a reason, with the identifier 1.
func appendReply(e Encoder, dst []byte, t Type, r Reason, text string) []byte {
	switch t {
	case TypeConnack:
		return e.Connack(dst, Connack{Reason: r, Text: text})
	case TypeSuback:
		return e.Suback(dst, 1, []Reason{r}, text)
	case TypeUnsuback:
		return e.Unsuback(dst, 1, []Reason{r}, text)
	case TypeDisconnect:
		return e.Disconnect(dst, r, text)
	}
	return e.Ack(dst, t, 1, r, text)
}

func TestReplyBytes(t *testing.T) {
	e31, e311, e5 := Encoder{Version: V31}, Encoder{Version: V311}, Encoder{Version: V5}
	mixed := []Reason{GrantedQoS2, NotAuthorized, GrantedQoS0, TopicFilterInvalid}
	tooLong := strings.Repeat("x", 65536)
	for _, tc := range []struct {
		rule      string
		got, want []byte
	}{
		{"PINGRESP", AppendPingresp([]byte{0xee}), wire(0xee, 0xd0, 0)},
		{"success is four bytes", e5.Ack(nil, TypePuback, 258, Success, "fine"), wire(0x40, 2, 1, 2)},
		{"PUBREL flags [MQTT-3.6.1-1]", e311.Ack(nil, TypePubrel, 1, Success, ""), wire(0x62, 2, 0, 1)},
		{"PUBREL flags with a reason [MQTT-3.6.1-1]", e5.Ack(nil, TypePubrel, 1, PacketIdentifierNotFound, ""), wire(0x62, 3, 0, 1, 0x92)},
		{"no matching subscribers is kept", e5.Ack(nil, TypePuback, 1, NoMatchingSubscribers, ""), wire(0x40, 3, 0, 1, 0x10)},
		{"ack with text", e5.Ack(nil, TypePubrec, 1, QuotaExceeded, "full"), frame(0x50, 0, 1, 0x97, block(0x1f, "full"))},
		{"ack has no reason before 5", e311.Ack(nil, TypePubrec, 1, QuotaExceeded, "full"), wire(0x50, 2, 0, 1)},
		{"SUBACK order [MQTT-3.9.3-1]", e5.Suback(nil, 1, mixed, "no"), frame(0x90, 0, 1, block(0x1f, "no"), 2, 0x87, 0, 0x8f)},
		{"SUBACK failures 3.1.1 [MQTT-3.9.3-2]", e311.Suback(nil, 1, mixed, "no"), frame(0x90, 0, 1, 2, 0x80, 0, 0x80)},
		{"UNSUBACK order [MQTT-3.11.3-1]", e5.Unsuback(nil, 1, []Reason{NoSubscriptionExisted, Success}, ""), frame(0xb0, 0, 1, 0, 0x11, 0)},
		{"UNSUBACK has no reasons before 5", e31.Unsuback(nil, 1, mixed, "no"), frame(0xb0, 0, 1)},
		{"DISCONNECT", e5.Disconnect(nil, SessionTakenOver, "bye"), frame(0xe0, 0x8e, block(0x1f, "bye"))},
		{"no DISCONNECT before 5", e311.Disconnect([]byte{0xee}, SessionTakenOver, "bye"), wire(0xee)},
		{"session present", e311.Connack(nil, Connack{SessionPresent: true, Text: "hi", ReceiveMaximum: 1}), frame(0x20, 1, 0)},
		{"3.1 has no session present", e31.Connack(nil, Connack{SessionPresent: true}), frame(0x20, 0, 0)},
		{"refusal has no session [MQTT-3.2.2-6]", e5.Connack(nil, Connack{SessionPresent: true, Reason: Banned}), frame(0x20, 0, 0x8a, 0)},
		{"unknown version is answered as 3.1.1", Encoder{}.Connack(nil, Connack{Reason: UnsupportedProtocolVersion}), frame(0x20, 0, 1)},
		{"zero is sent if Has says so", e5.Connack(nil, Connack{HasSessionExpiry: true, HasServerKeepAlive: true}),
			frame(0x20, 0, 0, block(0x11, 0, 0, 0, 0, 0x13, 0, 0))},
		{"strings too long to encode", e5.Connack(nil, Connack{AssignedClientID: tooLong}), frame(0x20, 0, 0, 0)},
		{"the text gives way to MaxSize",
			Encoder{Version: V5, MaxSize: 12}.Connack(nil, Connack{AssignedClientID: "c", Text: "t"}),
			frame(0x20, 0, 0, block(0x12, "c"))},
	} {
		t.Run(tc.rule, func(t *testing.T) { wantBytes(t, tc.got, tc.want) })
	}
}

func TestConnackReturnCodes(t *testing.T) {
	nearest := map[Reason]int{0x84: 1, 0x85: 2, 0x86: 4, 0x87: 5, 0x8a: 5, 0x8c: 5}
	for n := 0x80; n <= 0xff; n++ {
		want, ok := nearest[Reason(n)]
		if !ok {
			want = 3
		}
		for _, v := range []Version{V31, V311} {
			got := Encoder{Version: v}.Connack(nil, Connack{SessionPresent: true, Reason: Reason(n), Text: "no"})
			wantBytes(t, got, frame(0x20, 0, want))
		}
	}
}

func TestReasonStringIsSentOnlyIfItFits(t *testing.T) {
	for packet, clause := range map[Type]string{
		TypeConnack: "[MQTT-3.2.2-19]", TypePuback: "[MQTT-3.4.2-2]", TypePubrec: "[MQTT-3.5.2-2]",
		TypePubrel: "[MQTT-3.6.2-2]", TypePubcomp: "[MQTT-3.7.2-2]", TypeSuback: "[MQTT-3.9.2-1]",
		TypeUnsuback: "[MQTT-3.11.2-1]", TypeDisconnect: "[MQTT-3.14.2-3]",
	} {
		t.Run(packet.String()+" "+clause, func(t *testing.T) {
			encode := func(maxSize int, text string) []byte {
				return appendReply(Encoder{Version: V5, MaxSize: uint32(maxSize)}, nil, packet, UnspecifiedError, text)
			}
			for n := 1; n < 140; n++ { // past where each of the two lengths gains a byte
				text := strings.Repeat("x", n)
				whole := encode(0, text)
				wantEqual(t, readReply5(t, whole).text, text)
				wantBytes(t, encode(len(whole), text), whole)
				wantBytes(t, encode(len(whole)-1, text), encode(0, ""))
			}
		})
	}
}

func TestNoProblemInfo(t *testing.T) { // [MQTT-3.1.2-29]
	for packet := range serverCodes {
		got := readReply5(t, appendReply(Encoder{Version: V5, NoProblemInfo: true}, nil, packet, UnspecifiedError, "why"))
		wantEqual(t, got.text == "why", packet == TypeConnack || packet == TypeDisconnect)
	}
}

func TestReasonStringIsRepaired(t *testing.T) {
	for _, tc := range []struct{ rule, text, want string }{
		{"ill-formed [MQTT-1.5.4-1]", "a\xffb", "a\ufffdb"},
		{"NUL [MQTT-1.5.4-2]", "a\x00b", "a\ufffdb"},
		{"discouraged characters", "\n\u0085\ufdd0\uffff é", "\ufffd\ufffd\ufffd\ufffd é"},
		{"too long to encode", strings.Repeat("x", 70000), strings.Repeat("x", 512)},
		{"cut between characters", strings.Repeat("€", 200), strings.Repeat("€", 170)},
		{"longer for the repair", strings.Repeat("\xff", 200), strings.Repeat("\ufffd", 170)},
	} {
		t.Run(tc.rule, func(t *testing.T) {
			wantBytes(t, Encoder{Version: V5}.Disconnect(nil, ProtocolError, tc.text), frame(0xe0, 0x82, block(0x1f, tc.want)))
		})
	}
}
