package core

import "time"

const (
	sweepInterval = time.Second
	// Each sweep visits sweepBatches times sweepBatch queues, and the next goes on from there.
	sweepBatch   = 500
	sweepBatches = 100
)

// sweepLoop does for all queues what would otherwise need a timer in each.
func (b *Broker) sweepLoop() {
	c := b.internalClient()
	tick := time.NewTicker(sweepInterval)
	defer tick.Stop()
	var next uint64
	for {
		select {
		case <-b.stopping:
			return
		case <-tick.C:
		}
		b.checkDisk()
		b.topics.sweep(now())
		b.sweepRetained(now())
		b.troubles.sweep(now())
		for range sweepBatches {
			if next = b.sweep(c, next); c.Flush() != nil || next == 0 {
				break
			}
		}
	}
}

// sweep visits a batch of queues, and returns the id to go on from, or 0 after the last.
func (b *Broker) sweep(c *Client, from uint64) (next uint64) {
	var batch, unwanted []*queue
	b.mu.RLock()
	b.stored.Ascend(from, func(id uint64, q *queue) bool {
		if len(batch) == sweepBatch {
			next = id
			return false
		}
		if batch = append(batch, q); q.session != nil && q.session.expired(c.Now()) {
			unwanted = append(unwanted, q)
		}
		return true
	})
	b.mu.RUnlock()
	for _, q := range batch {
		if q.tidy(c.scratch()) {
			unwanted = append(unwanted, q)
		}
	}
	for _, q := range unwanted {
		b.removeIfUnwanted(c, q)
	}
	return next
}

// tidy frees what a queue that stands still has in memory, and reports whether it looks unused.
func (q *queue) tidy(w *work) (unused bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lookForTrouble(w.now)
	q.reportDrops()
	q.reapIfDue(w)
	if q.busy {
		q.lastUsed = w.now
	} else {
		q.overflow = false
		q.evict(0, nil)
	}
	q.busy = false
	// The empty queue of a shared subscription has no use once its group is over, however recent that is.
	idle := q.name.IsShare() || w.now-q.lastUsed >= q.broker.limits().IdleQueueTimeout.Milliseconds()
	return q.kind == namedQueue && q.depth == 0 && idle && !q.isSubscribedByName()
}

func (b *Broker) removeIfUnwanted(c *Client, q *queue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := q.session; s != nil {
		if b.sessions[s.id] == s && s.expired(c.Now()) {
			s.end(c, "its session expired")
		}
		return
	}
	q.mu.Lock()
	wanted := len(q.feeds) > 0 || q.members > 0 || q.isSubscribedByName()
	q.mu.Unlock()
	if !wanted && q.reserved.CompareAndSwap(0, deletedReservation) {
		b.deleteQueue(c, q, "it was unused")
	}
}

// checkDisk notes whether publishes are to be refused.
func (b *Broker) checkDisk() {
	free := b.store.Free()
	b.diskFree.Store(free)
	low := free < b.limits().DiskReserve
	if b.diskLow.Swap(low) == low {
		return
	}
	if low {
		b.opts.Log.Error().Int64("free", free).Int64("disk_reserve", b.limits().DiskReserve).
			Msg("the disk is below its reserve: messages that would be stored are refused, and consumers go on")
	} else {
		b.opts.Log.Info().Int64("free", free).Msg("the disk is above its reserve again")
	}
}
