package core

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// A Session is what an MQTT client id owns: subscriptions, one backlog for all its topics, unfinished
// QoS 2 handshakes and a will. While it has a client, its methods are for that client's goroutine.
type Session struct {
	broker *Broker
	id     string
	dest   *destination // is durable if the session is persistent

	// These change under Broker.mu.
	client             *Client
	left               chan struct{} // is closed when client has left; whoever waits for that makes it
	expiry             time.Duration
	leftAt             int64 // is 0 while it has a client
	doubtedTo          uint64
	subscriptions      sessionSubscriptions
	subscriptionWeight int

	channel  *Channel
	consumer *queue.Consumer
	// handshakes has, for each Direction, the rank of each packet id whose handshake is unfinished.
	handshakes [2]map[uint16]uint64
	will       *will // is guarded by Broker.mu while there is no client
}

// SessionOptions say which session a client wants.
type SessionOptions struct {
	ID string
	// Fresh discards any session that the id has.
	Fresh bool
	// Expiry is how long the session outlives its connection, up to Settings.SessionExpiry.
	Expiry time.Duration
}

// OpenSession gives the client the session of an id, and reports whether that was there already.
// A client that has it is evicted first, and has published its will by the time this returns.
// Deliveries go to the channel, which should be paused until the client has been told.
func (c *Client) OpenSession(ch *Channel, opts SessionOptions) (s *Session, resumed bool, err error) {
	b, w := c.broker, &c.Writer
	opts.ID = c.mountedID(opts.ID)
	s, err = c.lockSession(opts.ID)
	if err != nil {
		return nil, false, err
	}
	var dueWill *will
	defer func() {
		b.mu.Unlock()
		if dueWill != nil {
			dueWill.publish(w)
		}
	}()
	if opts.Expiry > 0 {
		if err := c.roomForSession(s.destinationOrNil()); err != nil {
			return nil, false, err
		}
	}
	if s != nil {
		ends := opts.Fresh || s.hasExpired(c.Now())
		dueWill = s.endWillDelay(w, ends)
		resumed = !ends
		if ends {
			s.end(w, "its session was replaced by a fresh one")
		}
	}
	if !resumed {
		s = b.newSession(opts.ID, opts.Expiry > 0, b.ids.Next())
		b.sessions[s.id] = s
	}
	s.expiry = min(opts.Expiry, b.limits().SessionExpiry)
	s.connect(ch)
	return s, resumed, nil
}

// lockSession returns the session of an id once that has no client, or nil if there is none. Unless it fails, it returns with Broker.mu held.
func (c *Client) lockSession(id string) (*Session, error) {
	b := c.broker
	for {
		b.mu.Lock()
		s := b.sessions[id]
		if s != nil && !s.hasExpired(c.Now()) {
			if err := c.checkOwner(s.dest, "the session of this client id"); err != nil {
				b.mu.Unlock()
				return nil, err
			}
		}
		if s == nil || s.client == nil {
			return s, nil
		}
		holder, left := s.client, s.whenLeft()
		b.mu.Unlock()
		holder.Evict(ErrTakenOver)
		select {
		case <-left:
			c.openBatch() // what this client does then goes through the commit log, behind the other's will
		case <-b.Failed():
			return nil, b.Err()
		}
	}
}

// whenLeft returns a channel that is closed when the session's client has left. The caller holds Broker.mu.
func (s *Session) whenLeft() <-chan struct{} {
	if s.left == nil {
		s.left = make(chan struct{})
	}
	return s.left
}

// String names the session in logs.
func (s *Session) String() string { return "session " + strconv.Quote(s.id) }

// destinationOrNil returns the session's backlog, or nil for a nil session.
func (s *Session) destinationOrNil() *destination {
	if s == nil {
		return nil
	}
	return s.dest
}

// newSession needs b.mu. The caller adds the session to b.sessions.
func (b *Broker) newSession(id string, persistent bool, queueID uint64) *Session {
	s := &Session{broker: b, id: id}
	kind := record.KindBuffer
	if persistent {
		kind = record.KindSession
	}
	s.dest = b.add(&destination{kind: kind, session: s}, queueID, name.Name{}, s)
	return s
}

// connect gives the session to a channel's client. The caller holds Broker.mu.
func (s *Session) connect(ch *Channel) {
	c := ch.client
	c.session, s.client, s.channel = s, c, ch
	s.leftAt = 0
	s.broker.census.connectedSessions++
	c.takeOver(s.dest)
	// The session's subscriptions and its backlog are from whatever the ACL was at the time.
	for filter := range s.subscriptions.names {
		c.recheckACL(filter)
	}
	s.dest.CheckBacklogAgainstACL()
	s.dest.noteReturn()
	s.consumer = s.dest.Attach(ch.Window, nil)
	for _, sub := range s.subscriptions.list {
		s.startConsuming(sub)
	}
	s.save(&c.Writer)
}

// SetExpiry changes how long the session will outlive its connection.
func (s *Session) SetExpiry(expiry time.Duration) {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	s.expiry = min(expiry, s.broker.limits().SessionExpiry)
}

// expiresAt is for a session that has no client. The caller holds Broker.mu.
func (s *Session) expiresAt() int64 {
	return s.leftAt + min(s.expiry, s.broker.limits().SessionExpiry).Milliseconds()
}

func (s *Session) hasExpired(now int64) bool { return s.client == nil && now >= s.expiresAt() }

// save stores a persistent session's definition. The caller holds Broker.mu.
func (s *Session) save(w *Writer) {
	if !s.dest.isDurable() {
		return
	}
	state := record.SessionDef{Expiry: s.expiry, LeftAt: s.leftAt, DoubtedTo: s.doubtedTo}
	w.stage(s.dest.define(record.QueueDef{Name: s.id, Session: state}))
	w.submit()
}

// leave is the end of the session's connection, whose channels are closed already.
func (s *Session) leave() {
	c, b, w := s.client, s.broker, &s.client.Writer
	s.consumer.Detach(c.scratch().Scratch)
	if s.will != nil && c.checkPublish(s.will.message().Dest) != nil { // its grant has been withdrawn
		s.DropWill()
	}
	if s.will != nil && s.willDelay() == 0 {
		s.will.publish(w)
		s.will = nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.will != nil {
		s.beginWillDelay(w)
	}
	s.client, s.channel, s.consumer, s.leftAt = nil, nil, nil, c.Now()
	b.census.connectedSessions--
	if s.expiry > 0 && s.dest.isDurable() {
		s.save(w)
	} else {
		s.end(w, "its session ended with its connection")
	}
	if s.left != nil {
		close(s.left)
		s.left = nil
	}
}

// end deletes a session that has no client. The caller holds Broker.mu.
func (s *Session) end(w *Writer, why string) {
	delete(s.broker.sessions, s.id)
	s.broker.deleteDestination(w, s.dest, why)
	for _, sub := range s.subscriptions.list {
		s.release(w, sub)
	}
	w.submit()
}

// put stores one of a persistent session's records, or with a nil value deletes it. It fills in the key's ID.
func (s *Session) put(key storage.Key, value []byte) {
	if s.dest.isDurable() {
		key.ID = s.dest.ID()
		s.client.stagePut(key, value)
	}
}

// RetainHandling says when a session's subscription is sent the retained values that it matches.
type RetainHandling uint8

// The values are MQTT's.
const (
	SendRetained      RetainHandling = 0
	SendRetainedIfNew RetainHandling = 1
	SendNoRetained    RetainHandling = 2
)

// A SessionFilter is what a Session subscribes to, with MQTT's options. Its Name tells it from the session's others.
type SessionFilter struct {
	Name       name.Name
	MaxQoS     uint8
	NoLocal    bool
	KeepRetain bool
	ID         uint32
}

// A sessionSubscription to topics feeds the session's own backlog through a binding. One to
// a queue or a shared subscription consumes from that, while the session has a client.
type sessionSubscription struct {
	record.Subscription
	recordID uint64
	serial   uint64 // is 0 unless it is to topics, and there are events about it
	binding  *binding
	consumer *Subscription
	share    *destination // is the queue of a shared subscription, which it keeps alive
}

func (sub *sessionSubscription) key() storage.Key {
	return storage.Key{Space: record.SpaceSubscription, Seq: sub.recordID}
}

// Subscribe adds a subscription, or replaces the one that has the same name.
// A Delivery from a queue has the subscription's ID as the Label of its Options.
func (s *Session) Subscribe(f SessionFilter, handling RetainHandling) error {
	c, b, w := s.client, s.broker, &s.client.Writer
	f.Name = c.mounted(f.Name)
	if err := c.checkSubscribe(f.Name); err != nil {
		return err
	}
	var firstPage prefetched
	if handling != SendNoRetained {
		firstPage = b.prefetchFirstPage(s.dest, f.Name)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	old := s.subscriptions.get(f.Name)
	if old == nil {
		weight := subscriptionWeight(f.Name, 0)
		err := cmp.Or(b.roomForSubscription(f.Name, s.subscriptionWeight+weight, true), c.roomInClass(f.Name), c.roomInShareForSubscription(weight))
		if err != nil {
			return err
		}
	}
	sub := &sessionSubscription{recordID: b.ids.Next(), Subscription: record.Subscription{
		Name: f.Name, MaxQoS: f.MaxQoS, NoLocal: f.NoLocal, KeepRetain: f.KeepRetain, ID: f.ID, Retained: handling != SendNoRetained,
	}}
	replays := handling == SendRetained || handling == SendRetainedIfNew && old == nil
	c.recheckACL(f.Name)
	s.add(sub)
	s.startConsuming(sub)
	if old != nil {
		sub.recordID = old.recordID
		if !replays && sub.binding != nil {
			sub.binding.inheritReplay(old.binding)
		}
		s.release(w, old)
	}
	s.put(sub.key(), sub.Append(nil))
	if sub.binding == nil {
		return nil
	}
	c.noteSessionConsumerAdded(sub)
	w.awaitDemand(sub.binding.topicDemand())
	if replays {
		sub.binding.startReplay(w, firstPage)
	}
	return nil
}

// Unsubscribe removes a subscription, and reports whether there was one.
func (s *Session) Unsubscribe(n name.Name) bool {
	b := s.broker
	n = s.client.mounted(n)
	s.client.endRun()
	b.mu.Lock()
	defer b.mu.Unlock()
	sub := s.subscriptions.get(n)
	if sub == nil {
		return false
	}
	s.subscriptions.delete(n)
	policies := b.limits().policies
	if policies.For(n) != policies.Defaults() {
		s.dest.applyPolicy()
	}
	s.put(sub.key(), nil)
	s.release(&s.client.Writer, sub)
	return true
}

// add makes a subscription the session's, and binds it. The caller holds Broker.mu.
func (s *Session) add(sub *sessionSubscription) {
	b := s.broker
	s.subscriptions.set(sub)
	s.countSubscriptions(subscriptionWeight(sub.Name, 0))
	if sub.Name.IsShare() {
		sub.share = b.joinShare(sub.Name)
	}
	if sub.Name.Kind != name.Topic {
		return
	}
	if s.dest.isDurable() {
		limits := b.limits()
		s.dest.setRules(limits.policies.ForSession(s.dest.rules.Load(), sub.Name, limits.MaxSessionBytes))
	}
	sub.binding = &binding{
		dest: s.dest, topics: sub.Name, maxQoS: sub.MaxQoS,
		keepRetain: sub.KeepRetain, subscriptionID: sub.ID, wantsRetained: sub.Retained,
	}
	if sub.NoLocal {
		sub.binding.excludes = func(from *Client) bool { return from.session == s }
	}
	b.bind(sub.binding)
}

// countSubscriptions needs Broker.mu.
func (s *Session) countSubscriptions(weight int) {
	s.subscriptionWeight += weight
	s.dest.account.countSubscriptions(weight)
}

// startConsuming attaches a subscription to its queues, if it is one to queues. The caller holds Broker.mu.
func (s *Session) startConsuming(sub *sessionSubscription) {
	if sub.binding != nil {
		return
	}
	options := queue.ConsumerOptions{Name: sub.Name, MaxQoS: sub.MaxQoS, KeepRetain: sub.KeepRetain, Label: sub.ID}
	sub.consumer = &Subscription{ConsumerOptions: options}
	s.channel.subscribeToQueues(sub.consumer)
}

// release undoes add and startConsuming, but leaves s.subscriptions alone. The caller holds Broker.mu.
func (s *Session) release(w *Writer, sub *sessionSubscription) {
	s.countSubscriptions(-subscriptionWeight(sub.Name, 0))
	if s.client != nil {
		s.client.noteSessionConsumerRemoved(sub)
	}
	if sub.binding != nil {
		s.broker.unbind(w, sub.binding)
	} else if s.channel != nil {
		s.channel.unsubscribe(sub.consumer)
	}
	if sub.share != nil {
		s.broker.leaveShare(w, sub.share)
	}
}

// A Direction tells the two kinds of QoS 2 handshake that a Session remembers by packet id.
type Direction uint8

// The values are stored, so they never change.
const (
	// Inbound is for a message that the client has published, and may send again.
	Inbound Direction = 0
	// Outbound is for a delivery that the client has received, and is being told to release.
	Outbound Direction = 1
)

func handshakeKey(dir Direction, id uint16) storage.Key {
	return storage.Key{Space: record.SpaceHandshake, Lane: uint8(dir), Seq: uint64(id)}
}

// HasHandshake reports whether the handshake of a packet id is unfinished.
func (s *Session) HasHandshake(dir Direction, id uint16) bool {
	_, ok := s.handshakes[dir][id]
	return ok
}

// Handshakes returns the packet ids of the unfinished handshakes, the oldest first.
func (s *Session) Handshakes(dir Direction) []uint16 {
	ranks := s.handshakes[dir]
	if len(ranks) == 0 {
		return nil // Even an empty sort would allocate, at every login.
	}
	return slices.SortedFunc(maps.Keys(ranks), func(a, b uint16) int { return cmp.Compare(ranks[a], ranks[b]) })
}

// BeginHandshake remembers a packet id. If it comes right after a Publish, both are in the same commit.
func (s *Session) BeginHandshake(dir Direction, id uint16) {
	h := record.Handshake{Rank: s.broker.ids.Next()}
	s.rememberHandshake(dir, id, h.Rank)
	s.put(handshakeKey(dir, id), h.Append(nil))
}

func (s *Session) rememberHandshake(dir Direction, id uint16, rank uint64) {
	if s.handshakes[dir] == nil {
		s.handshakes[dir] = map[uint16]uint64{}
	}
	s.handshakes[dir][id] = rank
}

// EndHandshake forgets a packet id, and reports whether it was known.
func (s *Session) EndHandshake(dir Direction, id uint16) bool {
	if !s.HasHandshake(dir, id) {
		return false
	}
	delete(s.handshakes[dir], id)
	s.put(handshakeKey(dir, id), nil)
	return true
}

// Release settles a delivery and begins its Outbound handshake, in one commit.
// The delivery's place in the window stays occupied until the channel's Refund.
func (s *Session) Release(tag uint64, id uint16) {
	s.client.settleInCommit(s.channel.TakeKeepingPlace(tag), queue.Consumed)
	s.BeginHandshake(Outbound, id)
}
