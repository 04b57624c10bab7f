package queue

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/ledger"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// maxReads is how many reads of the store may be under way at once.
const maxReads = 4

// A Host is what the queues need from the broker around them. No method of it is called for each delivery.
type Host interface {
	// Go runs a task in a goroutine that the broker waits for, unless the broker is stopping.
	Go(task func())
	// Submit adds a Task to the commit log. It does not block.
	Submit(Task)
	// FlushSoon makes sure that a commit begins shortly. It does not block.
	FlushSoon()
	// Commit writes a batch to the store, and syncs it.
	Commit(*storage.Batch) error
	// LogStoreError begins a line of the log about a failed use of the store. It may return nil, which logs nothing.
	LogStoreError(error) *zerolog.Event
}

// A Task is work that a queue has done in the order of the commit log.
type Task struct {
	// Weight estimates the bytes that it adds to a commit.
	Weight int
	// Write adds to a commit, and Committed runs once that is synced. Either may be nil.
	Write     func(*Commit)
	Committed func(*Scratch)
}

// Limits are the settings that hold for all queues. docs/configuration.md describes each.
type Limits struct {
	MaxSubscriberBytes, MaxSpillBytes   int64
	MaxLostDeliveries                   int
	RedeliveryDelay, MaxRedeliveryDelay time.Duration
}

// Totals count messages across all queues. Those of the delivery path are added once for each batch.
type Totals struct {
	Delivered, Expired, DeadLettered atomic.Int64
	// The backlog is what the store holds.
	BacklogMessages, BacklogBytes atomic.Int64
}

// An Env is what all queues of one broker have in common: the store, the budgets of memory, and the counters.
type Env struct {
	// Limits may be replaced at any time.
	Limits atomic.Pointer[Limits]
	// DiskLow says that the disk is below its reserve, so that nothing more may be spilled to it.
	DiskLow atomic.Bool
	Totals  Totals
	// Ledger is where the Shared queues count the messages that name an account.
	Ledger ledger.Ledger

	host  Host
	store storage.Store
	ids   *record.IDs
	log   zerolog.Logger

	memory   memory
	bodies   loadedBodies
	reads    chan struct{} // has a token for each read of the store under way
	spilling sync.Map      // the ids of the buffers that have records in the store

	lastRules  atomic.Pointer[Rules]
	broadcasts []*Broadcast // are the unfinished ones, the oldest first

	dirtyMu sync.Mutex
	dirty   []*Queue // those with progress that no commit has taken yet
}

// NewEnv returns an Env. The caller sets its Limits before it makes a queue.
func NewEnv(host Host, store storage.Store, ids *record.IDs, log zerolog.Logger) *Env {
	return &Env{host: host, store: store, ids: ids, log: log, reads: make(chan struct{}, maxReads)}
}

// LimitReads calls read once few enough other reads of the store are under way.
func (env *Env) LimitReads(read func()) {
	env.reads <- struct{}{}
	defer func() { <-env.reads }()
	read()
}

// IsSpilling reports whether the tombstone with this id is that of a buffer that is still in use.
func (env *Env) IsSpilling(id uint64) bool {
	_, ok := env.spilling.Load(id)
	return ok
}

// BytesInMemory returns the size of the messages that the durable queues have cached, and that the buffers hold.
func (env *Env) BytesInMemory() (cached, buffered int64) {
	return env.memory.cached.Load(), env.memory.buffered.Load()
}

func (env *Env) markDirty(q *Queue) {
	env.dirtyMu.Lock()
	defer env.dirtyMu.Unlock()
	env.dirty = append(env.dirty, q)
	if len(env.dirty) == 1 {
		env.host.FlushSoon()
	}
}

// takeDirty returns the dirty queues, and keeps spare for the next ones.
func (env *Env) takeDirty(spare []*Queue) (dirty []*Queue) {
	env.dirtyMu.Lock()
	defer env.dirtyMu.Unlock()
	dirty, env.dirty = env.dirty, spare
	return dirty
}

// signal wakes whoever waits on a channel that has room for one value.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
