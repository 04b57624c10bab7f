package bridge

import (
	"slices"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// This file chooses the areas that a message goes on to. One that has come from an area never goes back there, and since leaves
// form a tree, none can loop. It enters the next outboxes in the commit that stores its number, so it still crosses exactly once.

// Forwarder implements core.Network.
func (n *Network) Forwarder(dest name.Name, consumerQueues []name.Name) core.Forwarder {
	switch {
	case dest.IsTemporary():
		return n.forTemporary(dest, nil)
	case n.isHub():
		return n.newHubForwarder(dest, consumerQueues, nil, (*area).forTopic)
	default:
		return n.main.forTopic(dest, consumerQueues)
	}
}

// Onward implements core.Network.
func (n *Network) Onward(in *core.InboundRoute, consumerQueues []name.Name) core.Forwarder {
	if !n.isHub() {
		return in.Forwarder
	}
	from, forArea := n.main, (*area).forTopic
	if in.Leaf != "" {
		from = n.leaf(in.Leaf)
	}
	if in.Dest.IsTemporary() {
		return n.forTemporary(in.Dest, from)
	}
	if in.Replay {
		forArea = (*area).forFetched
	}
	f := n.newHubForwarder(in.Dest, consumerQueues, from, forArea)
	f.relay = in.Forwarder
	return f
}

// IsElsewhere implements core.Network.
func (n *Network) IsElsewhere(temporary name.Name) bool {
	a, gateway := n.nextGateway(temporary)
	if a == nil {
		return false
	}
	_, isKnown := a.table.Graph().Unfiltered().Known[gateway]
	return isKnown
}

// nextGateway returns the gateway that this one sends a temporary destination's messages to, and its area. That is nil if there is none.
// The name says where the destination is, so it needs no demand.
func (n *Network) nextGateway(temporary name.Name) (*area, string) {
	gateway, _, _ := temporary.SplitTemporary()
	atLeaf, isAtLeaf := temporary.AtLeaf(n.opts.Name)
	switch {
	case isAtLeaf:
		leaf, _, _ := atLeaf.SplitTemporary()
		return n.leaf(leaf), leaf
	case gateway == n.opts.Name:
		return nil, ""
	case n.main.hub() != "":
		return n.main, n.main.hub()
	default:
		return n.main, gateway
	}
}

func (n *Network) forTemporary(dest name.Name, from *area) core.Forwarder {
	a, gateway := n.nextGateway(dest)
	if a == nil || a == from {
		return nil
	}
	return a.table.NewPlan(dest, wire.Envelope{Targets: []wire.Target{{Gateway: gateway}}})
}

// A hubForwarder joins the Forwarders of one topic in several areas.
type hubForwarder struct {
	network *Network
	topic   name.Name
	// forLeaves returns the Forwarders of the main area and of some leaves, but for the area that the messages have come from.
	forLeaves func(leaves []*area) []core.Forwarder
	wanting   []core.Forwarder
	relay     core.Forwarder // carries the messages on within the area that they have come from, or is nil
}

func (n *Network) newHubForwarder(topic name.Name, consumerQueues []name.Name, from *area, forArea func(*area, name.Name, []name.Name) core.Forwarder) *hubForwarder {
	f := &hubForwarder{network: n, topic: topic}
	f.forLeaves = func(leaves []*area) (forwarders []core.Forwarder) {
		for _, a := range append(leaves, n.main) {
			if a == from {
				continue
			}
			if forwarder := forArea(a, topic, consumerQueues); forwarder != nil {
				forwarders = append(forwarders, forwarder)
			}
		}
		return forwarders
	}
	f.wanting = f.forLeaves(n.exchange.leavesWanting(topic))
	return f
}

// HasDemand implements core.Forwarder.
func (f *hubForwarder) HasDemand() bool {
	return f.relay != nil || slices.ContainsFunc(f.wanting, core.Forwarder.HasDemand)
}

// Hops implements core.Forwarder.
func (f *hubForwarder) Hops(hops []*queue.Hop, m *message.Message, fields selector.Fields) []*queue.Hop {
	if f.relay != nil {
		hops = f.relay.Hops(hops, m, fields)
	}
	forwarders := f.wanting
	if m.Retain && len(m.Body) == 0 { // a leaf may have the value without wanting the topic
		leaves := slices.Concat(f.network.exchange.leavesCovering(f.topic), f.network.exchange.leavesWanting(f.topic))
		forwarders = f.forLeaves(distinct(leaves))
	}
	for _, forwarder := range forwarders {
		hops = forwarder.Hops(hops, m, fields)
	}
	return hops
}
