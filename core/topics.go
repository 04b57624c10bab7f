package core

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/core/name"
)

const (
	// Topics cost nothing to publish to, so only this many are remembered for their counters alone.
	recentTopics   = 10_000
	recentTopicAge = 10 * time.Minute
	crowdedAge     = 10 * time.Second
)

// A topic is the counters of a topic that is subscribed to by name, or was published to lately.
type topic struct {
	published     atomic.Int64
	delivered     atomic.Int64
	lastPublished atomic.Int64
	forgotten     atomic.Bool
	subscriptions int // guarded by topicTable.mu
}

type topicTable struct {
	mu     sync.RWMutex
	byPath btree.Map[string, *topic]
	hashed map[string]*topic // the same, for publishers, who would spend most of their time in the tree
	recent map[string]*topic // those without a subscription
}

// ListTopic counts a subscription at another gateway in or out, so that a topic that it names is among the Destinations.
func (b *Broker) ListTopic(filter name.Name, change int) { b.topics.subscribe(filter, change) }

func (t *topicTable) subscribe(filter name.Name, change int) {
	if change == 0 || filter.IsFilter() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.hashed[filter.Path]
	if found == nil {
		found = t.add(filter.Path)
	}
	switch found.subscriptions += change; {
	case found.subscriptions > 0:
		delete(t.recent, filter.Path)
	case found.published.Load() > 0 && len(t.recent) < recentTopics:
		t.recent[filter.Path] = found
	default:
		t.forget(filter.Path, found)
	}
}

func (t *topicTable) add(path string) *topic {
	if t.hashed == nil {
		t.hashed, t.recent = map[string]*topic{}, map[string]*topic{}
	}
	added := new(topic)
	t.hashed[path] = added
	t.byPath.Set(path, added)
	return added
}

func (t *topicTable) forget(path string, found *topic) {
	found.forgotten.Store(true)
	t.byPath.Delete(path)
	delete(t.hashed, path)
	delete(t.recent, path)
}

// published returns the counters of a topic that is being published to, or nil if there is no room for them.
func (t *topicTable) published(path string) *topic {
	t.mu.RLock()
	found, ok := t.hashed[path]
	crowded := len(t.recent) >= recentTopics || len(path) > 1024
	t.mu.RUnlock()
	if ok || crowded {
		return found
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if found, ok = t.hashed[path]; !ok {
		path = strings.Clone(path)
		found = t.add(path)
		found.lastPublished.Store(now())
		t.recent[path] = found
	}
	return found
}

func (t *topicTable) sweep(now int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	age := recentTopicAge
	if len(t.recent) >= recentTopics {
		age = crowdedAge
	}
	for path, found := range t.recent {
		if now-found.lastPublished.Load() > age.Milliseconds() {
			t.forget(path, found)
		}
	}
}

// count notes a publish. The shared counters are updated once, at the batch's end.
func (c *Client) count(r *route) {
	if r.chosen {
		c.published++
	}
	if r.discards {
		c.broker.totals.droppedForEnded.Add(1)
	}
	r.published++
	if r.published == 1 && r.dest.Kind == name.Topic && (r.arrival == nil || r.arrival.Here && !r.arrival.Replay) {
		c.counted = append(c.counted, r)
	}
}

// uncount forgets the publishes since the last countPublished.
func (c *Client) uncount() {
	for i, r := range c.counted {
		r.published, c.counted[i] = 0, nil
	}
	c.counted, c.published = c.counted[:0], 0
}

func (c *Client) countPublished(now int64) {
	if c.published > 0 {
		c.broker.totals.published.Add(c.published)
		c.published = 0
	}
	c.countRoutes(now)
}

func (c *Client) countRoutes(now int64) {
	for i, r := range c.counted {
		if r.topic == nil || r.topic.forgotten.Load() {
			r.topic = c.broker.topics.published(r.dest.Path)
		}
		if r.topic != nil {
			r.topic.published.Add(r.published)
			r.topic.delivered.Add(r.published * int64(len(r.targets)))
			r.topic.lastPublished.Store(now)
		}
		r.published, c.counted[i] = 0, nil
	}
	c.counted = c.counted[:0]
}
