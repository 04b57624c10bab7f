package bridge

import (
	"slices"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core"
)

// gaps says which of the retained values that were published here other gateways may lack. Network.changing guards it.
// They are sent all that match a new demand, and after a partition those that changed during it.
type gaps struct {
	// missedSince has, by gateway, the mark after which it may have missed values.
	// One that it lacks has missed none, if it is in heard.
	missedSince map[string]uint64
	heard       map[string]bool
}

// planBackfills follows an event, and returns the backfills that it has started. mark is from before the event. The caller holds n.changing.
func (n *Network) planBackfills(work *routing.Work, before *routing.Graph, mark uint64) (due []*backfill) {
	g, graph := &n.gaps, n.state.Graph()
	if g.heard == nil {
		g.heard, g.missedSince = map[string]bool{}, map[string]uint64{}
	}
	live := graph.Unfiltered().Live
	for _, gateway := range work.Restarted {
		delete(g.heard, gateway)
	}
	for _, c := range work.Changed {
		if c.Kind != core.RetainedDemand || c.Consumers == 0 || c.Since == c.Before.Since || !g.heard[c.Gateway] {
			continue
		}
		due = append(due, n.backfills.start(c.Interest, 0))
		if _, partitioned := g.missedSince[c.Gateway]; partitioned {
			g.missedSince[c.Gateway] = 0
		}
	}
	if len(work.Rewired)+len(work.Restarted) == 0 {
		return due
	}
	isNew := slices.ContainsFunc(work.Rewired, func(gateway string) bool { return hasNewEdge(graph.Edges(gateway), before.Edges(gateway)) })
	for gateway := range g.heard {
		_, known := g.missedSince[gateway]
		_, reached := live[gateway]
		if isNew && graph.Filters() {
			delete(g.heard, gateway) // routes may have opened for topics that it never had
		} else if !known && (!reached || graph.Filters()) {
			g.missedSince[gateway] = mark
		}
	}
	for gateway := range live {
		due = append(due, n.catchUp(gateway, graph)...)
	}
	return due
}

func hasNewEdge(edges, before []routing.Edge) bool {
	return slices.ContainsFunc(edges, func(e routing.Edge) bool {
		return !slices.ContainsFunc(before, func(old routing.Edge) bool {
			return old.Link == e.Link && slices.Equal(old.Include, e.Include) && slices.Equal(old.Exclude, e.Exclude) &&
				old.Limited == e.Limited && slices.Equal(old.Granted, e.Granted)
		})
	})
}

// catchUp starts the backfills for a gateway that can be reached.
func (n *Network) catchUp(gateway string, graph *routing.Graph) (due []*backfill) {
	g := &n.gaps
	since, missed := g.missedSince[gateway]
	if !g.heard[gateway] {
		g.heard[gateway], since, missed = true, 0, true
	}
	if !missed {
		return nil
	}
	delete(g.missedSince, gateway)
	// Where links filter, some topics may still have no route to it.
	if graph.Filters() && !graph.AllLive() {
		g.missedSince[gateway] = since
	}
	for i := range n.state.Interests(gateway) {
		if i.Kind == core.RetainedDemand {
			due = append(due, n.backfills.start(i, since))
		}
	}
	return due
}

// postpone keeps the rest of a backfill whose gateway went out of reach by a graph. The caller holds n.changing.
func (n *Network) postpone(missed *backfill, since uint64, cutOff *routing.Graph) {
	if n.state.Graph() != cutOff { // it may be back already
		n.backfills.start(&routing.Interest{Gateway: missed.gateway, Change: routing.Change{Demand: missed.demand}}, since)
	} else if earlier, known := n.gaps.missedSince[missed.gateway]; !known || since < earlier {
		n.gaps.missedSince[missed.gateway] = since
	}
}
