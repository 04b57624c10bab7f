package mqtt_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/mqtt"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
)

// These tests play the peer, for what no broker does on request. Those in tests/foreign/mqtt have real brokers.

func newBridge() *foreign.Bridge {
	return &foreign.Bridge{
		ClientID: "edge.cloud", User: "edge", Password: "s3cret", TryPrivate: true, KeepAlive: time.Minute, MaxMessageBytes: 1000,
		Routes: []foreign.Route{{In: true, Out: true, Match: name.OfTopic("plant/#"), QoS: 1}},
	}
}

// readRaw reads one packet, and returns its type and its body.
func readRaw(in *bufio.Reader) (packet.Type, []byte, error) {
	var head []byte
	for {
		b, err := in.ReadByte()
		if err != nil {
			return 0, nil, err
		}
		head = append(head, b)
		header, _ := packet.ReadHeader(head)
		if header.Len != 0 {
			body := make([]byte, header.Remaining)
			_, err := io.ReadFull(in, body)
			return header.Type, body, err
		}
	}
}

// These are answers to a CONNECT.
const (
	hangUp     = ""
	accept3    = "\x20\x02\x00\x00"
	accept5    = "\x20\x03\x00\x00\x00"
	badVersion = "\x20\x02\x00\x01"
	denied5    = "\x20\x03\x00\x87\x00"
)

func TestLogin(t *testing.T) {
	type answers map[string]string // The key is the level in hex, with "w" for a will. A peer hangs up on any other.
	withState := func(b *foreign.Bridge) { b.StateTopic = name.OfTopic("state") }
	for _, tc := range []struct {
		name           string
		change         func(*foreign.Bridge)
		answers        answers
		refusesPublish bool
		tried, err     string
		echo           foreign.Echo
	}{
		{name: "5 comes first", answers: answers{"05": accept5}, tried: "05"},
		{name: "an old Mosquitto", answers: answers{"05": badVersion, "44": badVersion, "84": accept3}, tried: "05 44 84"},
		{
			name: "a peer that refuses the bit", answers: answers{"05": badVersion, "44": badVersion, "84": badVersion, "04": accept3},
			tried: "05 44 84 04", echo: foreign.EchoByContent,
		},
		{
			name: "a peer that takes any level", answers: answers{"05": accept3, "44": accept3, "84": accept3, "04": accept3},
			tried: "05 44 04", echo: foreign.EchoByContent,
		},
		{name: "a peer that hangs up is asked twice", answers: answers{"04": accept3}, tried: "05 44 04 05 44 04", echo: foreign.EchoByContent},
		{
			name: "nothing can echo", change: func(b *foreign.Bridge) { b.MQTTVersion, b.Routes[0].Out = "3.1.1", false },
			answers: answers{"84": accept3}, tried: "84",
		},
		{
			name: "try_private is off", change: func(b *foreign.Bridge) { b.MQTTVersion, b.TryPrivate = "3.1.1", false },
			answers: answers{"04": accept3}, tried: "04", echo: foreign.EchoByContent,
		},
		{name: "5 is required", change: func(b *foreign.Bridge) { b.MQTTVersion = "5" }, answers: answers{"05": badVersion}, tried: "05", err: "check mqtt_version"},
		{
			name: "a bad password", answers: answers{"05": "\x20\x0f\x00\x86\x0c\x1f\x00\x09no s3cret"},
			tried: "05", err: `bad user name or password ("no ***"); check user and password`,
		},
		{name: "a web server", answers: answers{"05": "HTTP/1.1 400 Bad Request\r\n"}, tried: "05", err: "not MQTT"},
		{name: "a silent peer", answers: answers{"05": "\x20"}, tried: "05", err: "did not answer the login in time"},
		{name: "a will", change: withState, answers: answers{"05w": accept5}, tried: "05w"},
		{name: "a refused will", change: withState, answers: answers{"05w": denied5, "05": accept5}, tried: "05w 05"},
		{name: "a refused state", change: withState, answers: answers{"05w": accept5, "05": accept5}, refusesPublish: true, tried: "05w 05 05w 05"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBridge()
				if tc.change != nil {
					tc.change(b)
				}
				var tried []string
				serve := func(socket net.Conn) {
					defer socket.Close()
					in := bufio.NewReader(socket)
					_, connect, _ := readRaw(in)
					key := fmt.Sprintf("%02x", connect[6])
					if connect[7]&0x04 != 0 {
						key += "w"
					}
					tried = append(tried, key)
					for answer := tc.answers[key]; answer != hangUp; answer = "\xd0\x00" {
						_, _ = io.WriteString(socket, answer)
						for kind := packet.Type(0); kind != packet.TypePingreq; {
							var err error
							kind, _, err = readRaw(in)
							if err != nil || kind == packet.TypePublish && tc.refusesPublish {
								return
							}
						}
					}
				}
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				conn, err := mqtt.Connect(ctx, b, func(context.Context) (net.Conn, error) {
					ours, theirs := net.Pipe()
					go serve(theirs)
					return ours, nil
				})
				synctest.Wait()
				if got := strings.Join(tried, " "); got != tc.tried {
					t.Errorf("tried %q, want %q", got, tc.tried)
				}
				if err != nil {
					if tc.err == "" || !strings.Contains(err.Error(), tc.err) {
						t.Errorf("got the error %q, want %q", err, tc.err)
					}
					return
				}
				defer conn.Close(true)
				if tc.err != "" || conn.Terms().Echo != tc.echo {
					t.Errorf("got no error and the echo %d, want %q and %d", conn.Terms().Echo, tc.err, tc.echo)
				}
			})
		})
	}
}

// A session is a connection of MQTT 5 whose peer the test plays. It is the connection's Handler too.
type session struct {
	foreign.Conn
	t      *testing.T
	socket net.Conn
	sent   chan packets.Packet // has what the driver has written
	events chan string         // has the calls of the Handler, and then the error of Serve
	block  chan struct{}       // holds Received up, unless it is nil
	err    error
}

func inSession(t *testing.T, terms packets.Properties, filters []string, test func(*session)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		s := &session{t: t, socket: theirs, sent: make(chan packets.Packet, 100), events: make(chan string, 100)}
		go func() {
			_, _ = packets.ReadPacket(theirs)
			s.write(&packets.Connack{Properties: &terms})
			for {
				p, err := packets.ReadPacket(theirs)
				if err != nil {
					return
				}
				s.sent <- p.Content
			}
		}()
		var err error
		s.Conn, err = mqtt.Connect(t.Context(), newBridge(), func(context.Context) (net.Conn, error) { return ours, nil })
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close(false)
		var subscriptions []foreign.Subscription
		for _, filter := range filters {
			subscriptions = append(subscriptions, foreign.Subscription{Filter: name.OfTopic(filter), QoS: 1})
		}
		go func() {
			s.err = s.Serve(subscriptions, s)
			s.events <- s.err.Error()
		}()
		if len(filters) == 0 {
			s.expect("subscribed")
		}
		test(s)
	})
}

func (s *session) Subscribed()                   { s.events <- "subscribed" }
func (s *session) Left(dest name.Name, _ string) { s.events <- "left " + dest.Path }
func (s *session) Confirmed(tag uint64)          { s.events <- fmt.Sprint("confirmed ", tag) }
func (s *session) Refused(tag uint64, reason string) {
	s.events <- fmt.Sprint("refused ", tag, " ", reason)
}
func (s *session) EndBatch() {}

func (s *session) Received(m *message.Message, _ any) {
	s.events <- "received " + string(m.Body)
	if s.block != nil {
		<-s.block
	}
}

func (s *session) write(p packets.Packet) {
	var b bytes.Buffer
	_, _ = p.WriteTo(&b)
	_, _ = s.socket.Write(b.Bytes())
}

// expect checks that the events since its last call are these, each of which need only begin so.
func (s *session) expect(want ...string) {
	s.t.Helper()
	synctest.Wait()
	var got []string
	for len(s.events) > 0 {
		got = append(got, <-s.events)
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		s.t.Fatalf("got the events %q, want %q", got, want)
	}
}

// send sends a message, and returns its packet.
func (s *session) send(tag uint64, m *message.Message) *packets.Publish {
	s.t.Helper()
	if err := errors.Join(s.Send(tag, m), s.Flush()); err != nil {
		s.t.Fatal(err)
	}
	return (<-s.sent).(*packets.Publish)
}

func TestThePeersLimitsAreKept(t *testing.T) {
	terms := packets.Properties{
		ReceiveMaximum: new(uint16(7)), MaximumPacketSize: new(uint32(100)), MaximumQOS: new(byte(0)),
		RetainAvailable: new(byte(0)), ServerKeepAlive: new(uint16(4)),
	}
	inSession(t, terms, nil, func(s *session) {
		if got := s.Terms(); got != (foreign.Terms{MaxInFlight: 7, NewSession: true}) {
			s.t.Errorf("got the terms %+v", got)
		}
		for _, m := range []message.Message{{Dest: name.OfTopic("a"), Body: make([]byte, 95)}, {Dest: name.OfQueue("a+b")}} {
			if _, ok := errors.AsType[*foreign.Refusal](s.Send(1, &m)); !ok {
				s.t.Errorf("a message of %d bytes to %s was not refused", len(m.Body), m.Dest)
			}
		}
		p := s.send(2, &message.Message{Dest: name.OfTopic("a"), Retain: true, Body: make([]byte, 94)})
		if p.QoS != 0 || p.Retain {
			s.t.Errorf("got %v, want QoS 0 and no retain flag", p)
		}
		_ = (<-s.sent).(*packets.Pingreq)
		s.expect()
		s.write(&packets.Pingresp{})
		s.expect("confirmed 2")

		start := time.Now()
		_ = (<-s.sent).(*packets.Pingreq)
		if waited := time.Since(start); waited >= 4*time.Second {
			s.t.Errorf("the next ping came after %v", waited)
		}
	})
}

func TestOnlyAFinalReasonRefusesAMessage(t *testing.T) {
	inSession(t, packets.Properties{}, nil, func(s *session) {
		for i, code := range []byte{0x10, 0x87, 0x97} {
			p := s.send(uint64(i+1), &message.Message{Dest: name.OfTopic("a")})
			s.write(&packets.Puback{PacketID: p.PacketID, ReasonCode: code})
		}
		s.expect("confirmed 1", "refused 2 not authorized", "the peer takes no messages for now: quota exceeded")
		if _, ok := errors.AsType[*foreign.Refusal](s.err); ok {
			s.t.Error("a quota counts against the message")
		}
	})
}

func TestAMessageThatThePeerPassesOverIsRefused(t *testing.T) {
	inSession(t, packets.Properties{}, nil, func(s *session) {
		m := &message.Message{Dest: name.OfTopic("a")}
		s.send(1, m)
		s.write(&packets.Puback{PacketID: s.send(2, m).PacketID})
		s.send(3, m)
		for _, events := range [][]string{{"confirmed 2"}, nil, {"refused 1"}, nil} {
			_ = (<-s.sent).(*packets.Pingreq)
			s.write(&packets.Pingresp{})
			s.expect(events...)
		}
	})
}

func TestWhyAConnectionEnds(t *testing.T) {
	for _, tc := range []struct {
		input, want    string
		isAboutMessage bool
	}{
		{"\xe0\x01\x8e", "the peer ended the connection: session taken over; another client has the same client_id", false},
		{"\xe0\x01\x95", "the peer ended the connection: packet too large", true},
		{"\xe0\x00", "the peer hung up without a reason", true},
		{"\x40\x01\x00", "the peer sent a malformed PUBACK", false},
		{"\x90\xff\xff\xff\x7f", "the peer sent a SUBACK of 268435455 bytes", false},
		{"\x00\x00", "the peer sent something that is not MQTT", false},
	} {
		inSession(t, packets.Properties{}, nil, func(s *session) {
			_, _ = io.WriteString(s.socket, tc.input)
			s.expect(tc.want)
			if _, ok := errors.AsType[*foreign.Refusal](s.err); ok != tc.isAboutMessage {
				s.t.Errorf("%q is a refusal: %v", s.err, ok)
			}
		})
	}
}

func TestAMessageThatIsTooLargeIsLeft(t *testing.T) {
	inSession(t, packets.Properties{}, nil, func(s *session) {
		s.write(&packets.Publish{Topic: "huge", QoS: 1, PacketID: 1, Payload: make([]byte, 1<<20)})
		s.write(&packets.Publish{Topic: "large", QoS: 1, PacketID: 2, Payload: make([]byte, 1001)})
		s.write(&packets.Publish{Topic: "fits", QoS: 1, PacketID: 3, Payload: bytes.Repeat([]byte("x"), 1000)})
		s.expect("left huge", "left large", "received x")
		s.expectAcks(3)
	})
}

// expectAcks acknowledges one message, and checks which packets that answers.
func (s *session) expectAcks(want ...uint16) {
	s.t.Helper()
	if err := errors.Join(s.Ack(struct{}{}), s.Flush()); err != nil {
		s.t.Fatal(err)
	}
	synctest.Wait()
	var got []uint16
	for len(s.sent) > 0 {
		got = append(got, (<-s.sent).(*packets.Puback).PacketID)
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("acknowledged %v, want %v", got, want)
	}
}

func TestACopyForASecondFilterIsDropped(t *testing.T) {
	inSession(t, packets.Properties{}, []string{"a/+", "+/b"}, func(s *session) {
		var ids []*int
		for range 2 {
			p := (<-s.sent).(*packets.Subscribe)
			ids = append(ids, p.Properties.SubscriptionIdentifier)
			s.write(&packets.Suback{PacketID: p.PacketID, Reasons: []byte{1}})
		}
		for i := range 4 {
			s.write(&packets.Publish{Topic: "a/b", QoS: 1, PacketID: uint16(i + 1), Properties: &packets.Properties{SubscriptionIdentifier: ids[i%2]}})
		}
		s.expect("subscribed", "received", "received")
		s.expectAcks(1, 2)
		s.expectAcks(3, 4)
	})
}

func TestFiltersGoEightAtATime(t *testing.T) {
	inSession(t, packets.Properties{}, strings.Split("abcdefghij", ""), func(s *session) {
		first, second := (<-s.sent).(*packets.Subscribe), (<-s.sent).(*packets.Subscribe)
		if len(first.Subscriptions) != 8 || len(second.Subscriptions) != 2 {
			s.t.Fatalf("got %v and %v", first, second)
		}
		s.write(&packets.Suback{PacketID: first.PacketID, Reasons: make([]byte, 8)})
		s.expect()
		s.write(&packets.Suback{PacketID: second.PacketID, Reasons: []byte{1, 0x87}})
		s.expect(`the peer refused the subscription to "j": not authorized`)
	})
}

func TestOnlyThePeersOwnSilenceCounts(t *testing.T) {
	inSession(t, packets.Properties{}, nil, func(s *session) {
		s.block = make(chan struct{})
		s.write(&packets.Publish{Topic: "a"})
		time.Sleep(10 * time.Minute)
		close(s.block)
		time.Sleep(59 * time.Second)
		s.expect("received")
		if len(s.sent) < 10 {
			s.t.Errorf("sent %d pings in 10 minutes", len(s.sent))
		}
		time.Sleep(time.Second)
		s.expect("the peer has been silent for 1m0s")
	})
}
