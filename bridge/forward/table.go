// Package forward puts messages on their way to other gateways: into a link's outbox, or into a queue in which they wait for that.
//
// Package routing says which link leads to a gateway, and package link carries what is in an outbox. This package is
// what lies between. It promises that each link carries one copy of a message, however many gateways lie behind it, and that
// the persistent messages of one destination reach each gateway in order, whichever of them have had to wait.
package forward

import (
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// A Table is one gateway's forwarding table: its routes, its links, and the queues of the messages that wait for those.
// Its methods may be called from any goroutine.
type Table struct {
	broker  core.Federation
	gateway string
	isLeaf  func(gateway string) bool
	log     zerolog.Logger

	routes atomic.Pointer[routes]
	// generation rises when a backlog is made or forgotten, so that a Plan knows when to look for its own again.
	generation atomic.Uint64
	requested  chan struct{} // is signalled when there are requests

	// mu comes after the core's locks, and before that of a backlog.
	mu       sync.RWMutex
	backlogs map[name.Name]*backlog
	unrouted []*queue.Consumer // wait for a change of the routes
	requests []queueRequest
}

// routes are a graph, and the links that this gateway's own edges in it stand for. They never change.
type routes struct {
	graph *routing.Graph
	links map[string]*link.Link
}

// A queueRequest asks for a store-and-forward queue on behalf of a consumer, which cannot make one while it holds another queue's lock.
type queueRequest struct {
	dest   name.Name
	key    queueKey
	waiter *queue.Consumer
}

// NewTable returns the Table of a gateway, with the store-and-forward queues that its store has. SetRoutes must come next.
// A hub has a Table for each leaf, which broker.Leaf names, and one for all other gateways. isLeaf must not call the core.
func NewTable(broker core.Federation, gateway string, isLeaf func(gateway string) bool, log zerolog.Logger) *Table {
	t := &Table{broker: broker, gateway: gateway, isLeaf: isLeaf, log: log, requested: make(chan struct{}, 1), backlogs: map[name.Name]*backlog{}}
	for _, q := range broker.ForwardQueues(t.queueFilter()) {
		if !t.owns(q.Name()) {
			continue
		}
		key, dest := splitName(q.Name())
		b := t.add(dest, key, q)
		if key.way == Via {
			b.restoredPeers = append(b.restoredPeers, key.gateway)
		}
	}
	return t
}

// queueFilter covers the Table's store-and-forward queues.
func (t *Table) queueFilter() name.Name {
	if t.broker.Leaf == "" {
		return name.OfQueue(name.BridgePrefix + name.AnyLevels)
	}
	return name.OfQueue(name.BridgePrefix + To + name.Separator + t.broker.Leaf + name.Separator + name.AnyLevels)
}

// owns reports whether a queue that queueFilter covers is the Table's.
func (t *Table) owns(n name.Name) bool {
	key, _ := splitName(n)
	return n.IsForwardQueue() && (t.broker.Leaf != "" || !t.isLeaf(key.gateway))
}

// SetRoutes makes every Plan follow a new graph. links has, by their ids, those of this gateway's edges. The Table keeps the map.
// The caller then calls Wake, once it holds no lock that comes after the core's.
func (t *Table) SetRoutes(graph *routing.Graph, links map[string]*link.Link) {
	t.routes.Store(&routes{graph, links})
}

// Graph returns the graph that was last set.
func (t *Table) Graph() *routing.Graph { return t.routes.Load().graph }

// FirstLink returns the link by which a destination's messages leave for a gateway just now, or nil.
func (t *Table) FirstLink(gateway string, dest name.Name) *link.Link {
	r := t.routes.Load()
	if route, ok := r.graph.For(dest).Live[gateway]; ok {
		return r.links[route.First.Link]
	}
	return nil
}

// awaitRoutes has a consumer woken when the routes change. It reports false, and does nothing, if they differ from seen already.
func (t *Table) awaitRoutes(seen *routes, waiter *queue.Consumer) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.routes.Load() != seen {
		return false
	}
	t.unrouted = append(t.unrouted, waiter)
	return true
}

// Wake wakes the consumers that wait for a route, together with others that have been taken from links.
func (t *Table) Wake(others []*queue.Consumer) {
	t.mu.Lock()
	unrouted := t.unrouted
	t.unrouted = nil
	t.mu.Unlock()
	queue.Wake(append(unrouted, others...)...)
}

func (t *Table) request(r queueRequest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests = append(t.requests, r)
	select {
	case t.requested <- struct{}{}:
	default:
	}
}

// Requested is signalled when MakeRequestedQueues has work to do.
func (t *Table) Requested() <-chan struct{} { return t.requested }

// MakeRequestedQueues makes the store-and-forward queues that consumers wait for, and wakes those.
func (t *Table) MakeRequestedQueues() {
	t.mu.Lock()
	requests := t.requests
	t.requests = nil
	t.mu.Unlock()
	for _, r := range requests {
		t.makeQueue(r.dest, r.key)
		queue.Wake(r.waiter)
	}
}
