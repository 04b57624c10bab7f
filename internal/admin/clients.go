package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/protocols"
)

type subscription struct {
	Destination string `json:"destination"`
	MQTTTopic   string `json:"mqtt_topic,omitempty"`
	Selector    string `json:"selector,omitempty"`
	Denied      string `json:"denied,omitempty"`
}

type subscriptions struct {
	Count  int            `json:"subscription_count"`
	Denied int            `json:"denied_subscriptions"`
	First  []subscription `json:"subscriptions"`
}

func subscriptionsOf(s core.SubscriptionList) subscriptions {
	list := subscriptions{s.Count, s.Denied, make([]subscription, len(s.First))}
	for i, sub := range s.First {
		list.First[i] = subscription{sub.Name.String(), mqttTopic(sub.Name), sub.Selector, sub.Denial}
	}
	return list
}

type client struct {
	ID       string `json:"id"`
	ClientID string `json:"client_id"`
	Protocol string `json:"protocol"`
	Version  string `json:"version"`
	Address  string `json:"address"`
	User     string `json:"user"`
	Since    int64  `json:"since"`
	subscriptions
	Unacknowledged int   `json:"unacknowledged"`
	WindowFull     bool  `json:"window_full"`
	Waiting        int64 `json:"waiting"`
	Dropped        int64 `json:"dropped"`
	Slow           bool  `json:"slow"`
}

// serial formats a serial number as text, because JavaScript's numbers cannot hold every uint64.
func serial(n uint64) string { return strconv.FormatUint(n, 10) }

// serialAfter reads the cursor of a list that is ordered by serial number, and returns the first number of the page.
func serialAfter(after string) (uint64, error) {
	last, err := strconv.ParseUint(cmp.Or(after, "0"), 10, 63)
	if err != nil {
		return 0, errBadAfter
	}
	return last + 1, nil
}

func listClients(r *request) (any, error) {
	find := func(s search, after string, limit int) ([]hit[core.ClientInfo], error) {
		from, err := serialAfter(after)
		if err != nil {
			return nil, err
		}
		wanted := func(who core.Identity, user string) bool {
			return s.matchesText(who.ID, who.Address, who.Protocol, user)
		}
		return hits(r.Broker.Admin().Clients(from, limit, wanted), func(c core.ClientInfo) string { return serial(c.Serial) }), nil
	}
	return searched(r, find, func(c core.ClientInfo) client {
		return client{
			serial(c.Serial), c.ID, c.Protocol, c.Version, c.Address, c.User, c.Since,
			subscriptionsOf(c.Subscriptions), c.Unacknowledged, c.WindowFull, c.Waiting, c.Dropped, c.Slow,
		}
	})
}

func kick(r *request) (any, error) {
	var want struct {
		ID     string `json:"id"`
		Client string `json:"client"`
	}
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	if (want.ID == "") == (want.Client == "") {
		return nil, errors.New("give exactly one of the fields id and client; id is from the list of clients, and client may also be a client id or an address")
	}
	isNamed := func(who core.Identity, _ string) bool {
		return want.Client != "" && (who.ID == want.Client || who.Address == want.Client)
	}
	// Devices often use numbers as client ids, and such a number may also be the serial number of another client.
	if n, err := strconv.ParseUint(want.Client, 10, 64); err == nil && len(r.Broker.Admin().Clients(0, 1, isNamed)) > 0 {
		if other := r.Broker.Admin().Clients(n, 1, nil); len(other) == 1 && serial(other[0].Serial) == want.Client && other[0].ID != want.Client {
			return nil, statusError(http.StatusConflict, "%s is both the client id of one client and the ID of another in the list; give the address of the client that you mean", want.Client)
		}
	}
	count := r.Broker.Admin().Kick(func(n uint64, who core.Identity) bool { return serial(n) == want.ID+want.Client || isNamed(who, "") })
	if count == 0 {
		return nil, fmt.Errorf("client %.100q: %w", want.ID+want.Client, core.ErrNotFound)
	}
	return map[string]int{"count": count}, nil
}

type session struct {
	ID        string `json:"id"`
	ClientID  string `json:"client_id"`
	Protocol  string `json:"protocol"`
	Name      string `json:"name,omitempty"`
	User      string `json:"user"`
	Connected bool   `json:"connected"`
	Left      int64  `json:"left,omitempty"`
	Expires   int64  `json:"expires,omitempty"`
	subscriptions
	Depth          int64   `json:"depth"`
	Unacknowledged int64   `json:"unacknowledged"`
	Bytes          int64   `json:"bytes"`
	Dropped        int64   `json:"dropped"`
	Mark           string  `json:"mark"`
	Oldest         int64   `json:"oldest,omitempty"`
	Rate           float64 `json:"rate,omitempty"`
}

func listSessions(r *request) (any, error) { return searched(r, r.findSessions, r.describeSession) }

func (r *request) findSessions(s search, after string, limit int) ([]hit[core.SessionInfo], error) {
	wanted := func(clientID, user, durable string) bool { return s.matchesText(clientID, user, durable) }
	if r.isSorted() {
		order, err := r.sort(after, limit)
		if err != nil {
			return nil, err
		}
		r.clearWriteDeadline()
		found, err := r.Broker.Admin().SortedSessions(r.Context(), order, wanted)
		return rankedHits(found), err
	}
	from, err := serialAfter(after)
	if err != nil {
		return nil, err
	}
	return hits(r.Broker.Admin().Sessions(from, limit, wanted), func(s core.SessionInfo) string { return serial(s.Serial) }), nil
}

func (r *request) describeSession(s core.SessionInfo) session {
	protocol := protocols.MQTT.Name
	if s.Durable != "" {
		protocol = cmp.Or(s.Protocol, protocols.STOMP.Name)
	}
	var oldest int64
	// OldestOfSession may read the store, which a stop should not have to wait for.
	if s.Depth > 0 && r.Context().Err() == nil {
		oldest = r.Broker.Admin().OldestOfSession(s.Serial)
	}
	return session{
		serial(s.Serial), s.ClientID, protocol, s.Durable, s.User, s.Connected, s.LeftAt, s.ExpiresAt,
		subscriptionsOf(s.Subscriptions), s.Depth, s.Unacknowledged, s.Bytes, s.Dropped, s.Mark.String(), oldest, roundRate(s.Rate),
	}
}

func deleteSession(r *request) (any, error) {
	var want struct {
		ID   string     `json:"id"`
		Mark *core.Mark `json:"mark"`
	}
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	id, err := strconv.ParseUint(want.ID, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%.100q is not a session ID; use the number from the list of sessions", want.ID)
	}
	return map[string]int{"count": 1}, r.Broker.Admin().DeleteSession(id, want.Mark)
}
