package bridge

import (
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/demand"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A trace goes by the same claims and routes as a publish does. This file only puts those into words.

// Trace says, for each other gateway, whether a message that is published here would get there. local is the core's part of the trace.
// Of a hub's leaves, it has only those whose prefixes cover the message.
func (n *Network) Trace(m *message.Message, local core.Trace) []core.Stop {
	stops := n.main.trace(m, local)
	for a := range n.leafAreas {
		if a.covers(m.Dest) {
			stops = append(stops, a.trace(m, local)...)
		}
	}
	return stops
}

// covers reports whether a leaf has a name for a destination.
func (a *area) covers(dest name.Name) bool {
	if dest.IsTemporary() {
		owner, _ := a.network.nextGateway(dest)
		return owner == a
	}
	return slices.ContainsFunc(a.table.Graph().Edges(a.opts.Name), func(e routing.Edge) bool {
		_, isWithin := e.Within.Strip(dest)
		return isWithin
	})
}

func (a *area) trace(m *message.Message, local core.Trace) (stops []core.Stop) {
	links := a.linkStatuses()
	a.mu.RLock()
	defer a.mu.RUnlock()
	t := tracer{state: a.state, self: a.opts.Name, message: m, local: local}
	if m.Dest.IsTemporary() {
		_, t.owner = a.network.nextGateway(m.Dest)
	}
	if m.Dest.Kind == name.Topic {
		t.claims = a.state.Claims(m.Dest, local.ConsumerQueues)
	}
	gateways := a.state.Graph().Gateways()
	for _, gateway := range gateways {
		stop := t.stopAt(gateway)
		stop.Kind, stop.Name = "gateway", gateway
		stops = append(stops, stop)
	}
	for _, l := range links {
		if l.Peer == "" || !slices.Contains(gateways, l.Peer) {
			gateways = append(gateways, l.Peer)
			stops = append(stops, stopWithoutEdge(l))
		}
	}
	return stops
}

// stopWithoutEdge is for the peer of a link that no message can take.
func stopWithoutEdge(l Status) core.Stop {
	switch {
	case l.Peer == "":
		return core.Stop{Kind: "gateway", Name: "the peer of " + l.Name, Reason: "link_down", Detail: "the bridge has never been up: " + l.Reason}
	case l.Dialled || l.Duplex:
		return core.Stop{Kind: "gateway", Name: l.Peer, Reason: "link_down", Detail: "bridge " + l.Name + " is down: " + l.Reason}
	default:
		return core.Stop{Kind: "gateway", Name: l.Peer, Reason: "one_way", Detail: "bridge " + l.Name + " is not duplex, and only brings messages here"}
	}
}

// A tracer follows one message. Its methods need area.mu.
type tracer struct {
	state   *routing.State
	self    string
	message *message.Message
	local   core.Trace
	claims  []routing.Claim
	owner   string // is the gateway that the message is sent to, if its destination is temporary
}

// A demandMatch is how one gateway's demand stands to the message.
type demandMatch struct {
	wanted bool
	waits  bool // says that the message would wait for a link that is down
	// unmatched is a selector that declines the message.
	unmatched string
	// These are consumer queues that the gateway has, and whose one copy of the message would be made here, or at a third gateway.
	filledHere, filledElsewhere name.Name
}

func (t *tracer) match(gateway string) demandMatch {
	m := t.message
	switch {
	case m.Dest.IsTemporary():
		return demandMatch{wanted: t.owner == gateway, waits: t.owner == gateway && m.Persistent()}
	case m.Dest.Kind == name.Queue:
		return t.matchQueue(gateway, m.Dest)
	default:
		return t.matchTopic(gateway)
	}
}

func (t *tracer) matchTopic(gateway string) (match demandMatch) {
	m := t.message
	for _, claim := range t.claims {
		if claim.Gateway != gateway {
			continue
		}
		if claim.Wants(m.Retain, t.local.Fields) {
			match.wanted, match.waits = true, m.Persistent()
		} else if claim.Selector != nil {
			match.unmatched = claim.Selector.String()
		}
	}
	for i := range t.state.Interests(gateway) {
		if i.Kind != demand.Group || !i.Feed.Filter.Covers(m.Dest) {
			continue
		}
		if slices.Contains(t.local.ConsumerQueues, i.Name) {
			match.filledHere = i.Name
		} else {
			match.filledElsewhere = i.Name
		}
	}
	return match
}

func (t *tracer) matchQueue(gateway string, dest name.Name) (match demandMatch) {
	for i := range t.state.Interests(gateway) {
		if i.Kind != demand.Queue || i.Exact && i.Name != dest || !i.Name.Covers(dest) {
			continue
		}
		if i.Parsed.Matches(t.local.Fields) {
			match.wanted = true
		} else {
			match.unmatched = i.Selector
		}
	}
	pushes := func(e routing.Edge) bool { return e.To == gateway && e.Pushes(dest) }
	match.wanted = match.wanted || slices.ContainsFunc(t.state.Graph().Edges(t.self), pushes)
	match.waits = match.wanted
	return match
}

func (t *tracer) stopAt(gateway string) core.Stop {
	dest, graph, match := t.message.Dest, t.state.Graph(), t.match(gateway)
	if !match.wanted && match.filledHere.Path != "" {
		return t.stopBehindQueue(gateway, match.filledHere)
	}
	route, live := graph.For(dest).Live[gateway]
	switch {
	case !live:
		return stopAtObstacle(graph.Obstacle(dest, gateway), match.waits)
	case match.wanted && t.local.Exclusive:
		return core.Stop{Reason: "exclusive", Detail: "an exclusive consumer here has the queue"}
	case match.wanted && dest.Kind == name.Queue && !dest.IsTemporary():
		detail := "it competes for the queue's messages, over bridge " + bridgeOf(route.First)
		if route.First.PreferLocal {
			detail += "; consumers here come first"
		}
		return core.Stop{Gets: true, Reason: "queue", Detail: detail}
	case match.wanted:
		return core.Stop{Gets: true, Detail: fmt.Sprintf("over bridge %s, in %d hop(s)", bridgeOf(route.First), route.Hops)}
	case match.unmatched != "":
		return core.Stop{Reason: "selector", Detail: fmt.Sprintf("its selector %.200q does not match", match.unmatched)}
	case match.filledElsewhere.Path != "":
		return core.Stop{Reason: "no_demand", Detail: fmt.Sprintf("its group's one copy would go to %.200s at another gateway", match.filledElsewhere)}
	default:
		return core.Stop{Reason: "no_demand", Detail: "no demand: nobody there is subscribed to it"}
	}
}

// stopBehindQueue is for a gateway that has a consumer queue whose mirror here the message would fill.
func (t *tracer) stopBehindQueue(gateway string, consumerQueue name.Name) core.Stop {
	graph, title := t.state.Graph(), consumerQueue.String()
	for _, stop := range t.local.Stops {
		if stop.Name == title && !stop.Gets {
			return core.Stop{Reason: stop.Reason, Detail: fmt.Sprintf("it takes from %.200s here, which would not get the message", title)}
		}
	}
	if !graph.For(consumerQueue).Reaches(gateway) {
		return stopAtObstacle(graph.Obstacle(consumerQueue, gateway), true)
	}
	match := t.matchQueue(gateway, consumerQueue)
	if !match.wanted && match.unmatched != "" {
		detail := fmt.Sprintf("it takes from %.200s here, and its selector %.200q does not match", title, match.unmatched)
		return core.Stop{Reason: "selector", Detail: detail}
	}
	return core.Stop{Gets: true, Reason: "queue", Detail: fmt.Sprintf("it would fill %.200s here, which that gateway's consumers share", title)}
}

func stopAtObstacle(o routing.Obstacle, waits bool) core.Stop {
	switch {
	case o.Kind == routing.TooFar:
		return core.Stop{Reason: "out_of_hops", Detail: "out of hops: it is further away than a bridge's network_ttl allows"}
	case o.Edge == nil:
		return core.Stop{Reason: "one_way", Detail: "no chain of bridges carries messages from here to there"}
	}
	edge := fmt.Sprintf("bridge %s from %s to %s", bridgeOf(o.Edge), o.From, o.Edge.To)
	switch {
	case o.Kind == routing.Filtered:
		return core.Stop{Reason: "excluded", Detail: "excluded by " + edge + ": see its include, its exclude and its user's grants"}
	case waits:
		return core.Stop{Reason: "link_down", Detail: "link down: " + edge + "; the message would wait on disk for it"}
	default:
		return core.Stop{Reason: "link_down", Detail: "link down: " + edge}
	}
}
