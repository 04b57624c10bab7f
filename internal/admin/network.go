package admin

import (
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge"
)

type network struct {
	Self     string   `json:"self"`
	Gateways []string `json:"gateways"`
	// Others has the state of each of Gateways but this one.
	Others  []otherGateway `json:"others"`
	Brokers []string       `json:"brokers"`
	Edges   []edge         `json:"edges"`
}

type otherGateway struct {
	Name        string `json:"name"`
	State       string `json:"state"`
	Reason      string `json:"reason,omitempty"`
	Waiting     int64  `json:"waiting"`
	Leaf        bool   `json:"leaf"`
	Forgettable bool   `json:"forgettable"`
}

// An edge is one direction of a link, anywhere in the network.
type edge struct {
	Bridge string           `json:"bridge"`
	From   string           `json:"from"`
	To     string           `json:"to"`
	State  bridge.LinkState `json:"state"`
}

// Topology returns the state of the other gateways, and of the links between gateways.
func (a *Active) Topology() bridge.Topology {
	if a.Network == nil {
		return bridge.Topology{}
	}
	return a.Network.Topology()
}

func getNetwork(r *request) (any, error) {
	self, topology := r.api.About.Name, r.Topology()
	n := network{Self: self, Gateways: []string{self}, Others: []otherGateway{}, Brokers: []string{}, Edges: []edge{}}
	for _, g := range topology.Gateways {
		state := "unreachable"
		if g.Reachable {
			state = "reachable"
		}
		n.Gateways = append(n.Gateways, g.Name)
		n.Others = append(n.Others, otherGateway{g.Name, state, g.Reason, g.Waiting, g.IsLeaf, g.Forgettable})
	}
	for _, l := range r.Foreign.Links() {
		n.Brokers = append(n.Brokers, l.Peer)
		topology.Edges = append(topology.Edges, l.Edges(self)...)
	}
	for _, e := range topology.Edges {
		n.Edges = append(n.Edges, edge(e))
	}
	slices.Sort(n.Gateways)
	slices.Sort(n.Brokers)
	n.Brokers = slices.Compact(n.Brokers)
	return n, nil
}

// unreachableAlerts returns an alert for each gateway that is out of reach, unless a link to it has the alert that it is down.
func (a *Active) unreachableAlerts(links []bridge.Status) (list []alert) {
	if a.Network == nil {
		return nil
	}
	hasLinkDown := map[string]bool{}
	for _, l := range links {
		hasLinkDown[l.Peer] = hasLinkDown[l.Peer] || !l.Up
	}
	for _, g := range a.Network.Outages(hasLinkDown) {
		text := fmt.Sprintf("It is unreachable: %s. Messages waiting: %d.", g.Reason, g.Waiting)
		list = append(list, alert{Kind: "gateway_unreachable", Subject: g.Name, Text: text})
	}
	return list
}
