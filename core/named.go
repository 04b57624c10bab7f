package core

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// Everything here needs Broker.mu, unless it says otherwise.

// namedQueue returns the queue with this name, made if need be.
func (b *Broker) namedQueue(n name.Name) *queue {
	if q, ok := b.named.Get(n.Path); ok {
		return q
	}
	n.Path = strings.Clone(n.Path)
	return b.newNamedQueue(b.newID(), n)
}

func (b *Broker) newNamedQueue(id uint64, n name.Name) *queue {
	q := b.newQueue(id, namedQueue, n)
	b.named.Set(n.Path, q)
	for _, source := range b.roaming.Match(nil, n.Path) {
		if source.Name.Covers(n) {
			source.consume(q)
		}
	}
	// A queue that a sender named with a wildcard serves the consumers of every name that it matches.
	if q.wild = n.IsFilter() && b.FeedOf(n) == nil && !n.IsBridge(); q.wild {
		b.wildQueues.Add(n.Path, q)
		for _, other := range b.queuesUnder(n) {
			for _, source := range other.ownSources() {
				source.consume(q)
			}
		}
	}
	return q
}

// queuesUnder returns the named queues that a filter covers.
func (b *Broker) queuesUnder(filter name.Name) (found []*queue) {
	prefix := filter.LiteralPrefix()
	b.named.Ascend(prefix, func(path string, q *queue) bool {
		if filter.Covers(q.name) {
			found = append(found, q)
		}
		return strings.HasPrefix(path, prefix)
	})
	return found
}

// ownSources returns the subscriptions that take from q and name it exactly.
func (q *queue) ownSources() (sources []*Source) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range q.consumers {
		if c.browsing == nil && c.source.Name == q.name {
			sources = append(sources, c.source)
		}
	}
	return sources
}

// consumeQueues attaches a source to the queues that its name stands for.
func (b *Broker) consumeQueues(c *Client, source *Source) {
	n := source.Name
	single := !n.IsFilter() || b.FeedOf(n) != nil
	if source.Remote != nil {
		single = source.Remote.Exact
	}
	switch {
	case source.Browse:
		for _, q := range b.queuesUnder(n) {
			if !single || q.name == n {
				source.consume(q)
			}
		}
		if len(source.consumers) == 0 {
			source.consume(b.newVolatileQueue("an empty browse"))
		}
	case single:
		q := b.namedQueue(n)
		if source.Remote == nil {
			if b.collect(c, q); n.IsShare() {
				source.share = b.joinShare(n)
			}
		}
		source.consume(q)
		for _, wild := range b.wildQueues.Match(nil, n.Path) {
			source.consume(wild)
		}
	default:
		source.roams = true
		b.roaming.Add(n.Path, source)
		for _, q := range b.queuesUnder(n) {
			source.consume(q)
		}
	}
}

// isSubscribedByName reports whether a consumer keeps q from being removed when idle. The caller holds q.mu.
func (q *queue) isSubscribedByName() bool {
	return slices.ContainsFunc(q.consumers, func(c *consumer) bool { return c.browsing != nil || !c.source.roams && !q.wild })
}

// forgetNamed takes a queue that is being deleted out of the name space, and away from its consumers.
func (b *Broker) forgetNamed(q *queue) {
	b.named.Delete(q.name.Path)
	if q.wild {
		b.wildQueues.Remove(q.name.Path, q)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range q.consumers {
		delete(c.source.consumers, q)
	}
}

// lookUpQueue returns the queue that messages for this name go to, made if need be. It takes Broker.mu itself.
// A limited caller is refused a queue past MaxDestinations.
func (b *Broker) lookUpQueue(n name.Name, limited bool) (*queue, error) {
	b.mu.RLock()
	q, ok := b.named.Get(n.Path)
	ready := ok && !q.needsFeed()
	b.mu.RUnlock()
	if ready {
		return q, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.checkTemporary(n); err != nil {
		return nil, err
	}
	if err := b.roomForQueue(n); err != nil && limited {
		return nil, err
	}
	q = b.namedQueue(n)
	b.collectForSender(q)
	return q, nil
}

// deleteForLocals deletes a named queue. What stands for another gateway there finds an empty queue in its place.
func (b *Broker) deleteForLocals(c *Client, q *queue, why string) {
	remote := slices.DeleteFunc(q.ownSources(), func(s *Source) bool { return s.Remote == nil || s.roams })
	b.deleteQueue(c, q, why)
	if len(remote) == 0 && !q.mirrored {
		return
	}
	fresh := b.namedQueue(q.name)
	for _, source := range remote {
		source.consume(fresh)
	}
	fresh.mirrored = q.mirrored
	if q.mirrored {
		b.feed(fresh, Feed{q.feeds[0].filter, q.selectorAware})
	}
}
