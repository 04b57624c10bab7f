package core

import (
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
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

// A will is stored from the start, so that it is also published after a crash of the gateway.
type will struct {
	id              uint64
	session         string
	delay, lifetime time.Duration
	due             int64 // 0 while the client is connected
	encoded         []byte
	size            int // of its record
	timer           *time.Timer
}

func (w *will) key() storage.Key { return storage.Key{Space: spaceWill, ID: w.id} }

func (w *will) dest() name.Name {
	var m message.Message
	_ = m.Decode(w.encoded) // encoded here, or checked when it was restored
	return m.Dest
}

// SetWill gives the session's connection a will. Its destination must pass Client.CheckPublish.
func (s *Session) SetWill(want Will) {
	s.will = &will{session: s.id, delay: want.Delay, lifetime: want.Lifetime, encoded: want.Message.Append(nil)}
	s.will.save(s.client)
}

// DropWill withdraws the will, for a connection that ends in good order.
func (s *Session) DropWill() {
	if s.will != nil {
		s.will.erase(s.client)
		s.will = nil
	}
}

func (w *will) save(c *Client) {
	record := field.Writer{}.Text(w.session).Int(w.delay.Milliseconds()).Int(w.lifetime.Milliseconds()).Int(w.due).Bytes(w.encoded)
	w.id, w.size = c.broker.newID(), len(record)
	key := w.key()
	c.stage(op{encode: func(c *commit) { insertLong(&c.batch, key, record) }})
}

func (w *will) erase(c *Client) {
	key, size := w.key(), w.size
	c.stage(op{encode: func(c *commit) { deleteLong(&c.batch, key, size) }})
}

// publish sends the will and erases its record, in one commit. The caller does not hold Broker.mu.
func (w *will) publish(c *Client) {
	var m message.Message
	_ = m.Decode(w.encoded) // encoded here, or checked when it was restored
	if w.lifetime != 0 {
		m.Expires = c.Now() + w.lifetime.Milliseconds()
	}
	err := c.roomForWill(&m)
	if err == nil {
		err = c.publishOwn(&m, false)
	}
	if err != nil {
		c.broker.noteDropped(err)
		c.broker.opts.Log.Warn().Err(err).Str("session", w.session).Msg("dropped a will")
	}
	w.erase(c)
}

// willDelay is how long after its connection the will is due. It does not outlast the session.
func (s *Session) willDelay() time.Duration {
	if !s.queue.durable() {
		return 0
	}
	return min(s.will.delay, s.expiry)
}

// delayWill starts the wait of a session that has no client. The caller holds Broker.mu.
func (s *Session) delayWill(c *Client) {
	b, w := s.broker, s.will
	if w.due == 0 {
		w.erase(c)
		w.due = c.Now() + s.willDelay().Milliseconds()
		w.save(c)
	}
	w.timer = time.AfterFunc(time.Duration(w.due-c.Now())*time.Millisecond, func() {
		b.spawn(func() {
			b.mu.Lock()
			stands := s.client == nil && s.will == w
			if stands {
				s.will = nil
			}
			b.mu.Unlock()
			if c := b.internalClient(); stands {
				w.publish(c)
				c.endBatch()
			}
		})
	})
}

// settleWill ends the wait, for a client that has come back. It returns the will if that
// is to be published all the same, since it is due or the session ends. The caller holds Broker.mu.
func (s *Session) settleWill(c *Client, ends bool) *will {
	w := s.will
	if w == nil {
		return nil
	}
	s.will = nil
	if w.timer.Stop(); ends || w.due <= c.Now() {
		return w
	}
	w.erase(c)
	return nil
}

func restoreWill(record storage.Record) (*will, error) {
	r := field.Read(record.Value)
	w := &will{
		id: record.Key.ID, size: len(record.Value), session: r.Text(),
		delay: time.Duration(r.Int()) * time.Millisecond, lifetime: time.Duration(r.Int()) * time.Millisecond,
		due: r.Int(), encoded: r.Bytes(),
	}
	return w, damaged(record.Key, new(message.Message).Decode(w.encoded))
}
