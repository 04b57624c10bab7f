package core

import (
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/scan"
)

const (
	sweepInterval = time.Second
	// One sweep visits maxSwept named queues and as many other destinations, and the next goes on from there.
	// The two take turns apart, so that a million sessions do not delay a queue's alerts. It flushes after each sweepBatch of them.
	maxSwept   = 50_000
	sweepBatch = 500
)

// sweepLoop does for all destinations what would otherwise need a timer in each.
func (b *Broker) sweepLoop() {
	w := b.newWriter()
	tick := time.NewTicker(sweepInterval)
	defer tick.Stop()
	b.surveyQueues()
	var (
		nextQueue string
		nextOther uint64
	)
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
		b.alerts.sweepBuffers(now)
		b.sweepBacklogs()
		nextQueue = b.sweepQueues(w, nextQueue)
		nextOther = b.sweepOthers(w, nextOther)
		_ = w.Flush() // a failed commit stops the whole gateway
	}
}

// surveyQueues raises the alerts of the backlogs that a start has found, so that they do not wait for the first sweep.
func (b *Broker) surveyQueues() {
	now := message.Now()
	for d := range scan.Unlocked(b.mu.RLocker(), &b.named, "") {
		d.updateAlerts(&queue.SweepReport{Status: d.Status()}, now)
	}
}

// sweepQueues visits the named queues from a Path on. It returns the Path to go on from, or "" after the last.
func (b *Broker) sweepQueues(w *Writer, from string) (next string) {
	count := 0
	for d := range scan.Unlocked(b.mu.RLocker(), &b.named, from) {
		if !mayGoOnSweeping(w, count) {
			return d.Name().Path
		}
		count++
		report := d.sweep(w)
		if d.isIdle(&report, w.Now()) {
			b.removeIfUnused(w, d, report.Depth)
		}
	}
	return ""
}

// sweepOthers visits the other durable destinations from an id on. It returns the id to go on from, or 0 after the last.
func (b *Broker) sweepOthers(w *Writer, from uint64) (next uint64) {
	count := 0
	for d := range scan.Unlocked(b.mu.RLocker(), &b.stored, from) {
		if d.isNamed() {
			continue
		}
		if !mayGoOnSweeping(w, count) {
			return d.ID()
		}
		count++
		d.sweep(w)
		if d.session != nil {
			b.endIfExpired(w, d.session)
		}
	}
	return 0
}

// mayGoOnSweeping is asked before each visit, with the number of those before it. It flushes if that is due.
func mayGoOnSweeping(w *Writer, visited int) bool {
	return visited < maxSwept && (visited%sweepBatch != 0 || w.Flush() == nil)
}

func (d *destination) sweep(w *Writer) queue.SweepReport {
	report := d.Sweep(w.scratch().Scratch)
	d.updateAlerts(&report, w.Now())
	return report
}

// endIfExpired ends a session whose time is up. It takes the write lock only then, since it runs for each session.
func (b *Broker) endIfExpired(w *Writer, s *Session) {
	hasExpired := func() bool { return b.sessions[s.id] == s && s.hasExpired(w.Now()) }
	b.mu.RLock()
	isDue := hasExpired()
	b.mu.RUnlock()
	if !isDue {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if hasExpired() {
		s.end(w, "its session expired")
	}
}

// idleRules say when the sweeper removes a named queue.
type idleRules struct {
	timeout time.Duration
	// never is set for a queue that stays however long it is idle.
	never bool
	// endsGroup lets a consumer queue go too, and discards a queue that holds messages.
	endsGroup, discards bool
}

func (d *destination) idleRules() idleRules {
	limits, rules, n := d.broker.limits(), d.rules.Load(), d.Name()
	switch {
	case n.IsShare(): // its empty queue has no use once its group is over, however recent that is
		return idleRules{}
	case limits.declared[n]:
		return idleRules{never: true}
	case n.IsBridge() || n.IsTemporary(): // the gateway makes and ends these itself
		return idleRules{timeout: limits.IdleQueueTimeout}
	}
	// A dead-letter queue seldom has a consumer, and a policy for all queues must not empty it for that.
	discards := rules.DiscardWhenIdle && !limits.policies.IsDeadLetterQueue(n)
	if rules.IdleTimeout == nil {
		return idleRules{timeout: limits.IdleQueueTimeout, discards: discards}
	}
	return idleRules{timeout: *rules.IdleTimeout, never: *rules.IdleTimeout == 0, endsGroup: true, discards: discards}
}

// isIdle reports whether a named queue has stood still for so long that it is to go, unless somebody still uses it.
func (d *destination) isIdle(report *queue.SweepReport, now int64) bool {
	if report.Depth > 0 && !d.rules.Load().DiscardWhenIdle {
		return false
	}
	rules, since := d.idleRules(), report.LastUsed
	if report.Depth > 0 { // every message gets the whole timeout in which to be consumed
		since = max(since, report.LastGrew)
	}
	return !rules.never && (report.Depth == 0 || rules.discards) && now-since >= rules.timeout.Milliseconds()
}

// isUnused reports whether nothing keeps an idle queue that holds some number of messages. The caller holds Broker.mu.
func (d *destination) isUnused(depth int64) bool {
	rules := d.idleRules()
	current, _ := d.broker.named.Get(d.Name().Path)
	isForClient := func(sub *Subscription) bool { return sub.Proxy == nil || sub.Proxy.IsConsumer }
	switch {
	case current != d || rules.never || d.members > 0:
		return false
	case len(d.feeds) > 0 && (!d.owned || !rules.endsGroup):
		return false
	case depth > 0: // another gateway may be about to take the messages
		return rules.discards && d.subscriptions.Len() == 0 && !d.isMirrored()
	case d.owned: // a consumer by wildcard needs the queue to go on collecting, and a proxy that only stands for a group does not
		return !slices.ContainsFunc(d.subscriptions.Items(), isForClient)
	}
	return !d.isSubscribedByName()
}

// removeIfUnused deletes an idle queue, unless something keeps it. It takes the write lock only then.
func (b *Broker) removeIfUnused(w *Writer, d *destination, depth int64) {
	b.mu.RLock()
	isUnused := d.isUnused(depth)
	b.mu.RUnlock()
	if !isUnused {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !d.isUnused(depth) {
		return
	}
	isClosed := depth == 0 && d.CloseIfEmpty() || depth > 0 && d.CloseIfStill()
	if !isClosed {
		return
	}
	const why = "it was idle, and its policy sets discard_when_idle"
	if d.owned {
		b.opts.Log.Info().Stringer("queue", d).Msg("removed a consumer queue after its policy's idle_timeout; it collects again when a client uses it")
		b.deleteKeepingProxies(w, d, why)
	} else {
		b.deleteDestination(w, d, why)
	}
	discarded, _ := d.Discarded()
	b.totals.dropped[d.kind].Add(discarded)
}
