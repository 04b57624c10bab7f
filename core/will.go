package core

import (
	"time"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
)

// A Will is a message to publish when a session's connection is lost.
type Will struct {
	// Message has its Dest set.
	Message *message.Message
	// Delay is how long the client has to come back first.
	Delay time.Duration
	// Lifetime, if it is not 0, is how long after its publishing the message expires.
	Lifetime time.Duration
}

// A will is stored from the start of its connection, so that it is also published after a crash of the gateway.
type will struct {
	record.Will
	// id and size are those of its record.
	id    uint64
	size  int
	timer *time.Timer
	// These are set if its sender has a max_stored_bytes. A restored will needs neither, since a start publishes at most one for each connection.
	sender         *access.Principal
	maxStoredBytes int64
}

func (w *will) message() *message.Message {
	m := new(message.Message)
	_ = m.Decode(w.Message) // it was encoded here, or checked when it was restored
	return m
}

// SetWill gives the session's connection a will. Its destination must pass Client.CheckPublish.
func (s *Session) SetWill(wanted Will) {
	m := *s.client.mountHeaders(wanted.Message)
	m.Dest = s.client.mounted(m.Dest)
	s.will = &will{Will: record.Will{ClientID: s.id, Delay: wanted.Delay, Lifetime: wanted.Lifetime}}
	if maxBytes := s.client.share().MaxStoredBytes; maxBytes > 0 {
		m = *m.WithAccount(s.client.login.account.id)
		s.will.sender, s.will.maxStoredBytes = s.client.login.principal, maxBytes
	}
	s.will.Message = m.Append(nil)
	s.will.save(&s.client.Writer)
}

// DropWill withdraws the will, for a connection that ends in good order.
func (s *Session) DropWill() {
	if s.will != nil {
		s.will.erase(&s.client.Writer)
		s.will = nil
	}
}

func (w *will) save(writer *Writer) {
	value := w.Append(nil)
	w.id, w.size = writer.broker.ids.Next(), len(value)
	key := record.Key(record.SpaceWill, w.id)
	writer.stage(op{write: func(c *commit) { record.InsertLong(c.batch, key, value) }})
}

func (w *will) erase(writer *Writer) {
	key, size := record.Key(record.SpaceWill, w.id), w.size
	writer.stage(op{write: func(c *commit) { record.DeleteLong(c.batch, key, size) }})
}

// publish sends the will and erases its record, in one commit. The caller does not hold Broker.mu.
func (w *will) publish(writer *Writer) {
	m := w.message()
	if w.Lifetime != 0 {
		m.Expires = writer.Now() + w.Lifetime.Milliseconds()
	}
	err := writer.roomForWill(m)
	if err == nil {
		err = writer.roomInAccountForWill(w, m)
	}
	if err == nil {
		err = writer.publishOwn(m, nil)
	}
	if err != nil {
		writer.broker.countDropped(err)
		writer.broker.opts.Log.Warn().Err(err).Str("session", w.ClientID).Msg("dropped a will")
	}
	w.erase(writer)
}

// willDelay returns how long after the end of its connection the will is due. It does not outlast the session.
func (s *Session) willDelay() time.Duration {
	if !s.dest.isDurable() {
		return 0
	}
	return min(s.will.Delay, s.expiry)
}

// beginWillDelay starts the wait of a session that has no client. The caller holds Broker.mu.
func (s *Session) beginWillDelay(writer *Writer) {
	w := s.will
	if w.Due == 0 {
		w.erase(writer)
		w.Due = writer.Now() + s.willDelay().Milliseconds()
		w.save(writer)
	}
	w.timer = time.AfterFunc(time.Duration(w.Due-writer.Now())*time.Millisecond, func() {
		s.broker.spawn(func() { s.publishDelayedWill(w) })
	})
}

// publishDelayedWill publishes a will whose delay is over, unless the client has come back.
func (s *Session) publishDelayedWill(w *will) {
	b := s.broker
	b.mu.Lock()
	stands := s.client == nil && s.will == w
	if stands {
		s.will = nil
	}
	b.mu.Unlock()
	if stands {
		writer := b.newWriter()
		w.publish(writer)
		writer.endBatch()
	}
}

// endWillDelay ends the wait, for a client that has come back. It returns the will if that is to be
// published all the same, because it is due or because the session ends. The caller holds Broker.mu.
func (s *Session) endWillDelay(writer *Writer, sessionEnds bool) *will {
	w := s.will
	if w == nil {
		return nil
	}
	s.will = nil
	w.timer.Stop()
	if sessionEnds || w.Due <= writer.Now() {
		return w
	}
	w.erase(writer)
	return nil
}
