package packet

import (
	"bytes"
	"testing"
)

var subscribeAcceptances = []acceptance{
	{"filters in order", V311, frame(0x82, 1, 2, "a/#", 2, "+", 0),
		Subscribe{ID: 258, Filters: []Filter{{Filter: "a/#", QoS: 2}, {Filter: "+"}}}},
	{"3.1 retry with DUP", V31, frame(0x8a, 0, 1, "a", 1),
		Subscribe{ID: 1, Filters: []Filter{{Filter: "a", QoS: 1}}}},
	{"every option and the largest identifier", V5, frame(0x82, 0, 1, block(0x0b, 0xff, 0xff, 0xff, 0x7f), "a", 0x25, "b", 0x1a),
		Subscribe{ID: 1, SubscriptionID: 268435455, Filters: []Filter{
			{Filter: "a", QoS: 1, NoLocal: true, RetainHandling: 2},
			{Filter: "b", QoS: 2, RetainAsPublished: true, RetainHandling: 1},
		}}},
	{"filter syntax is left to CheckFilter", V311, frame(0x82, 0, 1, "", 0, "a#", 0),
		Subscribe{ID: 1, Filters: []Filter{{}, {Filter: "a#"}}}},
	{"UNSUBSCRIBE", V311, frame(0xa2, 0, 1, "a", "b/#"), Unsubscribe{ID: 1, Filters: []string{"a", "b/#"}}},
	{"UNSUBSCRIBE with a user property", V5, frame(0xa2, 0, 1, block(0x26, "k", "v"), "a"), Unsubscribe{ID: 1, Filters: []string{"a"}}},
}

var subscribeRejections = []rejection{
	{"identifier 0 [MQTT-2.2.1-3]", V311, frame(0x82, 0, 0, "a", 0), ProtocolError, "identifier is 0"},
	{"filter not UTF-8 [MQTT-3.8.3-1]", V311, frame(0x82, 0, 1, "\xff", 0), MalformedPacket, "UTF-8"},
	{"no filter [MQTT-3.8.3-2]", V5, frame(0x82, 0, 1, block()), ProtocolError, "at least one"},
	{"no filter 3.1.1 [MQTT-3.8.3-3]", V311, frame(0x82, 0, 1), ProtocolError, "at least one"},
	{"last filter without options", V5, frame(0x82, 0, 1, 0, 0, 1, 0x61), MalformedPacket, "options byte"},
	{"last filter without QoS", V311, frame(0x82, 0, 1, "a", 0, "b"), MalformedPacket, "options byte"},
	{"subscription identifier 0", V5, frame(0x82, 0, 1, block(0x0b, 0), "a", 0), ProtocolError, "Subscription Identifier is 0"},
	{"padded subscription identifier [MQTT-1.5.5-1]", V5, frame(0x82, 0, 1, block(0x0b, 0x81, 0), "a", 0), MalformedPacket, "fewest bytes"},
	{"UNSUBSCRIBE identifier 0 [MQTT-2.2.1-3]", V5, frame(0xa2, 0, 0, block(), "a"), ProtocolError, "identifier is 0"},
	{"UNSUBSCRIBE filter not UTF-8 [MQTT-3.10.3-1]", V311, frame(0xa2, 0, 1, "\xff"), MalformedPacket, "UTF-8"},
	{"UNSUBSCRIBE without a filter [MQTT-3.10.3-2]", V5, frame(0xa2, 0, 1, block()), ProtocolError, "at least one"},
	{"UNSUBSCRIBE with a trailing byte", V311, frame(0xa2, 0, 1, "a", 0), MalformedPacket, "topic filter is cut short"},
}

func TestSubscribeAccepted(t *testing.T) { runAcceptances(t, subscribeAcceptances) }
func TestSubscribeRejected(t *testing.T) { runRejections(t, subscribeRejections) }

func TestAPacketHasABoundedNumberOfFilters(t *testing.T) {
	request, err := DecodeSubscribe(V311, append(wire(0, 1), bytes.Repeat(wire("a", 0), maxFilters)...))
	wantEqual(t, err, nil)
	wantEqual(t, len(request.Filters), maxFilters)
	_, err = DecodeSubscribe(V311, append(wire(0, 1), bytes.Repeat(wire("a", 0), maxFilters+1)...))
	wantError(t, err, QuotaExceeded, "several packets")
	_, err = DecodeUnsubscribe(V311, append(wire(0, 1), bytes.Repeat(wire("a"), maxFilters+1)...))
	wantError(t, err, QuotaExceeded, "several packets")
}

func TestEveryOptionsByte(t *testing.T) {
	for options := range 256 {
		_, err := DecodeSubscribe(V5, wire(0, 1, block(), "a", options))
		switch {
		case options >= 64: // [MQTT-3.8.3-5]
			wantError(t, err, MalformedPacket, "reserved")
		case options%4 == 3:
			wantError(t, err, ProtocolError, "QoS 3")
		case options/16 == 3:
			wantError(t, err, ProtocolError, "Retain Handling 3")
		default:
			wantEqual(t, err, nil)
		}

		_, err = DecodeSubscribe(V311, wire(0, 1, "a", options))
		if options > 2 { // 3.1.1 [MQTT-3-8.3-4]
			wantError(t, err, MalformedPacket, "0, 1 or 2")
		} else {
			wantEqual(t, err, nil)
		}
	}
}
