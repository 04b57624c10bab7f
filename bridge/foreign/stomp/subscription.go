package stomp

import (
	"fmt"
	"strconv"

	"github.com/trestle-mq/trestle/bridge/foreign"
	"github.com/trestle-mq/trestle/bridge/foreign/internal/client"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

// STOMP cannot change the window of a subscription, so the bridge renews one whose window does not fit: it waits until it has
// acknowledged what it has taken, unsubscribes, and subscribes again. The peer then sends the other messages once more, in order.
// That has two causes:
//
//   - The messages that are left at the peer have taken up much of the window.
//   - ActiveMQ has sent two messages with one id, as the consumer queues of a virtual topic hold. It cannot be told of both while
//     both are unacknowledged, so from then on the window has room for one message.

// A subscription is one filter's SUBSCRIBE. conn.mu guards all but its first two fields.
type subscription struct {
	foreign.Subscription
	destination string

	id     string
	window int
	// taken counts the messages that have been handed over and not acknowledged, and left those that never will be.
	taken, left int
	isRenewing  bool
	// isNarrow says that ActiveMQ has sent two messages with one id.
	isNarrow bool
	// recent has the ids of at least the last window of messages, if the peer might repeat one. older has the earlier half of them.
	recent, older map[string]struct{}
	// reported has the ids of the messages that are known to be left, so that a renewal does not report them again.
	reported map[string]struct{}
}

// A token names a message that is to be acknowledged.
type token struct {
	from *subscription
	ack  []byte
}

func (c *conn) subscribe(wanted foreign.Subscription) error {
	if err := client.CheckFilter(wanted.Filter); err != nil {
		return err
	}
	destination, err := c.spell(wanted.Filter, true)
	if err != nil {
		return err
	}
	s := &subscription{Subscription: wanted, destination: destination, reported: map[string]struct{}{}}
	receipt := "subscribe-" + strconv.Itoa(len(c.unconfirmed))
	c.unconfirmed[receipt] = s
	c.mu.Lock()
	defer c.mu.Unlock()
	c.start(s, max(c.bridge.MaxInFlight, 1), receipt)
	return nil
}

// start sends a SUBSCRIBE under a new id. The caller holds c.mu.
func (c *conn) start(s *subscription, window int, receipt string) {
	c.lastID++
	s.id, s.window = strconv.Itoa(c.lastID), window
	s.left, s.isRenewing, s.recent, s.older = 0, false, nil, nil
	c.subscriptions[s.id] = s
	c.Post(func(out []byte) []byte { return c.dialect.appendSubscribe(out, c.version, c.bridge, s, receipt) })
}

// renewIfDue renews a subscription that waits for that, once its last message has been acknowledged. The caller holds c.mu.
func (c *conn) renewIfDue(s *subscription) {
	if !s.isRenewing || s.taken > 0 {
		return
	}
	delete(c.subscriptions, s.id)
	c.Post(func(out []byte) []byte { return fmt.Appendf(out, "UNSUBSCRIBE\nid:%s\n\n\x00", s.id) })
	window := 2*s.left + max(c.bridge.MaxInFlight, 1)
	if s.isNarrow {
		window = s.left + 1
	}
	c.start(s, window, "")
}

// isRepeat notes the id of a message, and reports whether an earlier message with that id may have been unacknowledged when it was sent.
func (s *subscription) isRepeat(id string) bool {
	_, isRecent := s.recent[id]
	_, isOlder := s.older[id]
	if s.recent == nil || len(s.recent) >= s.window {
		s.recent, s.older = map[string]struct{}{}, s.recent
	}
	s.recent[id] = struct{}{}
	return isRecent || isOlder
}

// receive handles a MESSAGE frame, which lacks its body unless isWhole.
func (c *conn) receive(f *frame.Frame, isWhole bool) {
	c.mu.Lock()
	s := c.subscriptions[string(f.Get("subscription"))]
	isWanted := s != nil && !s.isRenewing && !c.IsLeaving()
	c.mu.Unlock()
	if !isWanted {
		return // The peer takes the message back when its subscription ends.
	}
	dest := s.Filter
	if dest.IsFilter() {
		dest = c.dialect.nameOf(string(f.Get("destination")))
	}
	isCovered := s.Filter.Covers(dest)
	if s.Filter.Kind == name.Topic && (client.IsAdvisory(dest) || !isCovered && dest.Kind == name.Topic) {
		c.discard(f)
		return
	}
	m := &c.received
	reason := ""
	switch {
	case !isCovered:
		reason = client.NotCovered(s.Filter)
	case !isWhole:
		reason = client.TooLong(c.bridge)
	default:
		if err := c.dialect.readMessage(m, c.converter, f); err != nil {
			reason = err.Error()
		}
	}
	if reason != "" {
		c.leave(s, f, dest, reason)
	} else if c.take(s, f) {
		m.Dest = dest
		client.Adopt(c.bridge, m)
		c.handler.Received(m, &token{s, c.appendAck(nil, f)})
	}
	m.Body = nil
}

// take counts a message that is to be handed over. It reports false if the message has to come again after a renewal.
func (c *conn) take(s *subscription, f *frame.Frame) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	mayRepeat := c.dialect == activeMQ && s.Filter.IsFilter() && client.IsKept(s.Subscription) && s.window-s.left > 1
	if mayRepeat && s.isRepeat(string(f.Get("message-id"))) {
		s.isNarrow, s.isRenewing = true, true
		c.renewIfDue(s)
		return false
	}
	s.taken++
	return true
}

// leave reports a message that cannot cross, and renews its subscription if too little of the window remains.
func (c *conn) leave(s *subscription, f *frame.Frame, dest name.Name, reason string) {
	if !client.IsKept(s.Subscription) {
		c.handler.Left(dest, reason)
		c.discard(f)
		return
	}
	key := dest.Path + "\n" + string(f.Get("message-id"))
	c.mu.Lock()
	_, isReported := s.reported[key]
	s.reported[key] = struct{}{}
	s.left++
	// A peer that does not take messages back at an UNSUBSCRIBE must have sent none but those that are left.
	isHalfUsed := 2*s.left > s.window && !s.isNarrow && c.dialect.requeuesAtUnsubscribe()
	s.isRenewing = s.left >= s.window || isHalfUsed
	c.renewIfDue(s)
	c.mu.Unlock()
	if !isReported {
		c.handler.Left(dest, reason)
	}
}

// discard acknowledges a topic's message that does not cross.
func (c *conn) discard(f *frame.Frame) {
	c.Post(func(out []byte) []byte { return c.appendAck(out, f) })
}

func (c *conn) appendAck(out []byte, f *frame.Frame) []byte {
	out = append(out, "ACK\n"...)
	if c.version >= frame.V12 {
		out = frame.AppendHeader(out, c.version, "id", f.Get("ack"))
	} else {
		out = frame.AppendHeader(out, c.version, "message-id", f.Get("message-id"))
		out = frame.AppendHeader(out, c.version, "subscription", f.Get("subscription"))
	}
	return append(out, "\n\x00"...)
}

// Ack implements foreign.Conn.
func (c *conn) Ack(t any) error {
	received := t.(*token)
	err := c.Write(func(out []byte) []byte { return append(out, received.ack...) })
	c.mu.Lock()
	defer c.mu.Unlock()
	received.from.taken--
	c.renewIfDue(received.from)
	return err
}
