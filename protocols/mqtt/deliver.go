package mqtt

import (
	"errors"
	"strings"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/mqtt/packet"
	"github.com/trestle-mq/trestle/protocols/transport"
)

var queuePrefix = name.Name{Kind: name.Queue}.MQTT()

var errOutOfIDs = errors.New("messages that the client never acknowledged have used up its packet ids; they may be too large for it")

// Offer implements queue.Sink.
func (c *connection) Offer(d *queue.Delivery) queue.Outcome {
	topic := d.Dest.Path
	if d.Queue.Path != "" {
		if topic = c.queueTopic(d); topic == "" {
			return queue.Declined
		}
	}
	var id uint16
	if d.DeliveryQoS > 0 {
		if id = c.flights.begin(d); id == 0 {
			// A delivery that expires leaves the window but keeps its id, and only a new connection frees that.
			if c.flights.awaiting(packet.TypePuback) > c.window {
				c.conn.Interrupt(errOutOfIDs)
			}
			return queue.Busy
		}
	}
	out := c.conn.Begin(len(topic) + transport.CopiedSize(d.Body) + c.overhead(d))
	if out == nil {
		c.flights.end(id)
		return queue.Full
	}
	flags := packet.PublishFlags(d.DeliveryQoS, d.Count > 1 && d.Options == nil, d.Retained)
	if c.v5 == nil {
		out = packet.AppendPublishHead(out, c.encoder.Version, flags, topic, id, nil, len(d.Body))
	} else if head, fits := c.appendPublishHead(out, flags, topic, id, d); fits {
		out = head
	} else {
		c.conn.End(out)
		c.flights.end(id)
		return queue.Declined
	}
	if len(d.Body) < transport.LongBody {
		c.conn.End(append(out, d.Body...))
	} else {
		c.conn.EndWithBody(out, d.LastingBody(), "")
	}
	return queue.Accepted
}

// OfferRun implements queue.RunSink. In MQTT 5 a packet depends on its receiver's aliases and limits.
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

// overhead is a guess at a PUBLISH's length beside its topic and payload.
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
		if n = d.Options.Name; d.Dest.Kind == name.Topic { // a consumer queue, whose last levels are a filter
			n = c.server.Broker.ConcreteQueue(d)
		}
		if hasWildcard() || len(n.Path) > name.MaxLength {
			return ""
		}
	}
	d.Memo, d.MemoKey = append(append(d.Memo[:0], queuePrefix...), n.Path...), 0
	return message.View(d.Memo)
}

// Lagging implements queue.Sink.
func (c *connection) Lagging() { c.conn.InterruptIfStalled(queue.ErrTooSlow) }

// acknowledged takes the next step of a handshake. An id that is not in flight is an old repeat, and does no harm.
func (c *connection) acknowledged(t packet.Type, ack packet.Ack) error {
	if t == packet.TypePubrel {
		c.released(ack.ID)
		return nil
	}
	c.stuckPings = 0
	f, known := c.flights.advance(ack.ID, t, ack.Reason.Failed())
	switch {
	case !known:
		// After a reconnect the PUBLISH may be about to go again, and to release its id now would double it.
		if t == packet.TypePubrec && !c.resumed && !ack.Reason.Failed() {
			c.ack(packet.TypePubrel, ack.ID, packet.PacketIdentifierNotFound, "")
		}
	case t == packet.TypePubrec && f.awaits == packet.TypePubcomp:
		c.ack(packet.TypePubrel, ack.ID, packet.Success, "")
	case t != f.awaits:
		return packet.Errorf(packet.ProtocolError, "%s came for packet %d, which awaits %s", t, ack.ID, f.awaits)
	case t == packet.TypePubcomp:
		c.completed(ack.ID)
	case t == packet.TypePuback || ack.Reason.Failed():
		c.channel.Ack(f.tag, false)
	default:
		c.session.Release(f.tag, ack.ID)
		c.ack(packet.TypePubrel, ack.ID, packet.Success, "")
	}
	return nil
}

// ping answers PINGREQ. It also notices a client that is alive but acknowledges nothing, as a small
// device does with what is larger than its buffer.
func (c *connection) ping() {
	if count := c.flights.count(); count >= c.window {
		if c.stuckPings++; c.stuckPings == 2 {
			c.server.Log.Warn().Stringer("client", c).Int("messages", count).
				Msg("a client's window is full, and it has acknowledged nothing since its last ping; the messages may be too large for it")
		}
	}
	c.scratch = packet.AppendPingresp(c.scratch[:0])
	c.client.Reply(c.scratch)
}

// completed ends the exchange of a QoS 2 delivery.
func (c *connection) completed(id uint16) {
	if !c.session.EndHandshake(core.Outbound, id) {
		return
	}
	c.channel.Refund()
	// Were the id used again before this is on disk, a restart would release the wrong message.
	c.channel.ResumeAfter(func() { c.flights.end(id) })
}

// abandon is for a delivery that is being dead-lettered. At QoS 2 the client may
// have noted its packet id, so the next connection is told to release that.
func (c *connection) abandon(tag uint64) {
	if id := c.flights.awaitingPubrec(tag); id != 0 {
		c.session.BeginHandshake(core.Outbound, id)
	}
}
