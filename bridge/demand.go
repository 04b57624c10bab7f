package bridge

import (
	"maps"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/demand"
)

// localDemand adds up the demand that an area is told as this gateway's own. What changes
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

// addDemand is core.Network.Advertise for one area.
func (a *area) addDemand(d demand.Demand, consumers, window int) {
	all := &a.demand
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.dirty == nil {
		all.dirty, all.lapsed = map[demand.Demand]struct{}{}, map[demand.Demand]struct{}{}
		signal(all.changed)
	}
	all.dirty[d] = struct{}{}
	amount := all.amounts[d]
	if amount.Consumers == 0 && a.env.AnyPeerAnswers() {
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
	next := &announcement{heard: make(chan struct{}), fetched: make(chan struct{})}
	next.closeHeard = sync.OnceFunc(func() { close(next.heard) })
	next.closeFetched = sync.OnceFunc(func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		for _, d := range next.demands {
			if all.awaited[d] == next {
				delete(all.awaited, d)
			}
		}
		if all.next == next {
			all.next = nil
		}
		next.demands = nil
		next.closeHeard()
		close(next.fetched)
	})
	time.AfterFunc(link.ProbeTimeout, next.closeFetched)
	return next
}

// awaited is core.Network.Awaited for one area.
func (a *area) awaited(d demand.Demand) <-chan struct{} {
	a.demand.mu.Lock()
	defer a.demand.mu.Unlock()
	next := a.demand.awaited[d]
	switch {
	case next == nil:
		return nil
	case d.Kind == demand.Retained:
		return next.fetched
	default:
		return next.heard
	}
}

// take returns what has changed since it was last called. The announcement is nil if nobody waits for any of that.
func (all *localDemand) take() (lapses, changes []routing.Change, next *announcement) {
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
	next = all.next
	all.dirty, all.lapsed, all.next = nil, nil, nil
	return lapses, changes, next
}

// advertise tells the other gateways how this one's demand has changed. The caller holds a.changing.
func (a *area) advertise() {
	lapses, changes, next := a.demand.take()
	a.deleteObsoleteOrphans()
	// Retained values are fetched only when a demand begins. So when a lapsed demand's copies are dropped, its withdrawal
	// is advertised too, even if the demand is already back. The demand then begins again, and fetches new copies.
	for _, lapse := range lapses {
		a.broker.DropCopies(lapse.Name)
	}
	if len(lapses) > 0 {
		a.route(func(s *routing.State) routing.Work { return s.SetDemand(lapses) })
	}
	event := func(s *routing.State) routing.Work { return s.SetDemand(changes) }
	if next != nil {
		a.routeProbed(event, a.opts.Name, link.NewEcho(next.closeHeard, next.closeFetched))
	} else if len(changes) > 0 {
		a.route(event)
	}
}

func (all *localDemand) snapshot() map[demand.Demand]routing.Amount {
	all.mu.Lock()
	defer all.mu.Unlock()
	return maps.Clone(all.amounts)
}
