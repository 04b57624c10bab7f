package link

import (
	"fmt"
	"sync"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// outboxPrefetch is never reached, since maxOutboxBytes comes first.
const outboxPrefetch = 1 << 30

// A sender is the half of a connection by which messages leave. It is the queue.Sink of the link's outbox.
type sender struct {
	// These belong to the connection's reader.
	conn    *Conn
	peerHas Progress
	outbox  *queue.Window // is its prefetch window on the outbox, or nil until it has started
	freed   []*Credit     // have gained room in the batch under way

	mu      sync.Mutex
	settled uint64    // is the number up to which the peer has every message
	offset  uint64    // is a message's number, less its delivery's tag
	unacked []sentRun // are the messages after settled, in order
	credits wire.EnvelopeCache[*Credit]
	renamed message.Message
}

// A sentRun is some messages of one flow that have consecutive numbers.
type sentRun struct {
	credit *Credit
	count  uint64
}

func (s *sender) isStarted() bool { return s.outbox != nil }

// start begins to send, once the peer has sent its Progress and its demand.
func (s *sender) start() error {
	c, l := s.conn, s.conn.link
	// An acknowledgement from the last connection may still be on its way to the outbox.
	c.writer.Barrier()
	if err := c.writer.Sync(); err != nil {
		return err
	}
	from := s.startingPoint()
	s.settled, s.offset = from.Received, from.Received
	l.acks.open(c, from.Received)
	c.send(from.frame(wire.TypeStart))

	s.outbox = c.writer.Consume(l.Outbox, s, queue.AckAll, outboxPrefetch)
	buffer := c.env.Broker.NewBuffer("the transient messages of bridge " + c.settings.Name + " to " + l.Peer)
	transient := c.writer.Consume(buffer, transientSink{c}, queue.AckNone, 0)
	c.Socket.OnRoom(func() {
		s.outbox.Resume()
		transient.Resume()
	})
	if err := c.writer.Flush(); err != nil {
		return err
	}
	l.Open(buffer)
	c.env.Host.Up(l)
	c.markUp()
	return nil
}

// startingPoint returns the Progress after which the sender resumes. That is the peer's, if the outbox
// continues the peer's sequence without a gap. Otherwise the sender starts with the outbox's first message.
func (s *sender) startingPoint() Progress {
	c, l, theirs := s.conn, s.conn.link, s.peerHas
	depth, first := l.Outbox.Depth()
	ours := Progress{Identity: c.env.Broker.Identity(), Outbox: l.Outbox.ID(), Received: first - 1}
	sameSequence := theirs.Identity == ours.Identity && theirs.Outbox == ours.Outbox
	if sameSequence && ours.Received <= theirs.Received && theirs.Received <= ours.Received+uint64(depth) {
		return theirs
	}
	if sameSequence || first > 1 {
		c.env.Log.Warn().Str("bridge", c.settings.Name).Str("peer", l.Peer).Uint64("peer_has", theirs.Received).
			Uint64("first_in_doubt", first).Int64("in_doubt", depth).
			Msg("a store was wiped or rewound, so the link starts a new sequence; what is in doubt is sent again, and may arrive twice")
	}
	return ours
}

// creditOf returns the credit that a message of the outbox has used. The caller holds s.mu.
func (s *sender) creditOf(d *queue.Delivery) *Credit {
	credit, _ := s.credits.Get(d.Dest, d.Envelope, s.findCredit)
	if credit.IsRetired() {
		s.credits = wire.EnvelopeCache[*Credit]{}
		credit, _ = s.credits.Get(d.Dest, d.Envelope, s.findCredit)
	}
	return credit
}

func (s *sender) findCredit(dest name.Name, encoded []byte) (*Credit, error) {
	envelope, err := wire.ReadEnvelope(encoded)
	if err != nil {
		return new(Credit), nil //nolint:nilerr // the peer reports the envelope; here the message only has no credit to give back
	}
	return s.conn.link.Credit(envelope.Flow(dest)), nil
}

// Offer implements queue.Sink.
func (s *sender) Offer(d *queue.Delivery) queue.Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	credit := s.creditOf(d)
	if d.Position <= s.settled {
		s.release(credit, 1)
		if d.Position == s.settled {
			go s.conn.link.wakeAfterDuplicates()
		}
		return queue.Duplicate
	}
	carried := wire.Carried{Number: d.Position, History: d.History(), Envelope: d.Envelope, Message: d.Message}
	if s.conn.out != nil {
		s.conn.out.message(&carried, &s.renamed)
		defer func() { s.renamed = message.Message{} }()
	}
	out := s.conn.Socket.Begin(carried.Size())
	if out == nil {
		return queue.Full
	}
	s.conn.Socket.End(carried.Append(out))
	last := len(s.unacked) - 1
	if last >= 0 && s.unacked[last].credit == credit {
		s.unacked[last].count++
	} else {
		s.unacked = append(s.unacked, sentRun{credit, 1})
	}
	return queue.Accepted
}

// wakeAfterDuplicates hands out the credit of the messages that the peer turned out to have, for which no acknowledgement comes.
func (l *Link) wakeAfterDuplicates() {
	l.Outbox.Dispatch() // the last of them has left the outbox when this returns
	queue.Wake(l.TakeWaiters(nil)...)
}

// release counts messages of one flow that the peer has stored.
func (s *sender) release(credit *Credit, count uint64) {
	s.conn.link.MessagesOut.Add(int64(count))
	credit.release(int64(count))
}

// Flush implements queue.Sink.
func (s *sender) Flush() { s.conn.Socket.Flush() }

// Lagging implements queue.Sink. It does nothing, since an outbox never drops a message.
func (*sender) Lagging() {}

// acknowledged settles the messages up to a number, which the peer has stored.
func (s *sender) acknowledged(number uint64) error {
	settled := s.releaseUpTo(number)
	if number > settled {
		return fmt.Errorf("the peer acknowledges message %d, and the last one sent is %d", number, settled)
	}
	if s.isStarted() {
		s.outbox.Ack(settled-s.offset, true)
		s.conn.link.acks.advance(settled)
	}
	return nil
}

// releaseUpTo gives back the credit of the messages up to a number, as far as they have been sent, and returns how far that is.
func (s *sender) releaseUpTo(number uint64) (settled uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.settled < number && len(s.unacked) > 0 {
		run := &s.unacked[0]
		count := min(run.count, number-s.settled)
		s.release(run.credit, count)
		s.freed = append(s.freed, run.credit)
		s.settled += count
		run.count -= count
		if run.count == 0 {
			s.unacked = s.unacked[1:]
		}
	}
	return s.settled
}

func (s *sender) setWindow(payload []byte) error {
	flow, window, err := wire.ReadWindow(payload)
	if err != nil {
		return err
	}
	flow.Dest = s.conn.in.name(flow.Dest)
	if credit := s.conn.link.credits.setWindow(flow, window); credit != nil {
		s.freed = append(s.freed, credit)
	}
	return nil
}

// endBatch lets waiting messages use the credit that the batch has brought.
func (s *sender) endBatch() {
	s.conn.link.wake(s.freed)
	clear(s.freed)
	s.freed = s.freed[:0]
}

// A transientSink is the queue.Sink of a link's buffer. Its messages have no number, and need no credit.
type transientSink struct{ conn *Conn }

func (t transientSink) Offer(d *queue.Delivery) queue.Outcome {
	carried := wire.Carried{Envelope: d.Envelope, Message: d.Message}
	if t.conn.out != nil {
		t.conn.out.message(&carried, new(message.Message))
	}
	out := t.conn.Socket.Begin(carried.Size())
	if out == nil {
		return queue.Full
	}
	t.conn.link.MessagesOut.Add(1)
	t.conn.Socket.End(carried.Append(out))
	return queue.Accepted
}

func (t transientSink) Flush() { t.conn.Socket.Flush() }

// Lagging leaves it to the bridge's timeout to end a link that has stopped.
func (transientSink) Lagging() {}
