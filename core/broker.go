// Package core is the broker: the name space of topics and queues, and the clients that publish and subscribe in it.
//
// A queue is the only thing that holds messages, and a binding ties a topic filter to a queue. Subscribers, sessions,
// durable subscriptions and consumer queues are all made of those two. The core decides which queues a message goes to,
// and package queue does the rest. The core has no socket and parses no frame. It does know the protocols' models,
// such as MQTT's sessions and ActiveMQ's headers, since each feature is written once for all of them.
//
// It promises that a reply which stands for durable state leaves only after the store has committed
// that state, and that the work of one Writer takes effect in the order in which it was done.
//
// A protocol adapter uses a Client, a bridge uses Broker.Federation, and the HTTP API uses Broker.Admin.
// docs/architecture.md follows one message through the code, and has the goroutines and the lock order.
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

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/commitlog"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/match"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/retained"
	"github.com/trestle-mq/trestle/core/scan"
	"github.com/trestle-mq/trestle/core/schedule"
	"github.com/trestle-mq/trestle/core/striped"
	"github.com/trestle-mq/trestle/core/topicstats"
	"github.com/trestle-mq/trestle/storage"
)

// These are reasons for which the broker ends a connection.
var (
	ErrStopped   = errors.New("the gateway is stopping")
	ErrTakenOver = errors.New("another connection took over this client id")
	ErrKicked    = errors.New("an operator ended this connection")
)

// Options are what a Broker is opened with.
type Options struct {
	Name          string
	Log           zerolog.Logger
	VirtualTopics []policy.VirtualTopic
	// Mounts are those of the listeners.
	Mounts []name.Mount
	// Authority is nil if anyone may do anything.
	Authority access.Authority
	// Network is nil for a gateway that stands alone.
	Network Network
	// HoldsLease reports whether a member of a failover group is still the active one. It is nil if nothing can depose the gateway.
	HoldsLease func() bool
}

// Settings are the options that a reload may change. docs/configuration.md describes each.
type Settings struct {
	Policies []policy.Policy
	Forwards []Forward
	Outbound []OutboundBridge

	// Queues are declared: they exist from the start, and are never removed.
	Queues []name.Name

	MaxRedeliveries    int
	MaxLostDeliveries  int // 0 means no limit
	RedeliveryDelay    time.Duration
	MaxRedeliveryDelay time.Duration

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

// currentSettings are the Settings as they were last reloaded.
type currentSettings struct {
	Settings
	policies *policy.Set
	declared map[name.Name]bool // has the Queues
}

// A Broker is one gateway's destinations, over one store.
type Broker struct {
	// Refusals counts the errors that clients are told, by their reasons. Adapters add to it too.
	Refusals limit.Counters

	opts Options
	// virtualTopics are those of opts, and their copies under each mount.
	virtualTopics []policy.VirtualTopic
	settings      atomic.Pointer[currentSettings]
	joined        atomic.Pointer[Network]
	store         storage.Store
	identity      uint64
	opened        int64 // is when its counters began
	ids           record.IDs

	log       *commitlog.Log[*batch]
	queues    *queue.Env
	retained  *retained.Table
	scheduler *schedule.Scheduler
	topics    topicstats.Table
	clients   registry
	alerts    alerts
	totals    totals
	events    eventStream

	// mu guards the name space. It also orders the commit log: a change to the name space is submitted
	// under it, so that the store sees the changes in the order in which they were made.
	// It is never held across a use of the store or of a socket.
	mu striped.RWMutex
	namespace
	// generation rises whenever a cached route may be out of date. rerouted is the generation that the Network last began.
	generation, rerouted atomic.Uint64

	messageOrigin uint64 // is the Origin of this run's message ids
	messageSeq    atomic.Uint64
	disk          diskSpace
	rateWaiters   atomic.Int64   // counts the clients that wait for their publish rate
	replayPages   chan struct{}  // has a token for each page of a replay that is on its way in the background
	discardLog    zerolog.Logger // is sampled, since any client can cause its lines

	garbage    chan struct{} // wakes the garbage collector
	stopMu     sync.Mutex
	stopping   chan struct{}
	background sync.WaitGroup
}

// A namespace is everything that Broker.mu guards directly.
type namespace struct {
	named    btree.Map[string, *destination] // by Path
	stored   btree.Map[uint64, *destination] // every durable one, by id
	bindings match.Table[*binding]
	// wildcardConsumers are the subscriptions to queues by wildcard, and wildcardQueues the queues whose own names have one.
	wildcardConsumers match.Table[*Subscription]
	wildcardQueues    match.Table[*destination]

	sessions map[string]*Session
	durables map[string]map[string]*destination // by client id, and then by the subscription's name
	// privateCount counts the persistent sessions and the durable subscriptions.
	privateCount int
	clientIDs    map[string]chan struct{} // each channel is closed when its id is free again
	temporaries  map[string]tempSet       // by the token of each client that has temporary destinations
	accounts     map[string]*account      // by access.Principal.AccountKey
	// sharedBacklogs has the accounts whose max_stored_bytes may have to be divided among several backlogs.
	sharedBacklogs map[*account]struct{}
	census         census
}

// Open loads a broker from a store, which must stay open until Close has returned.
func Open(store storage.Store, opts Options, settings Settings) (*Broker, error) {
	b := newBroker(store, opts)
	b.opened = message.Now()
	b.setSettings(settings)
	wills, err := b.restore()
	if err != nil {
		return nil, err
	}
	b.scheduler = schedule.New(schedule.Config{
		Store: store, IDs: &b.ids, Log: opts.Log, Ledger: &b.queues.Ledger, CheckSender: b.checkRepeat,
		NewPublisher: func() schedule.Publisher { return scheduleWriter{b.newWriter()} },
		DiskLow:      b.queues.DiskLow.Load, HasLostStore: b.HasLostStore,
	})
	b.checkDisk()
	b.log.Start(b.newCommitter)
	if opts.Network != nil {
		err = b.Join(opts.Network)
	}
	if err == nil {
		err = b.declareQueues()
	}
	if err == nil {
		err = b.finishLastRun(wills)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	b.spawn(b.sweepLoop)
	b.spawn(b.sweepAudits)
	b.spawn(b.collectGarbage)
	b.spawn(func() { b.scheduler.Run(b.stopping) })
	return b, nil
}

func newBroker(store storage.Store, opts Options) *Broker {
	var origin [8]byte
	rand.Read(origin[:])
	b := &Broker{
		opts: opts, virtualTopics: withMounts(opts.VirtualTopics, opts.Mounts), store: store, messageOrigin: binary.LittleEndian.Uint64(origin[:]),
		log:     commitlog.New[*batch](),
		clients: registry{byProtocol: map[string]int{}},
		namespace: namespace{
			sessions: map[string]*Session{}, durables: map[string]map[string]*destination{},
			clientIDs: map[string]chan struct{}{}, temporaries: map[string]tempSet{}, accounts: map[string]*account{},
			sharedBacklogs: map[*account]struct{}{},
		},
		replayPages: make(chan struct{}, maxReplayPages),
		discardLog:  opts.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute}),
		garbage:     make(chan struct{}, 1), stopping: make(chan struct{}),
	}
	b.queues = queue.NewEnv(queueHost{b}, store, &b.ids, opts.Log)
	b.retained = retained.NewTable(store, &b.ids)
	b.retained.Ledger = &b.queues.Ledger
	b.events.wake = make(chan struct{}, 1)
	b.generation.Store(1)
	return b
}

// Close commits what is pending, and stops the broker. Close every Client first.
func (b *Broker) Close() error {
	b.stopMu.Lock()
	close(b.stopping)
	b.stopMu.Unlock()
	b.background.Wait()
	b.log.Stop()
	return b.Err()
}

// Failed is closed when a commit has failed. Nothing is confirmed from then on, and Err says why.
func (b *Broker) Failed() <-chan struct{} { return b.log.Failed() }

// Err returns the error that closed Failed, or nil.
func (b *Broker) Err() error { return b.log.Err() }

// HasLostStore reports whether the broker is about to be closed, because a commit has failed or the gateway
// has been deposed. What it has in memory may then be ahead of the store, or behind it.
func (b *Broker) HasLostStore() bool { return b.Err() != nil || b.isDeposed() }

func (b *Broker) isDeposed() bool { return b.opts.HoldsLease != nil && !b.opts.HoldsLease() }

// logStoreError begins a line about a failed use of the store. Once the store is lost every use fails, and the line is left out.
func (b *Broker) logStoreError(err error) *zerolog.Event {
	if b.HasLostStore() {
		return nil
	}
	return b.opts.Log.Error().Err(err)
}

func (b *Broker) limits() *currentSettings { return b.settings.Load() }

func (b *Broker) setSettings(s Settings) {
	b.settings.Store(&currentSettings{Settings: s, policies: policy.NewSet(s.Policies, s.MaxRedeliveries), declared: setOf(s.Queues)})
	b.queues.Limits.Store(&queue.Limits{
		MaxSubscriberBytes: s.MaxSubscriberBytes, MaxSpillBytes: s.MaxSpillBytes, MaxLostDeliveries: s.MaxLostDeliveries,
		RedeliveryDelay: s.RedeliveryDelay, MaxRedeliveryDelay: s.MaxRedeliveryDelay,
	})
}

// Reload applies new settings to all queues and clients.
func (b *Broker) Reload(settings Settings) {
	b.setSettings(settings)
	_ = b.declareQueues() // a failed commit stops the whole gateway
	b.checkDisk()
	// The write lock makes sure that a queue which is being made with the old settings is in the table first.
	for _, d := range scan.Locked(&b.mu, &b.stored, 0) {
		d.applyPolicy()
	}
	for d := range scan.Unlocked(b.mu.RLocker(), &b.stored, 0) {
		d.Dispatch() // a lower bound drops messages now
	}
	w := b.newWriter()
	defer w.endBatch()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bindOutbound(w)
	b.replayNewOutbound(w)
	b.generation.Add(1) // a route notes which of its targets have a quota, and its Forwards
}

// spawn runs a task in a goroutine that Close waits for, unless Close has begun.
func (b *Broker) spawn(task func()) (started bool) {
	b.stopMu.Lock()
	defer b.stopMu.Unlock()
	if b.isStopping() {
		return false
	}
	b.background.Go(task)
	return true
}

func (b *Broker) isStopping() bool {
	select {
	case <-b.stopping:
		return true
	default:
		return false
	}
}

// signal wakes whoever waits on a channel that has room for one value.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
