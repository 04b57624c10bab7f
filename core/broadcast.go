package core

import "github.com/trestle-mq/trestle/core/queue"

// finishBroadcast has later commits store the copies of a batch's broadcast. It is called while the batch is being written.
//
// The message is durable with the batch. But its publisher is confirmed only when every copy is in its
// queue, and is read no further until then, so that it neither overtakes the message nor outruns the disk.
func (b *Broker) finishBroadcast(broadcast *queue.Broadcast, from *batch) {
	done := make(chan struct{})
	if from.writer != nil && from.writer.client != nil {
		from.holdFor(done).weight = maxWriterWeight
	}
	b.spawn(func() {
		defer close(done)
		w := b.newWriter()
		// If the gateway stops first, its next start stores the rest.
		for i := 0; i < broadcast.Parts() && !b.isStopping(); i++ {
			b.store.AwaitCatchUp()
			w.stage(op{write: func(c *commit) { c.queues.AddPart(broadcast, i) }})
			if w.Sync() != nil {
				return
			}
		}
	})
}
