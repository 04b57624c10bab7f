package openwire

import (
	"bytes"
	"errors"
	"slices"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
)

// One connection carries many sessions. A send or a commit that finds its queue full is therefore set aside, with the later sends
// of its session behind it, and the connection is read on. Its consumers' acknowledgements may be what makes the room.
// Only once too much is set aside does the reader stop, as it does for a publish rate.

const (
	// maxWaitingBytes bounds the sends that one connection has set aside.
	maxWaitingBytes = 32 << 20
	// sendWeight is roughly the memory that such a send takes besides its message.
	sendWeight = 256
)

// waitingSends are what one connection has set aside.
type waitingSends struct {
	bySession map[int64]*sessionLine
	commits   []*waitingCommit
	bytes     int64
}

// A sessionLine is a send that waits for room, and the later sends of its session.
type sessionLine struct {
	wait  *core.Wait
	sends []*send
}

// A waitingCommit is the commit of a transaction that waits for room. Its session sends nothing until it is answered.
type waitingCommit struct {
	wait   *core.Wait
	header command.Header
	id     int64
}

func (w *waitingSends) isEmpty() bool { return len(w.bySession)+len(w.commits) == 0 }

func (w *waitingSends) holdsUp(session int64) bool {
	return len(w.bySession) > 0 && w.bySession[session] != nil
}

func (s *send) weight() int64 {
	return int64(sendWeight + len(s.address) + len(s.message.Headers) + len(s.message.Body))
}

// keep returns a copy of a send that outlasts its frame, or nil if too much is waiting already.
func (c *connection) keep(s *send, limits *Limits) *send {
	waiting, weight := &c.login.waiting, s.weight()
	if waiting.bytes > 0 && waiting.bytes+weight > maxWaitingBytes {
		return nil
	}
	if c.server.waitingBytes.Add(weight) > limits.MaxWaitingBytes {
		c.server.waitingBytes.Add(-weight)
		return nil
	}
	waiting.bytes += weight
	kept := *s
	kept.address, kept.message.Headers, kept.message.Body = bytes.Clone(s.address), bytes.Clone(s.message.Headers), bytes.Clone(s.message.Body)
	return &kept
}

// release undoes keep.
func (c *connection) release(s *send) {
	c.login.waiting.bytes -= s.weight()
	c.server.waitingBytes.Add(-s.weight())
}

// setAside follows a limit.ErrWait for a send. It returns that error again if the reader has to wait instead.
func (c *connection) setAside(s *send, limits *Limits) error {
	if !c.client.WaitsForRoom() {
		return limit.ErrWait
	}
	kept := c.keep(s, limits)
	if kept == nil {
		return limit.ErrWait
	}
	waiting := &c.login.waiting
	if waiting.bySession == nil {
		waiting.bySession = map[int64]*sessionLine{}
	}
	waiting.bySession[s.producer.session] = &sessionLine{wait: c.client.SetAside(), sends: []*send{kept}}
	return nil
}

// queueBehind puts a send behind those of its session that wait. It returns limit.ErrWait if the reader has to wait instead.
func (c *connection) queueBehind(s *send, limits *Limits) error {
	kept := c.keep(s, limits)
	if kept == nil {
		return limit.ErrWait
	}
	line := c.login.waiting.bySession[s.producer.session]
	line.sends = append(line.sends, kept)
	return nil
}

// Wake implements core.Connection.
func (c *connection) Wake() {
	if c.retryDue.CompareAndSwap(false, true) {
		go c.retry()
	}
}

// retry tries again what has been set aside, and then the frame at which the reader may be waiting.
func (c *connection) retry() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.retryDue.Store(false)
	defer c.conn.Wake()
	if c.login == nil || c.login.waiting.isEmpty() {
		return
	}
	waiting := &c.login.waiting
	for session, line := range waiting.bySession {
		if c.retryLine(line) {
			line.wait.End()
			delete(waiting.bySession, session)
		}
	}
	waiting.commits = slices.DeleteFunc(waiting.commits, c.retryCommit)
	if err := c.client.Flush(); err != nil {
		c.conn.Interrupt(core.ErrStopped)
	}
	c.conn.Flush()
}

// retryLine reports whether it has answered all the sends of a line.
func (c *connection) retryLine(line *sessionLine) (isEmpty bool) {
	for len(line.sends) > 0 {
		s := line.sends[0]
		err := c.client.Retry(line.wait, func() error { return c.publish(s) })
		if errors.Is(err, limit.ErrWait) {
			return false
		}
		c.finishSend(s, err)
		c.release(s)
		line.sends[0] = nil
		line.sends = line.sends[1:]
	}
	return true
}

// retryCommit reports whether it has answered a commit.
func (c *connection) retryCommit(w *waitingCommit) (isAnswered bool) {
	err := c.client.Retry(w.wait, func() error { return c.commit(w.id) })
	if errors.Is(err, limit.ErrWait) {
		return false
	}
	w.wait.End()
	c.respond(w.header, err)
	return true
}

// dropWaitingSends is for a login that ends. Nothing that it drops has been confirmed.
func (c *connection) dropWaitingSends() {
	waiting, count := &c.login.waiting, 0
	for _, line := range waiting.bySession {
		line.wait.End()
		count += len(line.sends)
	}
	for _, w := range waiting.commits {
		w.wait.End()
	}
	c.server.waitingBytes.Add(-waiting.bytes)
	*waiting = waitingSends{}
	if count > 0 {
		c.server.Log.Warn().Stringer("client", c).Int("messages", count).Msg("a connection ended while its unconfirmed messages waited for room in a queue")
	}
}
