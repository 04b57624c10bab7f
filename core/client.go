package core

import (
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/match"
	"github.com/trestle-mq/trestle/core/name"
)

const (
	// A unit is handed to the log once it weighs this much, without waiting for Flush.
	unitWeight = 1 << 20
	// A client stops while it has clientWeight in the log, or anything at all while the log has logWeight.
	clientWeight = 4 << 20
	logWeight    = 32 << 20
	opWeight     = 64
)

// A Peer is the connection end of a Client.
type Peer interface {
	// Resolve appends the names in a destination as the client spells it.
	Resolve(names []name.Name, text string) ([]name.Name, error)
	// Reply buffers bytes that were given to Client.Reply, and Flush sends them. Neither blocks.
	Reply(b []byte)
	Flush()
	// Evict makes the connection end, for a reason that the client may be told. It does not block.
	Evict(reason error)
	// Wake says that the call that returned ErrWait is to be made again. It does not block or call the core.
	Wake()
	// String names the connection in logs.
	String() string
}

// A Client is one connection's handle on the broker. One goroutine calls its methods,
// and those of what it owns, and calls Flush whenever it has run out of input.
type Client struct {
	broker *Broker
	peer   Peer
	login  *login // nil for the gateway's own clients

	access atomic.Pointer[Access] // nil lets it do anything
	// screened is whether it may have subscriptions or a backlog outside its grants, so that each delivery is checked.
	screened atomic.Bool

	// These are guarded by Broker.mu.
	sources    match.Set[*Source]
	subscribed int               // their weight
	alike      map[name.Name]int // their number by likeness, once there are many

	work      *work // taken for the batch under way
	unit      *unit // not yet in the log
	acked     []held
	resumes   []*Receiver
	counted   []*route
	published int64 // in the batch under way
	// unsynced is whether it has changed something that the next reply must wait for.
	unsynced bool

	pending  atomic.Int64 // the weight of its units in the log
	progress chan struct{}
	// postponed is made when one of its units first has a hold.
	postponed atomic.Pointer[postponedReplies]
	// deliveries numbers those that wait for an acknowledgement, across all its receivers.
	deliveries atomic.Uint32

	lastAddress   *Address
	addresses     map[string]*Address
	passing       *passing // set while addresses is full
	ownRoutes     map[name.Name]*route
	addressWeight int
	lastTargets   []target // for its next route to share
	nextSeq       uint64   // of the block of message ids that it has reserved

	heldFor     time.Duration
	lastHeld    time.Time
	waiter      *waiter // set while it waits for room in a full queue
	throttledAt int64
	throttled   atomic.Bool // it waits for its publish rate
	// outOfPatience has full queues refuse it at once, for the rest of a batch in which a wait has timed out.
	outOfPatience bool
	hungUp        bool

	receivers match.Set[*Receiver]
	session   *Session
	id        string // that its durable subscriptions belong to
	token     string // in the names of its temporary destinations
	closed    bool

	transactions   match.Set[*Transaction]
	inTransactions usage
}

// Connect returns a Client for a new connection. One with no peer can neither name an Address nor Reply.
func (b *Broker) Connect(peer Peer) *Client {
	return &Client{broker: b, peer: peer, progress: make(chan struct{}, 1)}
}

// internalClient is for the broker's own work, which has no peer and makes no replies.
func (b *Broker) internalClient() *Client { return b.Connect(nil) }

func (c *Client) scratch() *work {
	if c.work == nil {
		c.work = newWork()
	}
	return c.work
}

// Now returns the time of the batch under way, in milliseconds since 1970.
func (c *Client) Now() int64 { return c.scratch().now }

func (c *Client) openUnit() *unit {
	c.endRun()
	if c.unit == nil {
		c.unit = units.Get().(*unit)
		c.unit.client, c.unit.weight = c, opWeight
	}
	return c.unit
}

func (c *Client) stage(o op) {
	u := c.openUnit()
	u.ops = append(u.ops, o)
	u.weight += opWeight
}

// behind reports whether anything that the client did is not yet committed.
func (c *Client) behind() bool { return c.unit != nil || c.pending.Load() > 0 }

// Barrier makes the next reply wait until all that has happened so far is committed.
func (c *Client) Barrier() { c.unsynced = true }

// Reply sends b to the peer once everything before it is durable. Replies keep their order.
func (c *Client) Reply(b []byte) {
	if !c.mustWait() {
		c.peer.Reply(b)
		return
	}
	u := c.openUnit()
	u.replies = append(u.replies, b...)
	u.weight += len(b)
}

func (c *Client) mustWait() bool {
	c.endRun()
	if len(c.acked) > 0 {
		c.settleAcked()
	}
	return c.unsynced || c.behind() || c.broker.HasLostStore()
}

// after calls task once everything before it is durable and its replies are queued.
func (c *Client) after(task func(*work)) {
	if c.mustWait() {
		c.stage(op{then: task, afterReplies: true})
	} else {
		task(c.scratch())
	}
}

// settleAcked settles a run of acknowledgements under one lock for each queue.
func (c *Client) settleAcked() {
	byQueue(c.acked,
		func(q *queue, p place) { q.settle(p, &q.counts.Dequeued) },
		func(q *queue) { c.unsynced = c.unsynced || q.durable() })
	clear(c.acked)
	c.acked = c.acked[:0]
}

// submit hands the open unit to the log. It never blocks.
func (c *Client) submit() {
	if u := c.unit; u != nil {
		c.unit, c.unsynced = nil, false
		c.pending.Add(int64(u.weight))
		c.broker.log.submit(u)
	}
}

// released is called by the log when it is done with some of what the client has submitted.
func (c *Client) released(weight int) {
	c.pending.Add(-int64(weight))
	signal(c.progress)
}

// Flush ends a batch: it submits what is to be stored and sends what was delivered.
// It waits while the client is too far ahead of the disk, or briefly of a subscriber.
func (c *Client) Flush() error {
	c.outOfPatience = c.outOfPatience && c.hungUp
	c.endBatch()
	for {
		pending := c.pending.Load()
		if pending == 0 || pending < clientWeight && c.broker.log.weight.Load() < logWeight {
			return nil
		}
		if err := c.awaitProgress(); err != nil {
			return err
		}
	}
}

// Pace is Flush, if that is due.
func (c *Client) Pace() error {
	if c.FlushDue() {
		return c.Flush()
	}
	return nil
}

// FlushDue reports whether the client has done enough since the last Flush for a commit of its own.
func (c *Client) FlushDue() bool {
	return c.unit != nil && c.unit.weight >= unitWeight || c.work != nil && c.work.spilled >= unitWeight
}

func (c *Client) endBatch() {
	c.endRun()
	c.settleAcked()
	if c.work != nil && c.work.spilled > 0 {
		c.openUnit() // so that it waits for the disk, as if it had stored those messages itself
	}
	c.submit()
	for i, r := range c.resumes {
		r.resumeDue, c.resumes[i] = false, nil
		r.resume(c.scratch())
	}
	c.resumes = c.resumes[:0]
	if w := c.work; w != nil {
		c.countPublished(w.now)
		w.letOthersAdd(c)
		if w.flush(); len(w.congested) > 0 {
			c.holdBack(w.congested)
		}
		c.work = nil
		w.finish()
	}
}

func (c *Client) awaitProgress() error {
	select {
	case <-c.progress:
		return nil
	case <-c.broker.log.failed:
		return c.broker.Err()
	}
}

// Sync is Flush, and waits until all that the client has done is durable and its replies are queued.
func (c *Client) Sync() error {
	if c.mustWait() {
		c.openUnit()
	}
	c.endBatch()
	for c.pending.Load() > 0 {
		if err := c.awaitProgress(); err != nil {
			return err
		}
	}
	return nil
}

// Close gives back what the client has not acknowledged, ends its subscriptions,
// and publishes its will if it still has one. Replies that are due still reach the peer.
// It may be called more than once.
func (c *Client) Close() {
	c.stopWaiting()
	c.halt()
	for c.receivers.Len() > 0 {
		c.receivers.Items()[0].Close()
	}
	if c.session != nil && !c.closed {
		c.session.leave()
	}
	c.endTemporaries()
	c.releaseID()
	c.logout()
	c.closed = true
	c.endBatch()
}

// halt stops the deliveries of a client that is about to close, and aborts its transactions.
func (c *Client) halt() {
	for _, r := range c.receivers.Items() {
		r.Pause() // none of them must be handed what another gives back
	}
	for c.transactions.Len() > 0 {
		c.transactions.Items()[0].Abort()
	}
}
