package core

import (
	"strings"

	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
)

// This file is the named queues that a binding fills: the consumer queues of virtual topics, and the queues of MQTT's
// shared subscriptions. Such a queue is owned if its group exists at this gateway, and mirrored if that exists at another.
// It collects in either case. Everything here needs Broker.mu, unless it is exported.

// FeedOf returns what a queue of this name collects, or nil if it is an ordinary queue.
func (b *Broker) FeedOf(n name.Name) *policy.Feed { return policy.FeedOf(b.virtualTopics, n) }

// isConsumerQueue reports whether a name is that of a virtual topic's consumer queue. It needs no lock.
func (b *Broker) isConsumerQueue(n name.Name) bool {
	return b.FeedOf(n) != nil && !n.IsShare() && !n.IsTemporary()
}

// ConcreteQueue returns the name of the consumer queue that a delivery comes from, with the message's topic in place of the queue's filter.
func (b *Broker) ConcreteQueue(d *queue.Delivery) name.Name {
	n := d.Queue
	if feed := b.FeedOf(n); feed != nil {
		n.Path = strings.TrimSuffix(n.Path, feed.Filter.Path) + d.Dest.Path
	}
	return n
}

// collectForSubscriber is for a queue that a client has subscribed to. If it is a consumer queue it collects from here on,
// and the client's next reply waits until that is stored and known to the other gateways.
func (b *Broker) collectForSubscriber(w *Writer, d *destination) {
	switch {
	case d.owned:
		w.Barrier() // whoever started it may be waiting for the same commit
	case b.own(d):
		w.stage(d.saveGroup())
		w.submit()
	case d.isRevivedByUse():
		b.storeEnded(d, record.NotEnded)
	}
	if d.owned {
		w.awaitDemand(d.groupDemand())
	}
}

// collectForSender is for a queue that something is sent or moved to. A consumer queue
// that is listed and holds messages would be expected to collect, and must not leave a gap.
func (b *Broker) collectForSender(d *destination) {
	if d.needsFeed() && b.own(d) {
		b.submitOp(0, d.saveGroup())
	} else if d.isRevivedByUse() {
		b.storeEnded(d, record.NotEnded)
	}
}

// isRevivedByUse reports whether the queue is what is left of another gateway's group. A sender or a subscriber ends that state.
// That matters where no virtual topic here fits its name, so that it goes on as an ordinary queue.
func (d *destination) isRevivedByUse() bool {
	return d.ended != record.NotEnded && len(d.feeds) == 0 && !d.Name().IsShare()
}

// holdForRemoteGroup is for a queue that gets messages for the sake of a group at another gateway. It stores that the
// queue only keeps its backlog without a mirror, because a start would otherwise take that backlog for a group of its own.
func (b *Broker) holdForRemoteGroup(d *destination) {
	if d.owned || d.Name().IsShare() {
		b.storeEnded(d, record.NotEnded)
	} else {
		b.storeEnded(d, record.KeepsBacklog)
	}
}

// needsFeed reports whether the queue has a consumer queue's name, and nothing fills it yet.
func (d *destination) needsFeed() bool {
	b, n := d.broker, d.Name()
	isReserved := n.IsShare() || n.IsBridge() || n.IsTemporary()
	return len(d.feeds) == 0 && !isReserved && b.FeedOf(n) != nil && !b.limits().policies.IsDeadLetterQueue(n)
}

func (d *destination) saveGroup() op {
	return d.define(record.QueueDef{Name: d.Name().Path, Collects: d.owned, Ended: d.ended})
}

func (d *destination) setEnded(ended record.Ending) {
	d.ended = ended
	d.SetAbandoned(ended == record.DeadLettersBacklog)
}

// storeEnded is setEnded for a change that must outlast a restart.
func (b *Broker) storeEnded(d *destination, ended record.Ending) {
	isChange := ended != d.ended
	d.setEnded(ended)
	if isChange {
		b.submitOp(0, d.saveGroup())
	}
}

func (d *destination) groupDemand() demand.Demand {
	return demand.Demand{Kind: demand.Group, Name: d.Name(), Durable: true, Feed: *d.broker.FeedOf(d.Name())}
}

// own makes a queue's group exist at this gateway. It reports false, and does nothing, for an ordinary queue.
func (b *Broker) own(d *destination) bool {
	feed := b.FeedOf(d.Name())
	if feed == nil {
		return false
	}
	d.owned = true
	d.setEnded(record.NotEnded)
	b.feed(d, *feed)
	b.advertise(d.groupDemand(), 1, 0)
	return true
}

func (b *Broker) disown(w *Writer, d *destination) {
	if d.owned {
		d.owned = false
		b.withdraw(w, d.groupDemand())
	}
}

// feed binds a queue to the topics that fill it, unless it is bound already.
func (b *Broker) feed(d *destination, feed policy.Feed) {
	if len(d.feeds) > 0 {
		return
	}
	d.SetSelectorAware(feed.SelectorAware)
	bound := &binding{dest: d, topics: feed.Filter, maxQoS: 2}
	if feed.SelectorAware {
		bound.filter = &queue.Filter{SelectorAware: true}
	} else if d.Name().IsShare() {
		bound.filter, bound.keepRetain = &queue.Filter{TransientIfConsumed: true}, true
	}
	d.feeds = []*binding{bound}
	b.bind(bound)
}

// currentFeed returns what feed was given.
func (d *destination) currentFeed() policy.Feed {
	bound := d.feeds[0]
	return policy.Feed{Filter: bound.topics, SelectorAware: bound.filter != nil && bound.filter.SelectorAware}
}

// joinShare keeps the queue of a shared subscription alive until the matching leaveShare.
func (b *Broker) joinShare(n name.Name) *destination {
	d := b.namedQueue(n)
	d.members++
	d.noteMembers()
	return d
}

// noteMembers tells the queue of a shared subscription how many members it has. Those at other gateways count as one.
func (d *destination) noteMembers() {
	if d.isMirrored() && d.members > 0 {
		d.SetMembers(int(d.members) + 1)
	} else {
		d.SetMembers(int(d.members))
	}
}

func (b *Broker) leaveShare(w *Writer, d *destination) {
	d.members--
	d.noteMembers()
	if d.members == 0 {
		b.endShare(w, d)
	}
}

// endShare is for a shared subscription that has no member here any more.
func (b *Broker) endShare(w *Writer, d *destination) {
	if !d.isMirrored() {
		b.deleteDestination(w, d, "its shared subscription lost its last member")
		return
	}
	b.disown(w, d) // the group goes on at another gateway
	w.stage(d.saveGroup())
	w.submit()
}

// Mirror has a queue collect for a group that exists at another gateway.
// Whatever that gateway says, the queue collects only the topics that end its name.
func (f Federation) Mirror(n name.Name, feed policy.Feed) {
	b := f.broker
	if own := b.FeedOf(n); own != nil {
		feed.Filter = own.Filter
	} else if !isNamedAfter(n, feed.Filter) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	d := b.namedQueue(n)
	if d.mirroredFor == nil {
		d.mirroredFor = map[string]struct{}{}
	}
	d.mirroredFor[f.Leaf] = struct{}{}
	d.noteMembers()
	b.holdForRemoteGroup(d)
	b.feed(d, feed)
}

// isNamedAfter reports whether a queue's name ends with a topic filter. A leaf's prefix may begin both.
func isNamedAfter(n, topics name.Name) bool {
	path, filter := n.Path, topics.Path
	for !strings.HasSuffix(path, name.Separator+filter) {
		level, rest, goesOn := strings.Cut(filter, name.Separator)
		shorter, isShared := strings.CutPrefix(path, level+name.Separator)
		if !goesOn || !isShared {
			return false
		}
		path, filter = shorter, rest
	}
	return true
}

func (d *destination) isMirrored() bool { return len(d.mirroredFor) > 0 }

// A MirrorEnd is why a Mirror ends. It decides what becomes of the messages that only the mirror collected.
type MirrorEnd uint8

const (
	// OwnerOutOfReach leaves them in the queue: the group goes on, but no link carries its queue.
	OwnerOutOfReach MirrorEnd = iota
	// GroupEnded deletes those of a shared subscription, as its last member's gateway does, and dead-letters those of a consumer queue.
	GroupEnded
	// OwnerForgotten leaves those of a consumer queue for its next consumer, and dead-letters those of a shared subscription,
	// which does not outlive its members.
	OwnerForgotten
)

// DeadLetters reports whether the messages that a mirror still has after this end become dead letters.
func (why MirrorEnd) DeadLetters(mirror name.Name) bool {
	return why == GroupEnded || why == OwnerForgotten && mirror.IsShare()
}

// MirrorBacklog returns the depth of a group's queue, and whether the group would go on here after Unmirror.
func (f Federation) MirrorBacklog(n name.Name) (depth int64, goesOn bool) {
	b := f.broker
	b.mu.RLock()
	defer b.mu.RUnlock()
	d, ok := b.named.Get(n.Path)
	if !ok {
		return 0, false
	}
	goesOn = d.owned
	for area := range d.mirroredFor {
		goesOn = goesOn || area != f.Leaf
	}
	depth, _ = d.Depth()
	return depth, goesOn
}

// Unmirror ends a Mirror.
func (f Federation) Unmirror(n name.Name, why MirrorEnd) {
	b := f.broker
	w := b.newWriter()
	defer w.endBatch()
	b.mu.Lock()
	defer b.mu.Unlock()
	d, ok := b.named.Get(n.Path)
	if !ok {
		return
	}
	delete(d.mirroredFor, f.Leaf)
	d.noteMembers()
	if d.owned || d.isMirrored() {
		return
	}
	if why == GroupEnded && n.IsShare() && d.members == 0 {
		b.deleteKeepingProxies(w, d, "its shared subscription lost its last member")
		return
	}
	for _, bound := range d.feeds {
		b.unbind(w, bound)
	}
	d.feeds = nil
	if why.DeadLetters(n) {
		b.storeEnded(d, record.DeadLettersBacklog)
	} else {
		b.storeEnded(d, record.KeepsBacklog)
	}
}
