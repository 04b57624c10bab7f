package core

import (
	"bytes"
	"slices"
	"sync"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/queue"
)

// holdWeight is roughly the memory that a hold takes.
const holdWeight = 4 << 10

// A hold keeps a batch's replies back until other gateways have answered, so that a subscription is confirmed only
// once it counts there. The client is read meanwhile, so a stream of subscriptions shares the wait.
// The replies of a batch that has a broadcast are held too, until its copies are stored.
type hold struct {
	answers []<-chan struct{}
	// replays have their first pages sent after the answers, and ahead of the replies.
	replays []*replay
}

// postponedReplies are those of a client's committed batches that wait for a hold, or behind one that does.
type postponedReplies struct {
	mu      sync.Mutex
	batches []postponedBatch
}

type postponedBatch struct {
	hold    *hold
	replies []byte
	tasks   []func(*queue.Scratch) // follow the replies
}

func (b *postponedBatch) weight() int {
	if b.hold != nil {
		return holdWeight + len(b.replies)
	}
	return opWeight + len(b.replies)
}

// awaitDemand has a client's next reply wait until the gateways that can be reached know of a demand, if that is durable.
func (w *Writer) awaitDemand(d demand.Demand) {
	if !d.Durable {
		return
	}
	if answer := w.broker.awaited(d); answer != nil {
		w.holdFor(answer)
	}
}

// holdFor has the replies of a client's open batch, and all its later ones, wait for an answer.
func (w *Writer) holdFor(answer <-chan struct{}) *hold { return w.openBatch().holdFor(answer) }

// holdFor makes the batch's replies wait for an answer. Only the batch's owner may call it: its writer, and after that the commit log.
func (b *batch) holdFor(answer <-chan struct{}) *hold {
	if b.writer.postponed.Load() == nil {
		b.writer.postponed.CompareAndSwap(nil, new(postponedReplies))
	}
	if b.hold == nil {
		b.hold = new(hold)
	}
	if !slices.Contains(b.hold.answers, answer) {
		b.hold.answers = append(b.hold.answers, answer)
	}
	return b.hold
}

// postpone is called for a batch that is committed. It reports whether it has taken over the
// batch's replies, and the tasks that follow them. The writer counts as behind until those are done.
func (w *Writer) postpone(b *batch) bool {
	p := w.postponed.Load()
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.hold == nil && len(p.batches) == 0 {
		return false
	}
	kept := postponedBatch{hold: b.hold, replies: bytes.Clone(b.replies)}
	for i := range b.ops {
		if b.ops[i].afterReplies {
			kept.tasks = append(kept.tasks, b.ops[i].committed)
		}
	}
	w.pending.Add(int64(kept.weight()))
	p.batches = append(p.batches, kept)
	if len(p.batches) == 1 {
		go w.sendPostponed(p)
	}
	return true
}

// sendPostponed runs for as long as a client has postponed batches. The Network bounds each wait.
func (w *Writer) sendPostponed(p *postponedReplies) {
	for more := true; more; {
		p.mu.Lock()
		b := p.batches[0]
		p.mu.Unlock()
		if b.hold != nil {
			w.broker.await(b.hold)
		}
		if len(b.replies) > 0 {
			w.client.conn.Reply(b.replies)
		}
		s := queue.NewScratch()
		for _, task := range b.tasks {
			task(s)
		}
		s.Release()
		w.client.conn.Flush()

		p.mu.Lock()
		p.batches[0] = postponedBatch{}
		p.batches = p.batches[1:]
		more = len(p.batches) > 0
		p.mu.Unlock()
		w.released(b.weight())
	}
}

// await waits for a hold's answers, and then until the first pages of its replays are in their queues.
func (b *Broker) await(h *hold) {
	for _, answer := range h.answers {
		<-answer
	}
	if len(h.replays) == 0 {
		return
	}
	done := make(chan struct{})
	b.spawn(func() {
		defer close(done)
		w := b.newWriter()
		for _, r := range h.replays {
			r.stageHeldPage(w)
			_ = w.Pace() // a failed commit stops the whole gateway
		}
		_ = w.Sync()
	})
	select {
	case <-done:
	case <-b.stopping:
	}
}
