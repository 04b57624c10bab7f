package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	Sends       bool   `json:"sends"`
	Receives    bool   `json:"receives"`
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
				State: state(s.Up), Reason: s.Reason, Stalled: s.Stalled, Dialled: s.Dialled, Duplex: s.Duplex, Sends: s.Sends, Receives: s.Receives,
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
	ends, edges, seen := []string{self}, []edge{}, map[edge]bool{}
	add := func(e edge) {
		key := edge{Bridge: e.Bridge, From: e.From, To: e.To}
		if !seen[key] {
			seen[key] = true
			ends = append(ends, e.From, e.To)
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
	slices.Sort(ends)
	gateways, brokers := []string{}, []string{}
	for _, end := range slices.Compact(ends) {
		if isBroker(end) {
			brokers = append(brokers, end)
		} else {
			gateways = append(gateways, end)
		}
	}
	return struct {
		Self     string   `json:"self"`
		Gateways []string `json:"gateways"`
		Brokers  []string `json:"brokers"`
		Edges    []edge   `json:"edges"`
	}{self, gateways, brokers, edges}, nil
}

// isBroker reports whether a peer is the URL of another maker's broker. No gateway's name can look like one.
func isBroker(peer string) bool { return strings.Contains(peer, "://") }

func forget(r *request) (any, error) {
	var want struct {
		Gateway string `json:"gateway"`
	}
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	if isBroker(want.Gateway) {
		return nil, fmt.Errorf("gateway: %w, because that is a broker's URL; to retire a broker, remove its [[bridge]], reload, and delete /queue/$bridge.out.NAME", core.ErrNotFound)
	}
	if r.Network == nil {
		return nil, fmt.Errorf("gateway %.100q: %w, because this gateway has no bridges to gateways", want.Gateway, core.ErrNotFound)
	}
	r.clearWriteDeadline()
	return want, r.Network.Forget(r.Context(), want.Gateway)
}
