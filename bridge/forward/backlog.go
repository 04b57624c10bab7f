package forward

import (
	"maps"
	"slices"
	"sync"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// A persistent message that cannot enter an outbox waits in a store-and-forward queue, which is a named queue for its destination.
// There are two ways to wait. Messages for one gateway wait "to" it. Those for several gateways behind one peer wait together,
// "via" that peer, so that they cross as one copy; if their routes part, they move on to queues of the first kind.
// So for each gateway, what waits "to" it is older than what waits "via" a peer, and a new message follows the newest.
const (
	To  = "to"
	Via = "via"
)

// A queueKey tells a store-and-forward queue from the others of its destination. The zero queueKey is none.
type queueKey struct{ way, gateway string }

func splitName(n name.Name) (key queueKey, dest name.Name) {
	key.way, key.gateway, dest = n.SplitForwardQueue()
	return key, dest
}

// A backlog is the store-and-forward queues of one destination.
type backlog struct {
	mu      sync.Mutex
	queues  map[queueKey]*queue.Queue
	lastVia map[string]string // has, for each gateway, the peer via which its messages last waited
	// restoredPeers are those whose Via queues are from an earlier run, and so may have messages for any gateway.
	restoredPeers []string
}

// backlogOf returns nil if none of a destination's messages has waited lately.
func (t *Table) backlogOf(dest name.Name) *backlog {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.backlogs[dest]
}

// makeQueue creates a store-and-forward queue. It takes the core's locks, so its caller must hold none of them.
func (t *Table) makeQueue(dest name.Name, key queueKey) {
	t.add(dest, key, t.broker.ForwardQueue(name.OfForwardQueue(key.way, key.gateway, dest)))
}

func (t *Table) add(dest name.Name, key queueKey, q *queue.Queue) *backlog {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.backlogs[dest]
	if b == nil {
		_, dest = splitName(q.Name()) // this Path is not in a buffer that will be used again
		b = &backlog{queues: map[queueKey]*queue.Queue{}, lastVia: map[string]string{}}
		t.backlogs[dest] = b
		t.generation.Add(1)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queues[key] = q
	return b
}

// Queues returns every store-and-forward queue, except those that have passed to another Table because their gateway has become a leaf.
func (t *Table) Queues() (all []*queue.Queue) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, b := range t.backlogs {
		b.mu.Lock()
		all = slices.AppendSeq(all, maps.Values(b.queues))
		b.mu.Unlock()
	}
	return slices.DeleteFunc(all, func(q *queue.Queue) bool { return !t.owns(q.Name()) })
}

// Waiting returns the store-and-forward queues in which messages wait To a gateway, or Via it.
func (t *Table) Waiting(way, gateway string) []*queue.Queue {
	return slices.DeleteFunc(t.Queues(), func(q *queue.Queue) bool {
		key, _ := splitName(q.Name())
		return key != queueKey{way, gateway} || q.Bytes() == 0
	})
}

// Depths counts the messages in store-and-forward queues, by the id of the link that they would take.
func (t *Table) Depths() map[string]int64 {
	graph, depths := t.Graph(), map[string]int64{}
	for _, q := range t.Queues() {
		key, dest := splitName(q.Name())
		view := graph.For(dest)
		route, ok := view.Live[key.gateway]
		if !ok {
			route, ok = view.Known[key.gateway]
		}
		if ok {
			depth, _ := q.Depth()
			depths[route.First.Link] += depth
		}
	}
	return depths
}

// ForgetDeletedQueues drops the store-and-forward queues that the core has removed for being idle.
func (t *Table) ForgetDeletedQueues() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for dest, b := range t.backlogs {
		b.mu.Lock()
		maps.DeleteFunc(b.queues, func(_ queueKey, q *queue.Queue) bool { return q.IsDeleted() })
		if len(b.queues) == 0 {
			delete(t.backlogs, dest)
			t.generation.Add(1)
		}
		b.mu.Unlock()
	}
}

// Everything below needs b.mu.

func (b *backlog) hasMessages(key queueKey) bool {
	q := b.queues[key]
	return q != nil && q.Bytes() > 0
}

// ahead returns the queue that a message for a gateway must wait in to keep its order, or the zero queueKey if it need not wait.
// peer is the gateway's next hop. A message that is not new comes from a Via queue, and so is older than all else in those.
func (b *backlog) ahead(gateway, peer string, isNew bool) queueKey {
	if isNew {
		via := queueKey{Via, b.lastPeer(gateway, peer)}
		if b.hasMessages(via) {
			return via
		}
	}
	to := queueKey{To, gateway}
	if b.hasMessages(to) {
		return to
	}
	return queueKey{}
}

// lastPeer returns the peer via which a gateway's messages last waited.
// After a restart it has to guess, and prefers the gateway's next hop if messages wait via that.
func (b *backlog) lastPeer(gateway, nextHop string) string {
	last, known := b.lastVia[gateway]
	if known || len(b.restoredPeers) == 0 {
		return last
	}
	for _, peer := range b.restoredPeers {
		if b.hasMessages(queueKey{Via, peer}) && (last == "" || peer == nextHop) {
			last = peer
		}
	}
	b.lastVia[gateway] = last
	return last
}

// mayHoldUpOthers reports whether a gateway that has a live route may have messages that wait via a peer.
// If so, a message for a gateway that has no route must not stay at the head of that queue.
func (b *backlog) mayHoldUpOthers(peer string, view *routing.View) bool {
	for gateway := range view.Live {
		if b.lastVia[gateway] == peer || slices.Contains(b.restoredPeers, peer) {
			return true
		}
	}
	return false
}
