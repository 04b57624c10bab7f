package core

import (
	"cmp"
	"strconv"
	"time"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

// A Session is what a client id owns: subscriptions, one backlog for its topics, packet ids and a will.
// While it has a client, its methods are for that client's goroutine.
type Session struct {
	broker *Broker
	id     string
	queue  *queue

	// These are written under Broker.mu.
	user          string // who it belongs to
	subscribed    int    // the weight of its subscriptions
	client        *Client
	left          chan struct{} // closed when client has left; made by whoever waits for that
	expiry        time.Duration
	leftAt        int64
	subscriptions map[name.Name]*subscription

	// screenedTo is the end of the part of the backlog that came under other grants than the client's. It is guarded by queue.mu.
	screenedTo uint64
	// doubtedTo is the end of the part of the backlog that may have been sent just before a crash. It changes only at a start.
	doubtedTo uint64

	receiver *Receiver
	consumer *consumer
	packets  [2]map[uint16]uint64 // by direction: the ids of unfinished exchanges, each with its rank
	will     *will                // guarded by Broker.mu while there is no client
}

// A sessionRecord is the part of a Session that its queue's record holds.
type sessionRecord struct {
	user      string
	expiry    time.Duration
	leftAt    int64 // 0 while it has a client
	doubtedTo uint64
}

// SessionOptions say which session a client wants.
type SessionOptions struct {
	ID string
	// Fresh discards any session that the id has.
	Fresh bool
	// Expiry is how long the session outlives its connection, up to Options.SessionExpiry.
	Expiry time.Duration
}

// OpenSession gives the client the session of an id, and reports whether it was there already.
// A client that has it is evicted first, and has published its will by the time this returns.
// Deliveries go to r, which should be paused until the client has been told.
func (c *Client) OpenSession(r *Receiver, opts SessionOptions) (s *Session, resumed bool, err error) {
	b := c.broker
	if s, err = c.lockSession(opts.ID); err != nil {
		return nil, false, err
	}
	var due *will
	defer func() {
		if b.mu.Unlock(); due != nil {
			due.publish(c)
		}
	}()
	ends := s != nil && (opts.Fresh || s.expired(c.Now()))
	if s == nil && opts.Expiry > 0 {
		if err := b.roomForSession(); err != nil {
			return nil, false, err
		}
	}
	if s != nil {
		due = s.settleWill(c, ends)
	}
	if ends {
		s.end(c, "its session was replaced by a fresh one")
		s = nil
	}
	if resumed = s != nil; !resumed {
		s = b.newSession(opts.ID, opts.Expiry > 0, b.newID())
	}
	c.session, s.client, s.receiver = s, c, r
	s.expiry, s.leftAt = min(opts.Expiry, b.limits().SessionExpiry), 0
	s.user = cmp.Or(c.user(), s.user)
	// Its subscriptions and backlog are from whatever its grants were then.
	for filter := range s.subscriptions {
		c.screenIfBarred(filter)
	}
	s.screenBacklog()
	s.queue.resumeReplays()
	s.consumer = s.queue.attach(r, nil)
	for _, sub := range s.subscriptions {
		s.consume(sub)
	}
	s.save(c)
	return s, resumed, nil
}

// lockSession takes b.mu, and returns the id's session once it has no client, or nil.
func (c *Client) lockSession(id string) (*Session, error) {
	b := c.broker
	for {
		b.mu.Lock()
		s := b.sessions[id]
		if s != nil && !s.expired(c.Now()) {
			if err := c.mayUse(s.user, id, "the session of this client id"); err != nil {
				b.mu.Unlock()
				return nil, err
			}
		}
		if s == nil || s.client == nil {
			return s, nil
		}
		if s.left == nil {
			s.left = make(chan struct{})
		}
		holder, left := s.client, s.left
		b.mu.Unlock()
		holder.peer.Evict(ErrTakenOver)
		select {
		case <-left:
			c.openUnit() // what this client does goes through the log, behind the other's will
		case <-b.log.failed:
			return nil, b.Err()
		}
	}
}

// newSession needs b.mu.
func (b *Broker) newSession(id string, persistent bool, queueID uint64) *Session {
	s := &Session{broker: b, id: id}
	if label := "session " + strconv.Quote(id); persistent {
		s.queue = b.newQueue(queueID, sessionQueue, name.Name{})
		s.queue.label = label
	} else {
		s.queue = b.newVolatileQueue(label)
	}
	s.queue.session = s
	b.sessions[id] = s
	return s
}

// Expiry returns how long the session will outlive its connection.
func (s *Session) Expiry() time.Duration { return s.expiry }

// SetExpiry changes Expiry.
func (s *Session) SetExpiry(expiry time.Duration) {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	s.expiry = min(expiry, s.broker.limits().SessionExpiry)
}

func (s *Session) expired(now int64) bool {
	return s.client == nil && now-s.leftAt >= min(s.expiry, s.broker.limits().SessionExpiry).Milliseconds()
}

// save stores the session's own record. The caller holds Broker.mu, which keeps the log in the order of events.
func (s *Session) save(c *Client) {
	if q := s.queue; q.durable() {
		record := sessionRecord{s.user, s.expiry, s.leftAt, s.doubtedTo}
		c.stage(op{encode: func(c *commit) {
			q.stored.session = record
			q.define(c)
		}})
		c.submit()
	}
}

// leave is the end of the session's connection, whose receivers are closed already.
func (s *Session) leave() {
	c, b := s.client, s.broker
	s.consumer.detach(c.scratch())
	if s.will != nil && c.CheckPublish(s.will.dest()) != nil { // its grant has been withdrawn
		s.DropWill()
	}
	if s.will != nil && s.willDelay() == 0 {
		s.will.publish(c)
		s.will = nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.will != nil {
		s.delayWill(c)
	}
	s.client, s.receiver, s.consumer, s.leftAt = nil, nil, nil, c.Now()
	if s.expiry > 0 && s.queue.durable() {
		s.save(c)
	} else {
		s.end(c, "its session ended with its connection")
	}
	c.submit()
	if s.left != nil {
		close(s.left)
		s.left = nil
	}
}

// end deletes a session that has no client. The caller holds Broker.mu.
func (s *Session) end(c *Client, why string) {
	delete(s.broker.sessions, s.id)
	s.broker.deleteQueue(c, s.queue, why)
	for _, sub := range s.subscriptions {
		s.drop(c, sub)
	}
	c.submit()
}

// change stores a record of a persistent session, or with a nil value deletes it.
func (s *Session) change(key storage.Key, value []byte) {
	if !s.queue.durable() {
		return
	}
	key.ID = s.queue.id
	s.client.stage(op{encode: func(c *commit) {
		if value == nil {
			c.batch.Delete(key)
		} else {
			c.batch.Put(key, value)
		}
	}})
}
