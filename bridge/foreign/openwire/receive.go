package openwire

import (
	"errors"
	"fmt"
	"io"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/internal/client"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/openwire"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

const (
	readSize = 64 << 10
	// maxHeaderBytes bounds a message's properties, with one byte for each value of a map or a stream.
	maxHeaderBytes = 1 << 20
	// frameHead is enough of a dispatch to have its consumer, its destination and the id of its message.
	frameHead = 512 << 10
)

// A consumer is one subscription at the peer.
type consumer struct {
	foreign.Subscription
	id       command.ID
	prefetch int32
	// isExtra says that no route has asked for it. See wildcard.go.
	isExtra bool
}

// Serve implements foreign.Conn.
func (c *conn) Serve(subscriptions []foreign.Subscription, h foreign.Handler) error {
	c.handler, c.unconfirmed = h, len(subscriptions)
	return c.Socket.Serve(h.EndBatch, func() error {
		for _, s := range subscriptions {
			if err := c.subscribe(&consumer{Subscription: s}); err != nil {
				return err
			}
		}
		if len(subscriptions) == 0 {
			h.Subscribed()
		}
		if err := c.watchQueues(); err != nil {
			return err
		}
		for {
			if err := c.handleNext(); err != nil {
				return err
			}
		}
	})
}

func (c *conn) subscribe(s *consumer) error {
	if err := client.CheckFilter(s.Filter); err != nil && !s.isExtra {
		return err
	}
	destination, isPlain := openwire.DestinationOf(s.Filter)
	if !isPlain && !c.isGateway() {
		return fmt.Errorf("OpenWire cannot spell the filter %.200q; avoid commas, question marks and spaces at its ends", s.Filter)
	}
	s.id = command.ID{Type: command.TypeConsumerID, Connection: c.id.Connection, Session: session, Value: int64(len(c.consumers))}
	s.prefetch = int32(max(c.bridge.MaxInFlight, 1))
	c.consumers = append(c.consumers, s)
	info := command.ConsumerInfo{ID: s.id, Destination: destination, Prefetch: s.prefetch, SubscriptionName: nullIfEmpty(client.DurableName(s.Subscription))}
	if s.isExtra {
		info.Priority = -1 // Its filter may also match ordinary queues, which the route's own consumer is to have first.
	} else if !c.isGateway() {
		info.Selector = nullIfEmpty(client.SelectorFor(s.Filter))
	}
	commandID := c.expect(request{consumer: s})
	c.Post(func(out []byte) []byte { return c.encoder.AppendConsumerInfo(out, commandID, &info) })
	return nil
}

// readFrame returns the next frame, which is valid until the next call. Of one that is too long for any
// message that the gateway takes, it returns only the head. Java's text can be twice as long as its UTF-8.
func (c *conn) readFrame() (frame []byte, isWhole bool, err error) {
	prefix, err := c.input.Peek(command.LengthSize)
	if err != nil {
		return nil, false, err
	}
	length := command.FrameLength(prefix)
	if length <= c.input.Size() {
		frame, err = c.input.Peek(length)
		_, _ = c.input.Discard(len(frame)) // It cannot fail for bytes that are buffered.
		return frame, true, err
	}
	kept := length
	if length > 2*(c.bridge.MaxMessageBytes+maxHeaderBytes) {
		kept = frameHead
	}
	frame = make([]byte, kept)
	if _, err := io.ReadFull(c.input, frame); err != nil {
		return nil, false, err
	}
	_, err = c.input.Discard(length - kept)
	return frame, kept == length, err
}

// handleNext reads a frame and acts on it. An error ends the connection.
func (c *conn) handleNext() error {
	frame, isWhole, err := c.readFrame()
	if err != nil {
		return err
	}
	h := c.decoder.Begin(frame)
	switch h.Type {
	case command.TypeMessageDispatch:
		return c.receive(isWhole)
	case command.TypeResponse, command.TypeExceptionResponse:
		return c.handleResponse(h.Type == command.TypeExceptionResponse)
	case command.TypeConnectionError:
		e := c.decoder.Exception()
		if isRefusedForGood(e) { // It is about a message that the peer was not asked to confirm.
			c.handler.Refused(0, c.quote(e))
			return nil
		}
		return errors.New("the peer has reported an error: " + c.quote(e))
	case command.TypeShutdown:
		return errors.New("the peer is shutting down")
	case command.TypeKeepAlive:
		if h.ResponseRequired {
			c.Post(func(out []byte) []byte { return append(out, keepAliveFrame...) })
		}
	case command.TypeConsumerControl:
		if c.decoder.ConsumerControl().Closes {
			return errors.New("the peer has closed one of the bridge's consumers, as its policy for slow consumers may")
		}
	}
	return c.decoder.Err()
}

func (c *conn) handleResponse(hasFailed bool) error {
	commandID := c.decoder.Response()
	var e command.Exception
	if hasFailed {
		e = c.decoder.Exception()
	}
	if err := c.decoder.Err(); err != nil {
		return err
	}
	r := c.answered(commandID)
	switch {
	case commandID == goodbyeID:
		return io.EOF
	case r.consumer != nil:
		return c.handleSubscribed(r.consumer, hasFailed, e)
	case r.tag == 0:
	case !hasFailed:
		c.handler.Confirmed(r.tag)
	case isRefusedForGood(e):
		c.handler.Refused(r.tag, c.quote(e))
	default:
		return errors.New("the peer cannot take a message now: " + c.quote(e))
	}
	return nil
}

func (c *conn) handleSubscribed(s *consumer, hasFailed bool, e command.Exception) error {
	switch {
	case s.isWatcher(): // The routes work without it, but for queues whose names have wildcards.
	case s.isExtra && hasFailed:
		c.handler.Left(s.Filter, "the peer does not let the bridge consume from its queue: "+c.quote(e))
	case s.isExtra:
	case hasFailed:
		return fmt.Errorf("the peer has refused the subscription to %s: %s", s.Filter, c.quote(e))
	default:
		c.unconfirmed--
		if c.unconfirmed == 0 {
			c.handler.Subscribed()
		}
	}
	return nil
}

// receive handles a MessageDispatch.
func (c *conn) receive(isWhole bool) error {
	var d command.Dispatched
	c.decoder.MessageDispatch(&d, !isWhole)
	if err := c.decoder.Err(); err != nil {
		return err
	}
	if d.Message.Type == 0 || c.IsLeaving() {
		return nil
	}
	if d.Consumer.Value < 0 || d.Consumer.Value >= int64(len(c.consumers)) || d.Message.ID.IsNull() || d.Destination.Type == 0 {
		return errors.New("the peer has dispatched a message that lacks an id or a destination, or is for none of the bridge's consumers")
	}
	s, dest := c.consumers[d.Consumer.Value], openwire.NameOf(d.Destination)
	isCovered := s.Filter.Covers(dest)
	switch {
	case s.isWatcher() && d.Message.HasDataStructure:
		c.discard(&d)
		return c.noteQueue()
	case client.IsAdvisory(dest), !isCovered && dest.Kind == name.Topic:
		c.discard(&d)
	case !isCovered:
		c.leave(s, &d, client.NotCovered(s.Filter))
	case !isWhole:
		c.leave(s, &d, client.TooLong(c.bridge))
	default:
		c.handOver(s, &d)
	}
	return nil
}

func (c *conn) handOver(s *consumer, d *command.Dispatched) {
	m := &c.received
	limits := command.Limits{MaxBody: c.bridge.MaxMessageBytes, MaxProperties: maxHeaderBytes, MaxHeaderBytes: maxHeaderBytes}
	if err := openwire.ReadMessage(m, &d.Message, d.Destination, limits); err != nil {
		c.leave(s, d, err.Error())
		return
	}
	client.Adopt(c.bridge, m)
	if m.SenderID() != nil {
		m.Headers = m.Headers.AddRole(message.TakenFrom, c.placeOf(d.Destination))
	}
	const usualAckSize = 320
	c.handler.Received(m, c.encoder.AppendAck(make([]byte, 0, usualAckSize), command.AckIndividual, d))
	m.Body = nil
}

// discard acknowledges a topic's message that does not cross.
func (c *conn) discard(d *command.Dispatched) {
	c.Post(func(out []byte) []byte { return c.encoder.AppendAck(out, command.AckIndividual, d) })
}

// leave reports a message that cannot cross, and widens the consumer's window by the place which that takes.
// The acknowledgement of delivery settles nothing. It makes ActiveMQ look for more messages in all the consumer's queues.
func (c *conn) leave(s *consumer, d *command.Dispatched, reason string) {
	c.handler.Left(openwire.NameOf(d.Destination), reason)
	if !client.IsKept(s.Subscription) {
		c.discard(d)
		return
	}
	s.prefetch++
	c.Post(func(out []byte) []byte {
		out = c.encoder.AppendConsumerControl(out, d.Destination, &command.ConsumerControl{ID: s.id, Prefetch: s.prefetch})
		return c.encoder.AppendAck(out, command.AckDelivered, d)
	})
}

// Ack implements foreign.Conn. A token is the frame that acknowledges its message.
func (c *conn) Ack(token any) error {
	return c.Write(func(out []byte) []byte { return append(out, token.([]byte)...) })
}
