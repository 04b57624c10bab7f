package foreign

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// retryTime is how long a message waits before it is offered again to a queue or a disk that has had no room for it.
const retryTime = time.Second

// A receiver publishes what the peer sends, and acknowledges each message once it is stored.
// It has a goroutine of its own, so that a wait for room here does not hold up the confirmations of what goes out.
type receiver struct {
	*connection
	client  *client
	arrived chan struct{} // is signalled when there are messages in the buffer
	taken   chan struct{} // is signalled when the buffer has been emptied
	stored  chan struct{} // is signalled when there are tokens
	stopped chan struct{}
	// waitsFor says why the next message cannot be stored yet, and left why the peer has one that cannot cross.
	waitsFor, left atomic.Pointer[string]

	mu     sync.Mutex
	buffer inboundBatch
	tokens []any // are those of the messages that are stored, and not acknowledged yet
}

// An inboundBatch is some messages that have come from the peer.
type inboundBatch struct {
	encoded []byte
	ends    []int
	tokens  []any
}

func newReceiver(c *connection) *receiver {
	return &receiver{
		connection: c, client: c.link.newClient(), stopped: make(chan struct{}),
		arrived: make(chan struct{}, 1), taken: make(chan struct{}, 1), stored: make(chan struct{}, 1),
	}
}

// add buffers a message, and waits while the buffer is full. Once the receiver has stopped, it leaves the message to the peer.
func (r *receiver) add(m *message.Message, token any) {
	r.mu.Lock()
	b := &r.buffer
	b.encoded = m.Append(b.encoded)
	b.ends, b.tokens = append(b.ends, len(b.encoded)), append(b.tokens, token)
	r.mu.Unlock()
	for r.isFull() {
		r.wake()
		select {
		case <-r.taken:
		case <-r.stopped:
			r.take(inboundBatch{})
		}
	}
}

func (r *receiver) isFull() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.buffer.encoded) >= maxBufferedBytes
}

func (r *receiver) wake() { signal(r.arrived) }

// take swaps the buffer for the last batch.
func (r *receiver) take(last inboundBatch) inboundBatch {
	if cap(last.encoded) > maxBufferedBytes {
		last.encoded = nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	batch := r.buffer
	r.buffer = inboundBatch{encoded: last.encoded[:0], ends: last.ends[:0]}
	signal(r.taken)
	return batch
}

// run stores messages until ctx ends, and then acknowledges the last of them.
func (r *receiver) run(ctx context.Context) {
	var acknowledging sync.WaitGroup
	acknowledging.Go(r.acknowledge)
	var batch inboundBatch
	for isLast := false; !isLast; {
		select {
		case <-r.arrived:
		case <-ctx.Done():
			isLast = true
		}
		batch = r.take(batch)
		if err := r.storeAll(ctx, batch); err != nil {
			isLast = true
			if ctx.Err() == nil {
				r.fail(err)
			}
		}
	}
	r.client.Close()
	_ = r.client.Sync() // a failed store stops the whole gateway
	close(r.stopped)
	acknowledging.Wait()
}

func (r *receiver) storeAll(ctx context.Context, batch inboundBatch) error {
	var m message.Message
	start, released := 0, 0
	// release has the messages before an index acknowledged, once they are stored.
	release := func(end int) error {
		if tokens := batch.tokens[released:end]; len(tokens) > 0 {
			r.client.After(func() { r.addTokens(tokens) })
		}
		released = end
		return r.client.Flush()
	}
	for i, end := range batch.ends {
		_ = m.Decode(batch.encoded[start:end]) // add has encoded it
		start = end
		_, isConfirmed := batch.tokens[i].(confirmedValue)
		if isConfirmed {
			batch.tokens[i] = nil
		}
		if isConfirmed && !r.wasOverwritten(&m) || !isConfirmed && !r.prepare(&m) {
			continue
		}
		for !r.store(&m) {
			if err := release(i); err != nil {
				return err
			}
			if err := r.awaitRoom(ctx); err != nil {
				return err
			}
		}
		r.noteRetained(&m)
		if !isConfirmed {
			r.link.counts.in.Add(1)
		}
	}
	return release(len(batch.ends))
}

// prepare gives a message its local names. It reports false for one that is not to be published.
func (r *receiver) prepare(m *message.Message) bool {
	b := r.link.bridge
	local, route := b.toLocal(m.Dest)
	if route == nil { // the peer's session may still have the subscription of a route that has been removed
		r.link.log.Warn().Stringer("destination", m.Dest).Msg("dropping a peer's message that none of the bridge's routes brings in")
		return false
	}
	renamed := *m
	renamed.Dest = local
	if r.isKnownValue(&renamed) || r.isEcho(m) {
		return false
	}
	m.Dest, m.Headers = local, b.renameReplyTo(m.Headers, false)
	return true
}

// store publishes a message, or dead-letters one that can never be published. It reports false if there is no room for it yet.
func (r *receiver) store(m *message.Message) bool {
	err := r.client.publish(m)
	full, isFull := errors.AsType[*queue.FullError](err)
	switch {
	case err == nil:
	case errors.Is(err, limit.ErrWait):
		r.waitsFor.Store(new(fmt.Sprintf("a message for %.200s waits for room in a queue", m.Dest)))
		return false
	case errors.Is(err, limit.ErrFull) && (!isFull || !full.NeverFits()):
		r.waitsFor.Store(new(err.Error()))
		return false
	default:
		r.client.DeadLetterReceived(m, fmt.Sprintf("it came by bridge %s, and cannot be published: %v", r.link.bridge.Name, err))
		r.link.log.Warn().Err(err).Msg("dead-lettered a message that came from a bridge's peer")
	}
	if r.waitsFor.Load() != nil {
		r.waitsFor.Store(nil)
	}
	return true
}

func (r *receiver) awaitRoom(ctx context.Context) error {
	select {
	case <-r.client.woken:
	case <-time.After(retryTime):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// addTokens is called by the commit log, so it does not block.
func (r *receiver) addTokens(tokens []any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tokens = append(r.tokens, tokens...)
	signal(r.stored)
}

// acknowledge has a goroutine of its own, since the socket may be full.
func (r *receiver) acknowledge() {
	for isLast := false; !isLast; {
		select {
		case <-r.stored:
		case <-r.stopped:
			isLast = true
		}
		if err := r.sendAcks(); err != nil {
			r.fail(err)
			return
		}
	}
}

func (r *receiver) sendAcks() error {
	r.mu.Lock()
	tokens := r.tokens
	r.tokens = nil
	r.mu.Unlock()
	for _, token := range tokens {
		if token == nil {
			continue
		}
		if err := r.conn.Ack(token); err != nil {
			return err
		}
	}
	return r.conn.Flush()
}

func (r *receiver) noteLeft(dest name.Name, reason string) {
	r.left.Store(new(fmt.Sprintf("a message in %.200s stays at the peer: %s", dest, reason)))
	r.link.log.Warn().Stringer("destination", dest).Str("reason", reason).Msg("a message stays at a bridge's peer")
}

// stalledBy returns why not all of the peer's messages come in, or "".
func (r *receiver) stalledBy() string {
	for _, reason := range []*string{r.waitsFor.Load(), r.left.Load()} {
		if reason != nil {
			return *reason
		}
	}
	return ""
}
