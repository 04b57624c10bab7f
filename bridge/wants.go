package bridge

import (
	"sync"
	"time"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core"
)

// wants adds up the demand of this gateway's own consumers. What changes
// while one delta is being sent goes into the next, so a burst costs few.
type wants struct {
	mu      sync.Mutex
	amounts map[core.Demand]routing.Amount
	changed map[core.Demand]struct{}
	lapsed  map[core.Demand]struct{} // demand for retained values that has been nothing, if only for a moment
	awaited map[core.Demand]*announcement
	next    *announcement // of the next delta, or nil
	wake    chan struct{}
}

// An announcement is the demands that begin with one delta, and that subscribers may wait for.
type announcement struct {
	demands        []core.Demand
	heard, fetched chan struct{}
	// These close the channels, and may be called more than once.
	closeHeard, closeFetched func()
}

// Want implements core.Network.
func (n *Network) Want(d core.Demand, consumers, window int) {
	w := &n.wants
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.amounts == nil {
		w.amounts, w.awaited = map[core.Demand]routing.Amount{}, map[core.Demand]*announcement{}
	}
	if w.changed == nil {
		w.changed, w.lapsed = map[core.Demand]struct{}{}, map[core.Demand]struct{}{}
		signal(w.wake)
	}
	w.changed[d] = struct{}{}
	a := w.amounts[d]
	if a.Consumers == 0 && n.answering.Load() > 0 {
		w.announce(d)
	}
	a.Consumers += consumers
	a.Window += window
	if a.Consumers > 0 {
		w.amounts[d] = a
		return
	}
	delete(w.amounts, d)
	if d.Kind == core.RetainedDemand {
		w.lapsed[d] = struct{}{}
	}
}

// announce is for a demand that begins. The caller holds w.mu.
func (w *wants) announce(d core.Demand) {
	// A durable demand that has been gone for a moment may never be withdrawn, and then only its first announcement is probed.
	if d.Kind != core.RetainedDemand && (!d.Durable || w.awaited[d] != nil) {
		return
	}
	if w.next == nil {
		w.next = w.newAnnouncement()
	}
	w.awaited[d] = w.next
	w.next.demands = append(w.next.demands, d)
}

// newAnnouncement returns one that ends by itself after probeTimeout, whatever becomes of its probes.
func (w *wants) newAnnouncement() *announcement {
	a := &announcement{heard: make(chan struct{}), fetched: make(chan struct{})}
	a.closeHeard = sync.OnceFunc(func() { close(a.heard) })
	a.closeFetched = sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, d := range a.demands {
			if w.awaited[d] == a {
				delete(w.awaited, d)
			}
		}
		if w.next == a {
			w.next = nil
		}
		a.demands = nil
		a.closeHeard()
		close(a.fetched)
	})
	time.AfterFunc(probeTimeout, a.closeFetched)
	return a
}

// Awaited implements core.Network.
func (n *Network) Awaited(d core.Demand) <-chan struct{} {
	n.wants.mu.Lock()
	defer n.wants.mu.Unlock()
	switch a := n.wants.awaited[d]; {
	case a == nil:
		return nil
	case d.Kind == core.RetainedDemand:
		return a.fetched
	default:
		return a.heard
	}
}

// take returns what has changed. Lapses are to be told first: a copy that came during one was
// not kept, and only demand that begins anew fetches it again.
func (w *wants) take() (lapses, changes []routing.Change, news *announcement) {
	w.mu.Lock()
	defer w.mu.Unlock()
	changes = make([]routing.Change, 0, len(w.changed))
	for d := range w.changed {
		changes = append(changes, routing.Change{Demand: d, Amount: w.amounts[d]})
		if w.amounts[d].Consumers == 0 {
			delete(w.awaited, d) // the answers that are on their way say nothing of a demand that begins again
		}
	}
	for d := range w.lapsed {
		lapses = append(lapses, routing.Change{Demand: d})
	}
	news = w.next
	w.changed, w.lapsed, w.next = nil, nil, nil
	return lapses, changes, news
}

// advertise tells the network what has changed. The caller holds n.changing.
func (n *Network) advertise() {
	lapses, changes, news := n.wants.take()
	// Copies go only once their demand is withdrawn, since only new demand fetches them again.
	for _, c := range lapses {
		n.broker.DropCopies(c.Name)
	}
	if len(lapses) > 0 {
		n.route(func(s *routing.State) routing.Work { return s.Want(lapses) })
	}
	event := func(s *routing.State) routing.Work { return s.Want(changes) }
	if news != nil {
		e := new(echo)
		e.heard.done, e.fetched.done = news.closeHeard, news.closeFetched
		n.routeProbed(n.opts.Name, e, event)
	} else if len(changes) > 0 {
		n.route(event)
	}
}
