package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
)

type destination struct {
	Name            string   `json:"name"`
	MQTTTopic       string   `json:"mqtt_topic,omitempty"`
	Depth           int64    `json:"depth"`
	Unacknowledged  int64    `json:"unacknowledged"`
	Bytes           int64    `json:"bytes"`
	MaxBytes        int64    `json:"max_bytes,omitempty"`
	Oldest          int64    `json:"oldest,omitempty"`
	Enqueued        int64    `json:"enqueued"`
	Dequeued        int64    `json:"dequeued"`
	Expired         int64    `json:"expired"`
	Dropped         int64    `json:"dropped"`
	Rate            float64  `json:"rate,omitempty"`
	Consumers       int      `json:"consumers"`
	RemoteConsumers int      `json:"remote_consumers"`
	GroupConsumers  int      `json:"group_consumers,omitempty"`
	Collects        string   `json:"collects,omitempty"`
	ConsumerQueues  []string `json:"consumer_queues,omitempty"`
	DeadLetters     bool     `json:"dead_letters,omitempty"`
	Mark            string   `json:"mark,omitempty"`
}

func roundRate(perSecond float64) float64 { return math.Round(10*perSecond) / 10 }

func now() int64 { return time.Now().UnixMilli() }

func listDestinations(r *request) (any, error) {
	only, kind := r.query("name"), r.query("kind")
	if only != "" {
		return r.oneDestination(only)
	}
	if kind != "" && kind != "queue" && kind != "topic" {
		return nil, errors.New("kind must be queue or topic")
	}
	if r.isSorted() {
		return searchedNames(r, r.findSortedDestinations, r.describe)
	}
	return searchedNames(r, r.findDestinations, r.describe)
}

func (r *request) oneDestination(text string) (any, error) {
	_, limitErr := r.limit()
	want, err := r.parseName("name", text)
	if err := cmp.Or(limitErr, err); err != nil {
		return nil, err
	}
	result := page[destination]{Items: []destination{}}
	found := r.Broker.Admin().Destinations(want, 1, nil)
	if len(found) == 1 && found[0].Name == want {
		result.Items = append(result.Items, r.describe(found[0]))
	}
	return result, nil
}

// wantedDestinations returns a test for the names that are of ?kind= and match a search.
func (r *request) wantedDestinations(s search) func(name.Name) bool {
	kind := r.query("kind")
	return func(n name.Name) bool {
		return (kind == "" || (kind == "queue") == (n.Kind == name.Queue)) && s.matchesName(n)
	}
}

func (r *request) findDestinations(s search, after string, limit int) ([]hit[core.DestinationInfo], error) {
	var from name.Name
	if after != "" {
		from = nameAfter(after)
	}
	if r.query("kind") == "topic" && (from.Kind != name.Topic || from.Path == "") {
		from = nameAfter("/topic/")
	}
	// Topics follow the queues, so a list of queues takes any topic, which ends the walk, and then drops it.
	onlyQueues, wanted := r.query("kind") == "queue", r.wantedDestinations(s)
	isPastEnd := func(n name.Name) bool { return onlyQueues && n.Kind != name.Queue }
	found := r.Broker.Admin().Destinations(from, limit, func(n name.Name) bool { return isPastEnd(n) || wanted(n) })
	found = slices.DeleteFunc(found, func(d core.DestinationInfo) bool { return isPastEnd(d.Name) })
	return hits(found, func(d core.DestinationInfo) string { return d.Name.String() }), nil
}

func (r *request) findSortedDestinations(s search, after string, limit int) ([]hit[core.DestinationInfo], error) {
	order, err := r.sort(after, limit)
	if err != nil {
		return nil, err
	}
	r.clearWriteDeadline()
	found, err := r.Broker.Admin().SortedDestinations(r.Context(), order, r.wantedDestinations(s))
	return rankedHits(found), err
}

func (r *request) describe(d core.DestinationInfo) destination {
	item := destination{
		Name: d.Name.String(), MQTTTopic: mqttTopic(d.Name), Depth: d.Depth, Unacknowledged: d.Unacknowledged, Bytes: d.Bytes, MaxBytes: d.MaxBytes,
		Enqueued: d.Enqueued, Dequeued: d.Dequeued, Expired: d.Expired, Dropped: d.Dropped, Rate: roundRate(d.Rate),
		Consumers: d.Consumers, RemoteConsumers: d.RemoteConsumers, GroupConsumers: d.GroupConsumers,
		DeadLetters: d.DeadLetters, Mark: d.Mark.String(),
	}
	// Oldest may read the store, which a stop should not have to wait for.
	if d.Depth > 0 && r.Context().Err() == nil {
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

// An outcome is how many messages a change affected, and how many its queue still holds.
type outcome struct {
	Count int64 `json:"count"`
	Left  int64 `json:"left"`
	progress
	// The rest is for a move.
	leftBehind
	Discarded int   `json:"discarded,omitempty"`
	Dropped   int64 `json:"dropped,omitempty"`
	NewQueue  bool  `json:"new_queue,omitempty"`
}

// A partialError has stopped a move or a purge after some of its work.
type partialError struct {
	cause error
	done  outcome
}

func (e *partialError) Unwrap() error { return e.cause }

func (e *partialError) Error() string {
	if destroyed := int64(e.done.Discarded) + e.done.Dropped; destroyed > 0 {
		return fmt.Sprintf("stopped after %d messages, with %d destroyed at their destination: %v", e.done.Count, destroyed, e.cause)
	}
	return fmt.Sprintf("stopped after %d messages: %v", e.done.Count, e.cause)
}

// MarshalJSON gives the counts as numbers too, so that a caller can add them to those of its earlier requests.
func (e *partialError) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{
		"error": e.Error(), "cause": e.cause.Error(), "count": e.done.Count, "discarded": e.done.Discarded, "dropped": e.done.Dropped,
	})
}

func (r *request) outcome(queue name.Name, o outcome, err error) (any, error) {
	if err != nil && o.Count > 0 {
		return nil, &partialError{err, o}
	}
	if found := r.Broker.Admin().Destinations(queue, 1, nil); len(found) == 1 && found[0].Name == queue {
		o.Left = found[0].Depth
	}
	return o, err
}

// clearWriteDeadline removes the server's deadline from a request that may take a long time.
func (r *request) clearWriteDeadline() {
	// If this fails, the worst outcome is that a slow response is cut short.
	_ = http.NewResponseController(r.w).SetWriteDeadline(time.Time{})
}

func move(r *request) (any, error) {
	var want struct {
		messageFilter
		To string `json:"to"`
	}
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	s, err := want.selection(r)
	var to name.Name
	if want.To != "" && err == nil {
		to, err = r.parseName("to", want.To)
		err = cmp.Or(err, to.CheckPublish())
	}
	if err != nil {
		return nil, err
	}
	if to == s.Queue {
		return nil, errors.New("the field to names the queue itself; name another destination")
	}
	r.clearWriteDeadline()
	isNewQueue := r.watchForQueue(to)
	moved, err := r.Broker.Admin().Move(r.Context(), s, to)
	return r.outcome(s.Queue, outcome{
		Count: int64(moved.Count), progress: progressOf(s), leftBehind: leftBehindBy(s, moved.Undeliverable),
		Discarded: moved.Discarded, Dropped: moved.Dropped, NewQueue: isNewQueue(),
	}, err)
}

func purge(r *request) (any, error) {
	var want messageFilter
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	s, err := want.selection(r)
	if err != nil {
		return nil, err
	}
	r.clearWriteDeadline()
	count, err := r.Broker.Admin().Purge(r.Context(), s)
	return r.outcome(s.Queue, outcome{Count: int64(count), progress: progressOf(s)}, err)
}

func deleteQueue(r *request) (any, error) {
	var want struct {
		Queue string     `json:"queue"`
		Mark  *core.Mark `json:"mark"`
	}
	if err := r.decode(&want, maxRequestBytes); err != nil {
		return nil, err
	}
	queue, err := r.parseName("queue", want.Queue)
	if err != nil {
		return nil, err
	}
	count, err := r.Broker.Admin().DeleteQueue(queue, want.Mark)
	return outcome{Count: count}, err
}
