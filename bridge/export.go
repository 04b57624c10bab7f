package bridge

import (
	"slices"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/demand"
)

// This file hands the demand of an area's other gateways to a hub's exchange. Everything here needs area.changing.

// An export is what the exchange has been given for one interest.
type export struct {
	parts             []demand.Demand
	consumers, window int
}

// exportWork follows an event. If echo is not nil, it also waits for the other areas to hear of the demands that have begun.
func (a *area) exportWork(work *routing.Work, echo *link.Echo) {
	if !a.network.isHub() {
		return
	}
	for _, c := range work.Changed {
		a.export(c.Interest)
		if echo != nil && c.Before.Consumers == 0 {
			a.awaitOtherAreas(a.exports[c.Interest].parts, echo)
		}
	}
	a.exportGateways(work.Rerouted)
}

func (a *area) exportGateways(gateways []string) {
	for _, gateway := range gateways {
		for i := range a.state.Interests(gateway) {
			a.export(i)
		}
	}
}

// export brings the exchange up to date with one interest. The new amount goes in before the old one comes out, so that no demand lapses.
func (a *area) export(i *routing.Interest) {
	before, now := a.exports[i], export{a.exportedParts(i), i.Consumers, i.Window}
	for _, d := range now.parts {
		a.network.addDemand(a, d, now.consumers, now.window)
	}
	for _, d := range before.parts {
		if d.Kind == demand.Group && !slices.Contains(now.parts, d) {
			a.exportGroupEnd(i)
		}
		a.network.addDemand(a, d, -before.consumers, -before.window)
		if d.Kind == demand.Retained && !slices.Contains(now.parts, d) {
			a.broker.DropCopies(d.Name)
		}
	}
	if len(now.parts) > 0 {
		a.exports[i] = now
	} else {
		delete(a.exports, i)
	}
}

// exportedParts returns the demands by which the hub draws the messages that it could pass on for an interest, and no others.
func (a *area) exportedParts(i *routing.Interest) []demand.Demand {
	graph := a.state.Graph()
	view := graph.Unfiltered()
	if i.Exact {
		view = graph.For(i.Name)
	}
	route, isKnown := view.Known[i.Gateway]
	isCurrent := view.Reaches(i.Gateway) || i.Durable && isKnown
	switch {
	case i.Consumers == 0 || !isCurrent || i.Kind > demand.Retained:
		return nil
	case a.broker.Leaf == "":
		return []demand.Demand{i.Demand}
	case i.Kind != demand.Group:
		return narrow(i.Demand, &route.First.Options)
	}
	if feed, _ := a.state.Mirror(i.Name); feed != nil {
		return []demand.Demand{i.Demand}
	}
	return narrow(forLeaves(i.Demand), &route.First.Options) // the link carries the group's topics, and not its queue
}

func (a *area) awaitOtherAreas(parts []demand.Demand, echo *link.Echo) {
	for _, d := range parts {
		done := allOf(a.network.awaitedFrom(a, d))
		if done == nil {
			continue
		}
		// The answer Fetched ends a probe, so it must not go ahead of Heard.
		answers := []*link.Countdown{&echo.Heard, &echo.Fetched}
		if d.Kind == demand.Retained {
			answers = answers[1:]
		}
		for _, answer := range answers {
			answer.Add()
		}
		go func() {
			<-done
			for _, answer := range answers {
				answer.Done()
			}
		}()
	}
}
