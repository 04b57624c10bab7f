package forward

import (
	"maps"
	"slices"

	"github.com/trestle-mq/trestle/core/name"
)

// Waiting is what the store-and-forward queues hold for one gateway.
type Waiting struct {
	// Messages includes all that wait via the gateway, or together with its own via a peer.
	Messages int64
	// IsStranded says that some have no live route. Stranded is then the first of their destinations.
	IsStranded bool
	Stranded   name.Name
}

// WaitingByGateway returns what waits for each gateway that has messages here.
func (t *Table) WaitingByGateway() map[string]Waiting {
	graph, all := t.Graph(), map[string]Waiting{}
	for _, q := range t.Queues() {
		depth, _ := q.Depth()
		if depth == 0 {
			continue
		}
		key, dest := splitName(q.Name())
		for _, gateway := range t.waitersIn(key, dest) {
			w := all[gateway]
			w.Messages += depth
			if !graph.For(dest).Reaches(gateway) && (!w.IsStranded || dest.Path < w.Stranded.Path) {
				w.IsStranded, w.Stranded = true, dest
			}
			all[gateway] = w
		}
	}
	return all
}

// waitersIn returns the gateways that the messages of a store-and-forward queue may be for.
func (t *Table) waitersIn(key queueKey, dest name.Name) []string {
	b := t.backlogOf(dest)
	if key.way != Via || b == nil {
		return []string{key.gateway}
	}
	view, waiters := t.Graph().For(dest), map[string]bool{key.gateway: true}
	b.mu.Lock()
	defer b.mu.Unlock()
	for gateway, route := range view.Known {
		peer, isKnown := b.lastVia[gateway]
		if !isKnown && slices.Contains(b.restoredPeers, key.gateway) {
			peer = route.First.To
		}
		if peer == key.gateway {
			waiters[gateway] = true
		}
	}
	return slices.Collect(maps.Keys(waiters))
}
