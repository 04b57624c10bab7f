package core

import (
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/commitlog"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/retained"
	"github.com/trestle-mq/trestle/storage"
)

// The disk's free space is checked after each diskCheckBytes that are written, besides once a second.
const diskCheckBytes = 4 << 20

// A commit takes the batches of all writers through the store. It is the commit log's commitlog.Committer.
type commit struct {
	broker   *Broker
	queues   *queue.Commit
	batch    *storage.Batch // points to queues.Batch, which takes all of the commit's records
	retained *retained.Commit
	replays  []*replay // have records that are out of date
	message  message.Message
	scratch  *queue.Scratch // lasts from Release to Deliver
}

func (b *Broker) newCommitter() commitlog.Committer[*batch] {
	c := &commit{broker: b, queues: b.queues.NewCommit()}
	c.batch = &c.queues.Batch
	c.retained = b.retained.NewCommit(c.batch)
	return c
}

// Write runs the ops in their order, and commits what they have added.
func (c *commit) Write(batches []*batch) error {
	for _, b := range batches {
		for i := range b.ops {
			o := &b.ops[i]
			c.broker.release(o.claim)
			if o.isMessage() {
				c.writeMessage(b, o)
			} else if o.write != nil {
				o.write(c)
			}
		}
	}
	c.message = message.Message{}
	c.saveReplays()
	return c.queues.Write(c.broker.log.InReleaseOrder)
}

func (c *commit) writeMessage(b *batch, o *op) {
	m, encoded := &c.message, b.encoded[o.start:o.end]
	_ = m.Decode(encoded) // its writer has just encoded it
	if o.retention != nil {
		c.retain(o, m, encoded)
	}
	broadcast := c.queues.Store(m, encoded, o.targets, o.history)
	if broadcast != nil {
		c.broker.finishBroadcast(broadcast, b)
	}
}

// Release makes the stored messages visible, buffers the replies, and delivers to the targets that are not durable.
func (c *commit) Release(batches []*batch) {
	c.scratch = queue.NewScratch()
	c.queues.Install()
	c.retained.Committed()
	for _, b := range batches {
		postponed := b.writer != nil && b.writer.postpone(b)
		if len(b.replies) > 0 && !postponed {
			b.writer.client.conn.Reply(b.replies)
		}
		for i := range b.ops {
			o := &b.ops[i]
			if o.isMessage() {
				c.scratch.DeliverCommitted(b.encoded[o.start:o.end], o.targets)
			}
			if o.committed != nil && (!postponed || !o.afterReplies) {
				o.committed(c.scratch)
			}
		}
		if b.writer != nil {
			b.writer.released(b.weight)
		}
	}
}

// Deliver sends the replies, and then dispatches the stored messages. Producers hear first, so that they refill the log while consumers are served.
func (c *commit) Deliver(batches []*batch) {
	for _, b := range batches {
		if len(b.replies) > 0 {
			b.writer.client.conn.Flush()
		}
		b.recycle()
	}
	if c.queues.Dispatch(c.scratch) {
		signal(c.broker.garbage)
	}
	c.scratch.Release()
	c.scratch = nil
}

// A queueHost is the broker as package queue sees it. It implements queue.Host.
type queueHost struct{ broker *Broker }

func (h queueHost) Go(task func())                         { h.broker.spawn(task) }
func (h queueHost) FlushSoon()                             { h.broker.log.FlushSoon() }
func (h queueHost) LogStoreError(err error) *zerolog.Event { return h.broker.logStoreError(err) }

func (h queueHost) Submit(task queue.Task) {
	o := op{committed: task.Committed}
	if task.Write != nil {
		o.write = func(c *commit) { task.Write(c.queues) }
	}
	h.broker.submitOp(task.Weight, o)
}

func (h queueHost) Commit(batch *storage.Batch) error {
	b := h.broker
	// A deposed gateway must not confirm even what needed no write, so it lets the store refuse the empty batch.
	if batch.Size() == 0 && !b.isDeposed() {
		return nil
	}
	err := b.store.Commit(batch)
	b.disk.written += batch.Size()
	if b.disk.written > diskCheckBytes {
		b.disk.written = 0
		b.checkDisk()
	}
	return err
}

// diskSpace is what the broker knows of its store's free space.
type diskSpace struct {
	free    atomic.Int64
	written int // bytes since the last check; it belongs to the goroutine that is writing a commit
}

// checkDisk notes whether publishes are to be refused for lack of space.
func (b *Broker) checkDisk() {
	free, reserve := b.store.Free(), b.limits().DiskReserve
	b.disk.free.Store(free)
	low := free < reserve
	wasLow := b.queues.DiskLow.Swap(low)
	if low && !wasLow {
		b.opts.Log.Error().Int64("free", free).Int64("disk_reserve", reserve).
			Msg("the disk is below its reserve: messages that would be stored are refused, and consumers go on")
	} else if wasLow && !low {
		b.opts.Log.Info().Int64("free", free).Msg("the disk is above its reserve again")
	}
}
