package packet

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var (
	allAcceptances = slices.Concat(headerAcceptances, connectAcceptances, publishAcceptances,
		ackAcceptances, subscribeAcceptances, disconnectAcceptances)
	allRejections = slices.Concat(headerRejections, connectRejections, publishRejections,
		ackRejections, subscribeRejections, disconnectRejections)
)

// splitPackets returns the whole packets at the start of b, and what is left.
func splitPackets(b []byte) (packets [][]byte, rest []byte, err error) {
	for {
		h, err := ReadHeader(b)
		size := h.Len + h.Remaining
		if h.Len == 0 || size > len(b) {
			return packets, b, err
		}
		packets, b = append(packets, b[:size]), b[size:]
	}
}

func TestStreamCutAtEveryByte(t *testing.T) {
	var stream []byte
	for _, tc := range allAcceptances {
		stream = append(stream, tc.packet...)
	}
	for cut := range len(stream) + 1 {
		before, rest, err := splitPackets(stream[:cut:cut])
		wantEqual(t, err, nil)
		after, rest, err := splitPackets(slices.Concat(rest, stream[cut:]))
		wantEqual(t, err, nil)
		wantBytes(t, rest, nil)

		packets := slices.Concat(before, after)
		wantEqual(t, len(packets), len(allAcceptances))
		for i, tc := range allAcceptances {
			wantDecoded(t, tc.version, packets[i], tc.want)
		}
	}
}

func TestOnlyPublishAliasesItsInput(t *testing.T) {
	for _, tc := range allAcceptances {
		if _, aliases := tc.want.(wholePublish); aliases {
			continue
		}
		buffer := bytes.Clone(tc.packet)
		got, err := decode(tc.version, buffer)
		clear(buffer)
		wantEqual(t, err, nil)
		wantEqual(t, got, tc.want)
	}
}

// checkAnyPacket holds for every well-framed packet: a refusal is an Error that
// can be sent to the client, and an accepted PUBLISH survives being forwarded.
func checkAnyPacket(t tester, v Version, packet []byte) {
	got, err := decode(v, packet)
	if err != nil {
		var e *Error
		if !errors.As(err, &e) || !e.Reason.Failed() || e.Text == "" || !utf8.ValidString(e.Text) || len(e.Text) > maxReasonString {
			t.Fatalf("MQTT %s, % x: unusable error %#v", v, packet, err)
		}
		answer := TypeDisconnect
		if _, isConnect := got.(Connect); isConnect {
			answer = TypeConnack
		}
		if !slices.Contains(serverCodes[answer], e.Reason) {
			t.Fatalf("MQTT %s, % x: %s cannot carry %v", v, packet, answer, err)
		}
		return
	}
	if p, ok := got.(wholePublish); ok {
		wantDecoded(t, v, encodePublish(v, &p), p)
	}
}

func checkAnyBody(t tester, first byte, body []byte) {
	for _, v := range versions {
		checkAnyPacket(t, v, frame(int(first), body))
	}
}

func bodyOf(t tester, packet []byte) []byte {
	h, err := ReadHeader(packet)
	wantEqual(t, err, nil)
	return bytes.Clone(packet[h.Len:])
}

func TestTruncatedBodies(t *testing.T) {
	for _, tc := range allAcceptances {
		body := bodyOf(t, tc.packet)
		c, isConnect := tc.want.(Connect)
		for cut := range body {
			checkAnyBody(t, tc.packet[0], body[:cut])
			if isConnect && c.Version != V31 {
				_, err := DecodeConnect(body[:cut])
				wantError(t, err, MalformedPacket, "cut short")
			}
		}
	}
}

func TestBodiesWithOneByteChanged(t *testing.T) {
	for _, tc := range allAcceptances {
		body := bodyOf(t, tc.packet)
		for i, was := range body {
			for _, b := range []byte{0, 1, 0x7f, 0x80, 0xff, was - 1, was + 1} {
				body[i] = b
				checkAnyBody(t, tc.packet[0], body)
			}
			body[i] = was
		}
		for first := range 256 {
			checkAnyBody(t, byte(first), body)
		}
	}
}

func TestSplicedBodies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tc := rapid.SampledFrom(allAcceptances).Draw(t, "packet")
		body := bodyOf(t, tc.packet)
		for range rapid.IntRange(1, 8).Draw(t, "edits") {
			from := rapid.IntRange(0, len(body)).Draw(t, "from")
			to := rapid.IntRange(from, min(from+4, len(body))).Draw(t, "to")
			body = slices.Replace(body, from, to, rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "insert")...)
			checkAnyBody(t, tc.packet[0], body)
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, tc := range allAcceptances {
		f.Add(tc.packet)
	}
	for _, tc := range allRejections {
		f.Add(tc.packet)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		packets, rest, _ := splitPackets(stream)
		for _, packet := range packets {
			for _, v := range versions {
				checkAnyPacket(t, v, packet)
			}
		}
		// Most mutations spoil the length; fix it so that they reach a decoder.
		if len(rest) >= 2 {
			checkAnyBody(t, rest[0], rest[2:])
		}
	})
}
