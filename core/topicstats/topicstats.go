// Package topicstats counts the messages of topics, for the operator's lists.
//
// A topic costs nothing to publish to, so there may be any number of them. The table therefore
// keeps only the topics that are subscribed to by name, and a bounded number that were published to lately.
package topicstats

import (
	"iter"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/scan"
	"github.com/trestle-mq/trestle/core/striped"
)

const (
	// At most maxRecent topics without a subscription are kept, each for recentAge after its last
	// message. While that many are there, they go after crowdedAge, to make room for others.
	maxRecent  = 10_000
	recentAge  = 10 * time.Minute
	crowdedAge = 10 * time.Second
	// A topic with a longer Path than maxRecentPath is kept only while it is subscribed to.
	maxRecentPath = 1024
)

// A Topic is the counters of one topic. A publisher may keep it, and add to it without a lock.
type Topic struct {
	// Published counts messages, and Delivered the copies that went to subscribers and queues.
	Published, Delivered atomic.Int64

	lastPublished atomic.Int64
	forgotten     atomic.Bool
	subscriptions int // guarded by Table.mu
}

// A Table is the counters of a gateway's topics. It is safe for concurrent use, and the zero Table is empty.
type Table struct {
	mu     striped.RWMutex
	sorted btree.Map[string, *Topic]
	byPath map[string]*Topic // the same topics, for publishers, who would spend most of their time in the tree
	recent map[string]*Topic // those without a subscription
}

// Grow makes room for count more topics.
func (t *Table) Grow(count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	grown := make(map[string]*Topic, len(t.byPath)+count)
	maps.Copy(grown, t.byPath)
	t.byPath = grown
}

// Subscribe adds change to the number of subscriptions that name a topic. It ignores a filter with wildcards.
func (t *Table) Subscribe(filter name.Name, change int) {
	if change == 0 || filter.IsFilter() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	topic := t.byPath[filter.Path]
	if topic == nil {
		topic = t.add(filter.Path)
	}
	topic.subscriptions += change
	switch {
	case topic.subscriptions > 0:
		delete(t.recent, filter.Path)
	case topic.Published.Load() > 0 && len(t.recent) < maxRecent:
		t.recent[filter.Path] = topic
	default:
		t.forget(filter.Path, topic)
	}
}

// Count adds messages and their copies to a topic's counters, if there is room for those. cached is what
// the last call returned for this Path, or nil; it saves the look-up. stripe is as for striped.RWMutex.
func (t *Table) Count(stripe uint64, cached *Topic, path string, messages, copies, now int64) *Topic {
	topic := cached
	if topic == nil || topic.forgotten.Load() {
		topic = t.findOrAdd(stripe, path)
	}
	if topic != nil {
		topic.Published.Add(messages)
		topic.Delivered.Add(copies)
		topic.lastPublished.Store(now)
	}
	return topic
}

func (t *Table) findOrAdd(stripe uint64, path string) *Topic {
	lock := t.mu.Stripe(stripe)
	lock.RLock()
	topic := t.byPath[path]
	noRoom := len(t.recent) >= maxRecent || len(path) > maxRecentPath
	lock.RUnlock()
	if topic != nil || noRoom {
		return topic
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	topic = t.byPath[path]
	if topic == nil {
		path = strings.Clone(path)
		topic = t.add(path)
		topic.lastPublished.Store(message.Now())
		t.recent[path] = topic
	}
	return topic
}

func (t *Table) add(path string) *Topic {
	if t.byPath == nil {
		t.byPath = map[string]*Topic{}
	}
	if t.recent == nil {
		t.recent = map[string]*Topic{}
	}
	topic := new(Topic)
	t.byPath[path] = topic
	t.sorted.Set(path, topic)
	return topic
}

func (t *Table) forget(path string, topic *Topic) {
	topic.forgotten.Store(true)
	t.sorted.Delete(path)
	delete(t.byPath, path)
	delete(t.recent, path)
}

// Sweep forgets the topics that have no subscription and have been quiet for long enough.
func (t *Table) Sweep(now int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	age := recentAge
	if len(t.recent) >= maxRecent {
		age = crowdedAge
	}
	for path, topic := range t.recent {
		if now-topic.lastPublished.Load() > age.Milliseconds() {
			t.forget(path, topic)
		}
	}
}

// From yields the topics in the order of their Paths, from one on. The loop's body runs with the table locked for reading.
func (t *Table) From(path string) iter.Seq2[string, *Topic] {
	return scan.Locked(t.mu.RLocker(), &t.sorted, path)
}
