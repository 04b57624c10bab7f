package core

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
)

// One page of a replay sends this many bytes, or looks at this many topics.
const (
	replayPageBytes  = 1 << 20
	replayPageTopics = 20_000
)

// A replay sends a new subscription the retained values that it matches, a page
// at a time. The next page is read when the subscriber has taken the last.
type replay struct {
	binding *binding
	from    string // the first Path that it has not looked at
	version uint64 // values newer than this reach the subscriber live
}

// replayRetained starts a replay for a binding that was just bound. The caller holds b.mu,
// so the first page is in the log ahead of any live message for that binding.
func (b *Broker) replayRetained(c *Client, bound *binding) {
	r := &replay{binding: bound, from: bound.filter.LiteralPrefix()}
	exists := false
	b.retained.mu.Lock()
	r.version = b.lastID.Load()
	b.retained.byPath.Ascend(r.from, func(path string, _ *retained) bool {
		exists = path == r.from || bound.filter.IsFilter() && strings.HasPrefix(path, r.from)
		return false
	})
	b.retained.mu.Unlock()
	if !exists {
		return
	}
	q := bound.queue
	q.mu.Lock()
	q.gates++
	q.direct.Store(nil)
	q.mu.Unlock()
	c.stage(r.page(true, func() { q.gates-- }))
	c.submit()
}

// continueReplay asks for another page, if one is due. The caller holds q.mu.
func (q *queue) continueReplay() {
	if len(q.replays) > 0 && !q.paging {
		r := q.replays[0]
		q.replays, q.paging = q.replays[1:], true
		q.broker.log.do(r.page(false, func() { q.paging = false }))
	}
}

// page returns the op that sends the replay's next page, then calls done under the queue's lock.
// A first page that finds the backlog crowded waits, like any later one, until the subscriber has caught up.
func (r *replay) page(first bool, done func()) op {
	q, t := r.binding.queue, r.binding.target()
	t.keepRetain, t.replay = true, true
	var values [][]byte
	var more bool
	size := 0
	return op{
		encode: func(c *commit) {
			if q.stored.buried || r.binding.removed.Load() {
				return
			}
			if more = first && q.isCrowded(); more {
				return
			}
			values, more = r.read(c.broker)
			values = slices.DeleteFunc(values, func(encoded []byte) bool {
				return t.sieve != nil && (c.message.Decode(encoded) != nil || !t.sieve.passes(q, &fields{Message: &c.message}))
			})
			for _, encoded := range values {
				size += len(encoded)
				if m := &c.message; q.durable() && m.Decode(encoded) == nil {
					c.store(m, encoded, []target{t}, History{})
				}
			}
			q.mu.Lock()
			defer q.mu.Unlock()
			q.paged += size
		},
		then: func(w *work) {
			q.mu.Lock()
			defer q.mu.Unlock()
			for _, encoded := range values {
				if m := &w.message; !q.durable() && !q.gone && m.Decode(encoded) == nil {
					q.appendVolatile(m, t.marks(m))
				}
			}
			q.paged -= size
			if done(); more {
				q.replays = append(q.replays, r)
			}
			q.pump(w)
		},
	}
}

// isCrowded reports whether replays are to wait. A stored backlog takes no memory, so only the pages on their way to it count.
func (q *queue) isCrowded() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.durable() {
		return int64(q.paged) > q.broker.limits().MaxSubscriberBytes/2
	}
	return int64(q.cached+q.paged) > q.backlogLimit()/2
}

// read returns the next page of values, and whether more may follow.
func (r *replay) read(b *Broker) (values [][]byte, more bool) {
	var page []retained
	page, r.from, more = b.retained.page(r.binding.filter, r.from, func(value *retained) bool { return value.version <= r.version })
	for _, value := range page {
		if encoded, err := value.read(b.store); err == nil {
			values = append(values, encoded)
		} else {
			b.logStoreError(err).Stringer("filter", r.binding.filter).Msg("a subscriber misses a retained value that cannot be read")
		}
	}
	return values, more
}

// page returns the first wanted values under a filter from a path on, and where to go on if more may follow.
func (t *retainedTable) page(filter name.Name, from string, wanted func(*retained) bool) (page []retained, next string, more bool) {
	prefix, exact := filter.LiteralPrefix(), !filter.IsFilter()
	size, seen, start := 0, 0, now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byPath.Ascend(from, func(path string, value *retained) bool {
		if !strings.HasPrefix(path, prefix) || exact && path != prefix {
			return false
		}
		if seen++; size >= replayPageBytes || seen > replayPageTopics {
			next, more = path, true
			return false
		}
		if !value.cleared && (value.expires == 0 || value.expires > start) && wanted(value) && filter.Covers(name.Name{Kind: name.Topic, Path: path}) {
			page, size = append(page, *value), size+value.size
		}
		return true
	})
	return page, next, more
}
