package admin

import (
	"errors"
	"net/http"
	"strings"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A traceItem is a subscriber, queue or gateway that a traced message would reach, or would miss.
type traceItem struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Gets   bool   `json:"gets"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

// maxTraceItems bounds the response for a topic with very many subscribers.
const maxTraceItems = 1000

func trace(r *request) (any, error) {
	out := outgoing{Destination: r.query("destination"), Headers: map[string]string{}}
	if r.query("persistent") == "false" {
		out.Persistent = new(false)
	}
	for _, header := range r.URL.Query()["header"] {
		key, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, errors.New("the header parameter must have the form NAME:VALUE")
		}
		out.Headers[key] = value
	}
	var m message.Message
	if err := out.fill(r, &m); err != nil {
		return nil, err
	}
	rights, err := r.traceAccess(m.Dest)
	if err != nil {
		return nil, err
	}
	stops, more, err := r.traceStops(&m)
	if err != nil {
		return nil, err
	}
	items := make([]traceItem, len(stops))
	for i, s := range stops {
		items[i] = traceItem(s)
	}
	return struct {
		Destination string       `json:"destination"`
		Items       []traceItem  `json:"items"`
		More        int          `json:"more"`
		Access      *traceAccess `json:"access,omitempty"`
	}{m.Dest.String(), items, more, rights}, nil
}

// traceStops returns the stops of a message and of its copies, and how many it has left out.
func (r *request) traceStops(m *message.Message) (stops []core.Stop, more int, err error) {
	room := maxTraceItems
	for _, leg := range r.Broker.Admin().TraceForwards(m) {
		stops = append(stops, leg.Stops...)
		if leg.Message == nil {
			continue
		}
		local, err := r.Broker.Admin().Trace(leg.Message)
		if err != nil {
			return nil, 0, err
		}
		shown := min(len(local.Stops), room)
		stops = append(stops, local.Stops[:shown]...)
		room -= shown
		more += len(local.Stops) - shown
		if r.Network != nil {
			stops = append(stops, r.Network.Trace(leg.Message, local)...)
		}
		stops = append(stops, r.Foreign.Trace(leg.Message)...)
	}
	return stops, more, nil
}

// A traceAccess says what the client that a trace names may do at the destination.
type traceAccess struct {
	Publish   permission `json:"publish"`
	Subscribe permission `json:"subscribe"`
}

type permission struct {
	Allowed bool `json:"allowed"`
	// Reason names the rule that refuses.
	Reason string `json:"reason"`
}

// traceAccess returns nil if the request names no client.
func (r *request) traceAccess(destination name.Name) (*traceAccess, error) {
	userName, clientID, roles := r.query("user"), r.query("client_id"), r.URL.Query()["role"]
	if userName == "" && len(roles) == 0 {
		if clientID != "" {
			return nil, errors.New("a client id alone has no rights; also give a user or a role")
		}
		return nil, nil
	}
	who, err := r.principal(userName, roles)
	if err != nil {
		return nil, err
	}
	check := func(action access.Action) permission {
		if err := r.Broker.Admin().CheckAccess(who, clientID, action, destination); err != nil {
			return permission{Reason: err.Error()}
		}
		return permission{Allowed: true}
	}
	return &traceAccess{check(access.Publish), check(access.Subscribe)}, nil
}

// principal returns who a client would be if it had this name, and these roles from its token or its listener.
func (r *request) principal(userName string, roles []string) (*access.Principal, error) {
	directory := r.Users.Directory()
	if directory.Open() {
		return access.Anyone, nil
	}
	for _, role := range roles {
		if !directory.HasRole(role) {
			return nil, statusError(http.StatusNotFound, "the configuration has no role %.100q", role)
		}
	}
	if userName == "" {
		return &access.Principal{Source: access.Anonymous, Roles: roles}, nil
	}
	if listed := directory.Lookup(userName); listed != nil {
		listed.Roles = roles
		return listed, nil
	}
	if len(roles) == 0 {
		return nil, statusError(http.StatusNotFound, "no user is named %.100q; if it logs in with a token or a certificate, also give its role", userName)
	}
	// A token with these roles has the same rights as a certificate with them.
	return &access.Principal{User: userName, Source: access.CertificateOnly, Roles: roles}, nil
}
