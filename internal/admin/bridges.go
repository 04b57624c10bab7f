package admin

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/protocols"
)

type link struct {
	Name        string `json:"name"`
	Peer        string `json:"peer"`
	Protocol    string `json:"protocol"`
	Leaf        bool   `json:"leaf"`
	Prefix      string `json:"prefix,omitempty"`
	State       string `json:"state"`
	Reason      string `json:"reason,omitempty"`
	Stalled     string `json:"stalled,omitempty"`
	Dialled     bool   `json:"dialled"`
	Duplex      bool   `json:"duplex"`
	MessagesOut int64  `json:"messages_out"`
	MessagesIn  int64  `json:"messages_in"`
	Backlog     int64  `json:"backlog"`
	InDoubt     int64  `json:"in_doubt"`
	Refused     int64  `json:"refused"`
}

// Links returns the status of every link. A gateway without bridges has none.
func (a *Active) Links() []bridge.Status {
	if a.Network == nil {
		return a.Foreign.Links()
	}
	return append(a.Network.Links(), a.Foreign.Links()...)
}

func state(up bool) string {
	if up {
		return "up"
	}
	return "down"
}

func listBridges(r *request) (any, error) {
	result := page[link]{Items: []link{}}
	for _, s := range r.Links() {
		if only := r.query("name"); only == "" || only == s.Name {
			result.Items = append(result.Items, link{
				Name: s.Name, Peer: s.Peer, Protocol: cmp.Or(s.Protocol, protocols.Bridge.Name), Leaf: s.Leaf, Prefix: string(s.Prefix),
				State: state(s.Up), Reason: s.Reason, Stalled: s.Stalled, Dialled: s.Dialled, Duplex: s.Duplex,
				MessagesOut: s.MessagesOut, MessagesIn: s.MessagesIn, Backlog: s.Backlog, InDoubt: s.InDoubt, Refused: s.Refused,
			})
		}
	}
	return result, nil
}

// An edge is one direction of a link, anywhere in the network.
type edge struct {
	Bridge string `json:"bridge"`
	From   string `json:"from"`
	To     string `json:"to"`
	State  string `json:"state"`
}

func getNetwork(r *request) (any, error) {
	self := r.api.About.Name
	gateways, edges, seen := []string{self}, []edge{}, map[edge]bool{}
	add := func(e edge) {
		ends := edge{Bridge: e.Bridge, From: e.From, To: e.To}
		if !seen[ends] {
			seen[ends] = true
			gateways = append(gateways, e.From, e.To)
			edges = append(edges, e)
		}
	}
	// The gateway's own links go first. It has their latest state, and the topology lacks those that only bring
	// messages here.
	for _, l := range r.Links() {
		if l.Peer != "" && l.Sends {
			add(edge{l.Name, self, l.Peer, state(l.Up)})
		}
		if l.Peer != "" && l.Receives {
			add(edge{l.Name, l.Peer, self, state(l.Up)})
		}
	}
	if r.Network != nil {
		for _, e := range r.Network.Edges() {
			add(edge{e.Bridge, e.From, e.To, state(e.Live)})
		}
	}
	slices.Sort(gateways)
	return struct {
		Self     string   `json:"self"`
		Gateways []string `json:"gateways"`
		Edges    []edge   `json:"edges"`
	}{self, slices.Compact(gateways), edges}, nil
}

func forget(r *request) (any, error) {
	var want struct {
		Gateway string `json:"gateway"`
	}
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	if r.Network == nil {
		return nil, fmt.Errorf("gateway %.100q: %w, because this gateway has no bridges", want.Gateway, core.ErrNotFound)
	}
	r.clearWriteDeadline()
	return want, r.Network.Forget(r.Context(), want.Gateway)
}
