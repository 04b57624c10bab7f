package core

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
)

// This file is the named queues. Everything here needs Broker.mu, unless it says otherwise.

// namedQueue returns the queue that has a name, which is made if need be.
func (b *Broker) namedQueue(n name.Name) *destination {
	if d, ok := b.named.Get(n.Path); ok {
		return d
	}
	n.Path = strings.Clone(n.Path)
	return b.newNamedQueue(b.ids.Next(), n)
}

// newNamedQueue makes a queue, and attaches the subscriptions that reach it by a wildcard.
func (b *Broker) newNamedQueue(id uint64, n name.Name) *destination {
	isWildcard := n.IsFilter() && b.FeedOf(n) == nil && !n.IsBridge()
	d := b.add(&destination{kind: record.KindNamed, isWildcard: isWildcard}, id, n, nil)
	b.named.Set(n.Path, d)
	if n.IsOutbound() {
		d.outbound = new(outboundQueue)
	}
	d.noteMade()
	for _, sub := range b.wildcardConsumers.Match(nil, n.Path) {
		if sub.Name.Covers(n) {
			sub.attach(d)
		}
	}
	if !isWildcard {
		return d
	}
	b.wildcardQueues.Add(n.Path, d)
	for _, other := range b.queuesUnder(n) {
		for _, sub := range other.exactSubscriptions() {
			sub.attach(d)
		}
	}
	return d
}

// findQueue returns the queue that has a name, or nil. It takes b.mu itself.
func (b *Broker) findQueue(n name.Name) *destination {
	if n.Kind != name.Queue {
		return nil
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	d, _ := b.named.Get(n.Path)
	return d
}

// queueForSending returns the queue that the messages for a name go to, which is made if need be.
// A limited caller is refused a queue past MaxDestinations. It takes b.mu itself.
func (b *Broker) queueForSending(n name.Name, limited bool) (*destination, error) {
	b.mu.RLock()
	d, exists := b.named.Get(n.Path)
	ready := exists && !d.needsFeed() && !d.isRevivedByUse()
	b.mu.RUnlock()
	if ready {
		return d, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.checkTemporary(n); err != nil {
		return nil, err
	}
	if err := b.roomForQueue(n); err != nil && limited {
		return nil, err
	}
	d = b.namedQueue(n)
	b.collectForSender(d)
	return d, nil
}

// queuesUnder returns the named queues that a filter covers.
func (b *Broker) queuesUnder(filter name.Name) (found []*destination) {
	for _, d := range b.queuesWithPrefix(filter.LiteralPrefix(), filter.IsFilter()) {
		if filter.Covers(d.Name()) {
			found = append(found, d)
		}
	}
	return found
}

// queuesWithPrefix returns the named queues whose Paths begin with a prefix, or without all, only the first of them.
func (b *Broker) queuesWithPrefix(prefix string, all bool) (found []*destination) {
	b.named.Ascend(prefix, func(path string, d *destination) bool {
		if !strings.HasPrefix(path, prefix) {
			return false
		}
		found = append(found, d)
		return all
	})
	return found
}

// exactSubscriptions returns the subscriptions that take messages from the queue, and have its very name.
func (d *destination) exactSubscriptions() []*Subscription {
	return slices.DeleteFunc(slices.Clone(d.subscriptions.Items()), func(sub *Subscription) bool {
		return sub.Browse != nil || sub.Name != d.Name()
	})
}

// isSubscribedByName reports whether a subscription keeps the queue from being removed when it is idle.
func (d *destination) isSubscribedByName() bool {
	return slices.ContainsFunc(d.subscriptions.Items(), func(sub *Subscription) bool {
		return sub.Browse != nil || !sub.isWildcard && !d.isWildcard
	})
}

// forgetNamed takes a queue that is being deleted out of the name space, and away from its subscriptions.
func (b *Broker) forgetNamed(d *destination) {
	b.named.Delete(d.Name().Path)
	d.noteRemoved()
	if d.isWildcard {
		b.wildcardQueues.Remove(d.Name().Path, d)
	}
	for _, sub := range d.subscriptions.Items() {
		delete(sub.consumers, d)
	}
}

// deleteKeepingProxies deletes a named queue. If other gateways consume from it or have its group,
// it is made again, empty, and their proxy consumers are attached to the new one.
func (b *Broker) deleteKeepingProxies(w *Writer, d *destination, why string) {
	proxies := slices.DeleteFunc(d.exactSubscriptions(), func(sub *Subscription) bool { return sub.Proxy == nil || sub.isWildcard })
	b.deleteDestination(w, d, why)
	if len(proxies) == 0 && !d.isMirrored() {
		return
	}
	fresh := b.namedQueue(d.Name())
	for _, sub := range proxies {
		sub.attach(fresh)
	}
	fresh.mirroredFor = d.mirroredFor
	if d.isMirrored() {
		b.holdForRemoteGroup(fresh)
		b.feed(fresh, d.currentFeed())
	}
}
