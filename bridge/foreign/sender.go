package foreign

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

const (
	// maxBufferedBytes bounds the messages that wait in memory, in each direction of a connection.
	maxBufferedBytes = 4 << 20
	// remotePriority is below that of any client's consumer.
	remotePriority = -1 << 20
)

// A sender takes messages from the queues that a bridge's routes lead out of, and settles each when the peer has confirmed it.
// It is the queue.Sink of those queues. Offer only copies a message, and the sender's own goroutine writes it to the peer.
type sender struct {
	*connection
	offered chan struct{} // is signalled when there are pending messages
	settled chan struct{} // is signalled when a message is no longer in flight

	// clientMu lets the sender's goroutine and the reader share the client. It comes before the core's locks.
	clientMu sync.Mutex
	client   *client
	channel  *core.Channel
	inFlight map[uint64]sentMessage // by tag

	// pendingMu comes after the core's locks.
	pendingMu sync.Mutex
	pending   []pendingMessage
	encoded   []byte // has the pending messages
	wasFull   bool
}

type pendingMessage struct {
	tag   uint64
	queue name.Name // is the one that it comes from
	end   int       // in encoded
}

type sentMessage struct {
	id message.ID
	at time.Time
	// echo is the fingerprint under which its echo is expected, or 0.
	echo uint64
	// value is the encoded message, if that is a retained one whose topic also comes in.
	value []byte
}

func newSender(c *connection) *sender {
	s := &sender{
		connection: c, client: c.link.newClient(), inFlight: map[uint64]sentMessage{},
		offered: make(chan struct{}, 1), settled: make(chan struct{}, 1),
	}
	window := c.link.bridge.MaxInFlight
	if c.terms.MaxInFlight > 0 {
		window = min(window, c.terms.MaxInFlight)
	}
	s.channel = s.client.NewChannel(s, queue.AckAll, window)
	return s
}

// Offer implements queue.Sink.
func (s *sender) Offer(d *queue.Delivery) queue.Outcome {
	s.pendingMu.Lock()
	defer s.pendingMu.Unlock()
	if len(s.encoded) >= maxBufferedBytes {
		s.wasFull = true
		return queue.Full
	}
	s.encoded = d.Append(s.encoded)
	s.pending = append(s.pending, pendingMessage{d.Tag, d.Queue, len(s.encoded)})
	return queue.Accepted
}

// Flush implements queue.Sink.
func (s *sender) Flush() { signal(s.offered) }

// Lagging implements queue.Sink. It does nothing, since a named queue never drops a message for a slow consumer.
func (*sender) Lagging() {}

// run sends until ctx ends, and then waits for the last confirmations.
func (s *sender) run(ctx context.Context) {
	select {
	case <-s.subscribed:
	case <-ctx.Done():
		return
	}
	err := s.subscribe()
	var batch []pendingMessage
	var encoded []byte
	for err == nil {
		select {
		case <-s.offered:
			batch, encoded = s.takePending(batch, encoded)
			err = s.sendAll(ctx, batch, encoded)
		case <-ctx.Done():
			err = s.conn.Flush()
			if err == nil {
				_ = s.awaitSettled(s.failed) // the connection is ending either way
				return
			}
		}
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = nil
		}
	}
	s.fail(err)
}

func (s *sender) subscribe() error {
	s.clientMu.Lock()
	defer s.clientMu.Unlock()
	b, priority := s.link.bridge, 0
	if b.PreferLocal {
		priority = remotePriority
	}
	s.channel.DrainOutbound(s.link.owesRetained)
	s.link.owesRetained = false
	for _, r := range b.Routes {
		if !r.Out || r.Match.Kind != name.Queue {
			continue
		}
		if err := s.channel.DrainQueues(r.Local(), priority); err != nil {
			return err
		}
	}
	return s.client.Flush()
}

// takePending swaps the pending messages for the buffers of the last batch.
func (s *sender) takePending(lastBatch []pendingMessage, lastEncoded []byte) ([]pendingMessage, []byte) {
	if cap(lastEncoded) > maxBufferedBytes {
		lastEncoded = nil
	}
	s.pendingMu.Lock()
	batch, encoded, wasFull := s.pending, s.encoded, s.wasFull
	s.pending, s.encoded, s.wasFull = lastBatch[:0], lastEncoded[:0], false
	s.pendingMu.Unlock()
	if wasFull {
		s.channel.Resume()
	}
	return batch, encoded
}

func (s *sender) sendAll(ctx context.Context, batch []pendingMessage, encoded []byte) error {
	var m message.Message
	start := 0
	for _, p := range batch {
		_ = m.Decode(encoded[start:p.end]) // Offer has encoded it
		start = p.end
		if err := s.send(ctx, p, &m); err != nil {
			return err
		}
	}
	s.endBatch()
	return s.conn.Flush()
}

// send writes one message, or dead-letters it.
func (s *sender) send(ctx context.Context, p pendingMessage, m *message.Message) error {
	l := s.link
	if cause := l.suspects.verdict(m.ID); cause != "" {
		s.refuse(p.tag, cause)
		return nil
	}
	if !p.queue.IsOutbound() { // a consumer queue's messages bear their topic
		m.Dest = p.queue
	}
	var value []byte
	if l.bridge.crossesBack(m) {
		value = m.Append(nil)
	}
	route, cause := l.bridge.prepare(m)
	if cause != "" {
		s.refuse(p.tag, cause)
		return nil
	}
	isAlone := l.suspects.take()
	if err := s.awaitTurn(ctx, isAlone); err != nil {
		return err
	}
	s.clientMu.Lock()
	s.inFlight[p.tag] = sentMessage{id: m.ID, at: time.Now(), echo: s.markForEcho(m), value: value}
	s.clientMu.Unlock()

	// A queue's message is confirmed whatever its route's QoS, since this gateway has its only copy.
	tag := p.tag
	if route.QoS == 0 && m.Dest.Kind == name.Topic {
		tag = 0
	}
	err := s.conn.Send(tag, m)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		s.refuse(p.tag, refusal.Reason)
		return nil
	}
	if err == nil && tag == 0 {
		s.settle(p.tag)
	}
	if err == nil && isAlone {
		err = s.flushAndAwaitSettled(ctx)
	}
	return err
}

// prepare turns a message into what the peer is to be sent. It returns the message's route, or why it cannot be sent.
func (b *Bridge) prepare(m *message.Message) (_ *Route, cause string) {
	remote, route := b.toRemote(m.Dest)
	switch {
	case route == nil:
		return nil, "none of the bridge's routes takes its destination out any more"
	case b.MaxSendBytes > 0 && len(m.Body) > b.MaxSendBytes:
		return nil, fmt.Sprintf("its body has %d bytes, and the bridge's max_message_bytes is %d", len(m.Body), b.MaxSendBytes)
	}
	m.Dest, m.QoS = remote, min(m.QoS, 1)
	if remote.Kind == name.Topic {
		m.QoS = min(m.QoS, route.QoS)
	}
	m.Headers = b.renameReplyTo(m.Headers, true)
	return route, ""
}

// awaitTurn waits until the next message may be sent. One that goes alone also waits until the connection has shown that it lasts by itself.
func (s *sender) awaitTurn(ctx context.Context, isAlone bool) error {
	var delay time.Duration
	if s.link.limiter != nil {
		delay = s.link.limiter.Reserve().Delay()
	}
	if isAlone {
		delay = max(delay, quietTime-time.Since(s.upAt))
	}
	if delay <= 0 {
		return ctx.Err()
	}
	s.endBatch()
	if err := s.conn.Flush(); err != nil {
		return err
	}
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *sender) flushAndAwaitSettled(ctx context.Context) error {
	if err := s.conn.Flush(); err != nil {
		return err
	}
	return s.awaitSettled(ctx)
}

// awaitSettled waits until no message is in flight.
func (s *sender) awaitSettled(ctx context.Context) error {
	for s.unconfirmed() > 0 {
		select {
		case <-s.settled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *sender) unconfirmed() int64 {
	s.clientMu.Lock()
	defer s.clientMu.Unlock()
	return int64(len(s.inFlight))
}

// settle removes a message that the peer has taken from its queue. It returns the message if that is a retained one whose topic also comes in.
func (s *sender) settle(tag uint64) (value *message.Message) {
	s.clientMu.Lock()
	defer s.clientMu.Unlock()
	sent, wasSent := s.inFlight[tag]
	if !wasSent {
		return nil
	}
	delete(s.inFlight, tag)
	s.channel.Ack(tag, false)
	s.link.counts.out.Add(1)
	if sent.value != nil {
		value = new(message.Message)
		_ = value.Decode(sent.value) // send has encoded it
		value.Headers = value.Headers.Without(isSetByPublish)
	}
	return value
}

// refuse dead-letters a message that the peer will never take.
func (s *sender) refuse(tag uint64, reason string) {
	s.clientMu.Lock()
	defer s.clientMu.Unlock()
	s.link.echoes.take(s.inFlight[tag].echo)
	delete(s.inFlight, tag)
	s.channel.DeadLetterRefused(tag, fmt.Sprintf("bridge %s cannot send it to %s: %.500s", s.link.bridge.Name, s.peer, reason))
	s.link.counts.refused.Add(1)
	s.link.log.Warn().Str("peer", s.peer).Str("reason", reason).Msg("dead-lettered a message that a bridge's peer does not take")
}

// endBatch stores what has been settled, and fills the window again.
func (s *sender) endBatch() {
	s.clientMu.Lock()
	defer s.clientMu.Unlock()
	if err := s.client.Flush(); err != nil {
		s.fail(err)
	}
	signal(s.settled)
}

// close requeues what the peer has not confirmed. The connection's goroutines have returned, and why is the reason for that.
func (s *sender) close(why error) {
	s.clientMu.Lock()
	defer s.clientMu.Unlock()
	s.link.suspects.note(s.inFlight, why)
	for _, m := range s.inFlight {
		// The peer may never have got the message, and an echo that is expected in vain could hide somebody else's message.
		s.link.echoes.take(m.echo)
	}
	s.client.Close()
	_ = s.client.Sync() // a failed store stops the whole gateway
}
