package stomp

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/stomp/frame"
)

// An ack id is the subscription's serial and the delivery's tag, in hexadecimal and with
// ackSeparator between them. A message id looks the same, but has a hyphen between its numbers.
const ackSeparator = '_'

// maxSearchedSubscriptions is how many subscriptions findMessage asks one by one.
const maxSearchedSubscriptions = 8

// acknowledge handles ACK and NACK.
func (c *connection) acknowledge(f *frame.Frame) error {
	isAck := string(f.Command) == "ACK"
	s, tag, err := c.findDelivery(f)
	if err != nil {
		return err
	}
	var t *core.Transaction
	if id := f.Get("transaction"); id != nil {
		t, err = c.findTransaction(id)
		if err != nil {
			return err
		}
	}
	switch {
	case s == nil: // The acknowledgement is repeated or stale, which does no harm.
	case t != nil && isAck:
		return t.Ack(s.channel, tag, s.cumulative)
	case t != nil:
		return t.Nack(s.channel, tag, s.cumulative)
	case isAck:
		s.channel.Ack(tag, s.cumulative)
	default:
		s.channel.Nack(tag, s.cumulative)
	}
	return nil
}

// mayOvertake reports whether f need not wait behind a frame that waits for room.
// A NACK may overtake too, or else a cumulative ACK behind it would settle the message that it refuses.
func mayOvertake(f *frame.Frame) bool {
	return (string(f.Command) == "ACK" || string(f.Command) == "NACK") && f.Get("transaction") == nil
}

// movesDeliveries reports whether f takes deliveries into a transaction or out of one, so that nothing may overtake it.
func movesDeliveries(f *frame.Frame) bool {
	command := string(f.Command)
	return (command == "ACK" || command == "NACK" || command == "ABORT") && f.Get("transaction") != nil
}

// lookAhead handles the acknowledgements behind a frame that waits for room, since they
// may be what makes that room. When their own turn comes, only their receipts are left to send.
func (c *connection) lookAhead(input []byte) {
	parser := frame.Parser{Limits: c.parser.Limits, Version: c.version}
	for {
		f, n, err := parser.Parse(input[c.lookedAhead:])
		if f == nil || err != nil || movesDeliveries(f) {
			return
		}
		c.lookedAhead += n
		if string(f.Command) == "DISCONNECT" {
			c.disconnectAhead = true
		}
		if mayOvertake(f) {
			_ = c.acknowledge(f) // A fault is reported in its turn.
		}
	}
}

// findDelivery returns the subscription and the tag of the delivery that an ACK or NACK names.
// It takes either kind of id in either header, since clients mix them up.
// If the version's own header names no delivery, the other is tried. The subscription is nil if neither does.
func (c *connection) findDelivery(f *frame.Frame) (*subscription, uint64, error) {
	// Before 1.2 the id header has no meaning here, and a client may put the subscription's id in it.
	keys := [...]string{"id", "message-id"}
	if c.version < frame.V12 {
		slices.Reverse(keys[:])
	}
	var given []byte
	wellFormed := false
	for _, key := range keys {
		id := f.Get(key)
		if given == nil {
			given = id
		}
		if serial, tag, ok := cutNumbers(id, ackSeparator); ok {
			// A stale ack id ends the search, or its message id would settle a later delivery.
			if serial >= minSerial {
				return c.bySerial[serial], tag, nil
			}
			wellFormed = true
		}
		if messageID, ok := parseMessageID(id); ok {
			s, tag := c.findMessage(messageID, f.Get("subscription"))
			if tag != 0 {
				return s, tag, nil
			}
			wellFormed = true
		}
	}
	switch {
	case given == nil:
		return nil, 0, fmt.Errorf("%s has no id or message-id header; copy the ack or message-id header of the MESSAGE", f.Command)
	case !wellFormed:
		return nil, 0, fmt.Errorf("%s names %.100q, which is not an id that this gateway gives out; copy the ack or message-id header of the MESSAGE", f.Command, given)
	}
	return nil, 0, nil
}

// parseMessageID reads the message-id header of a MESSAGE.
func parseMessageID(text []byte) (message.ID, bool) {
	if origin, seq, ok := cutNumbers(text, '-'); ok {
		return message.ID{Origin: origin, Seq: seq}, true
	}
	return message.IDOfSender(message.View(text))
}

// findMessage looks among the unacknowledged deliveries of one subscription, or of all if subscriptionID is nil.
// The tag is 0 if the message is not among them.
func (c *connection) findMessage(id message.ID, subscriptionID []byte) (*subscription, uint64) {
	if subscriptionID != nil {
		s := c.byID[string(subscriptionID)]
		if s == nil {
			return nil, 0
		}
		return s, s.channel.Find(id)
	}
	if c.holders != nil || len(c.byID) > maxSearchedSubscriptions {
		return c.findInIndex(id)
	}
	for _, s := range c.byID {
		tag := s.channel.Find(id)
		if tag != 0 {
			return s, tag
		}
	}
	return nil, 0
}

// findInIndex is findMessage for a connection with many subscriptions. Only a client that needs the index pays for it.
func (c *connection) findInIndex(id message.ID) (*subscription, uint64) {
	if c.holders == nil {
		c.holders = new(queue.SharedIndex)
		for serial, s := range c.bySerial {
			c.holders.Include(s.channel.Window, serial)
		}
	}
	serial, found := c.holders.Find(id)
	if !found {
		return nil, 0
	}
	s := c.bySerial[serial]
	return s, s.channel.Find(id)
}

// cutNumbers reads two hexadecimal numbers with a separator between them.
func cutNumbers(text []byte, separator byte) (first, second uint64, ok bool) {
	at := bytes.IndexByte(text, separator)
	if at < 0 {
		return 0, 0, false
	}
	first, ok = parseHex(text[:at])
	second, alsoOK := parseHex(text[at+1:])
	return first, second, ok && alsoOK
}

func parseHex(digits []byte) (n uint64, ok bool) {
	for _, d := range digits {
		switch {
		case '0' <= d && d <= '9':
			n = n<<4 | uint64(d-'0')
		case 'a' <= d && d <= 'f':
			n = n<<4 | uint64(d-'a'+10)
		default:
			return 0, false
		}
	}
	return n, 0 < len(digits) && len(digits) <= 16
}
