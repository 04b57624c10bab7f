package mqtt

import (
	"errors"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// This file is the way out: a delivery from the core, and the acknowledgements with which the client answers it.

// queuePrefix begins the topic under which a queue's messages are shown.
var queuePrefix = name.Name{Kind: name.Queue}.MQTT()

var errOutOfIDs = errors.New("messages that the client never acknowledged have used up its packet ids; check that they are not too large for it")

// Offer implements queue.Sink.
func (c *connection) Offer(d *queue.Delivery) queue.Outcome {
	topic := d.Dest.Path
	if d.Queue.Path != "" {
		topic = c.queueTopic(d)
		if topic == "" {
			return queue.Declined
		}
	}
	var id uint16
	if d.DeliveryQoS > 0 {
		id = c.inflight.begin(d)
		if id == 0 {
			// A delivery that expires leaves the prefetch window but keeps its id, and only a new connection frees that.
			if c.inflight.countAwaiting(packet.TypePuback) > c.prefetch {
				c.conn.Interrupt(errOutOfIDs)
			}
			return queue.Busy
		}
	}
	out := c.conn.Begin(len(topic) + transport.CopiedSize(d.Body) + c.overhead(d))
	if out == nil {
		c.inflight.remove(id)
		return queue.Full
	}
	// DUP means that this client may have had this packet. A queue's redelivery is a new packet, perhaps to another client.
	dup := d.Count > 1 && d.Options == nil
	flags := packet.PublishFlags(d.DeliveryQoS, dup, d.Retained)
	if c.v5 == nil {
		out = packet.AppendPublishHead(out, c.encoder.Version, flags, topic, id, nil, len(d.Body))
	} else {
		var fits bool
		out, fits = c.appendV5Head(out, flags, topic, id, d)
		if !fits {
			c.conn.End(out)
			c.inflight.remove(id)
			return queue.Declined
		}
	}
	if len(d.Body) < transport.LongBody {
		c.conn.End(append(out, d.Body...))
	} else {
		c.conn.EndWithBody(out, d.LastingBody(), "")
	}
	return queue.Accepted
}

// appendV5Head encodes an MQTT 5 PUBLISH up to its payload. It appends nothing and returns
// false if the packet is larger than the client accepts. The caller holds the output's lock.
func (c *connection) appendV5Head(out []byte, flags byte, topic string, id uint16, d *queue.Delivery) ([]byte, bool) {
	p, aliases := &c.v5.outbound, &c.v5.outboundAliases
	defer p.Release()
	if d.Expires != 0 {
		p.Encode(d.Message, time.Now().UnixMilli())
	} else if len(d.Headers) > 0 {
		p.Encode(d.Message, 0)
	}
	if d.Options == nil {
		p.SubscriptionIDs = append(p.SubscriptionIDs, d.SubscriptionIDs...)
	} else if subscriptionID := d.Options.Label.(uint32); subscriptionID != 0 {
		p.SubscriptionIDs = append(p.SubscriptionIDs, subscriptionID)
	}
	fits := func(topic string) bool {
		return c.encoder.MaxSize == 0 || packet.PublishSize(packet.V5, d.DeliveryQoS, topic, &p.PublishProperties, len(d.Body)) <= int(c.encoder.MaxSize)
	}
	if aliases.maxCount > 0 {
		alias, defined := aliases.find(topic)
		p.TopicAlias = alias
		switch {
		case defined && fits(""):
			topic = ""
		case !defined && alias != 0 && fits(topic):
			aliases.define(topic, alias)
		default:
			p.TopicAlias = 0 // The packet may still fit without an alias.
		}
	}
	if !fits(topic) {
		return out, false
	}
	return packet.AppendPublishHead(out, packet.V5, flags, topic, id, &p.PublishProperties, len(d.Body)), true
}

// OfferRun implements queue.RunSink. It refuses for MQTT 5, where a packet depends on its receiver's aliases and limits.
func (c *connection) OfferRun(run *queue.Run) bool {
	if c.v5 != nil {
		return false
	}
	if len(run.Memo) == 0 {
		for m := range run.Messages {
			run.Memo = packet.AppendPublish(run.Memo, packet.V311, 0, m.Dest.Path, 0, nil, m.Body)
		}
	}
	out := c.conn.Begin(len(run.Memo))
	if out != nil {
		c.conn.End(append(out, run.Memo...))
	}
	return out != nil
}

// overhead estimates the length of a PUBLISH without its topic and payload.
func (c *connection) overhead(d *queue.Delivery) int {
	if c.v5 == nil {
		return 10
	}
	return 32 + 2*len(d.Headers) + 5*len(d.SubscriptionIDs)
}

// queueTopic returns the topic under which a queue's message is shown, or "" if MQTT has none for it.
// It is valid for as long as d is.
func (c *connection) queueTopic(d *queue.Delivery) string {
	n := d.Queue
	if n.IsShare() {
		return d.Dest.Path
	}
	hasWildcard := func() bool { return strings.ContainsAny(n.Path, name.AnyLevel+name.AnyLevels) }
	if hasWildcard() {
		// A topic name may hold no wildcard, so the queue is shown under a name that has none.
		n = d.Options.Name
		if d.Dest.Kind == name.Topic { // This is a consumer queue, whose last levels are a filter.
			n = c.server.Broker.ConcreteQueue(d)
		}
		if hasWildcard() || len(n.Path) > name.MaxLength {
			return ""
		}
	}
	d.Memo = append(d.Memo[:0], queuePrefix...)
	d.Memo = append(d.Memo, n.Path...)
	d.MemoKey = 0 // No other subscriber may take this for its encoding of the message.
	return message.View(d.Memo)
}

// Lagging implements queue.Sink.
func (c *connection) Lagging() { c.conn.InterruptIfStalled(queue.ErrTooSlow) }

// handleAck takes the next step of a handshake. An id that is not in flight is an old repeat, and does no harm.
func (c *connection) handleAck(t packet.Type, ack packet.Ack) error {
	if t == packet.TypePubrel {
		c.handlePubrel(ack.ID)
		return nil
	}
	c.stuckPings = 0
	entry, known := c.inflight.advance(ack.ID, t, ack.Reason.Failed())
	switch {
	case !known:
		// After a reconnect the PUBLISH may be about to go again, and to release its id now would double it.
		if t == packet.TypePubrec && !c.resumed && !ack.Reason.Failed() {
			c.sendAck(packet.TypePubrel, ack.ID, packet.PacketIdentifierNotFound, "")
		}
	case t == packet.TypePubrec && entry.awaits == packet.TypePubcomp: // The client has repeated its PUBREC.
		c.sendAck(packet.TypePubrel, ack.ID, packet.Success, "")
	case t != entry.awaits:
		return packet.Errorf(packet.ProtocolError, "%s came for packet %d, which awaits %s", t, ack.ID, entry.awaits)
	case t == packet.TypePubcomp:
		c.handlePubcomp(ack.ID)
	case t == packet.TypePuback || ack.Reason.Failed():
		c.channel.Ack(entry.tag, false)
	default: // This is the PUBREC that was awaited.
		c.session.Release(entry.tag, ack.ID)
		c.sendAck(packet.TypePubrel, ack.ID, packet.Success, "")
	}
	return nil
}

// ping answers PINGREQ. It also notices a client that is alive but acknowledges nothing, as a small
// device does with what is larger than its buffer.
func (c *connection) ping() {
	count := c.inflight.count()
	if count >= c.prefetch {
		c.stuckPings++
		if c.stuckPings == 2 {
			c.server.Log.Warn().Stringer("client", c).Int("messages", count).
				Msg("a client's window is full, and it has acknowledged nothing since its last ping; the messages may be too large for it")
		}
	}
	c.scratch = packet.AppendPingresp(c.scratch[:0])
	c.client.Reply(c.scratch)
}

// handlePubcomp ends the handshake of a QoS 2 delivery.
func (c *connection) handlePubcomp(id uint16) {
	known := c.session.EndHandshake(core.Outbound, id)
	if !known {
		return
	}
	c.channel.Refund()
	// If the id were used again before the handshake's end is on disk, a restart would release the wrong message.
	c.channel.ResumeAfter(func() { c.inflight.remove(id) })
}

// abandon is called for a delivery that is dead-lettered because its connection was lost.
// At QoS 2 the client may have recorded its packet id, so the next connection is sent a PUBREL for that.
func (c *connection) abandon(tag uint64) {
	if id := c.inflight.awaitingPubrec(tag); id != 0 {
		c.session.BeginHandshake(core.Outbound, id)
	}
}
