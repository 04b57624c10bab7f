package openwire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

const (
	// maxCause bounds the text that a client's exception adds to a dead letter.
	maxCause = 1000
	// maxReclaimed bounds consumer.reclaimed.
	maxReclaimed = 1 << 17
	// duplicateCause begins the cause of the poison acknowledgement with which the client discards a duplicate.
	duplicateCause = "Suppressing duplicate delivery"
)

var errNotDelivered = errors.New("it acknowledges messages that its consumer does not hold, as happens after a reconnect")

// acknowledge handles a MessageAck. It never settles a message that the acknowledgement may not mean, so at worst one comes again.
func (c *connection) acknowledge(a *command.MessageAck) error {
	s := c.useConsumer(&a.Consumer)
	if s != nil && s.browser != nil {
		s.acknowledgeBrowsed(a.Last.BrokerSequence)
		return nil
	}
	var ranges []queue.Range
	isWhole := false
	if s != nil {
		var few [2]queue.Range
		ranges, isWhole = c.locate(few[:0], s, a)
	}
	isConsumed := a.Kind == command.AckStandard || a.Kind == command.AckIndividual
	if len(ranges) > 0 && (isConsumed || a.Kind == command.AckDelivered || a.Kind == command.AckRedelivered) {
		s.channel.MarkSeen(ranges[len(ranges)-1].Last)
	}
	if len(ranges) > 0 {
		c.trackReclaimed(s, a, ranges[len(ranges)-1].Last)
	}
	if isConsumed && a.Transaction.Type != 0 {
		return c.acknowledgeInTransaction(s, a, ranges, isWhole)
	}
	for _, r := range ranges {
		switch {
		case isConsumed:
			s.channel.AckRange(r)
		case a.Kind == command.AckPoison && isForDuplicate(a):
			s.channel.Reject(r, causeOf(a))
		case a.Kind == command.AckPoison:
			s.channel.GiveUp(r, causeOf(a))
		case a.Kind == command.AckExpired:
			s.channel.Expire(r)
		}
	}
	if len(ranges) > 0 && isForDuplicate(a) {
		// If a pull has fetched the duplicate, the program is still waiting, and the client does not pull again.
		s.startPull()
	}
	return nil
}

// isForDuplicate reports whether the client has kept a message from its program, because that has had it on an earlier connection.
func isForDuplicate(a *command.MessageAck) bool {
	return isForReclaimed(a) || a.Kind == command.AckPoison && bytes.HasPrefix(a.Cause, []byte(duplicateCause))
}

// isForReclaimed reports whether a message of an open transaction has been sent again after a reconnect.
// The client then keeps its old copy, and answers with an acknowledgement of delivery that has no first message.
func isForReclaimed(a *command.MessageAck) bool {
	return a.Kind == command.AckDelivered && a.First.IsNull()
}

// acknowledgeInTransaction makes the commit fail unless it can settle every message that the program has consumed.
func (c *connection) acknowledgeInTransaction(s *consumer, a *command.MessageAck, ranges []queue.Range, isWhole bool) error {
	t, err := c.enlist(a.Transaction, a.Consumer.Session)
	if errors.Is(err, errXA) {
		return err
	}
	if err == nil && !isWhole {
		err = errNotDelivered
	}
	for i := 0; i < len(ranges) && err == nil; i++ {
		err = t.AckRange(s.channel, ranges[i])
	}
	if err != nil {
		c.failTransaction(a.Transaction.Value, err)
		return nil
	}
	c.login.transactions[a.Transaction.Value].mayLackAcks = false
	return nil
}

// locate appends the deliveries that an acknowledgement surely means. isWhole says that it means no others.
//
// An acknowledgement names its first and its last message, and counts them. Those between are
// meant only if the count agrees, which it may not if the client has had them on an earlier connection, or sorts them by priority.
// Say that a consumer holds the tags 1 to 5, and acknowledges first 1 and last 4. With a count of 4, that settles 1 to 4.
// With a count of 3 it settles only 1 and 4, since the program may not have seen 2 or 3.
func (c *connection) locate(ranges []queue.Range, s *consumer, a *command.MessageAck) (_ []queue.Range, isWhole bool) {
	last, count := c.tagOf(s, &a.Last), int(a.Count)
	first := last
	switch {
	case a.Kind == command.AckIndividual:
		count = 1
	case a.First.IsNull() && c.isCurrent(&a.Last) && last != 0:
		return append(ranges, queue.RangeTo(last, true)), true
	case a.First.IsNull(), a.First.BrokerSequence == a.Last.BrokerSequence:
	case c.isCurrent(&a.First): // the range begins there even if that message has been settled, as an expired one is
		first = uint64(a.First.BrokerSequence)
	default:
		first = c.tagOf(s, &a.First)
		if reclaimed := s.reclaimedRanges(first, last, count); reclaimed != nil {
			return reclaimed, true
		}
	}
	if first != 0 && first < last {
		held := s.channel.Count(first, last)
		// What a transient subscriber has been sent can never come again, so it loses nothing if too much is settled.
		isHarmless := held < count || s.isTransient && a.Transaction.Type == 0
		if held == count || isHarmless && c.isCurrent(&a.First) && c.isCurrent(&a.Last) {
			return append(ranges, queue.Range{First: first, Last: last}), held == count
		}
	}
	for _, tag := range [...]uint64{min(first, last), max(first, last)} {
		if s.channel.Holds(tag) && (len(ranges) == 0 || first != last) {
			ranges = append(ranges, queue.RangeTo(tag, false))
		}
	}
	return ranges, len(ranges) > 0 && len(ranges) >= count
}

// isCurrent reports whether a client names a message by a tag that this login has given it.
func (c *connection) isCurrent(id *command.MessageID) bool {
	tag := uint64(id.BrokerSequence)
	return c.login.firstTag < tag && tag <= c.client.LastTag()
}

// tagOf returns the tag of the delivery that a client names, or 0 if the consumer does not hold that.
func (c *connection) tagOf(s *consumer, id *command.MessageID) uint64 {
	switch {
	case id.IsNull():
		return 0
	case !c.isCurrent(id):
		return s.channel.Find(c.coreID(id))
	case s.channel.Holds(uint64(id.BrokerSequence)):
		return uint64(id.BrokerSequence)
	default:
		return 0
	}
}

// trackReclaimed keeps consumer.reclaimed up to date.
func (c *connection) trackReclaimed(s *consumer, a *command.MessageAck, last uint64) {
	count := len(s.reclaimed)
	switch {
	case a.Kind == command.AckStandard && c.isCurrent(&a.First):
		s.reclaimed = nil
	case !isForReclaimed(a) || count >= maxReclaimed:
	case count == 0 || s.reclaimed[count-1] < last:
		s.reclaimed = append(s.reclaimed, last)
	}
}

// reclaimedRanges is locate for an acknowledgement that begins with a reclaimed message. Other messages may now lie between those,
// and the program sees them only afterwards. It returns nil unless it has accounted for exactly count messages.
func (s *consumer) reclaimedRanges(first, last uint64, count int) (ranges []queue.Range) {
	from, isFirstReclaimed := slices.BinarySearch(s.reclaimed, first)
	if !isFirstReclaimed || last == 0 {
		return nil
	}
	to, isLastReclaimed := slices.BinarySearch(s.reclaimed, last)
	tags, found := s.reclaimed[from:max(from, min(to+1, len(s.reclaimed)))], 0
	if !isLastReclaimed { // the program has seen all the reclaimed messages, and then the others up to last
		tags, found = s.reclaimed[to:], s.channel.Count(0, last)
		ranges = append(ranges, queue.RangeTo(last, true))
	}
	for _, tag := range tags {
		if s.channel.Holds(tag) {
			ranges = append(ranges, queue.RangeTo(tag, false))
			found++
		}
	}
	if found != count {
		return nil
	}
	return ranges
}

func causeOf(a *command.MessageAck) string {
	if a.Cause == nil {
		return "its consumer gave up on it"
	}
	return fmt.Sprintf("%.200s: %.*s", a.CauseClass, maxCause, a.Cause)
}

// acknowledgeBrowsed moves a browser's window on, since its program has seen the messages up to a number.
func (s *consumer) acknowledgeBrowsed(number int64) {
	b := s.browser
	b.mu.Lock()
	defer b.mu.Unlock()
	b.allowed = max(b.allowed, min(number, b.sent)+b.prefetch)
	s.channel.ResumeLater()
}
