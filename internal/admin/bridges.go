package admin

import (
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core"
)

type link struct {
	Name        string `json:"name"`
	Peer        string `json:"peer"`
	State       string `json:"state"`
	Reason      string `json:"reason,omitempty"`
	Dialled     bool   `json:"dialled"`
	Duplex      bool   `json:"duplex"`
	MessagesOut int64  `json:"messages_out"`
	MessagesIn  int64  `json:"messages_in"`
	Backlog     int64  `json:"backlog"`
	InDoubt     int64  `json:"in_doubt"`
}

// Links returns the status of every link. A gateway without bridges has none.
func (a *Active) Links() []bridge.Status {
	if a.Network == nil {
		return nil
	}
	return a.Network.Links()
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
			result.Items = append(result.Items,
				link{s.Name, s.Peer, state(s.Up), s.Reason, s.Dialled, s.Duplex, s.MessagesOut, s.MessagesIn, s.Backlog, s.InDoubt})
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
	gateways, edges := []string{self}, []edge{}
	add := func(e edge) {
		if !slices.ContainsFunc(edges, func(old edge) bool { return old.Bridge == e.Bridge && old.From == e.From && old.To == e.To }) {
			gateways = append(gateways, e.From, e.To)
			edges = append(edges, e)
		}
	}
	// The gateway's own links go first. It has their latest state, and the topology lacks those that only bring
	// messages here.
	for _, l := range r.Links() {
		if l.Peer != "" && (l.Dialled || l.Duplex) {
			add(edge{l.Name, self, l.Peer, state(l.Up)})
		}
		if l.Peer != "" && (!l.Dialled || l.Duplex) {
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
