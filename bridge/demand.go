package bridge

import (
	"sync"
	"time"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/demand"
)

// localDemand adds up the demand of this gateway's own consumers. What changes
// while one update is being sent goes into the next, so a burst of subscriptions costs few.
type localDemand struct {
	changed chan struct{} // is signalled when there is something to advertise

	mu      sync.Mutex
	amounts map[demand.Demand]routing.Amount
	awaited map[demand.Demand]*announcement
	// The rest is for the next update. The maps are nil while nothing has changed.
	dirty  map[demand.Demand]struct{}
	lapsed map[demand.Demand]struct{} // has the demands for retained values that have ended, if only for a moment
	next   *announcement
}

// An announcement is the demands that begin with one update, and that subscribers may wait for.
type announcement struct {
	demands        []demand.Demand
	heard, fetched chan struct{}
	// These close the channels, and may be called more than once.
	closeHeard, closeFetched func()
}

func (all *localDemand) init() {
	all.changed = make(chan struct{}, 1)
	all.amounts, all.awaited = map[demand.Demand]routing.Amount{}, map[demand.Demand]*announcement{}
}

// Advertise implements core.Network.
func (n *Network) Advertise(d demand.Demand, consumers, window int) {
	all := &n.demand
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.dirty == nil {
		all.dirty, all.lapsed = map[demand.Demand]struct{}{}, map[demand.Demand]struct{}{}
		signal(all.changed)
	}
	all.dirty[d] = struct{}{}
	amount := all.amounts[d]
	if amount.Consumers == 0 && n.env.AnyPeerAnswers() {
		all.announce(d)
	}
	amount.Consumers += consumers
	amount.Window += window
	if amount.Consumers > 0 {
		all.amounts[d] = amount
		return
	}
	delete(all.amounts, d)
	if d.Kind == demand.Retained {
		all.lapsed[d] = struct{}{}
	}
}

// announce lets subscribers wait for a demand that begins, if it is durable or for retained values. The caller holds all.mu.
func (all *localDemand) announce(d demand.Demand) {
	// A durable demand that has been gone for only a moment may never be withdrawn. Then no update begins it again, so its first announcement stands.
	if d.Kind != demand.Retained && (!d.Durable || all.awaited[d] != nil) {
		return
	}
	if all.next == nil {
		all.next = all.newAnnouncement()
	}
	all.awaited[d] = all.next
	all.next.demands = append(all.next.demands, d)
}

// newAnnouncement returns an announcement that ends by itself after link.ProbeTimeout, whatever becomes of its probes.
func (all *localDemand) newAnnouncement() *announcement {
	a := &announcement{heard: make(chan struct{}), fetched: make(chan struct{})}
	a.closeHeard = sync.OnceFunc(func() { close(a.heard) })
	a.closeFetched = sync.OnceFunc(func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		for _, d := range a.demands {
			if all.awaited[d] == a {
				delete(all.awaited, d)
			}
		}
		if all.next == a {
			all.next = nil
		}
		a.demands = nil
		a.closeHeard()
		close(a.fetched)
	})
	time.AfterFunc(link.ProbeTimeout, a.closeFetched)
	return a
}

// Awaited implements core.Network.
func (n *Network) Awaited(d demand.Demand) <-chan struct{} {
	n.demand.mu.Lock()
	defer n.demand.mu.Unlock()
	a := n.demand.awaited[d]
	switch {
	case a == nil:
		return nil
	case d.Kind == demand.Retained:
		return a.fetched
	default:
		return a.heard
	}
}

// take returns what has changed since it was last called. The announcement is nil if nobody waits for any of that.
func (all *localDemand) take() (lapses, changes []routing.Change, a *announcement) {
	all.mu.Lock()
	defer all.mu.Unlock()
	changes = make([]routing.Change, 0, len(all.dirty))
	for d := range all.dirty {
		changes = append(changes, routing.Change{Demand: d, Amount: all.amounts[d]})
		if all.amounts[d].Consumers == 0 {
			delete(all.awaited, d) // the answers that are on their way say nothing of a demand that begins again
		}
	}
	for d := range all.lapsed {
		lapses = append(lapses, routing.Change{Demand: d})
	}
	a = all.next
	all.dirty, all.lapsed, all.next = nil, nil, nil
	return lapses, changes, a
}

// advertise tells the other gateways how this one's demand has changed. The caller holds n.changing.
func (n *Network) advertise() {
	lapses, changes, a := n.demand.take()
	// Only a demand that begins anew fetches retained values. So the copies that a lapse has made
	// useless go only together with its withdrawal, and that is told even if the demand is back already.
	for _, lapse := range lapses {
		n.broker.DropCopies(lapse.Name)
	}
	if len(lapses) > 0 {
		n.route(func(s *routing.State) routing.Work { return s.SetDemand(lapses) })
	}
	event := func(s *routing.State) routing.Work { return s.SetDemand(changes) }
	if a != nil {
		n.routeProbed(event, n.opts.Name, link.NewEcho(a.closeHeard, a.closeFetched))
	} else if len(changes) > 0 {
		n.route(event)
	}
}
