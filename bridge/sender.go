package bridge

import (
	"fmt"
	"sync"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
)

// mostUnacknowledged is never reached before outboxBytes.
const mostUnacknowledged = 1 << 30

// A sender is the half of a connection by which messages leave. It is the core.Sink of the link's outbox.
type sender struct {
	conn     *conn
	resumeAt progress // what the peer has
	outbox   *core.Receiver
	freed    []*flow // by the acknowledgements of the batch under way

	mu      sync.Mutex
	settled uint64 // the number up to which the peer has every message
	offset  uint64 // a message's number, less its delivery's tag
	sent    []run  // after settled, in order
	flows   envelopeCache[*flow]
}

// A run is messages of one flow with consecutive numbers.
type run struct {
	flow  *flow
	count uint64
}

// start begins to send, once the peer has said what it has and what it wants.
func (s *sender) start() error {
	c := s.conn
	n, l := c.network, c.link
	// An acknowledgement from the last connection may still be on its way to the outbox.
	c.client.Barrier()
	if err := c.client.Sync(); err != nil {
		return err
	}
	depth, first := l.outbox.Depth()
	ours := progress{n.broker.Identity(), l.outbox.ID(), first - 1}
	theirs := s.resumeAt
	sameSequence := theirs.identity == ours.identity && theirs.outbox == ours.outbox
	if sameSequence && ours.received <= theirs.received && theirs.received <= ours.received+uint64(depth) {
		ours = theirs
	} else if sameSequence || first > 1 {
		n.opts.Log.Warn().Str("bridge", l.settings.Name).Str("peer", l.peer).Uint64("peer_has", theirs.received).
			Uint64("first_in_doubt", first).Int64("in_doubt", depth).
			Msg("a store was wiped or rewound, so the link starts a new sequence; what is in doubt is sent again, and may arrive twice")
	}
	s.settled, s.offset = ours.received, ours.received
	l.acks.open(c, ours.received)
	c.send(wire.Append(nil, wire.TypeStart, ours.identity, ours.outbox, ours.received))

	s.outbox = c.client.NewReceiver(s, core.AckAll, mostUnacknowledged)
	s.outbox.Drain(l.outbox)
	backlog := n.broker.NewBacklog("the transient messages of bridge " + l.settings.Name + " to " + l.peer)
	transient := c.client.NewReceiver(transientSink{c}, core.AckNone, 0)
	transient.Drain(backlog)
	c.socket.OnRoom(func() {
		s.outbox.Resume()
		transient.Resume()
	})
	if err := c.client.Flush(); err != nil {
		return err
	}
	n.change(func() {
		l.credit.reset()
		l.confirmed = true
		l.transient.Store(backlog)
		n.rewire()
	})
	c.markUp()
	return nil
}

func (s *sender) flowOf(dest name.Name, encoded []byte) (*flow, error) {
	envelope, err := wire.ReadEnvelope(encoded)
	if err != nil {
		return new(flow), nil //nolint:nilerr // the peer reports it; it only has no window to free
	}
	return s.conn.link.credit.flow(envelope.Flow(dest)), nil
}

// Offer implements core.Sink.
func (s *sender) Offer(d *core.Delivery) core.Outcome {
	s.mu.Lock()
	defer s.mu.Unlock()
	carried := wire.Carried{Number: d.Position, History: d.History(), Envelope: d.Envelope, Message: d.Message}
	f, _ := s.flows.get(d.Dest, d.Envelope, s.flowOf)
	if f.retired.Load() {
		s.flows = envelopeCache[*flow]{}
		f, _ = s.flows.get(d.Dest, d.Envelope, s.flowOf)
	}
	if d.Position <= s.settled {
		if s.conn.link.release(f, 1); d.Position == s.settled {
			go s.conn.link.wakeAfterResume()
		}
		return core.Done
	}
	socket := s.conn.socket
	out := socket.Begin(carried.Size())
	if out == nil {
		return core.Full
	}
	socket.End(carried.Append(out))
	if last := len(s.sent) - 1; last >= 0 && s.sent[last].flow == f {
		s.sent[last].count++
	} else {
		s.sent = append(s.sent, run{f, 1})
	}
	return core.Taken
}

// release counts messages that have left the outbox. Those of an earlier run were never counted in.
func (l *link) release(f *flow, count int64) {
	l.messagesOut.Add(count)
	if left := f.inOutbox.Add(-count); left < 0 {
		f.inOutbox.Add(-left)
	}
}

// Flush implements core.Sink.
func (s *sender) Flush() { s.conn.socket.Flush() }

// Lagging implements core.Sink. An outbox never drops a message.
func (*sender) Lagging() {}

// acknowledged settles the messages up to a number, which the peer has stored.
func (s *sender) acknowledged(number uint64) error {
	s.mu.Lock()
	for s.settled < number && len(s.sent) > 0 {
		r := &s.sent[0]
		count := min(r.count, number-s.settled)
		s.conn.link.release(r.flow, int64(count))
		s.settled, s.freed = s.settled+count, append(s.freed, r.flow)
		if r.count -= count; r.count == 0 {
			s.sent = s.sent[1:]
		}
	}
	settled := s.settled
	s.mu.Unlock()
	if number > settled {
		return fmt.Errorf("the peer acknowledges message %d, and the last one sent is %d", number, settled)
	}
	if s.outbox != nil {
		s.outbox.Ack(settled-s.offset, true)
		s.conn.link.acks.advance(settled)
	}
	return nil
}

func (s *sender) setWindow(payload []byte) error {
	key, window, err := wire.ReadWindow(payload)
	if err != nil {
		return err
	}
	if f := s.conn.link.credit.setWindow(key, window); f != nil {
		s.freed = append(s.freed, f)
	}
	return nil
}

// endBatch lets waiting messages use the credit that the batch has brought.
func (s *sender) endBatch() {
	s.conn.link.wake(s.freed...)
	clear(s.freed)
	s.freed = s.freed[:0]
}

// A transientSink sends messages that have no number.
type transientSink struct{ conn *conn }

func (t transientSink) Offer(d *core.Delivery) core.Outcome {
	carried := wire.Carried{Envelope: d.Envelope, Message: d.Message}
	out := t.conn.socket.Begin(carried.Size())
	if out == nil {
		return core.Full
	}
	t.conn.link.messagesOut.Add(1)
	t.conn.socket.End(carried.Append(out))
	return core.Taken
}

func (t transientSink) Flush() { t.conn.socket.Flush() }

// Lagging leaves it to the bridge's timeout to end a link that has stopped.
func (transientSink) Lagging() {}
