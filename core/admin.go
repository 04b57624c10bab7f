package core

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/scan"
	"github.com/trestle-mq/trestle/core/schedule"
)

var (
	// ErrNotFound is wrapped by the error of an operator's request for something that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrInUse is wrapped by the error of an operator's request to delete something that a client is using.
	ErrInUse = errors.New("in use")
)

// maxListedQueues bounds the consumer queues that the snapshot of a topic names.
const maxListedQueues = 1000

// An Admin is the broker as an operator sees it. Its methods may be called from any goroutine,
// and none of them holds a lock for long, however much the gateway holds.
type Admin struct{ broker *Broker }

// Admin returns the broker's face toward its operators.
func (b *Broker) Admin() Admin { return Admin{b} }

// totals count messages across the whole gateway, besides those that queue.Totals counts.
type totals struct {
	published         atomic.Int64
	dropped           [len(propertiesOf)]atomic.Int64 // by the kind of the destination
	droppedForEnded   atomic.Int64
	droppedUnselected atomic.Int64 // matched no Forward's selector
	droppedEvents     atomic.Int64 // found no room in a queue or on the disk
}

// kindNames are the kinds of destination as the HTTP API calls them.
var kindNames = [...]string{
	record.KindBuffer: "subscriber", record.KindNamed: "queue", record.KindSession: "session", record.KindDurable: "durable_subscription",
}

// countDropped counts a message of the gateway's own that an error has stopped.
func (b *Broker) countDropped(reason error) {
	b.Refusals.Note(reason)
	if errors.Is(reason, errGone) {
		b.totals.droppedForEnded.Add(1)
	}
}

// Stats are a snapshot of a gateway.
type Stats struct {
	// Since is when the gateway became active, and its counters began.
	Since int64

	Connections map[string]int // by protocol
	Queues      int
	Sessions    int // persistent sessions and durable subscriptions
	Retained    int
	Scheduled   int64 // delayed and repeating messages

	Published, Delivered, Expired, DeadLettered int64
	// Dropped counts by where: "queue", "session", "durable_subscription", "subscriber", "ended_destination" or "forward".
	Dropped map[string]int64

	// The backlog is what the store holds.
	BacklogMessages, BacklogBytes int64
	DiskFree                      int64
	DiskLow                       bool
}

// Stats returns a snapshot of the gateway. It costs the same however much the gateway holds.
func (a Admin) Stats() Stats {
	b, t := a.broker, &a.broker.queues.Totals
	s := Stats{
		Since: b.opened, Retained: b.retained.Usage().Values, Scheduled: b.scheduler.Count(),
		Published: b.totals.published.Load(), Delivered: t.Delivered.Load(), Expired: t.Expired.Load(), DeadLettered: t.DeadLettered.Load(),
		Dropped:         map[string]int64{"ended_destination": b.totals.droppedForEnded.Load(), "forward": b.totals.droppedUnselected.Load()},
		BacklogMessages: t.BacklogMessages.Load(), BacklogBytes: t.BacklogBytes.Load(),
		DiskFree: b.store.Free(), DiskLow: b.queues.DiskLow.Load(),
	}
	for kind, where := range kindNames {
		s.Dropped[where] = b.totals.dropped[kind].Load()
	}
	b.clients.mu.Lock()
	s.Connections = maps.Clone(b.clients.byProtocol)
	b.clients.mu.Unlock()
	b.mu.RLock()
	s.Queues, s.Sessions = b.named.Len(), b.privateCount
	b.mu.RUnlock()
	return s
}

// A DestinationInfo is a snapshot of a queue or a topic. A topic's Enqueued counts what
// was published to it, and its Dequeued the copies that went to subscribers and queues.
type DestinationInfo struct {
	Name name.Name
	queue.Counts
	// Depth and Bytes include the messages that are Unacknowledged.
	Depth, Unacknowledged, Bytes int64
	MaxBytes                     int64 // is 0 if no policy sets it
	// Rate is the messages a second that have arrived at a queue lately.
	Rate float64
	// Consumers includes RemoteConsumers.
	Consumers, RemoteConsumers int
	// GroupConsumers counts the consumers of a topic's consumer queues, at any gateway. They are not among its Consumers.
	GroupConsumers int
	// Collects is the topic filter that fills a consumer queue, and ConsumerQueues are the queues that a topic fills.
	Collects       name.Name
	ConsumerQueues []name.Name
	// DeadLetters says that it is a dead-letter queue.
	DeadLetters bool
	// Mark stands for the messages that Depth counts.
	Mark Mark
}

// Destinations returns up to limit destinations: the queues and then the topics, each in the order of their Paths.
// They start at from, or for the zero Name with the first queue. If wanted is not nil, it picks among them.
func (a Admin) Destinations(from name.Name, limit int, wanted func(name.Name) bool) (list []DestinationInfo) {
	b := a.broker
	if from.Kind == name.Queue || from == (name.Name{}) {
		for d := range scan.Unlocked(b.mu.RLocker(), &b.named, from.Path) {
			if len(list) >= limit {
				return list
			}
			if wanted == nil || wanted(d.Name()) {
				list = append(list, d.snapshot())
			}
		}
		from = name.Name{}
	}
	firstTopic := len(list)
	for path, topic := range b.topics.From(from.Path) {
		if len(list) >= limit {
			break
		}
		n := name.OfTopic(path)
		if wanted == nil || wanted(n) {
			list = append(list, DestinationInfo{Name: n, Counts: queue.Counts{Enqueued: topic.Published.Load(), Dequeued: topic.Delivered.Load()}})
		}
	}
	for i := firstTopic; i < len(list); i++ {
		b.countSubscribers(&list[i])
	}
	return list
}

func (d *destination) snapshot() DestinationInfo {
	b := d.broker
	status, acquired := d.StatusAndAcquired()
	info := DestinationInfo{
		Name: d.Name(), Counts: status.Counts, Depth: status.Depth, Unacknowledged: status.Unacked, Bytes: status.Bytes, MaxBytes: status.MaxBytes,
		Consumers: status.Consumers, RemoteConsumers: status.RemoteConsumers, DeadLetters: b.limits().policies.IsDeadLetterQueue(d.Name()),
		Mark: d.mark(status, acquired), Rate: status.Rate,
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	if len(d.feeds) > 0 {
		info.Collects = d.feeds[0].topics
	}
	return info
}

// countSubscribers counts the subscriptions that match a topic, and lists its consumer queues and counts their consumers apart.
func (b *Broker) countSubscribers(topic *DestinationInfo) {
	if b.network() != nil {
		topic.RemoteConsumers = b.network().Subscribers(topic.Name)
	}
	topic.Consumers = topic.RemoteConsumers
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, bound := range b.bindings.Match(nil, topic.Name.Path) {
		d := bound.dest
		if !d.collectsForGroup() || d.Name().IsShare() {
			topic.Consumers++
			continue
		}
		topic.GroupConsumers += d.Status().Consumers
		if len(topic.ConsumerQueues) < maxListedQueues {
			topic.ConsumerQueues = append(topic.ConsumerQueues, d.Name())
		}
	}
	slices.SortFunc(topic.ConsumerQueues, name.Name.Compare)
}

// Deepest returns the count named queues that hold the most messages. Among equals, the first by name come first.
func (a Admin) Deepest(count int) []DestinationInfo {
	type measured struct {
		dest  *destination
		depth int64
	}
	var deepest []measured
	for d := range scan.Unlocked(a.broker.mu.RLocker(), &a.broker.named, "") {
		depth := d.Status().Depth
		at := sort.Search(len(deepest), func(i int) bool { return deepest[i].depth < depth })
		if at < count {
			deepest = slices.Insert(deepest[:min(len(deepest), count-1)], at, measured{d, depth})
		}
	}
	list := make([]DestinationInfo, len(deepest))
	for i, m := range deepest {
		list[i] = m.dest.snapshot()
	}
	return list
}

// Oldest is queue.Queue.Oldest for the named queue n. It returns 0 if there is no such queue.
func (a Admin) Oldest(n name.Name) (timestamp int64) {
	if d := a.broker.findQueue(n); d != nil {
		return d.Oldest()
	}
	return 0
}

// A RetainedInfo is a snapshot of a retained value.
type RetainedInfo struct {
	Topic name.Name
	// Size is that of the stored message, with its topic and headers.
	Size, BodySize     int
	Timestamp, Expires int64
	// Copy says that the value was published at another gateway.
	Copy bool
}

// Retained returns up to limit retained values, in the order of their topics, from one on. If wanted is not nil, it picks among them.
func (a Admin) Retained(from name.Name, limit int, wanted func(name.Name) bool) (list []RetainedInfo) {
	for path, e := range a.broker.retained.From(from.Path) {
		if len(list) >= limit {
			break
		}
		topic := name.OfTopic(path)
		if !e.Cleared && (wanted == nil || wanted(topic)) {
			list = append(list, RetainedInfo{topic, e.Size, e.BodySize(), e.Timestamp, e.Expires, e.IsCopy})
		}
	}
	return list
}

// RetainedValue returns the retained message of a topic, or ErrNotFound. It waits for the commit of a value that has just been published.
func (a Admin) RetainedValue(topic name.Name) (*message.Message, error) {
	table := a.broker.retained
	for {
		e, ok := table.Get(topic.Path)
		if !ok || topic.Kind != name.Topic || !e.IsLive(message.Now()) {
			return nil, fmt.Errorf("a retained value of %.200s: %w", topic, ErrNotFound)
		}
		encoded, err := table.Read(&e)
		if err == nil {
			w, m := a.broker.newWriter(), new(message.Message)
			w.Barrier()
			return m, errors.Join(w.Sync(), m.Decode(encoded))
		}
		current, _ := table.Get(topic.Path)
		if current.Version == e.Version { // otherwise the value has been replaced, and its record deleted
			return nil, err
		}
	}
}

// Scheduled is schedule.Scheduler.List.
func (a Admin) Scheduled(ctx context.Context, l *schedule.Listing, visit func(*schedule.Job) schedule.Verdict) error {
	return a.broker.scheduler.List(ctx, l, visit)
}

// CancelScheduled is schedule.Scheduler.Cancel.
func (a Admin) CancelScheduled(ctx context.Context, picks func(*schedule.Job) bool) (int, error) {
	return a.broker.scheduler.Cancel(ctx, picks)
}
