package mqtt

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/eclipse/paho.golang/packets"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
	"github.com/trestle-mq/trestle/protocols/mqtt/properties"
)

// This file is all that a connection reads after its login.

// A reader is the state of one call of Serve.
type reader struct {
	*conn
	handler foreign.Handler
	// subscribing has the filters of each SUBSCRIBE that is not answered yet.
	subscribing map[uint16][]packets.SubOptions
	properties  properties.Reader
	message     message.Message

	// previous is the last message that had a subscription identifier, and previousIDs has those of all its copies.
	previous    *packets.Publish
	previousIDs []int
}

// Serve implements foreign.Conn.
func (c *conn) Serve(subscriptions []foreign.Subscription, h foreign.Handler) error {
	c.isServing.Store(true)
	done := make(chan struct{})
	var pinger sync.WaitGroup
	pinger.Go(func() { c.keepAliveUntil(done) })
	defer pinger.Wait()
	defer c.socket.Close()
	defer close(done)

	r := &reader{conn: c, handler: h, subscribing: map[uint16][]packets.SubOptions{}}
	err := r.subscribe(subscriptions)
	for err == nil {
		if !r.hasWholePacket() {
			h.EndBatch()
		}
		err = r.next()
	}
	h.EndBatch()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the peer has been silent for %v; check the network, or raise keepalive", c.keepAlive)
	case isEOF(err), errors.Is(err, syscall.ECONNRESET):
		return &foreign.Refusal{Reason: fmt.Sprintf(
			"the peer hung up without a reason; it may have stopped, refused a message, or let in another client with the client_id %q", c.bridge.ClientID)}
	}
	return err
}

// hasWholePacket reports whether the next packet can be read without waiting.
func (r *reader) hasWholePacket() bool {
	input, _ := r.in.Peek(r.in.Buffered())
	header, _ := packet.ReadHeader(input)
	return header.Len != 0 && header.Len+header.Remaining <= len(input)
}

// next reads and handles one packet.
func (r *reader) next() error {
	header, err := r.peekHeader(0)
	if err != nil {
		return err
	}
	if header.Type == packet.TypePublish && header.Remaining-maxOverhead > r.bridge.MaxMessageBytes {
		return r.skip(header)
	}
	if header.Type != packet.TypePublish && header.Remaining > maxOverhead {
		return fmt.Errorf("the peer sent a %s of %d bytes, which is too long to be one", header.Type, header.Remaining)
	}
	p, err := r.readPacket(header)
	if err != nil {
		return err
	}
	switch p := p.(type) {
	case *packets.Publish:
		return r.handlePublish(p)
	case *packets.Puback:
		return r.handlePuback(p)
	case *packets.Pubrel:
		return r.reply(&packets.Pubcomp{PacketID: p.PacketID})
	case *packets.Suback:
		return r.handleSuback(p)
	case *packets.Pingresp:
		r.handlePingresp()
		return nil
	case *packets.Disconnect:
		return r.disconnectError(p)
	}
	return fmt.Errorf("the peer sent a %s, which nothing asked for", header.Type)
}

// messageReasons are those for which a peer may end a connection over one message.
var messageReasons = []packet.Reason{
	packet.UnspecifiedError, packet.MalformedPacket, packet.ProtocolError, packet.ImplementationSpecificError, packet.NotAuthorized,
	packet.TopicNameInvalid, packet.PacketTooLarge, packet.PayloadFormatInvalid, packet.RetainNotSupported, packet.QoSNotSupported,
}

func (r *reader) disconnectError(p *packets.Disconnect) error {
	reason := packet.Reason(p.ReasonCode)
	if reason == packet.NormalDisconnection {
		return io.EOF
	}
	text := "the peer ended the connection: " + r.explain(reason, p.Properties)
	if slices.Contains(messageReasons, reason) {
		return &foreign.Refusal{Reason: text}
	}
	return errors.New(text)
}

// skip reads past a PUBLISH that is too large to hold.
func (r *reader) skip(header packet.Header) error {
	start, err := r.in.Peek(header.Len + 2)
	if err != nil {
		return err
	}
	topicStart := len(start)
	head := make([]byte, topicStart+int(binary.BigEndian.Uint16(start[header.Len:])))
	if _, err := io.ReadFull(r.in, head); err != nil {
		return err
	}
	if _, err := r.in.Discard(header.Len + header.Remaining - len(head)); err != nil {
		return err
	}
	r.leave(string(head[topicStart:]), header.Remaining)
	return nil
}

// leave reports a message that is too large. It is not acknowledged, so the peer offers it again on the next connection.
func (r *reader) leave(topic string, size int) {
	r.handler.Left(name.ParseMQTT(topic), fmt.Sprintf("a message has about %d bytes, and this gateway takes at most %d; raise limits.max_message_size",
		size, r.bridge.MaxMessageBytes))
}

func (r *reader) handlePublish(p *packets.Publish) error {
	if p.QoS > 2 || p.Topic == "" {
		return errors.New("the peer sent a malformed PUBLISH: it has QoS 3 or no topic")
	}
	if len(p.Payload) > r.bridge.MaxMessageBytes {
		r.leave(p.Topic, len(p.Payload))
		return nil
	}
	isCopy := r.isCopy(p)
	var token any
	if p.QoS > 0 {
		ack := owedAck{id: p.PacketID, qos: p.QoS, isCopy: isCopy}
		r.mu.Lock()
		isDue := isCopy && len(r.owed) == 0
		if !isDue {
			r.owed = append(r.owed, ack)
		}
		r.mu.Unlock()
		if isDue {
			return r.reply(ack.packet())
		}
		token = struct{}{}
	}
	if isCopy {
		return nil
	}
	m := &r.message
	*m = message.Message{
		Dest: name.ParseMQTT(p.Topic), Priority: message.DefaultPriority, QoS: min(p.QoS, 1), Retain: p.Retain,
		Headers: m.Headers[:0], Body: p.Payload,
	}
	if p.Properties != nil {
		r.readProperties(m, p.Properties)
	}
	r.handler.Received(m, token)
	m.Body = nil
	return nil
}

// isCopy reports whether p is the previous message again, sent for another subscription that it matches.
// A second message with the same content would come for a subscription that has had the first.
func (r *reader) isCopy(p *packets.Publish) bool {
	if p.Properties == nil || p.Properties.SubscriptionIdentifier == nil {
		r.previous = nil
		return false
	}
	id, previous := *p.Properties.SubscriptionIdentifier, r.previous
	isCopy := previous != nil && !slices.Contains(r.previousIDs, id) &&
		p.Topic == previous.Topic && p.QoS <= previous.QoS && p.Retain == previous.Retain && bytes.Equal(p.Payload, previous.Payload)
	if !isCopy {
		r.previous, r.previousIDs = p, r.previousIDs[:0]
	}
	r.previousIDs = append(r.previousIDs, id)
	return isCopy
}

// readProperties sets m's headers, priority and expiry.
func (r *reader) readProperties(m *message.Message, from *packets.Properties) {
	p := packet.PublishProperties{CorrelationData: from.CorrelationData}
	if from.PayloadFormat != nil {
		p.PayloadFormat, p.HasPayloadFormat = *from.PayloadFormat, true
	}
	if from.MessageExpiry != nil {
		p.MessageExpiry, p.HasMessageExpiry = *from.MessageExpiry, true
	}
	if from.ContentType != "" {
		p.ContentType = []byte(from.ContentType)
	}
	if from.ResponseTopic != "" {
		p.ResponseTopic = []byte(from.ResponseTopic)
	}
	for _, u := range from.User {
		p.User = append(p.User, packet.UserProperty{Key: []byte(u.Key), Value: []byte(u.Value)})
	}
	lifetime := r.properties.Read(m, &p)
	if lifetime != 0 {
		m.Expires = message.Now() + lifetime
	}
}

// passingReasons are those for which a peer refuses a message that it may take later.
var passingReasons = []packet.Reason{
	packet.QuotaExceeded, packet.MessageRateTooHigh, packet.ReceiveMaximumExceeded, packet.PacketIdentifierInUse,
	packet.ServerBusy, packet.ServerUnavailable, packet.ServerShuttingDown,
}

func (r *reader) handlePuback(p *packets.Puback) error {
	tag := r.release(p.PacketID)
	reason := packet.Reason(p.ReasonCode)
	switch {
	case tag == 0:
	case !reason.Failed():
		r.handler.Confirmed(tag)
	case slices.Contains(passingReasons, reason):
		return errors.New("the peer takes no messages for now: " + r.explain(reason, p.Properties))
	default:
		r.handler.Refused(tag, r.explain(reason, p.Properties))
	}
	return nil
}

// release frees a packet id, and returns its tag. That is 0 if the id was not in use.
func (c *conn) release(id uint16) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	answered := c.unanswered[id]
	delete(c.unanswered, id)
	c.lastAnswered = max(c.lastAnswered, answered.number)
	return answered.tag
}

// maxIgnoredPings is how many pings, of which there are two in a keep-alive, a message may be passed over for.
const maxIgnoredPings = 3

// releaseIgnored frees the packet ids of the messages that the peer has passed over for good, and returns their tags.
// Some brokers refuse a message by never answering it, and enough of those would fill the window. The caller holds mu.
func (c *conn) releaseIgnored() (tags []uint64) {
	for id, waiting := range c.unanswered {
		if waiting.tag == 0 || waiting.number > c.lastAnswered {
			continue
		}
		waiting.pings++
		c.unanswered[id] = waiting
		if waiting.pings == maxIgnoredPings {
			delete(c.unanswered, id)
			tags = append(tags, waiting.tag)
		}
	}
	slices.Sort(tags)
	return tags
}

func (r *reader) handlePingresp() {
	var tags []uint64
	r.mu.Lock()
	if len(r.pings) > 0 {
		tags, r.pings = r.pings[0], r.pings[1:]
	}
	ignored := r.releaseIgnored()
	r.mu.Unlock()
	for _, tag := range tags {
		r.handler.Confirmed(tag)
	}
	for _, tag := range ignored {
		r.handler.Refused(tag, "the peer has confirmed later messages, and never this one; check that it allows the topic")
	}
}
