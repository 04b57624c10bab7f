package core

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/storage"
)

// Weights estimate the bytes that something adds to a commit.
const (
	opWeight = 64
	// A batch is submitted once it weighs maxBatchWeight, without waiting for Flush.
	maxBatchWeight = 1 << 20
	// A writer stops while it has maxWriterWeight in the commit log, or anything at all while the log has maxLogWeight.
	maxWriterWeight = 4 << 20
	maxLogWeight    = 32 << 20
)

// A Writer is how one goroutine changes the broker. It gathers what that goroutine does into a write batch,
// which Flush hands to the commit log. A batch is committed whole, and a writer's batches in their order.
//
// Every Client is a Writer. The gateway's own goroutines, such as the scheduler and the bridges, have plain ones.
type Writer struct {
	broker *Broker
	client *Client // is the Client that embeds this Writer, or nil for the gateway's own writers
	// recipient gathers the acknowledgements of the writer's prefetch windows.
	recipient queue.Recipient

	batch *batch   // is being filled, or nil
	work  *scratch // is borrowed until the end of the batch, or nil
	// unsynced says that something has changed that the next reply must wait for, though no batch holds it.
	unsynced bool
	pending  atomic.Int64  // is the weight of its batches that are not released yet
	progress chan struct{} // is signalled when pending falls; it is made with the first batch, which an idle subscriber never has
	throttle queue.Throttle
	// postponed is made when one of its batches first has a hold.
	postponed atomic.Pointer[postponedReplies]

	// These are for publishing.
	routes      *routeCache
	lastTargets []queue.Target
	nextSeq     uint64   // is in the block of message ids that it has reserved
	counted     []*route // are the routes whose messages in this batch have not been added to the topics' counters yet
	published   int64    // counts a client's messages in this batch
}

func (b *Broker) newWriter() *Writer { return &Writer{broker: b} }

// A batch is what one Writer submits in one go.
type batch struct {
	writer  *Writer // is nil for a batch that nobody waits for
	ops     []op
	encoded []byte         // has the messages of ops
	targets []queue.Target // has the targets of those ops whose targets are not their route's
	replies []byte         // are sent once the batch is committed
	hold    *hold          // makes the replies wait for other gateways too, or is nil
	weight  int
	// copiedBytes is what Forwards have added to the publish or the transaction that is being staged.
	copiedBytes int64
}

// Weight implements commitlog.Batch.
func (b *batch) Weight() int { return b.weight }

// An op is one step of a batch: a message to publish, or else any work to be done in the order of the commit log.
type op struct {
	// A message lies from start to end in batch.encoded.
	start, end int
	targets    []queue.Target
	history    message.History
	retention  *retention // is set if the message is to be its topic's retained value
	// claim is set if the op stores a message of a user who has a max_stored_bytes.
	claim *claim

	// write adds to the commit. The ops of all writers run one at a time, in order.
	write func(*commit)
	// committed runs once the commit is synced. With afterReplies, it also waits until the batch's replies are queued.
	committed    func(*queue.Scratch)
	afterReplies bool
}

func (o *op) isMessage() bool { return o.end > 0 }

var batchPool = sync.Pool{New: func() any { return new(batch) }}

// keepTargets returns a copy of targets that lasts as long as the batch.
func (b *batch) keepTargets(targets []queue.Target) []queue.Target {
	start := len(b.targets)
	b.targets = append(b.targets, targets...)
	return slices.Clip(b.targets[start:])
}

// recycle gives the batch back to the pool, unless it has grown unusually large.
func (b *batch) recycle() {
	if cap(b.encoded) > 1<<20 || cap(b.ops) > 1<<14 || cap(b.targets) > 1<<14 {
		return
	}
	clear(b.ops)
	clear(b.targets)
	*b = batch{ops: b.ops[:0], encoded: b.encoded[:0], targets: b.targets[:0], replies: b.replies[:0]}
	batchPool.Put(b)
}

// submitOp adds one op to the commit log, as a batch that nobody waits for.
func (b *Broker) submitOp(weight int, o op) {
	single := batchPool.Get().(*batch)
	single.ops, single.weight = append(single.ops, o), weight
	b.log.Submit(single)
}

// A scratch is a writer's working memory for one batch. It is pooled, so that an idle connection has none.
type scratch struct {
	*queue.Scratch
	targets  []queue.Target
	hops     []*queue.Hop
	names    []name.Name
	stamped  message.Message // see withBlankStamp
	expiring message.Message // see withLifetime
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

func (w *Writer) scratch() *scratch {
	if w.work == nil {
		w.borrowScratch()
	}
	return w.work
}

// borrowScratch is a function of its own so that scratch, which every message calls, is inlined.
func (w *Writer) borrowScratch() {
	w.work = scratchPool.Get().(*scratch)
	w.work.Scratch = queue.NewScratch()
}

func (s *scratch) release() {
	s.Release()
	clear(s.targets[:cap(s.targets)])
	clear(s.hops[:cap(s.hops)])
	s.Scratch, s.stamped = nil, message.Message{Headers: s.stamped.Headers}
	s.expiring = message.Message{}
	scratchPool.Put(s)
}

// Now returns the time of the batch under way, in milliseconds since 1970.
func (w *Writer) Now() int64 { return w.scratch().Now }

// openBatch returns the batch that is being filled. Messages that wait in a run are delivered first, to keep their order.
func (w *Writer) openBatch() *batch {
	w.endRun()
	if w.batch == nil {
		w.batch = batchPool.Get().(*batch)
		w.batch.writer, w.batch.weight = w, opWeight
	}
	return w.batch
}

func (w *Writer) stage(o op) { w.stageWeighing(0, o) }

// stageWeighing adds an op to the batch. weight estimates the bytes that the op adds to the commit.
func (w *Writer) stageWeighing(weight int, o op) {
	b := w.openBatch()
	b.ops = append(b.ops, o)
	b.weight += opWeight + weight
}

// stagePut stores a record, or with a nil value deletes it. The batch keeps value.
func (w *Writer) stagePut(key storage.Key, value []byte) {
	w.stageWeighing(len(value), op{write: func(c *commit) {
		if value == nil {
			c.batch.Delete(key)
		} else {
			c.batch.Put(key, value)
		}
	}})
}

// stageMessage adds a message to the batch, and returns its op. The targets must last until the batch is released.
func (w *Writer) stageMessage(m *message.Message, targets []queue.Target) *op {
	b := w.openBatch()
	start := len(b.encoded)
	b.encoded = m.Append(b.encoded)
	b.ops = append(b.ops, op{start: start, end: len(b.encoded), targets: targets})
	// A long body that many queues get is stored only once.
	eachCopy := queue.CopyWeight + min(m.Size(), len(m.Dest.Path)+len(m.Headers)+2*queue.MinExternalBody)
	weight := int64(b.weight+opWeight+m.Size()) + int64(len(targets))*int64(eachCopy)
	b.weight = int(min(weight, math.MaxInt32/2))
	return &b.ops[len(b.ops)-1]
}

// settleInCommit settles deliveries in the same commit as the rest of the batch.
func (w *Writer) settleInCommit(deliveries []queue.Unacked, why queue.Reason) {
	isDurable := func(u queue.Unacked) bool { return u.Queue().Properties().Durable }
	if slices.ContainsFunc(deliveries, isDurable) {
		w.stage(op{write: func(c *commit) { c.queues.Settle(deliveries, why) }})
	} else {
		w.recipient.Ack(deliveries)
	}
}

// isBehind reports whether anything that the writer has staged is not committed yet.
func (w *Writer) isBehind() bool { return w.batch != nil || w.pending.Load() > 0 }

// Barrier makes the next reply, or Sync, wait until all that has happened in the broker so far is committed.
func (w *Writer) Barrier() { w.unsynced = true }

// mustWait reports whether a reply that was made now would have to go through the commit log.
func (w *Writer) mustWait() bool {
	w.endRun()
	w.settleAcks()
	return w.unsynced || w.isBehind() || w.broker.HasLostStore()
}

func (w *Writer) settleAcks() {
	if w.recipient.SettleAcks() {
		w.unsynced = true
	}
}

// After calls a task, which must not block, once all that the writer has done is durable.
func (w *Writer) After(task func()) { w.afterReplies(func(*queue.Scratch) { task() }) }

// afterReplies calls a task once everything before it is durable and its replies are queued. That may be at once, or in another goroutine.
func (w *Writer) afterReplies(task func(*queue.Scratch)) {
	if w.mustWait() {
		w.stage(op{committed: task, afterReplies: true})
	} else {
		task(w.scratch().Scratch)
	}
}

// submit hands the batch to the commit log. It never blocks.
func (w *Writer) submit() {
	b := w.batch
	if b == nil {
		return
	}
	if w.progress == nil {
		w.progress = make(chan struct{}, 1)
	}
	w.batch, w.unsynced = nil, false
	w.pending.Add(int64(b.weight))
	w.broker.log.Submit(b)
}

// released takes the weight of a finished batch off the writer's pending weight, and wakes the writer if it is waiting.
func (w *Writer) released(weight int) {
	w.pending.Add(-int64(weight))
	signal(w.progress)
}

// endBatch submits what is to be stored, and sends what has been delivered. It may wait briefly for a subscriber, but never for the disk.
func (w *Writer) endBatch() {
	w.endRun()
	w.settleAcks()
	if w.work != nil && w.work.Spilled() > 0 {
		w.openBatch() // the writer then waits for the disk, as if it had stored those messages itself
	}
	w.submit()
	if w.recipient.HasResumes() {
		w.recipient.ResumeWindows(w.scratch().Scratch)
	}
	s := w.work
	if s == nil {
		return
	}
	w.countPublished()
	w.deferFlushes()
	s.YieldIfCrowded(uint32(w.stripe()))
	s.Flush()
	s.Throttle(&w.throttle)
	w.work = nil
	s.release()
}

func (w *Writer) deferFlushes() {
	if w.client == nil {
		return
	}
	if deferrer, ok := w.client.conn.(queue.FlushDeferrer); ok {
		w.work.DeferFlushes(deferrer)
	}
}

// Flush ends a batch: it submits what is to be stored, and sends what has been delivered.
// It waits while the writer is too far ahead of the disk. It fails once a commit has failed.
func (w *Writer) Flush() error {
	w.endBatch()
	for {
		pending := w.pending.Load()
		if pending == 0 || pending < maxWriterWeight && w.broker.log.Weight() < maxLogWeight {
			return nil
		}
		if err := w.awaitProgress(); err != nil {
			return err
		}
	}
}

// FlushDue reports whether the writer has done enough since the last Flush for a commit of its own.
func (w *Writer) FlushDue() bool {
	return w.batch != nil && w.batch.weight >= maxBatchWeight || w.work != nil && w.work.Spilled() >= maxBatchWeight
}

// Pace calls Flush if FlushDue reports true. A long loop calls it to keep its batches small.
func (w *Writer) Pace() error {
	if w.FlushDue() {
		return w.Flush()
	}
	return nil
}

// Sync ends a batch, and waits until all that the writer has done is durable and its replies are queued.
func (w *Writer) Sync() error {
	if w.mustWait() {
		w.openBatch()
	}
	w.endBatch()
	for w.pending.Load() > 0 {
		if err := w.awaitProgress(); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) awaitProgress() error {
	select {
	case <-w.progress:
		return nil
	case <-w.broker.Failed():
		return w.broker.Err()
	}
}
