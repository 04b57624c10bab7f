package admin

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

type destination struct {
	Name            string   `json:"name"`
	Depth           int64    `json:"depth"`
	Unacknowledged  int64    `json:"unacknowledged"`
	Bytes           int64    `json:"bytes"`
	MaxBytes        int64    `json:"max_bytes,omitempty"`
	Oldest          int64    `json:"oldest,omitempty"`
	Enqueued        int64    `json:"enqueued"`
	Dequeued        int64    `json:"dequeued"`
	Expired         int64    `json:"expired"`
	Dropped         int64    `json:"dropped"`
	Consumers       int      `json:"consumers"`
	RemoteConsumers int      `json:"remote_consumers"`
	Collects        string   `json:"collects,omitempty"`
	ConsumerQueues  []string `json:"consumer_queues,omitempty"`
	DeadLetters     bool     `json:"dead_letters,omitempty"`
}

func now() int64 { return time.Now().UnixMilli() }

func listDestinations(r *request) (any, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	var from name.Name
	if after := r.query("after"); after != "" {
		from = behind(after)
	}
	var found []core.DestinationInfo
	switch only, kind := r.query("name"), r.query("kind"); {
	case only != "":
		want := name.Parse(only)
		found = slices.DeleteFunc(r.Broker.Admin().Destinations(want, 1, nil), func(d core.DestinationInfo) bool { return d.Name != want })
	case kind == "":
		found = r.Broker.Admin().Destinations(from, limit+1, r.nameSearcher())
	case kind == "queue":
		found = slices.DeleteFunc(r.Broker.Admin().Destinations(from, limit+1, r.nameSearcher()), func(d core.DestinationInfo) bool { return d.Name.Kind != name.Queue })
	case kind == "topic":
		if from.Kind != name.Topic || from.Path == "" {
			from = behind("/topic/")
		}
		found = r.Broker.Admin().Destinations(from, limit+1, r.nameSearcher())
	default:
		return nil, errors.New("kind must be queue or topic")
	}
	return paged(found, limit, r.describe, func(d core.DestinationInfo) string { return d.Name.String() }), nil
}

func (r *request) describe(d core.DestinationInfo) destination {
	item := destination{
		Name: d.Name.String(), Depth: d.Depth, Unacknowledged: d.Unacknowledged, Bytes: d.Bytes, MaxBytes: d.MaxBytes,
		Enqueued: d.Enqueued, Dequeued: d.Dequeued, Expired: d.Expired, Dropped: d.Dropped,
		Consumers: d.Consumers, RemoteConsumers: d.RemoteConsumers, DeadLetters: d.DeadLetters,
	}
	if d.Depth > 0 && r.Context().Err() == nil { // it may read the store, which a stop should not wait for
		item.Oldest = r.Broker.Admin().Oldest(d.Name)
	}
	if d.Collects.Path != "" {
		item.Collects = d.Collects.String()
	}
	for _, queue := range d.ConsumerQueues {
		item.ConsumerQueues = append(item.ConsumerQueues, queue.String())
	}
	return item
}

type stop struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Gets   bool   `json:"gets"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
}

// mostStops bounds the answer for a topic with very many subscribers.
const mostStops = 1000

func trace(r *request) (any, error) {
	out := outgoing{Destination: r.query("destination"), Headers: map[string]string{}, Persistent: new(r.query("persistent") != "false")}
	for _, header := range r.URL.Query()["header"] {
		key, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, errors.New("header must be NAME:VALUE")
		}
		out.Headers[key] = value
	}
	var m message.Message
	if err := out.fill(&m); err != nil {
		return nil, err
	}
	local, err := r.Broker.Admin().Trace(&m)
	if err != nil {
		return nil, err
	}
	stops := local.Stops[:min(len(local.Stops), mostStops)]
	more := len(local.Stops) - len(stops)
	if r.Network != nil {
		stops = append(stops, r.Network.Trace(&m, local)...)
	}
	items := make([]stop, len(stops))
	for i, s := range stops {
		items[i] = stop(s)
	}
	return struct {
		Destination string `json:"destination"`
		Items       []stop `json:"items"`
		More        int    `json:"more"`
	}{m.Dest.String(), items, more}, nil
}
