package admin

import (
	"cmp"

	"github.com/trestle-mq/trestle/bridge"
	"github.com/trestle-mq/trestle/core/name"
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

	Routes  []bridgeRoute `json:"routes,omitempty"`
	Include []string      `json:"include,omitempty"`
	Exclude []string      `json:"exclude,omitempty"`
	Static  []string      `json:"static,omitempty"`
}

type bridgeRoute struct {
	Direction string `json:"direction"`
	Local     string `json:"local"`
	Remote    string `json:"remote"`
}

func routesOf(s *bridge.Status) (routes []bridgeRoute) {
	for _, r := range s.Routes {
		direction := "both"
		if !r.In {
			direction = "out"
		} else if !r.Out {
			direction = "in"
		}
		routes = append(routes, bridgeRoute{direction, r.Local.String(), r.Remote.String()})
	}
	return routes
}

func filterTexts(filters []name.Name) (texts []string) {
	for _, filter := range filters {
		texts = append(texts, filter.String())
	}
	return texts
}

// Links returns the status of every link. A gateway without bridges has none.
func (a *Active) Links() []bridge.Status {
	if a.Network == nil {
		return a.Foreign.Links()
	}
	return append(a.Network.Links(), a.Foreign.Links()...)
}

func listBridges(r *request) (any, error) {
	result := page[link]{Items: []link{}}
	for _, s := range r.Links() {
		if only := r.query("name"); only == "" || only == s.Name {
			result.Items = append(result.Items, link{
				Name: s.Name, Peer: s.Peer, Protocol: cmp.Or(s.Protocol, protocols.Bridge.Name), Leaf: s.Leaf, Prefix: string(s.Prefix),
				State: string(s.State()), Reason: s.Reason, Stalled: s.Stalled, Dialled: s.Dialled, Duplex: s.Duplex, Sends: s.Sends, Receives: s.Receives,
				MessagesOut: s.MessagesOut, MessagesIn: s.MessagesIn, Backlog: s.Backlog, InDoubt: s.InDoubt, Refused: s.Refused,
				Routes: routesOf(&s), Include: filterTexts(s.Include), Exclude: filterTexts(s.Exclude), Static: filterTexts(s.Static),
			})
		}
	}
	return result, nil
}
