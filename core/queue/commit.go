package queue

import (
	"bytes"
	"slices"
	"sync"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// These sizes decide how a commit stores its messages.
const (
	// A body is copied into each of its queues, since an external one needs a count of its users. It is made external if it is longer
	// than maxInlineBody, or if it has at least MinExternalBody bytes and its extra copies would come to externalSaving.
	maxInlineBody   = 1 << 20
	MinExternalBody = 512
	externalSaving  = 16 << 10

	// A commit stores copies of messages until they weigh maxCommitWeight, and is split there.
	// A copy weighs its bytes and CopyWeight, and the first in each queue weighs queueWeight more.
	maxCommitWeight = 24 << 20
	CopyWeight      = 32
	queueWeight     = 512
)

// storedState is a queue as the commit that is being written sees it, which is ahead of what consumers see.
type storedState struct {
	pending     *pendingAppend // its part of that commit, or nil
	awaited     *broadcastPart // is the newest unfinished part with a copy for the queue, which a later message must follow
	depth, size int64
	defined     bool // the store has its definition, or for a buffer its tombstone
	deleted     bool // the garbage collector has its records
}

// A Commit is the queues' part of one commit, and the batch that all of that commit goes into.
// It is filled, and then goes through Write, Install and Dispatch, after which it can be filled again.
// Only one Commit of an Env is being filled or written at a time, and they are installed in that order.
type Commit struct {
	Batch storage.Batch

	env           *Env
	appends       []*pendingAppend
	dirty         []*Queue
	released      []uint64 // the external bodies that have lost a user
	spilledBodies map[*byte]*spilledBody
	weight        int    // of the copies in Batch
	split         *split // takes the copies past maxCommitWeight, or is nil
	madeGarbage   bool
	fields        field.Writer
}

// NewCommit returns an empty Commit.
func (env *Env) NewCommit() *Commit { return &Commit{env: env, fields: make(field.Writer, 0, 4096)} }

// Fields returns an empty writer, for a record that is put into the batch at once.
func (c *Commit) Fields() field.Writer { return c.fields[:0] }

// Define writes the record that says what a queue is. A named queue needs no call, because its first message writes that record.
func (c *Commit) Define(q *Queue, def *record.QueueDef) {
	if q.stored.deleted {
		return
	}
	c.Batch.Put(record.Key(record.SpaceQueue, q.ID()), def.Append(c.Fields()))
	q.stored.defined = true
}

func (c *Commit) ensureDefined(q *Queue) {
	if !q.stored.defined && q.config.Shared {
		c.Define(q, &record.QueueDef{Kind: record.KindNamed, Name: q.Name().Path})
	}
}

// Delete removes a deleted queue from the store at once, and leaves the bulk of its records to the garbage collector.
func (c *Commit) Delete(q *Queue) {
	c.env.Totals.BacklogMessages.Add(-q.stored.depth)
	c.env.Totals.BacklogBytes.Add(-q.stored.size)
	q.stored.deleted = true
	if q.stored.defined || q.stored.pending != nil {
		c.Batch.Delete(record.Key(record.SpaceQueue, q.ID()))
		c.Batch.Delete(record.Key(record.SpaceHead, q.ID()))
		c.Batch.Insert(record.Key(record.SpaceTombstone, q.ID()))
		c.madeGarbage = true
	}
}

// HasDeleted reports whether this commit or an earlier one has deleted a queue.
func (c *Commit) HasDeleted(q *Queue) bool { return q.stored.deleted }

// Settle settles acquired messages in this very commit.
func (c *Commit) Settle(deliveries []Unacked, why Reason) {
	for q, run := range byQueue(deliveries) {
		for i := range run {
			q.settle(run[i].ref, why)
		}
	}
}

// ReleaseBodies notes that each of some external bodies has lost a user.
func (c *Commit) ReleaseBodies(ids []uint64) { c.released = append(c.released, ids...) }

// A storedMessage is a message in the form in which each of its queues stores it.
type storedMessage struct {
	encoded  []byte // lacks the body, if that is external
	external record.BodyRef
	body     []byte // the external body, if it is in memory
	size     int
	expires  int64
	priority uint8
	account  message.AccountID
}

// Store adds a message to the backlogs of its durable targets. encoded is the message's encoding.
// If it returns a Broadcast, the caller has later commits add each of its parts.
func (c *Commit) Store(m *message.Message, encoded []byte, targets []Target, history message.History) (broadcast *Broadcast) {
	stored := storedMessage{encoded: encoded, size: m.Size(), expires: m.Expires, priority: m.Priority, account: m.Account()}
	wasSplit := c.isSplit()
	if len(m.Body) >= MinExternalBody && isWorthExternalBody(m, targets) {
		stored.encoded = encoded[:len(encoded)-len(m.Body)]
		stored.external = record.BodyRef{ID: c.env.ids.Next(), Size: len(m.Body)}
		if !wasSplit { // only then may a chunk in memory keep it
			stored.body = bytes.Clone(m.Body)
		}
	}
	if c.mayBroadcast(&stored, targets) {
		broadcast = new(Broadcast)
	}
	copies := 0
	var present []Target
	for i := range targets {
		if broadcast != nil && !targets[i].Queue.isAbsent() {
			present = append(present, targets[i])
		} else if c.storeCopy(m, &stored, &targets[i], history, broadcast) {
			copies++
		}
	}
	if broadcast != nil && len(broadcast.parts) > 0 {
		c.beginBroadcast(broadcast)
	} else {
		broadcast = nil
	}
	for i := range present {
		if c.storeCopy(m, &stored, &present[i], history, nil) {
			copies++
		}
	}
	if c.split != nil {
		c.split.part.EndMessage()
	}
	switch {
	case stored.external.ID == 0 || copies == 0:
	case wasSplit:
		c.split.insertBody(c, stored.external.ID, m.Body, copies)
	default:
		record.InsertBody(&c.Batch, stored.external.ID, m.Body, copies)
		c.weight += len(m.Body)
	}
	return broadcast
}

func isWorthExternalBody(m *message.Message, targets []Target) bool {
	copies := 0
	for i := range targets {
		if targets[i].Queue.config.Durable {
			copies++
		}
	}
	return copies > 0 && (len(m.Body) > maxInlineBody || len(m.Body)*(copies-1) >= externalSaving)
}

// storeCopy adds a message to one target, or lists it in a broadcast if that is not nil. It reports whether the target stores the message.
func (c *Commit) storeCopy(m *message.Message, stored *storedMessage, t *Target, history message.History, broadcast *Broadcast) bool {
	q := t.Queue
	if !q.config.Durable || m.QoS < t.StoresFrom() && !t.Replay && !t.AlwaysStores && !q.storesTransient() {
		return false
	}
	if !t.ClaimsRoom(m) {
		q.reserved.Add(int64(stored.size))
	}
	if q.stored.deleted {
		q.update(func() { q.discardLate(1, int64(stored.size)) })
		return false
	}
	flags := t.flags(m)
	flags.History = history
	if broadcast == nil {
		c.addAwaitedParts(q)
	}
	switch {
	case broadcast != nil:
		broadcast.list(q, stored, &flags)
	case c.isSplit():
		c.splitOff(q, stored, &flags)
	default:
		c.appendTo(q).add(c, stored, &flags)
	}
	return true
}

// SkipTo gives a position to the next message of a queue without priorities. The position must be past all others.
// The commit must have no earlier message for the queue.
func (*Commit) SkipTo(q *Queue, position uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.bandFor(message.DefaultPriority).next = position
}

// storesTransient reports whether a Resumable queue stores a message of QoS 0, to keep it in order behind
// its backlog. A flood of those must not push the persistent messages out. The caller does not hold q.mu.
func (q *Queue) storesTransient() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.consumers) == 0 {
		return false
	}
	most := q.env.Limits.Load().MaxSubscriberBytes
	if q.maxBytes() > 0 {
		most = min(most, q.maxBytes()/2)
	}
	if q.size >= most {
		q.count(Dropped)
		q.counts.Overflowed++
		return false
	}
	return true
}

// Write commits the batch, with the progress of every queue that has some.
//
// A commit that had to be split takes several steps. Write makes each but the last
// visible by itself, in a function that it passes to inInstallOrder.
func (c *Commit) Write(inInstallOrder func(install func())) error {
	c.dirty = c.env.takeDirty(c.dirty)
	for _, q := range c.dirty {
		c.appendTo(q)
	}
	clear(c.dirty)
	c.dirty = c.dirty[:0]
	c.writeSpilledBodies()
	if c.split != nil {
		return c.writeSplit(inInstallOrder)
	}
	return c.sync()
}

// sync completes the queues' records, and commits the batch.
func (c *Commit) sync() error {
	for _, a := range c.appends {
		a.finish(c)
	}
	if len(c.released) > 0 {
		record.InsertReleases(&c.Batch, c.env.ids, c.released)
		c.released, c.madeGarbage = c.released[:0], true
	}
	err := c.env.host.Commit(&c.Batch)
	c.Batch.Reset()
	c.weight = 0
	return err
}

// Install makes the committed messages visible to the queues' consumers.
func (c *Commit) Install() {
	for _, a := range c.appends {
		a.install()
	}
}

// Dispatch offers what has been installed to the consumers, and empties the commit.
// It reports whether the commit has left work for the garbage collector.
func (c *Commit) Dispatch(s *Scratch) (madeGarbage bool) {
	c.dispatch(s)
	madeGarbage, c.madeGarbage = c.madeGarbage, false
	return madeGarbage
}

func (c *Commit) dispatch(s *Scratch) {
	for _, a := range c.appends {
		if a.count > 0 {
			a.queue.mu.Lock()
			a.queue.dispatch(s)
			a.queue.mu.Unlock()
		}
		a.reset()
		appendPool.Put(a)
	}
	clear(c.appends)
	c.appends = c.appends[:0]
}

// A pendingAppend is one queue's part of one commit. Its methods take the queue's lock where they need it.
type pendingAppend struct {
	queue       *Queue
	open        chunk   // is being filled; its memory is used again from commit to commit
	aside       []chunk // the open chunks of other bands
	sealed      []sealedChunk
	progressed  []*chunk // have had their progress written
	count, size int64
	expires     int64 // the earliest expiry of its messages
	lacksBodies bool  // some of its external bodies are only on disk, so consumers must read its chunks from there
}

var appendPool = sync.Pool{New: func() any { return new(pendingAppend) }}

// A sealedChunk has been written, and is to be made visible.
type sealedChunk struct {
	band   *band
	end    uint64 // is the position after its last message
	cached *chunk // is nil if the chunk is only on disk, and is read when a consumer reaches it
}

// appendTo returns a queue's part of the commit, which is begun if need be.
func (c *Commit) appendTo(q *Queue) *pendingAppend {
	if q.stored.pending != nil {
		return q.stored.pending
	}
	a := appendPool.Get().(*pendingAppend)
	a.queue, q.stored.pending = q, a
	c.appends = append(c.appends, a)
	c.weight += queueWeight
	return a
}

// add appends a message to the queue's open chunk.
func (a *pendingAppend) add(c *Commit, m *storedMessage, flags *record.Flags) {
	q, ch := a.queue, &a.open
	priority := uint8(message.DefaultPriority)
	if q.prioritized.Load() {
		priority = m.priority
	}
	if m.expires != 0 && !q.config.Verbatim {
		a.expires = sooner(a.expires, m.expires)
	}
	if ch.band != nil && ch.band.priority != priority {
		a.turnTo(priority)
	}
	if ch.band == nil || ch.isFull() {
		a.seal(c)
		q.mu.Lock()
		ch.band = q.bandFor(priority)
		q.mu.Unlock()
	}
	ch.BeginEntry(flags, m.external)
	ch.Data = append(ch.Data, m.encoded...)
	ch.endEntry(m.size, m.body)
	if m.account != message.NoAccount && q.config.Shared {
		ch.NoteAccount(m.account)
		q.mu.Lock()
		q.charge(m.account, int64(m.size))
		q.mu.Unlock()
	}
	a.count++
	a.size += int64(m.size)
	a.lacksBodies = a.lacksBodies || m.external.ID != 0 && m.body == nil
	c.weight += len(m.encoded) + CopyWeight
}

// turnTo sets the open chunk aside for that of another band, so that mixed priorities do not cost a record for each message.
func (a *pendingAppend) turnTo(priority uint8) {
	at := slices.IndexFunc(a.aside, func(ch chunk) bool { return ch.band.priority == priority })
	if at < 0 {
		at = len(a.aside)
		a.aside = append(a.aside, chunk{})
	}
	a.open, a.aside[at] = a.aside[at], a.open
}

// seal writes the open chunk, if it holds anything.
func (a *pendingAppend) seal(c *Commit) {
	q, open := a.queue, &a.open
	if len(open.Slots) == 0 {
		return
	}
	b := open.band
	sealed := sealedChunk{band: b, end: b.next + uint64(len(open.Slots))}
	c.Batch.Insert(record.ChunkKey(q.ID(), b.priority, sealed.end-1), open.Data)
	if q.HasConsumer() && !a.lacksBodies { // only a queue with a consumer has use for the chunk in memory
		ch := &chunk{band: b, unsettled: open.unsettled, available: open.available, stored: true}
		ch.First, ch.Slots, ch.Data, ch.BodyIDs = b.next, slices.Clone(open.Slots), open.takeData(), open.BodyIDs
		ch.bodies, ch.weight, ch.Accounts = open.bodies, open.weight, open.Accounts
		sealed.cached = ch
	}
	b.next = sealed.end
	a.sealed = append(a.sealed, sealed)
	*open = chunk{Chunk: record.Chunk{Slots: open.Slots[:0], Data: open.Data[:0]}}
}

// takeData returns the open chunk's data for a chunk that stays in memory. One large message is handed over, which saves a copy of it.
func (ch *chunk) takeData() []byte {
	data := ch.Data
	if len(ch.Slots) > 1 || len(data) < chunkBytes || cap(data) > 2*len(data) {
		return slices.Clone(data)
	}
	ch.Data = nil
	return data
}

// finish writes the rest of the queue's part: the progress of older chunks, and the head record.
func (a *pendingAppend) finish(c *Commit) {
	a.seal(c)
	for _, other := range a.aside {
		a.open = other
		a.seal(c)
	}
	q := a.queue
	q.stored.pending = nil
	if q.stored.deleted {
		return
	}
	c.ensureDefined(q)
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, ch := range q.progress.dirty {
		a.writeProgress(c, ch)
	}
	clear(q.progress.dirty)
	settled := q.progress
	q.progress = progress{dirty: q.progress.dirty[:0]}
	if q.deleted {
		settled = progress{} // its dirty chunks have been discarded, and Commit.Delete is on the way
	}
	if a.count == 0 && settled.settledCount == 0 {
		return
	}
	q.noteExpiry(a.expires)
	count, size := a.count-settled.settledCount, a.size-settled.settledSize
	c.env.Totals.BacklogMessages.Add(count)
	c.env.Totals.BacklogBytes.Add(size)
	q.stored.depth += count
	q.stored.size += size
	c.writeHead(q)
	c.writeAccounts(q)
}

// writeHead writes the queue's head record, which has its depth, its size and the positions of its bands. The caller holds q.mu.
func (c *Commit) writeHead(q *Queue) {
	var bands [len(cursor{})]record.Band
	head := record.Head{Depth: q.stored.depth, Size: q.stored.size, EarliestExpiry: q.earliestExpiry(), Bands: bands[:len(q.bands)]}
	for i, b := range q.bands {
		bands[i] = record.Band{Priority: b.priority, Head: b.head, Next: b.next}
	}
	c.Batch.Put(record.Key(record.SpaceHead, q.ID()), head.Append(c.Fields()))
}

// writeProgress deletes a chunk of which everything is settled, and otherwise writes its progress record. The caller holds q.mu.
func (a *pendingAppend) writeProgress(c *Commit, ch *chunk) {
	key := record.ProgressKey(a.queue.ID(), ch.band.priority, ch.End()-1)
	switch {
	case ch.unsettled == 0:
		if ch.hasProgress {
			c.Batch.Delete(key)
		}
		c.Batch.Delete(key.Next())
		c.ReleaseBodies(ch.BodyIDs)
	case ch.hasProgress:
		c.Batch.Put(key, ch.AppendProgress(c.Fields()))
	default:
		c.Batch.Insert(key, ch.AppendProgress(c.Fields()))
	}
	ch.dirty, ch.hasProgress = false, true
	ch.writes++
	a.progressed = append(a.progressed, ch)
}

func (a *pendingAppend) install() {
	q := a.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.deleted {
		q.discardLate(a.count, a.size)
		return
	}
	for _, ch := range a.progressed {
		ch.writes--
		if ch.unsettled == 0 {
			q.dropData(ch)
		}
		q.forgetIfIdle(ch)
	}
	for _, sealed := range a.sealed {
		b := sealed.band
		if sealed.cached != nil {
			b.push(sealed.cached)
			q.addCached(sealed.cached.weight)
		} else {
			b.tail, b.emptyFrom = sealed.end, sealed.end
		}
	}
	if a.count > 0 {
		q.noteExpiry(a.expires) // again, since an expiry scan may have ended meanwhile
		q.depth += a.count
		q.size += a.size
		q.counts.Enqueued += a.count
		q.direct.Store(nil)
		q.changed()
	}
}

func (a *pendingAppend) reset() {
	clear(a.sealed)
	clear(a.progressed)
	open := record.Chunk{Slots: a.open.Slots, Data: a.open.Data}
	if cap(open.Data) > 2*chunkBytes {
		open.Data = nil
	}
	*a = pendingAppend{open: chunk{Chunk: open}, sealed: a.sealed[:0], progressed: a.progressed[:0]}
}
