//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Every body starts with a stamp; a fixed pattern fills the rest.
const (
	runAt     = 0 // uint32: tells this run's messages from leftovers
	pubAt     = 4 // uint32: publisher id
	seqAt     = 8 // uint64: sequence number, from 0
	stampSize = 16

	dueAt          = 16 // int64: scheduled send time; paced workloads only
	pacedStampSize = 24

	maxSeq = 1 << 32 // bounds the memory a damaged stamp can claim
)

var (
	le    = binary.LittleEndian
	epoch = time.Now()
)

func now() time.Duration { return time.Since(epoch) }

func newBody(size int, run uint, pub int) []byte {
	b := make([]byte, size)
	for i := stampSize; i < size; i++ {
		b[i] = 'a' + byte(i%26)
	}
	le.PutUint32(b[runAt:], uint32(run))
	le.PutUint32(b[pubAt:], uint32(pub))
	return b
}

type counts struct {
	delivered  uint64 // first copies only
	duplicated uint64
	outOfOrder uint64 // arrived behind a later message of its publisher, at one consumer
	damaged    uint64 // wrong size, content or destination
	stale      uint64 // left over from another run; not a fault
}

func (c *counts) add(d counts) {
	c.delivered += d.delivered
	c.duplicated += d.duplicated
	c.outOfOrder += d.outOfOrder
	c.damaged += d.damaged
	c.stale += d.stale
}

// verdict records the counts and returns an error unless all was well.
func (c counts) verdict(r report, lost uint64) error {
	r["delivered"], r["lost"], r["duplicated"] = c.delivered, lost, c.duplicated
	r["out_of_order"], r["damaged"], r["stale"] = c.outOfOrder, c.damaged, c.stale
	if lost+c.duplicated+c.outOfOrder+c.damaged > 0 {
		return fmt.Errorf("%d lost, %d duplicated, %d out of order, %d damaged", lost, c.duplicated, c.outOfOrder, c.damaged)
	}
	return nil
}

// A flow is what one group has received from one publisher.
type flow struct {
	seen     []uint64 // bit set by sequence number
	distinct uint64
	progress atomic.Uint64 // distinct, as last shown to the publisher
	pub      *publisher
}

// mark records seq and reports whether it is new.
func (f *flow) mark(seq uint64) bool {
	for seq/64 >= uint64(len(f.seen)) {
		f.seen = append(f.seen, 0)
	}
	if f.has(seq) {
		return false
	}
	f.seen[seq/64] |= 1 << (seq % 64)
	f.distinct++
	return true
}

func (f *flow) has(seq uint64) bool {
	return seq/64 < uint64(len(f.seen)) && f.seen[seq/64]&(1<<(seq%64)) != 0
}

// missing counts the sequence numbers below n that never arrived.
func (f *flow) missing(n uint64) (lost uint64) {
	for seq := uint64(0); seq < n; seq++ {
		if seq%64 == 0 && seq/64 < uint64(len(f.seen)) && f.seen[seq/64] == ^uint64(0) {
			seq += 63
		} else if !f.has(seq) {
			lost++
		}
	}
	return lost
}

// A group is the ledger shared by the consumers of one groupSpec.
type group struct {
	sync.Mutex
	counts
	flows  []*flow // by publisher id; nil for those that send elsewhere
	delays []time.Duration
}

// A consumer verifies bodies, and records them with its group once for each read of the socket.
type consumer struct {
	group   *group
	model   []byte
	paced   bool
	highest []uint64 // by publisher id
	batch   []stamp
	touched []*flow
	faults  counts
}

type stamp struct {
	pub uint32
	seq uint64
	due time.Duration
}

func newConsumer(g *group, model []byte, paced bool) *consumer {
	return &consumer{group: g, model: model, paced: paced, highest: make([]uint64, len(g.flows))}
}

func (c *consumer) check(body []byte) {
	if len(body) >= stampSize && le.Uint32(body[runAt:]) != le.Uint32(c.model[runAt:]) {
		c.faults.stale++
		return
	}
	patternAt := stampSize
	if c.paced {
		patternAt = pacedStampSize
	}
	if len(body) == len(c.model) && bytes.Equal(body[patternAt:], c.model[patternAt:]) {
		s := stamp{pub: le.Uint32(body[pubAt:]), seq: le.Uint64(body[seqAt:])}
		if c.paced {
			s.due = time.Duration(le.Uint64(body[dueAt:]))
		}
		if int(s.pub) < len(c.highest) && c.group.flows[s.pub] != nil && s.seq < maxSeq {
			c.batch = append(c.batch, s)
			return
		}
	}
	c.faults.damaged++
}

// commit records the batch with the group. It keeps the delays of the messages that were due after timedFrom.
func (c *consumer) commit(timedFrom time.Duration) {
	g := c.group
	g.Lock()
	defer g.Unlock()
	g.add(c.faults)
	for _, s := range c.batch {
		f := g.flows[s.pub]
		if !f.mark(s.seq) {
			g.duplicated++
			continue
		}
		if f.distinct == f.progress.Load()+1 {
			c.touched = append(c.touched, f)
		}
		g.delivered++
		if s.seq < c.highest[s.pub] {
			g.outOfOrder++
		}
		c.highest[s.pub] = max(c.highest[s.pub], s.seq)
		if s.due > timedFrom {
			g.delays = append(g.delays, now()-s.due)
		}
	}
	for _, f := range c.touched {
		f.progress.Store(f.distinct)
		f.pub.wakeUp()
	}
	c.batch, c.touched, c.faults = c.batch[:0], c.touched[:0], counts{}
}
