package queue

import (
	"cmp"
	"slices"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
)

// A Verdict is what the rules of delivery make of one message, for one target or one consumer.
// Delivery itself acts on these verdicts, and a trace reports them without sending anything.
type Verdict uint8

// Each verdict but Gets says why the message does not arrive, or not yet.
const (
	Gets Verdict = iota
	NotSelected
	NoConsumerSelects
	Offline // the message is not persistent, and nobody is connected
	NoRoom
	HeldUp // it would wait behind a record that cannot be read
	NoConsumer
	Suspended
	Denied      // the consumer's ACL does not allow the message's topic
	DeniedToAll // that is so for every member of a shared subscription, which therefore drops the message
	Hidden      // the consumer's sink declines the message for its name
	TooLarge    // the message's headers alone pass the limit on the consumer's packets
	NotExclusive
	GroupOfAnother
	WindowFull
	Outranked  // a consumer of a higher priority has room for the message
	PassedOver // the consumer's window is full, and another's is not
)

// A HidingSink is a Sink that declines every delivery whose destination or queue has a name that it Hides.
type HidingSink interface {
	Hides(name.Name) bool
}

// A Trace is what would become of a message at one target.
type Trace struct {
	Verdict
	// Consumers has the local consumers of a shared queue, and Exclusive says that one of them has the queue to itself.
	Consumers []ConsumerVerdict
	Exclusive bool
	// MaxSize is the Window.MaxSize of the one consumer of a queue that is not shared.
	MaxSize int
}

// A ConsumerVerdict is what would become of a message at one consumer.
type ConsumerVerdict struct {
	Verdict
	Client   Client
	Selector *selector.Selector
	// MaxSize is the consumer's Window.MaxSize.
	MaxSize int
}

// Trace returns what would become of a message that was published to the target now. It changes nothing.
func (t *Target) Trace(f *selector.MessageFields) Trace {
	q := t.Queue
	trace := Trace{Verdict: t.traceAdmission(f)}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.config.Shared {
		trace.Consumers, trace.Exclusive = q.traceConsumers(f.Message), q.exclusive != nil
	} else if len(q.consumers) > 0 {
		trace.MaxSize = q.consumers[0].window.MaxSize()
	}
	if trace.Verdict == Gets {
		trace.Verdict = q.traceDispatch(f.Message, trace.Consumers)
	}
	return trace
}

// traceAdmission returns Gets if the message would enter the target's queue.
func (t *Target) traceAdmission(f *selector.MessageFields) Verdict {
	q, m := t.Queue, f.Message
	verdict := t.Judge(f)
	switch {
	case verdict != Gets:
		return verdict
	case q.config.Durable && m.QoS < t.StoresFrom() && !q.HasConsumer():
		return Offline
	case t.ClaimsRoom(m) && q.Room() < int64(m.Size()):
		return NoRoom
	}
	return Gets
}

// traceDispatch returns the verdict for a message that has entered the queue.
func (q *Queue) traceDispatch(m *message.Message, consumers []ConsumerVerdict) Verdict {
	isDenied := func(c ConsumerVerdict) bool { return c.Verdict == Denied }
	if slices.ContainsFunc(consumers, isDenied) && q.isDeniedToAllMembers(m.Dest) {
		return DeniedToAll
	}
	verdict := Gets
	if len(q.consumers) == 0 {
		verdict = NoConsumer
	} else if !q.config.Shared {
		verdict = q.consumers[0].traceOffer(m)
	}
	if q.cache.err != nil && (verdict == Gets || verdict == NoConsumer) {
		return HeldUp
	}
	return verdict
}

// traceOffer returns Gets unless the consumer's window or sink would decline a message.
func (c *Consumer) traceOffer(m *message.Message) Verdict {
	if m.Dest.Kind == name.Topic && c.window.recipient.denies(m.Dest) {
		return Denied
	}
	sink, hides := c.window.sink.(HidingSink)
	if hides && (sink.Hides(m.Dest) || sink.Hides(c.queue.Name())) {
		return Hidden
	}
	if c.window.MaxSize() > 0 && leastPacketSize(m) > c.window.MaxSize() {
		return TooLarge
	}
	return Gets
}

// leastPacketSize returns a lower bound on the size of a message's packet, from its user headers. Only a sink knows the exact size.
func leastPacketSize(m *message.Message) (size int) {
	const longestCounted = 16 << 10 // MQTT may leave out a longer header, since a property has at most 64 KiB once it is encoded
	for h := range m.Headers.All() {
		length := len(h.Key) + len(h.Value)
		if h.Role == message.User && length <= longestCounted {
			size += length
		}
	}
	return size
}

// traceConsumers goes through the consumers by rank, as dispatchByRank does.
func (q *Queue) traceConsumers(m *message.Message) (verdicts []ConsumerVerdict) {
	var first *Consumer // is the first that would take the message at once
	scratch := new(Scratch)
	byRank := slices.SortedStableFunc(slices.Values(q.consumers), func(a, b *Consumer) int { return cmp.Compare(b.rank, a.rank) })
	for _, c := range byRank {
		if c.browser != nil || c.isProxy() {
			continue
		}
		verdict := q.traceConsumer(scratch, c, m)
		if verdict == Gets && first == nil {
			first = c
		} else if verdict == Gets && c.rank < first.rank {
			verdict = Outranked
		}
		verdicts = append(verdicts, ConsumerVerdict{verdict, c.window.recipient.Client, c.selector, c.window.MaxSize()})
	}
	for i := range verdicts {
		if first != nil && verdicts[i].Verdict == WindowFull {
			verdicts[i].Verdict = PassedOver
		}
	}
	return verdicts
}

func (q *Queue) traceConsumer(s *Scratch, c *Consumer, m *message.Message) Verdict {
	verdict, _ := q.judge(s, c, &record.Entry{Message: *m}, 0)
	if verdict == Gets {
		verdict = c.traceOffer(m)
	}
	switch {
	case c.suspended:
		return Suspended
	case verdict != Gets:
		return verdict
	case q.exclusive != nil && q.exclusive != c:
		return NotExclusive
	case c.window.wantsAck(c.qos(m.QoS)) && c.window.free() == 0:
		return WindowFull
	}
	return Gets
}
