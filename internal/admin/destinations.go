package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/selector"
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
	Consumers       int      `json:"consumers"`
	RemoteConsumers int      `json:"remote_consumers"`
	Collects        string   `json:"collects,omitempty"`
	ConsumerQueues  []string `json:"consumer_queues,omitempty"`
	DeadLetters     bool     `json:"dead_letters,omitempty"`
	Mark            string   `json:"mark,omitempty"`
}

func now() int64 { return time.Now().UnixMilli() }

func listDestinations(r *request) (any, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	var from name.Name
	if after := r.query("after"); after != "" {
		from = nameAfter(after)
	}
	var found []core.DestinationInfo
	only, kind := r.query("name"), r.query("kind")
	switch {
	case only != "":
		want, err := r.parseName("name", only)
		if err != nil {
			return nil, err
		}
		found = slices.DeleteFunc(r.Broker.Admin().Destinations(want, 1, nil), func(d core.DestinationInfo) bool { return d.Name != want })
	case kind == "":
		found = r.Broker.Admin().Destinations(from, limit+1, r.nameSearcher())
	case kind == "queue":
		found = slices.DeleteFunc(r.Broker.Admin().Destinations(from, limit+1, r.nameSearcher()), func(d core.DestinationInfo) bool { return d.Name.Kind != name.Queue })
	case kind == "topic":
		if from.Kind != name.Topic || from.Path == "" {
			from = nameAfter("/topic/")
		}
		found = r.Broker.Admin().Destinations(from, limit+1, r.nameSearcher())
	default:
		return nil, errors.New("kind must be queue or topic")
	}
	return paged(found, limit, r.describe, func(d core.DestinationInfo) string { return d.Name.String() }), nil
}

func (r *request) describe(d core.DestinationInfo) destination {
	item := destination{
		Name: d.Name.String(), MQTTTopic: mqttTopic(d.Name), Depth: d.Depth, Unacknowledged: d.Unacknowledged, Bytes: d.Bytes, MaxBytes: d.MaxBytes,
		Enqueued: d.Enqueued, Dequeued: d.Dequeued, Expired: d.Expired, Dropped: d.Dropped,
		Consumers: d.Consumers, RemoteConsumers: d.RemoteConsumers, DeadLetters: d.DeadLetters, Mark: d.Mark.String(),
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

const (
	defaultBrowseSize = 50
	// maxBrowseBytes is the size at which a page of messages ends early.
	maxBrowseBytes = 8 << 20
)

// A messageFilter says which of a queue's messages a request applies to.
type messageFilter struct {
	Queue    string     `json:"queue"`
	Selector string     `json:"selector"`
	IDs      []string   `json:"ids"`
	Copies   []string   `json:"copies"`
	Mark     *core.Mark `json:"mark"`
	Limit    int        `json:"limit"`
}

func (c *messageFilter) selection(r *request) (s core.Selection, err error) {
	s.Queue, err = r.parseName("queue", c.Queue)
	if err != nil {
		return s, err
	}
	s.Selector, err = selector.Parse(c.Selector)
	if err != nil {
		return s, fmt.Errorf("selector: %w", err)
	}
	s.Limit, s.Counted = c.Limit, c.Mark
	if c.Limit < 0 {
		return s, errors.New("limit must not be negative; leave it out for no limit")
	}
	if c.IDs != nil {
		// The map is not nil even if the list is empty, so that an empty list selects nothing.
		s.IDs = map[message.ID]bool{}
	}
	for _, text := range c.IDs {
		id, ok := message.ParseID(text)
		if !ok {
			return s, fmt.Errorf("%.100q is not a message id; copy one from a browsed message", text)
		}
		s.IDs[id] = true
	}
	if c.Copies != nil {
		s.Copies = map[core.Copy]bool{}
	}
	for _, text := range c.Copies {
		stored, ok := core.ParseCopy(text)
		if !ok {
			return s, fmt.Errorf("%.100q does not name a copy; use the copy field of a browsed message", text)
		}
		s.Copies[stored] = true
	}
	return s, nil
}

var errPageFull = errors.New("the page is full")

func browse(r *request) (any, error) {
	filter := messageFilter{Queue: r.query("queue"), Selector: r.query("selector"), IDs: r.URL.Query()["id"], Copies: r.URL.Query()["copy"]}
	s, err := filter.selection(r)
	limit, limitErr := r.number("limit", defaultBrowseSize, 1, defaultPageSize)
	bodyLimit, bodyErr := r.bodyLimit()
	if err := errors.Join(err, limitErr, bodyErr); err != nil {
		return nil, err
	}
	if after := r.query("after"); after != "" {
		if _, err := fmt.Sscanf(after, "%d-%d", &s.After.Priority, &s.After.Position); err != nil {
			return nil, errBadAfter
		}
	}
	result, size := page[shownMessage]{Items: []shownMessage{}}, 0
	s.Limit = limit + 1
	r.clearWriteDeadline()
	err = r.Broker.Admin().Browse(r.Context(), s, func(h *core.BrowsedMessage) error {
		if len(result.Items) == limit || size >= maxBrowseBytes {
			result.Next = fmt.Sprintf("%d-%d", s.After.Priority, s.After.Position)
			return errPageFull
		}
		item := show(&h.Message, bodyLimit)
		item.Copy = h.Copy().String()
		item.Deliveries, item.Unacknowledged = h.Deliveries, h.Acquired
		result.Items = append(result.Items, item)
		size += len(item.Body) + len(h.Headers)
		s.After = h.Bookmark
		return nil
	})
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return result, err
}

// An outcome is how many messages a change affected, and how many its queue still holds.
type outcome struct {
	Count int64 `json:"count"`
	Left  int64 `json:"left"`
	// The rest is for a move.
	Discarded int   `json:"discarded,omitempty"`
	Dropped   int64 `json:"dropped,omitempty"`
	NewQueue  bool  `json:"new_queue,omitempty"`
}

func (r *request) outcome(queue name.Name, o outcome, err error) (any, error) {
	destroyed := int64(o.Discarded) + o.Dropped
	if err != nil && destroyed > 0 {
		err = fmt.Errorf("stopped after %d messages, with %d destroyed at their destination: %w", o.Count, destroyed, err)
	} else if err != nil && o.Count > 0 {
		err = fmt.Errorf("stopped after %d messages: %w", o.Count, err)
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
	return r.outcome(s.Queue, outcome{Count: int64(moved.Count), Discarded: moved.Discarded, Dropped: moved.Dropped, NewQueue: isNewQueue()}, err)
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
	return r.outcome(s.Queue, outcome{Count: int64(count)}, err)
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
