package command

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
)

var (
	versions = []int32{OldestVersion, NewestVersion}
	roomy    = Limits{MaxBody: 1 << 20, MaxProperties: 100, MaxHeaderBytes: 1 << 20}
)

// captured returns the frames of the Java client in one version, by their names.
func captured(t testing.TB, version int32) map[string][]byte {
	t.Helper()
	text, err := os.ReadFile("testdata/frames.txt")
	if err != nil {
		t.Fatal(err)
	}
	frames := map[string][]byte{}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if fields[0] != fmt.Sprint(version) {
			continue
		}
		frames[fields[1]], err = hex.DecodeString(fields[2])
		if err != nil {
			t.Fatal(err)
		}
	}
	return frames
}

// decode reads a frame with the method that fits its type.
func decode(version int32, frame []byte) (command any, err error) {
	var d Decoder
	d.SetVersion(version)
	h := d.Begin(frame)
	switch h.Type {
	case TypeWireFormatInfo:
		return DecodeWireFormat(frame)
	case TypeConnectionInfo:
		command = d.ConnectionInfo()
	case TypeConsumerInfo:
		command = d.ConsumerInfo()
	case TypeProducerInfo:
		command = d.ProducerInfo()
	case TypeTransactionInfo:
		command = d.TransactionInfo()
	case TypeDestinationInfo:
		command = d.DestinationInfo()
	case TypeRemoveSubscription:
		command = d.RemoveSubscription()
	case TypeRemoveInfo:
		command = d.RemoveInfo()
	case TypeConsumerControl:
		command = d.ConsumerControl()
	case TypeMessagePull:
		command = d.MessagePull()
	case TypeMessageAck:
		var a MessageAck
		d.MessageAck(&a)
		command = a
	}
	if h.Type.IsMessage() {
		var m Message
		d.Message(&m)
		command = m
	}
	return command, d.Err()
}

func mustDecode[Command any](t *testing.T, version int32, frame []byte) Command {
	t.Helper()
	command, err := decode(version, frame)
	if err != nil || FrameLength(frame) != len(frame) {
		t.Fatalf("a frame of %d bytes says that it has %d, and gives error %v", len(frame), FrameLength(frame), err)
	}
	return command.(Command)
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func TestFramesOfTheJavaClient(t *testing.T) {
	for _, version := range versions {
		frames := captured(t, version)
		connection := mustDecode[ConnectionInfo](t, version, frames["login"]).ID.Connection
		sequence := mustDecode[RemoveInfo](t, version, frames["remove"]).LastDelivered
		consumer, producer := ID{TypeConsumerID, connection, 1, 1}, ID{TypeProducerID, connection, 1, 1}
		queue := Destination{TypeQueue, []byte("a.b")}
		first := MessageID{Producer: producer, Sequence: 1, BrokerSequence: sequence}
		for name, want := range map[string]any{
			"wire-format": WireFormatInfo{Version: version, MaxInactivity: 30000, InitialDelay: 10000, Provider: "ActiveMQ", MaxFrameSize: math.MaxInt64},
			"login": ConnectionInfo{
				ID: ID{Type: TypeConnectionID, Connection: connection}, ClientID: []byte("app"), User: []byte("ann"), Password: []byte("secret"),
			},
			"consumer": ConsumerInfo{ID: consumer, Destination: queue, Selector: []byte("n = 7"), Prefetch: 1000, Priority: 3, Exclusive: true},
			"producer": ProducerInfo{ID: producer, Destination: queue},
			"commit":   TransactionInfo{TransactionID{TypeLocalTransaction, 1}, StepCommit},
			"ack": MessageAck{
				Consumer: consumer, Transaction: TransactionID{TypeLocalTransaction, 2}, Kind: AckStandard, First: first, Last: first, Count: 1,
			},
			"remove": RemoveInfo{consumer, sequence},
			"text": Message{
				Type: TypeTextMessage, ID: MessageID{Producer: producer, Sequence: 1}, Transaction: TransactionID{TypeLocalTransaction, 1},
				Destination: queue, ReplyTo: Destination{TypeTopic, []byte("r")}, Priority: 6, Persistent: true,
				GroupID: []byte("g"), CorrelationID: []byte("c"), JMSType: []byte("order"),
				Content:    []byte("\x00\x00\x00\x0ea\xc0\x80é" + javaEmoji + highSurrogate),
				Properties: []byte("\x00\x00\x00\x01\x00\x01n\x05\x00\x00\x00\x07"),
			},
		} {
			equal(t, fmt.Sprint(name, " in version ", version), mustDecode[any](t, version, frames[name]), want)
		}
		poison := mustDecode[MessageAck](t, version, frames["poison"])
		if poison.Kind != AckPoison || string(poison.CauseClass) != "java.lang.Throwable" || !bytes.HasPrefix(poison.Cause, []byte("Delivery[1]")) {
			t.Errorf("got kind %d with %q of class %q", poison.Kind, poison.Cause, poison.CauseClass)
		}
	}
}

func TestBodiesOfTheJavaClient(t *testing.T) {
	for _, version := range versions {
		frames := captured(t, version)
		for name, want := range map[string]string{
			"text":   "a\x00é😀" + highSurrogate,
			"map":    `{"k":9223372036854775807}`,
			"bytes":  "\x00\x01\x02",
			"stream": `[true,-1,"é",-2,3,4,0.1,"NaN","s","AQ==",null]`,
		} {
			m := mustDecode[Message](t, version, frames[name])
			equal(t, "whether "+name+" is compressed", m.Compressed, name == "map" || name == "bytes")
			body, _, err := m.Body(roomy)
			if err != nil || string(body) != want {
				t.Errorf("%s in version %d is %q with error %v, want %q", name, version, body, err, want)
			}
		}
	}
}

func TestDispatchIsWhatTheJavaClientHasRead(t *testing.T) {
	for version, timestamp := range map[int32]int64{9: 0x1a2c5ef94c7, 12: 0x1a2c5ef9133} {
		frames := captured(t, version)
		ack := mustDecode[MessageAck](t, version, frames["ack"])
		d := Dispatch{Version: version, Consumer: &ack.Consumer, Message: mustDecode[Message](t, version, frames["text"])}
		d.Message.ID, d.Message.Timestamp, d.Message.FirstOfGroup = ack.Last, timestamp, true
		d.Message.Content = d.Message.Content[LengthSize:]

		want := "earlier" + string(frames["dispatch"])
		equal(t, "Append", string(d.Append([]byte("earlier"))), want)
		head, tail := d.AppendAround([]byte("earlier"))
		equal(t, "AppendAround", string(head)+string(d.Message.Content)+tail, want)
	}
}

func TestWireFormatOfTheGatewayReadsBack(t *testing.T) {
	info := WireFormatInfo{Version: 12, MaxInactivity: 5, InitialDelay: 6, Provider: "Trestle", MaxFrameSize: math.MaxInt32}
	equal(t, "the info", mustDecode[WireFormatInfo](t, 0, AppendWireFormat(nil, info, "Trestle", "1")), info)
}

func TestMayBegin(t *testing.T) {
	frame := captured(t, NewestVersion)["wire-format"]
	for n := range frame {
		equal(t, fmt.Sprint("the first ", n, " bytes"), MayBegin(frame[:n]), true)
	}
	for _, other := range []string{"CONNECT\n", "\x10\x0c", "\x16\x03\x01", "\x00\x00\x00\x20\x03", "\x00\x00\x00\x20\x01ActiveMX"} {
		equal(t, other, MayBegin([]byte(other)), false)
	}
}

// The Decoder leaves a command's last fields unread, so a cut there changes nothing.
func TestFrameThatIsCutShortIsNeverMisread(t *testing.T) {
	for _, version := range versions {
		frames := captured(t, version)
		delete(frames, "dispatch")
		for name, frame := range frames {
			whole := mustDecode[any](t, version, frame)
			for n := range frame {
				got, err := decode(version, frame[:n:n])
				if err == nil {
					equal(t, fmt.Sprint(n, " bytes of ", name), got, whole)
				}
			}
		}
	}
}

func TestNestedObjectOfAnotherTypeIsRefused(t *testing.T) {
	frame := captured(t, NewestVersion)["consumer"]
	for _, other := range []Type{0, TypeProducerID, TypeQueue, TypeTextMessage, 255} {
		frame[11] = byte(other) // this is the type of the consumer's id
		if _, err := decode(NewestVersion, frame); !errors.Is(err, ErrMalformed) {
			t.Errorf("type %d gives error %v", other, err)
		}
	}
}

func TestLongExceptionIsCutBetweenCharacters(t *testing.T) {
	r := reader{rest: AppendConnectionError(nil, Exception{JMSException, strings.Repeat("€", 1<<16)})}
	r.take(11)
	equal(t, "the class", string(r.string()), string(JMSException))
	equal(t, "the text", string(r.string()), strings.Repeat("€", 4096/3))
}

// FuzzDecoder wants no panic, and wants a message that has been read to make a dispatch of the length that it states.
func FuzzDecoder(f *testing.F) {
	for _, version := range versions {
		for _, frame := range captured(f, version) {
			f.Add(version == OldestVersion, frame)
		}
	}
	f.Fuzz(func(t *testing.T, isOldest bool, frame []byte) {
		version := int32(NewestVersion)
		if isOldest {
			version = OldestVersion
		}
		command, err := decode(version, frame)
		m, isMessage := command.(Message)
		if err != nil || !isMessage {
			return
		}
		dispatch := Dispatch{Version: version, Consumer: &ID{Type: TypeConsumerID}, Message: m}
		out := dispatch.Append(nil)
		equal(t, "the length", FrameLength(out), len(out))
	})
}
