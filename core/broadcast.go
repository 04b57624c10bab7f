package core

import "github.com/trestle-mq/trestle/core/queue"

// finishBroadcast has later commits store the copies of a batch's broadcast. It is called while the batch is being written.
//
// The message is durable once the batch is committed. But its writer is held back, and a client's confirmation delayed,
// until every copy is in its queue. So a publisher neither overtakes the message nor outruns the disk.
func (b *Broker) finishBroadcast(broadcast *queue.Broadcast, from *batch) {
	publisher, done := from.writer, make(chan struct{})
	if publisher != nil {
		publisher.pending.Add(maxWriterWeight)
	}
	if publisher != nil && publisher.client != nil {
		from.holdFor(done)
	}
	end := func() {
		close(done)
		if publisher != nil {
			publisher.released(maxWriterWeight)
		}
	}
	started := b.spawn(func() {
		defer end()
		b.storeParts(broadcast)
	})
	if !started {
		end()
	}
}

// storeParts stores a broadcast's copies, one part in each commit. It gives up if the gateway stops, since the next start stores the rest.
func (b *Broker) storeParts(broadcast *queue.Broadcast) {
	w := b.newWriter()
	isFinished := false
	for !isFinished && !b.isStopping() {
		b.store.AwaitCatchUp()
		w.stage(op{write: func(c *commit) { isFinished = c.queues.AddPart(broadcast) }})
		if w.Sync() != nil {
			return
		}
	}
}
