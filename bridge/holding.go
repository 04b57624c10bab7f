package bridge

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
)

// A persistent message that cannot enter an outbox waits in a holding, a named queue for its destination.
// There are two ways to wait. Messages for one gateway wait "to" it. Those for several gateways behind one
// peer wait together, "via" that peer, so that they cross as one copy; if their routes part, they move on to the first kind.
// So for each gateway, what waits "to" it is older than what waits "via" a peer, and a new message follows the newest.
const (
	wayTo  = "to"
	wayVia = "via"
)

type holdingKey struct{ way, gateway string }

// A stream is the holdings of one destination.
type stream struct {
	dest name.Name

	mu      sync.Mutex
	spools  map[holdingKey]*core.Spool
	via     map[string]string // by gateway: the peer under which its messages last waited
	unsure  []string          // peers whose holdings are from an earlier run, and may have anyone's messages
	retired bool
}

type holdings struct {
	created atomic.Uint64 // rises when a stream comes or goes
	needed  chan struct{}

	mu      sync.RWMutex
	streams map[name.Name]*stream
	stalled []core.Waiter // have no route
	orders  []order
}

// An order is a holding that a waiter needs, and could not make while it had a queue's lock.
type order struct {
	dest   name.Name
	key    holdingKey
	waiter core.Waiter
}

func (h *holdings) restore(b *core.Broker) {
	h.streams, h.needed = map[name.Name]*stream{}, make(chan struct{}, 1)
	for _, spool := range b.Holdings() {
		way, gateway, dest := spool.Name().SplitHolding()
		if s := h.add(dest, holdingKey{way, gateway}, spool); way == wayVia {
			s.unsure = append(s.unsure, gateway)
		}
	}
}

func (h *holdings) stream(dest name.Name) *stream {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.streams[dest]
}

func (h *holdings) add(dest name.Name, key holdingKey, spool *core.Spool) *stream {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.streams[dest]
	if s == nil {
		_, _, dest = spool.Name().SplitHolding() // a Path that lasts
		s = &stream{dest: dest, spools: map[holdingKey]*core.Spool{}, via: map[string]string{}}
		h.streams[dest] = s
		h.created.Add(1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spools[key] = spool
	return s
}

// makeHolding needs the core's locks, so its caller holds none.
func (n *Network) makeHolding(dest name.Name, key holdingKey) {
	n.holdings.add(dest, key, n.broker.Holding(name.Holding(key.way, key.gateway, dest)))
}

func (h *holdings) order(o order) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.orders = append(h.orders, o)
	signal(h.needed)
}

func (n *Network) makeNeededHoldings() {
	h := &n.holdings
	h.mu.Lock()
	orders := h.orders
	h.orders = nil
	h.mu.Unlock()
	for _, o := range orders {
		n.makeHolding(o.dest, o.key)
		core.Wake(o.waiter)
	}
}

// stall has a waiter woken when the routes change. It reports false if they have since graph.
func (n *Network) stall(graph *routing.Graph, w core.Waiter) bool {
	h := &n.holdings
	h.mu.Lock()
	defer h.mu.Unlock()
	if n.graph.Load() != graph {
		return false
	}
	h.stalled = append(h.stalled, w)
	return true
}

func (h *holdings) takeStalled() (stalled []core.Waiter) {
	h.mu.Lock()
	defer h.mu.Unlock()
	stalled, h.stalled = h.stalled, nil
	return stalled
}

// tidy forgets the holdings that the core has removed.
func (h *holdings) tidy() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for dest, s := range h.streams {
		s.mu.Lock()
		maps.DeleteFunc(s.spools, func(_ holdingKey, spool *core.Spool) bool { return spool.Gone() })
		if s.retired = len(s.spools) == 0; s.retired {
			delete(h.streams, dest)
			h.created.Add(1)
		}
		s.mu.Unlock()
	}
}

// These need s.mu.

func (s *stream) holds(key holdingKey) bool {
	spool := s.spools[key]
	return spool != nil && spool.Bytes() > 0
}

// ahead returns the holding that a message for a gateway must wait behind, if any. peer is the gateway's next hop.
func (s *stream) ahead(gateway, peer string, isNew bool) (holdingKey, bool) {
	if isNew {
		if key := (holdingKey{wayVia, s.lastVia(gateway, peer)}); s.holds(key) {
			return key, true
		}
	}
	key := holdingKey{wayTo, gateway}
	return key, s.holds(key)
}

// isCutOff reports whether no gateway that has a route can have messages waiting via a peer. If one can, none may stand in their way.
func (s *stream) isCutOff(peer string, view *routing.View) bool {
	for gateway := range view.Live {
		if s.via[gateway] == peer || slices.Contains(s.unsure, peer) {
			return false
		}
	}
	return true
}

// lastVia has to guess after a restart. It takes the gateway's next hop, if it has one and messages wait there.
func (s *stream) lastVia(gateway, peer string) string {
	last, known := s.via[gateway]
	if !known && len(s.unsure) > 0 {
		for _, earlier := range s.unsure {
			if s.holds(holdingKey{wayVia, earlier}) && (last == "" || earlier == peer) {
				last = earlier
			}
		}
		s.via[gateway] = last
	}
	return last
}
