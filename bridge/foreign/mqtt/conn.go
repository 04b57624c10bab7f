package mqtt

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
	"github.com/trestle-mq/trestle/protocols/mqtt/properties"
)

// This file is a connection's state, and all that it writes.

const (
	// bufferSize is the size of the read buffer, and how much output is gathered before it is written unasked.
	bufferSize = 64 << 10
	// maxPacketSize is the most that MQTT's remaining length can say.
	maxPacketSize    = 1<<28 - 1
	defaultKeepAlive = time.Minute
	goodbyeTimeout   = time.Second
)

// A conn implements foreign.Conn.
type conn struct {
	bridge  *foreign.Bridge
	socket  net.Conn
	level   byte
	hasWill bool

	// These are fixed by the login.
	terms                   foreign.Terms
	maxPacketSize           int64
	maxQoS                  byte
	canRetain               bool
	takesSubscriptionIDs    bool
	keepAlive, pingInterval time.Duration

	// These belong to the goroutine that reads.
	in      *bufio.Reader
	readErr error // is the socket's error, which tells a lost connection from a malformed packet

	isServing atomic.Bool
	// flushSoon lets the reader have its replies written. If it waited for the socket itself, both ends might wait for ever.
	flushSoon chan struct{}

	// writing is held while the socket is written, and guards spare. It is taken before mu.
	writing sync.Mutex
	spare   *bytes.Buffer

	mu     sync.Mutex
	out    *bytes.Buffer
	lastID uint16
	// unanswered has the packet ids in use. sent counts the publishes, and lastAnswered is the highest number among those answered.
	unanswered         map[uint16]request
	sent, lastAnswered uint64
	// A peer with a Maximum QoS of 0 confirms nothing, so its answer to the next ping stands for that.
	// unpinged has the tags that no ping has followed yet, and pings has those that each unanswered ping followed.
	unpinged []uint64
	pings    [][]uint64
	// owed has the messages that are not acknowledged yet, in the order in which they came.
	owed []owedAck
}

// A request is a packet that waits for the peer's answer.
type request struct {
	// tag is 0 for a SUBSCRIBE and for the state topic.
	tag, number uint64
	// pings counts those that the peer has answered since it has answered a later publish.
	pings int
}

// An owedAck is a message of the peer that waits for its acknowledgement.
type owedAck struct {
	id  uint16
	qos byte
	// isCopy says that the handler was not given the message, so it is acknowledged together with the one before it.
	isCopy bool
}

func newConn(b *foreign.Bridge, socket net.Conn, level byte, hasWill bool) *conn {
	c := &conn{
		bridge: b, socket: socket, level: level, hasWill: hasWill,
		maxPacketSize: maxPacketSize, maxQoS: 1, canRetain: true, keepAlive: cmp.Or(b.KeepAlive, defaultKeepAlive),
		flushSoon: make(chan struct{}, 1), spare: new(bytes.Buffer), out: new(bytes.Buffer), unanswered: map[uint16]request{},
	}
	c.pingInterval = c.keepAlive / 2
	c.in = bufio.NewReaderSize(socketReader{c}, bufferSize)
	return c
}

// A socketReader counts only the time in a read as the peer's silence.
type socketReader struct{ c *conn }

func (r socketReader) Read(p []byte) (int, error) {
	r.c.extendDeadline()
	n, err := r.c.socket.Read(p)
	r.c.readErr = err
	return n, err
}

// extendDeadline gives the peer the time of one keep-alive from now. A login is bounded by its context instead.
func (c *conn) extendDeadline() {
	if c.isServing.Load() {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.keepAlive)) // A closed socket fails its next read too.
	}
}

// Terms implements foreign.Conn.
func (c *conn) Terms() foreign.Terms { return c.terms }

// Send implements foreign.Conn. A peer that keeps no retained values is sent such a message as an ordinary one.
func (c *conn) Send(tag uint64, m *message.Message) error {
	p := &packets.Publish{Topic: m.Dest.MQTT(), Retain: m.Retain, Payload: m.Body}
	if tag != 0 {
		p.QoS = 1
	}
	if c.level == level5 && (len(m.Headers) > 0 || m.Expires != 0) {
		p.Properties = propertiesOf(m)
	}
	if err := c.publish(tag, p); err != nil {
		return err
	}
	c.mu.Lock()
	isFull := c.out.Len() >= bufferSize
	c.mu.Unlock()
	if isFull {
		return c.Flush()
	}
	return nil
}

// propertiesOf returns the properties that stand for a message's headers and expiry.
func propertiesOf(m *message.Message) *packets.Properties {
	var from properties.Outbound
	from.SetFrom(m, message.Now())
	p := &packets.Properties{ContentType: string(from.ContentType), ResponseTopic: string(from.ResponseTopic), CorrelationData: from.CorrelationData}
	if from.HasPayloadFormat {
		p.PayloadFormat = new(from.PayloadFormat)
	}
	if from.HasMessageExpiry {
		// Some brokers take an interval of 0 for no limit.
		p.MessageExpiry = new(max(from.MessageExpiry, 1))
	}
	for _, u := range from.User {
		p.User = append(p.User, packets.User{Key: message.View(u.Key), Value: message.View(u.Value)})
	}
	return p
}

// publish buffers a PUBLISH within the peer's limits, or returns a *foreign.Refusal.
func (c *conn) publish(tag uint64, p *packets.Publish) error {
	if err := packet.CheckTopic([]byte(p.Topic)); err != nil {
		return &foreign.Refusal{Reason: "MQTT cannot carry the message: " + err.Error()}
	}
	p.QoS, p.Retain = min(p.QoS, c.maxQoS), p.Retain && c.canRetain
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.QoS > 0 {
		p.PacketID = c.freeID()
		if p.PacketID == 0 {
			return errOutOfIDs
		}
	}
	if err := c.bufferLocked(p); err != nil {
		return &foreign.Refusal{Reason: err.Error()}
	}
	if p.QoS > 0 {
		c.sent++
		c.unanswered[p.PacketID] = request{tag: tag, number: c.sent}
	} else if tag != 0 {
		c.unpinged = append(c.unpinged, tag)
	}
	return nil
}

var errOutOfIDs = errors.New("the peer has left 65,535 packets unanswered; set a lower max_in_flight")

// freeID returns a packet id that is not in use, or 0. The caller holds mu.
// The ids count down, since a peer's own count up, and some brokers keep both kinds in one table.
func (c *conn) freeID() uint16 {
	if len(c.unanswered) == math.MaxUint16 {
		return 0
	}
	for {
		c.lastID--
		_, isUsed := c.unanswered[c.lastID]
		if c.lastID != 0 && !isUsed {
			return c.lastID
		}
	}
}

// buffer adds a packet to the output, unless the peer cannot take it.
func (c *conn) buffer(p packets.Packet) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bufferLocked(p)
}

func (c *conn) bufferLocked(p packets.Packet) error {
	start := c.out.Len()
	if err := c.encode(c.out, p); err != nil {
		return err
	}
	size := c.out.Len() - start
	if int64(size) > c.maxPacketSize {
		c.out.Truncate(start)
		return fmt.Errorf("the packet is too large: it has %d bytes, and the peer takes at most %d", size, c.maxPacketSize)
	}
	return nil
}

func (c *conn) bufferPing() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bufferPingLocked()
}

func (c *conn) bufferPingLocked() {
	_ = c.encode(c.out, &packets.Pingreq{}) // A packet without strings cannot fail.
	c.pings = append(c.pings, c.unpinged)
	c.unpinged = nil
}

// Ack implements foreign.Conn. The calls come in the order of the messages, so the token need say nothing.
func (c *conn) Ack(any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for isFirst := true; len(c.owed) > 0 && (isFirst || c.owed[0].isCopy); isFirst = false {
		if err := c.bufferLocked(c.owed[0].packet()); err != nil {
			return err
		}
		c.owed = c.owed[1:]
	}
	return nil
}

// packet returns the acknowledgement. QoS 2 comes only from a session that another client has left, such as Mosquitto's bridge.
func (a owedAck) packet() packets.Packet {
	if a.qos == 2 {
		return &packets.Pubrec{PacketID: a.id}
	}
	return &packets.Puback{PacketID: a.id}
}

// Flush implements foreign.Conn.
func (c *conn) Flush() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	if len(c.unpinged) > 0 {
		c.bufferPingLocked()
	}
	out := c.out
	c.out = c.spare
	c.mu.Unlock()

	c.spare = out
	if out.Cap() > 4*bufferSize {
		c.spare = new(bytes.Buffer)
	}
	defer out.Reset()
	for out.Len() > 0 {
		if _, err := c.socket.Write(out.Next(bufferSize / 4)); err != nil {
			return err
		}
		if out.Len() > 0 {
			// On a slow line a ping may wait long behind a large message, but a peer that reads is alive.
			c.extendDeadline()
		}
	}
	return nil
}

// keepAliveUntil pings the peer, and writes the reader's replies, until done is closed.
// A write that fails is left to the reader, which may still find the peer's reason in its input.
func (c *conn) keepAliveUntil(done <-chan struct{}) {
	ticker := time.NewTicker(c.pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			c.bufferPing()
		case <-c.flushSoon:
		}
		_ = c.Flush()
	}
}

// reply buffers a packet for the reader, and has another goroutine write it.
func (c *conn) reply(p packets.Packet) error {
	err := c.buffer(p)
	select {
	case c.flushSoon <- struct{}{}:
	default:
	}
	return err
}

// Close implements foreign.Conn.
func (c *conn) Close(goodbye bool) {
	if goodbye {
		timer := time.AfterFunc(goodbyeTimeout, func() { c.socket.Close() })
		defer timer.Stop()
		// A DISCONNECT cancels the will. If any of this fails, the peer publishes the will instead.
		if c.hasWill {
			_ = c.bufferState(stateDown)
		}
		_ = c.buffer(&packets.Disconnect{})
		_ = c.Flush()
	}
	c.socket.Close()
}
