package core

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A retained value lives at the gateway where it was published. Others keep a copy while a subscription there
// wants it. Of two entries for one topic, the one with the later stamp wins at every gateway.
//
// A value that is fetched for a subscription goes only into the table. Subscribers get it from there, by
// a replay that waits for the end of the fetch. So they get one value for each topic, at their own pace.

// retainCopy is retain for a message from another gateway. The caller holds Broker.mu.
func (c *commit) retainCopy(o *op, m *message.Message, encoded []byte) {
	b, fetched, path := c.broker, o.retention.arrival.Replay, m.Dest.Path
	old, had := b.retained.get(path)
	arrived := stampOf(m)
	// Live messages that have no stamp are in the order in which one gateway sent them.
	follows := !fetched && m.ID.Origin == old.stamp.id.Origin && m.Headers.Role(message.WriteTime) == nil
	if had && !old.stamp.before(arrived) && !follows {
		if !fetched && arrived != old.stamp {
			c.deliverOvertaken(o, m)
		}
		return
	}
	clears, wanting := len(m.Body) == 0, b.wantingRetained(m.Dest)
	if len(wanting) == 0 && !clears {
		c.setRetained(path, nil)
		return
	}
	c.keepRetained(m, encoded, true)
	switch {
	case !fetched:
	case !clears && (m.Expires == 0 || m.Expires > now()):
		c.replayAgain(path, wanting)
	case had && !old.cleared:
		c.replayAgain(path, slices.DeleteFunc(wanting, func(bound *binding) bool { return bound.hasYetToReplay(path, &old) }))
	}
}

// deliverOvertaken is for a live message that comes after a newer value of its topic. Subscribers that want retained values must be
// left with the newest. A persistent value is also a message that must not be lost, so they get it, and then the newest again.
func (c *commit) deliverOvertaken(o *op, m *message.Message) {
	if m.Persistent() && len(m.Body) > 0 {
		c.replayAgain(m.Dest.Path, c.broker.wantingRetained(m.Dest))
		return
	}
	o.targets = slices.DeleteFunc(slices.Clone(o.targets), func(t target) bool {
		if t.wantsRetained {
			returnRoom([]target{t}, m)
		}
		return t.wantsRetained
	})
}

// wantingRetained needs b.mu.
func (b *Broker) wantingRetained(topic name.Name) []*binding {
	return slices.DeleteFunc(b.bindings.Match(nil, topic.Path), func(bound *binding) bool { return !bound.wantsRetained })
}

// DropCopies removes the copies under a filter that no subscription wants any more. The zero Name stands for all.
func (b *Broker) DropCopies(filter name.Name) { b.dropCopiesFrom(filter, filter.LiteralPrefix()) }

// dropCopiesFrom goes through the log even if there is no copy now, since one may be on its way there. Each commit takes one page.
func (b *Broker) dropCopiesFrom(filter name.Name, from string) {
	b.log.do(op{encode: func(c *commit) {
		paths, next := b.retained.copiesUnder(filter, from)
		for _, path := range paths {
			b.mu.RLock()
			if len(b.wantingRetained(topicNamed(path))) == 0 {
				c.setRetained(path, nil)
			}
			b.mu.RUnlock()
		}
		if next != "" {
			b.dropCopiesFrom(filter, next)
		}
	}})
}

// copiesUnder returns a page of the topics that have copies, and where the next page begins, if there is one.
func (t *retainedTable) copiesUnder(filter name.Name, from string) (paths []string, next string) {
	all, prefix, seen := filter.Path == "", filter.LiteralPrefix(), 0
	t.mu.Lock()
	defer t.mu.Unlock()
	t.copies.Ascend(from, func(path string) bool {
		seen++
		if seen > pageTopics {
			next = path
			return false
		}
		if all || filter.Covers(topicNamed(path)) {
			paths = append(paths, path)
		}
		return strings.HasPrefix(path, prefix) && (all || filter.IsFilter())
	})
	return paths, next
}

// RetainedMark returns a number for OwnRetained that every later write is above.
func (b *Broker) RetainedMark() uint64 { return b.lastID.Load() }

// OwnRetained returns a page of the values and clearings under a filter that were published here after a mark.
// The page begins at a Path, or with "" at the first. next is where the following page begins, or "" if there is none.
func (b *Broker) OwnRetained(filter name.Name, since uint64, from string) (values []message.Message, next string) {
	const pageBytes = 256 << 10
	start := now()
	page := b.retained.page(tableQuery{filter: filter, from: from, bytes: pageBytes, wanted: func(value *retained) bool {
		return !value.copy && value.version > since
	}})
	for i := range page.entries {
		e := &page.entries[i]
		if !e.cleared && !e.isLive(start) { // no sweep has turned it into a clearing yet
			e.encoded = clearingOf(e.path, &e.retained).Append(nil)
		}
		// A value that cannot be read has been replaced meanwhile, or is reported when it is replayed here.
		var m message.Message
		if encoded, err := e.read(b.store); err == nil && decodeRetained(&m, encoded) == nil {
			values = append(values, m)
		}
	}
	return values, page.next
}
