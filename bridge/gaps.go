package bridge

import (
	"slices"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/demand"
)

// This file decides when a backfill is due, and backfill.go carries that out. Another gateway is sent all the retained
// values that match a new demand of its own, and after a partition those that were written during that.
// Everything here needs area.changing.

// gaps says which of the retained values that were published here other gateways may lack.
type gaps struct {
	// synced has the gateways that have been sent their values in this run, and in theirs. Any other needs them all.
	synced map[string]bool
	// missedSince has the core.Federation.RetainedMark at which each went out of reach. A synced gateway with no entry is up to date.
	missedSince map[string]uint64
}

func (g *gaps) init() { g.synced, g.missedSince = map[string]bool{}, map[string]uint64{} }

func (g *gaps) forget(gateway string) {
	delete(g.synced, gateway)
	delete(g.missedSince, gateway)
}

// planBackfills starts the backfills that an event's work calls for, and returns them. before and mark are from before the event.
func (a *area) planBackfills(work *routing.Work, before *routing.Graph, mark uint64) (started []*backfill) {
	g, graph := &a.gaps, a.state.Graph()
	for _, gateway := range work.Restarted {
		delete(g.synced, gateway)
	}
	for _, c := range work.Changed {
		begins := c.Consumers > 0 && c.Since != c.Before.Since
		if c.Kind != demand.Retained || !begins || !g.synced[c.Gateway] {
			continue
		}
		started = append(started, a.backfills.start(c.Gateway, c.Demand, 0))
		if _, isCutOff := g.missedSince[c.Gateway]; isCutOff {
			g.missedSince[c.Gateway] = 0
		}
	}
	if len(work.EdgesChanged)+len(work.Restarted) == 0 {
		return started
	}
	gainedEdge := slices.ContainsFunc(work.EdgesChanged, func(gateway string) bool {
		return hasNewEdge(graph.Edges(gateway), before.Edges(gateway))
	})
	view := graph.Unfiltered()
	for _, gateway := range work.Rerouted {
		if !g.synced[gateway] {
			continue
		}
		_, isCutOff := g.missedSince[gateway]
		if gainedEdge && graph.Filters() {
			delete(g.synced, gateway) // routes may have opened for topics that it never had
		} else if !isCutOff && (!view.Reaches(gateway) || graph.Filters()) {
			g.missedSince[gateway] = mark
		}
	}
	for _, gateway := range slices.Concat(work.Rerouted, work.Restarted) {
		if view.Reaches(gateway) {
			started = append(started, a.catchUp(gateway, graph)...)
		}
	}
	return started
}

// hasNewEdge reports whether any edge is new, or has other filters than before.
func hasNewEdge(edges, before []routing.Edge) bool {
	return slices.ContainsFunc(edges, func(e routing.Edge) bool {
		return !slices.ContainsFunc(before, func(old routing.Edge) bool {
			return old.Link == e.Link && slices.Equal(old.Include, e.Include) && slices.Equal(old.Exclude, e.Exclude) &&
				old.Limited == e.Limited && slices.Equal(old.Granted, e.Granted) && old.Within == e.Within && old.Under == e.Under
		})
	})
}

// catchUp starts the backfills that a gateway needs, now that it can be reached.
func (a *area) catchUp(gateway string, graph *routing.Graph) (started []*backfill) {
	g := &a.gaps
	since, hasMissed := g.missedSince[gateway]
	if !g.synced[gateway] {
		g.synced[gateway] = true
		since, hasMissed = 0, true
	}
	if !hasMissed {
		return nil
	}
	delete(g.missedSince, gateway)
	// Where links filter, some topics may still have no route to the gateway.
	if graph.Filters() && !graph.AllLive() {
		g.missedSince[gateway] = since
	}
	for i := range a.state.Interests(gateway) {
		if i.Kind == demand.Retained {
			started = append(started, a.backfills.start(gateway, i.Demand, since))
		}
	}
	return started
}

// postpone keeps the rest of a backfill for later, since a graph has had no route to its gateway.
func (a *area) postpone(b *backfill, since uint64, cutOff *routing.Graph) {
	if a.state.Graph() != cutOff { // the gateway may be back already
		a.backfills.start(b.gateway, b.demand, since)
		return
	}
	earlier, hasMissed := a.gaps.missedSince[b.gateway]
	if !hasMissed || since < earlier {
		a.gaps.missedSince[b.gateway] = since
	}
}
