// Package core routes messages to destinations and tracks each delivery until it
// is settled. It has no sockets and knows no wire format; adapters translate.
//
// A queue is the only thing that holds messages, and a binding ties a topic
// filter to one. Subscribers, sessions and consumer queues are all made of those two.
//
// What stands for durable state is confirmed only after the store has committed
// it, and nothing stored is visible before that.
package core

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/match"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

// Errors that adapters turn into their protocol's own codes.
var (
	ErrStopped   = errors.New("the gateway is stopping")
	ErrTakenOver = errors.New("another connection took over this client id")
	ErrTooSlow   = limit.SubscriberBytes.Errorf("the subscriber stopped reading, and its backlog is past limits.max_subscriber_bytes")
	ErrFarBehind = limit.SpillBytes.Errorf("the subscriber's backlog is past limits.max_spill_bytes, or the disk has no room for it; acknowledge faster, or use a persistent session or a durable subscription")
	ErrFull      = errors.New("no room")
	ErrWait      = errors.New("the message has to wait for room or for its turn")
)

// Options are a Broker's settings. Each is described in docs/configuration.md.
type Options struct {
	Name          string
	Log           zerolog.Logger
	VirtualTopics []VirtualTopic
	Authority     Authority // nil lets anyone do anything
	Network       Network   // nil for a gateway that stands alone
	// Held says whether the gateway may still act on what it has in memory. It is nil if nothing can depose it.
	Held func() bool

	// Reload changes the rest.
	Policies []Policy

	MaxRedeliveries    int
	RedeliveryDelay    time.Duration
	MaxRedeliveryDelay time.Duration
	MaxLostDeliveries  int // 0 means no limit

	MaxTransactionMessages int
	MaxTransactionBytes    int64
	FullQueueTimeout       time.Duration
	MaxSubscriberBytes     int64
	MaxSpillBytes          int64
	DiskReserve            int64
	SessionExpiry          time.Duration
	IdleQueueTimeout       time.Duration

	// For these, 0 means no limit.
	MaxNameLength, MaxNameDepth                         int
	MaxConnections, MaxSubscriptions, MaxTransactions   int
	MaxDestinations, MaxSessions, MaxRetained           int
	MaxSessionBytes, MaxDelayedBytes, MaxRetainedMemory int64
}

// A Broker is one gateway's destinations, over one store.
type Broker struct {
	// Refusals is for adapters too, which count each error that they tell a client.
	Refusals limit.Counters

	opts     Options // as of Open
	settings atomic.Pointer[settings]
	joined   atomic.Pointer[Network]
	store    storage.Store
	log      *commitLog
	origin   uint64 // the Origin of this run's message ids
	identity uint64

	clients registry

	// Lock order: Broker.mu, queue.mu, Receiver.mu, then a Sink's own lock.
	// The locks of the log, the topics and the retained values come last of all.
	// None is held across a store call or a socket write, because one slow
	// disk or client would then stall everyone.
	mu       sync.RWMutex
	named    btree.Map[string, *queue] // by Path
	stored   btree.Map[uint64, *queue] // every queue that is not volatile, by id
	bindings match.Table[*binding]
	sessions map[string]*Session
	lasting  int // persistent sessions and durable subscriptions

	roaming     match.Table[*Source]         // subscriptions to queues by wildcard
	wildQueues  match.Table[*queue]          // queues that have a wildcard in their name
	subscribers map[string]map[string]*queue // the durable subscriptions, by client id and name
	clientIDs   map[string]chan struct{}     // each is closed when its id is free again
	tokens      map[string]struct{}          // of the clients that have temporary destinations

	generation atomic.Uint64 // rises whenever a cached route may be out of date
	rerouted   atomic.Uint64 // the generation that the Network last began
	lastID     atomic.Uint64 // of queues, shared bodies and other records
	messageSeq atomic.Uint64
	diskLow    atomic.Bool
	diskFree   atomic.Int64 // as last checked
	throttled  atomic.Int64 // clients that wait for their publish rate

	totals    totals
	troubles  troubles
	topics    topicTable
	retained  retainedTable
	memory    memory
	bodies    loadedBodies
	scheduler scheduler
	janitor   chan struct{}
	loaders   chan struct{} // a place for each read of the store under way
	pagers    chan struct{} // a place for each page of a replay that is on its way in the background
	spilling  sync.Map      // the ids of the volatile queues that have records, whose graves the janitor must leave

	discardLog zerolog.Logger // sampled, since any client can cause its lines

	stopMu     sync.Mutex
	stopping   chan struct{}
	background sync.WaitGroup
}

// Open loads a broker from the store, which must stay open until Close has returned.
func Open(store storage.Store, opts Options) (*Broker, error) {
	var seed [8]byte
	rand.Read(seed[:])
	b := &Broker{
		clients: registry{byProtocol: map[string]int{}}, scheduler: scheduler{wake: make(chan struct{}, 1)},
		subscribers: map[string]map[string]*queue{}, clientIDs: map[string]chan struct{}{}, tokens: map[string]struct{}{},
		opts: opts, store: store, origin: binary.LittleEndian.Uint64(seed[:]),
		sessions: map[string]*Session{},
		janitor:  make(chan struct{}, 1), loaders: make(chan struct{}, 4), stopping: make(chan struct{}),
	}
	b.pagers = make(chan struct{}, 16)
	b.discardLog = opts.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute})
	b.generation.Store(1)
	b.setLimits(opts)
	b.log = newCommitLog(b)
	resume, err := b.restore()
	if err != nil {
		return nil, err
	}
	if err := b.finishSplitCommit(); err != nil {
		return nil, err
	}
	b.scheduler.tally = delayedTally{lastOld: b.lastID.Load(), next: storage.Key{Space: spaceDelayed, ID: 1}}
	b.checkDisk()
	b.log.start()
	if opts.Network != nil {
		err = b.Join(opts.Network)
	}
	if err == nil {
		err = resume()
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.spawn(b.sweepLoop)
	b.spawn(b.janitorLoop)
	b.spawn(b.scheduleLoop)
	return b, nil
}

// Failed is closed when a commit has failed. Nothing is confirmed from then on, and Err says why.
func (b *Broker) Failed() <-chan struct{} { return b.log.failed }

// Err returns the error that closed Failed, or nil.
func (b *Broker) Err() error {
	select {
	case <-b.log.failed:
		return b.log.err
	default:
		return nil
	}
}

// Close commits what is pending and stops the broker. Close every Client first.
func (b *Broker) Close() error {
	b.stopMu.Lock()
	close(b.stopping)
	b.stopMu.Unlock()
	b.background.Wait()
	b.log.stop()
	return b.Err()
}

// spawn runs task in a goroutine that Close waits for, unless Close has begun.
func (b *Broker) spawn(task func()) {
	b.stopMu.Lock()
	defer b.stopMu.Unlock()
	if !b.isStopping() {
		b.background.Go(task)
	}
}

func (b *Broker) isStopping() bool {
	select {
	case <-b.stopping:
		return true
	default:
		return false
	}
}

func (b *Broker) deposed() bool { return b.opts.Held != nil && !b.opts.Held() }

// HasLostStore reports whether the broker is about to be closed, for a reason that its owner logs.
// What it has in memory may then be ahead of the store, or behind it.
func (b *Broker) HasLostStore() bool { return b.Err() != nil || b.deposed() }

// logStoreError begins a line about a failed use of the store. Once that is lost every use fails, and the line is left out.
func (b *Broker) logStoreError(err error) *zerolog.Event {
	if b.HasLostStore() {
		return nil
	}
	return b.opts.Log.Error().Err(err)
}

func (b *Broker) newID() uint64 { return b.lastID.Add(1) }

func now() int64 { return time.Now().UnixMilli() }

// signal wakes whoever waits on a channel with room for one.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// newQueue makes a queue that lives in the store. The caller holds b.mu.
func (b *Broker) newQueue(id uint64, kind queueKind, n name.Name) *queue {
	q := &queue{broker: b, id: id, kind: kind, name: n, lastUsed: now()}
	q.vacated = q.lastUsed
	q.govern()
	if q.isPrivate() {
		b.lasting++
	}
	b.stored.Set(id, q)
	return q
}

// deleteQueue removes q with whatever it holds. The caller holds b.mu.
func (b *Broker) deleteQueue(c *Client, q *queue, why string) {
	if q.kind == namedQueue {
		b.forgetNamed(q)
	}
	held := q.discard()
	if q.durable() {
		c.stage(op{encode: q.bury}) // first, since other gateways hear of the rest only after it
	}
	if q.subscriber != nil {
		b.forgetSubscriber(q)
	}
	b.disown(c, q)
	for _, bound := range q.feeds {
		b.unbind(c, bound)
	}
	b.generation.Add(1)
	if !q.durable() {
		return
	}
	if held > 0 {
		b.opts.Log.Info().Stringer("queue", q).Int64("messages", held).Msg("discarded a backlog: " + why)
	}
	b.stored.Delete(q.id)
	if q.isPrivate() {
		b.lasting--
	}
	c.submit()
}
