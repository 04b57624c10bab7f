package core

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

// noise is what bodies are cut from.
var noise = func() []byte {
	b := make([]byte, record.PieceSize+1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

// A sent is a message as it was published.
type sent struct {
	serial, size  int
	colour, group string
	priority      uint8
	expires, due  int64
}

func (s *sent) body() []byte { return noise[s.serial%(1<<15):][:s.size] }

// A copyKey is a message in the queue that first held it, though it may be a dead letter by now.
type copyKey struct {
	holder string
	serial int
}

type copyState struct {
	*sent
	holder string
	nacks  int
	held   bool
	heldAt string
}

func (c *copyState) key() copyKey { return copyKey{c.holder, c.serial} }

func (c *copyState) expired() bool { return c.expires != 0 && c.expires <= message.Now() }

func (c *copyState) mayVanish() bool { return c.expired() && c.holder != plainQueue }

// place returns the queue that has the copy once the broker has caught up, or "".
func (c *copyState) place(maxRedeliveries int) string {
	switch {
	case c.held:
		return c.heldAt
	case c.mayVanish(), c.nacks > maxRedeliveries && isVolatile(c.holder):
		return ""
	case c.expired(), c.nacks > maxRedeliveries:
		return deadQueue
	}
	return c.holder
}

func keyOf(holder string, m *message.Message) copyKey {
	if holder == deadQueue {
		holder = string(m.Headers.Get(HeaderOriginalDestination))
	}
	return copyKey{holder, serialOf(m)}
}

func (m *model) collect() (count int) {
	for _, w := range m.workers {
		count += m.receive(w)
	}
	for _, w := range m.watchers {
		count += m.receiveValues(w)
	}
	return count
}

// batchTime is how far the clock of a batch may be behind, since a dead letter is read inside one.
const batchTime = 1000

// receive checks each of a worker's new deliveries.
func (m *model) receive(w *worker) int {
	list := w.take()
	for _, got := range list {
		if isVolatile(w.holder) && got.Headers.Get("scheduledJobId") != nil { // the model cannot tell who is there when it is due
			w.Ack(got.tag, false)
			must(m.t, w.client.Flush())
			continue
		}
		key := keyOf(w.holder, &got.Message)
		c, fault := m.copies[key], ""
		dead := w.holder == deadQueue
		switch {
		case c == nil:
			fault = "it is not in that queue"
		case c.held:
			fault = "another delivery of it is unacknowledged"
		case !bytes.Equal(got.Body, c.body()):
			fault = "its body has changed"
		case w.colour != "" && w.colour != c.colour:
			fault = "the selector does not match it"
		case got.at < c.due-batchTime:
			fault = "it is not due"
		case dead && c.place(m.cfg.MaxRedeliveries) != deadQueue:
			fault = "it is no dead letter"
		case !dead && (c.nacks > m.cfg.MaxRedeliveries || c.expires != 0 && got.at > c.expires+batchTime):
			fault = "it is dead"
		case !dead && got.count == 1 && c.due == 0:
			order := w.sequenceOf(c)
			if w.newest[order] > c.serial {
				fault = "a later message came first"
			}
			w.newest[order] = c.serial
		}
		if fault != "" {
			m.t.Fatalf("%s delivered %v, but %s", w.holder, key, fault)
		}
		c.held, c.heldAt = true, w.holder
		w.unacked = append(w.unacked, delivered{c, got.tag})
	}
	return len(list)
}

func (w *worker) sequenceOf(c *copyState) (order sequence) {
	if w.holder == urgentQueue {
		order.priority = c.priority
	}
	if !isPrivate(w.holder) {
		order.group = c.group
	}
	return order
}

// settle waits until nothing moves, then checks that nobody waits in vain and that the counters are right.
func (m *model) settle() {
	for moved := true; moved; {
		moved = false
		pass(time.Minute)
		for m.collect() > 0 {
			moved = true
			pass(5 * time.Millisecond)
		}
	}
	depth, unacked := map[string]int64{}, map[string]int64{}
	for key, c := range m.copies {
		place := c.place(m.cfg.MaxRedeliveries)
		depth[place]++
		switch {
		case place == "":
			delete(m.copies, key)
		case c.held:
			unacked[place]++
		case slices.ContainsFunc(m.workers, func(w *worker) bool {
			return w.holder == place && len(w.unacked) < w.window && (w.colour == "" || w.colour == c.colour) && m.groups.allows(w, c.group)
		}):
			m.t.Fatalf("%s keeps %v from a consumer that waits for it", place, key)
		}
	}
	var cached int64
	for _, holder := range holders {
		cached += m.checkCounters(holder, depth[holder], unacked[holder])
	}
	if got, _ := m.queues.BytesInMemory(); got != cached {
		m.t.Fatalf("the cache counts %d bytes, and the queues have %d", got, cached)
	}
	m.checkLastValues()
	for _, s := range m.steps {
		if replies(s.client) < s.replies {
			m.t.Fatal("a step was never confirmed")
		}
	}
}

func (m *model) queueOf(holder string) *destination {
	switch holder {
	case durableTopic:
		return m.durables["client"]["title"]
	case sessionTopic:
		return m.sessions["device"].dest
	}
	return m.findQueue(name.Parse(holder))
}

func (m *model) checkCounters(holder string, depth, unacked int64) (cached int64) {
	q := new(queue.Queue) // one that has never held a message is not stored
	q.Init(m.queues, queue.Config{})
	if d := m.queueOf(holder); d != nil {
		q = &d.Queue
	}
	status, memory := q.Status(), q.Memory()
	if status.Depth != depth || status.Unacked != unacked || memory.Counted != memory.Bytes ||
		(depth == 0) != (status.Bytes == 0) || q.Bytes() != status.Bytes || q.IsDeleted() {
		m.t.Fatalf("%s has the status %+v, the memory %+v and %d bytes reserved; want depth %d and %d unacknowledged",
			holder, status, memory, q.Bytes(), depth, unacked)
	}
	return memory.Bytes
}

// stored reads the copies that a store holds, each with its nacks.
func (m *model) stored(store storage.Store, holderOf map[uint64]string) map[copyKey]int {
	found := map[copyKey]int{}
	add := func(key copyKey, nacks int) {
		if _, twice := found[key]; twice {
			m.t.Fatalf("%v is stored twice", key)
		}
		found[key] = nacks
	}
	addCopy := func(queueID uint64, stored *message.Message, nacks int) {
		holder := holderOf[queueID]
		switch holder {
		case "": // a watcher's backlog, or one that has spilled
		case deadQueue:
			add(keyOf(holder, stored), m.cfg.MaxRedeliveries+1)
		default:
			add(keyOf(holder, stored), nacks)
		}
	}
	var progress storage.Record
	must(m.t, record.Walk(store, record.SpaceChunk, func(r storage.Record) error {
		if !record.IsChunkKey(r.Key) {
			progress = r
			return nil
		}
		if progress.Key.Next() != r.Key {
			progress.Value = nil
		}
		var ch record.Chunk
		must(m.t, ch.Decode(r, progress.Value))
		var e record.Entry
		for i, s := range ch.Slots {
			if s.State != record.Settled {
				must(m.t, ch.ReadEntry(i, &e))
				addCopy(r.Key.ID, &e.Message, int(s.Nacks))
			}
		}
		return nil
	}))
	complete := false
	must(m.t, record.Walk(store, record.SpacePart, record.JoinPieces(store, func(r storage.Record) error {
		complete = complete || r.Key == record.PartsCompleteKey
		for listed, err := range record.Copies(r) {
			must(m.t, err)
			if complete {
				addCopy(listed.Queue, &listed.Message, 0)
			}
		}
		return nil
	})))
	must(m.t, record.Walk(store, record.SpaceDelayed, record.JoinPieces(store, func(r storage.Record) error {
		var delayed record.Delayed
		must(m.t, delayed.Decode(r.Value))
		for _, holder := range fills[delayed.Message.Dest.String()] {
			add(keyOf(holder, &delayed.Message), 0)
		}
		return nil
	})))
	return found
}

// crashAndCompare kills the broker wherever it is. Each step must be in the store whole or not at all, and whole if it was confirmed.
func (m *model) crashAndCompare() {
	confirmed := make([]bool, len(m.steps))
	for i, s := range m.steps {
		confirmed[i] = replies(s.client) >= s.replies
	}
	confirmedWrites := replies(m.retainer)
	for _, w := range m.workers {
		w.Pause() // none is to get the groups of those that are closed before it
	}
	left := m.kill()
	holderOf := map[uint64]string{}
	for _, holder := range holders {
		if q := m.queueOf(holder); q != nil {
			holderOf[q.ID()] = holder
		}
	}
	for _, holder := range volatileHolders {
		m.forgetVolatile(holder)
	}
	found := m.stored(left, holderOf)
	for i, s := range slices.Backward(m.steps) {
		if !confirmed[i] && m.isUndone(s, found) {
			for _, c := range s.sent {
				delete(m.copies, c.key())
			}
			for _, c := range s.acked {
				if !isVolatile(c.holder) {
					m.copies[c.key()] = c
				}
			}
		}
	}
	for key, c := range m.copies {
		nacks, ok := found[key]
		c.held, c.nacks = false, nacks
		if !ok && !c.mayVanish() {
			m.t.Fatalf("the crash lost %v", key)
		}
	}
	for key := range found {
		if m.copies[key] == nil {
			m.t.Fatalf("the crash left %v, which was consumed or is part of an unfinished step", key)
		}
	}
	m.start(left, m.cfg, m.disk.lag)
	m.producer, m.workers, m.steps, m.groups.owners = m.connect(), nil, nil, nil
	m.compareRetained(confirmedWrites)
	m.openWatchers()
}

// isUndone reports whether any part of a step is missing from the store.
func (m *model) isUndone(s *step, found map[copyKey]int) bool {
	isStored := func(c *copyState) bool {
		_, ok := found[c.key()]
		return ok
	}
	return slices.ContainsFunc(s.acked, isStored) || slices.ContainsFunc(s.sent, func(c *copyState) bool {
		return !isStored(c) && !c.mayVanish() && m.copies[c.key()] != nil
	})
}
