package core

import (
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/scan"
)

const (
	sweepInterval = time.Second
	// One sweep visits maxSwept destinations, and the next goes on from there. It flushes after each sweepBatch of them.
	maxSwept   = 50_000
	sweepBatch = 500
)

// sweepLoop does for all destinations what would otherwise need a timer in each.
func (b *Broker) sweepLoop() {
	w := b.newWriter()
	tick := time.NewTicker(sweepInterval)
	defer tick.Stop()
	var next uint64
	for {
		select {
		case <-b.stopping:
			return
		case <-tick.C:
		}
		now := message.Now()
		b.checkDisk()
		b.topics.Sweep(now)
		b.sweepRetained(now)
		b.alerts.sweep(now)
		b.sweepBacklogs()
		next = b.sweepDestinations(w, next)
		_ = w.Flush() // a failed commit stops the whole gateway
	}
}

// sweepDestinations visits the durable destinations from an id on. It returns the id to go on from, or 0 after the last.
func (b *Broker) sweepDestinations(w *Writer, from uint64) (next uint64) {
	count := 0
	for d := range scan.Unlocked(b.mu.RLocker(), &b.stored, from) {
		if count == maxSwept || count%sweepBatch == 0 && w.Flush() != nil {
			return d.ID()
		}
		count++
		report := d.Sweep(w.scratch().Scratch)
		d.raiseAlerts(&report, w.Now())
		if d.mayBeUnwanted(&report, w.Now()) {
			b.removeIfUnwanted(w, d)
		}
	}
	return 0
}

// mayBeUnwanted reports whether the destination is an expired session, or an idle queue that nobody uses.
func (d *destination) mayBeUnwanted(report *queue.SweepReport, now int64) bool {
	b := d.broker
	// The empty queue of a shared subscription has no use once its group is over, however recent that is.
	idle := d.Name().IsShare() || now-report.LastUsed >= b.limits().IdleQueueTimeout.Milliseconds()
	if d.session == nil && (!d.isNamed() || report.Depth > 0 || !idle) {
		return false
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	return d.isUnwanted(now)
}

// isUnwanted is the part of mayBeUnwanted that needs Broker.mu.
func (d *destination) isUnwanted(now int64) bool {
	if s := d.session; s != nil {
		return d.broker.sessions[s.id] == s && s.hasExpired(now)
	}
	return len(d.feeds) == 0 && d.members == 0 && !d.isSubscribedByName()
}

func (b *Broker) removeIfUnwanted(w *Writer, d *destination) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !d.isUnwanted(w.Now()):
	case d.session != nil:
		d.session.end(w, "its session expired")
	case d.CloseIfEmpty():
		b.deleteDestination(w, d, "it was unused")
	}
}
