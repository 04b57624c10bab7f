package packet

// Clause numbers in these tests are those of MQTT 5, unless "3.1.1" precedes them.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	// Flags are parsed later, so -rapid.seed still overrides this.
	if os.Getenv("RAPID_SEED") == "" {
		if err := flag.Set("rapid.seed", "1883"); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var versions = []Version{V31, V311, V5}

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// wire spells bytes without the code under test: a number is one byte, a string
// gets its length prefix, and a []byte stands for itself.
func wire(parts ...any) []byte {
	b := []byte{}
	for _, part := range parts {
		switch p := part.(type) {
		case int:
			b = append(b, byte(p))
		case byte:
			b = append(b, p)
		case string:
			b = append(binary.BigEndian.AppendUint16(b, uint16(len(p))), p...)
		case []byte:
			b = append(b, p...)
		default:
			panic(fmt.Sprintf("wire: unsupported %T", part))
		}
	}
	return b
}

// block is wire after a Variable Byte Integer length.
func block(parts ...any) []byte {
	b := wire(parts...)
	return append(binary.AppendUvarint(nil, uint64(len(b))), b...)
}

// frame is a whole packet.
func frame(first int, body ...any) []byte { return wire(first, block(body...)) }

func connect31(flags int, rest ...any) []byte {
	return frame(0x10, "MQIsdp", 3, flags, 0, 60, wire(rest...))
}

func connect311(flags int, rest ...any) []byte {
	return frame(0x10, "MQTT", 4, flags, 0, 60, wire(rest...))
}

func connect5(flags int, rest ...any) []byte {
	return frame(0x10, "MQTT", 5, flags, 0, 60, wire(rest...))
}

// decode takes one whole packet through the calls that a server makes.
func decode(v Version, packet []byte) (any, error) {
	h, err := ReadHeader(packet)
	if err != nil {
		return nil, err
	}
	if h.Len == 0 || h.Len+h.Remaining != len(packet) {
		return nil, fmt.Errorf("header %+v does not describe a packet of %d bytes", h, len(packet))
	}
	if err := h.Check(v); err != nil {
		return nil, err
	}
	body := packet[h.Len:]
	switch h.Type {
	case TypeConnect:
		return DecodeConnect(body)
	case TypePublish:
		var p wholePublish
		err := p.Decode(v, h.Flags, body)
		return p, err
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp:
		return DecodeAck(v, h.Type, body)
	case TypeSubscribe:
		return DecodeSubscribe(v, body)
	case TypeUnsubscribe:
		return DecodeUnsubscribe(v, body)
	case TypeDisconnect:
		return DecodeDisconnect(v, body)
	}
	return h.Type, nil
}

func wantEqual(t tester, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("\n got %#v\nwant %#v", got, want)
	}
}

func wantBytes(t tester, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("\n got % .200x\nwant % .200x", got, want)
	}
}

func wantDecoded(t tester, v Version, packet []byte, want any) {
	t.Helper()
	got, err := decode(v, packet)
	if err != nil {
		t.Fatalf("MQTT %s, % .200x: %v", v, packet, err)
	}
	wantEqual(t, got, want)
}

func wantError(t tester, err error, reason Reason, cause string) {
	t.Helper()
	var e *Error
	if !errors.As(err, &e) || e.Reason != reason || !strings.Contains(e.Text, cause) {
		t.Fatalf("got error %v, want %s naming %q", err, reason, cause)
	}
}

type acceptance struct {
	rule    string
	version Version
	packet  []byte
	want    any
}

func runAcceptances(t *testing.T, cases []acceptance) {
	for _, tc := range cases {
		t.Run(tc.rule, func(t *testing.T) { wantDecoded(t, tc.version, tc.packet, tc.want) })
	}
}

type rejection struct {
	rule    string
	version Version
	packet  []byte
	reason  Reason
	cause   string
}

func runRejections(t *testing.T, cases []rejection) {
	for _, tc := range cases {
		t.Run(tc.rule, func(t *testing.T) {
			_, err := decode(tc.version, tc.packet)
			wantError(t, err, tc.reason, tc.cause)
		})
	}
}

// A wholePublish is a Publish with its properties decoded too.
type wholePublish struct {
	Dup, Retain    bool
	QoS            byte
	ID             uint16
	Topic, Payload []byte
	HasProperties  bool
	Properties     PublishProperties
}

func (w *wholePublish) Decode(v Version, flags byte, body []byte) error {
	var p Publish
	if err := p.Decode(v, flags, body); err != nil {
		return err
	}
	w.Dup, w.Retain, w.QoS, w.ID, w.Topic, w.Payload = flags&flagDup != 0, p.Retain, p.QoS, p.ID, p.Topic, p.Payload
	w.HasProperties = len(p.PropertyBlock) > 0
	return w.Properties.Decode(p.PropertyBlock)
}
