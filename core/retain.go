package core

import (
	"math"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/retained"
	"github.com/trestle-mq/trestle/core/selector"
)

// This file decides what goes into the table of retained values. replay.go sends subscribers what is there.
//
// In a network, a retained value lives at the gateway where it was published. Other gateways keep a copy while a
// subscription there wants it, and of two entries for one topic, the one with the later stamp wins everywhere.
// A value that is fetched for a subscription goes only into the table. Subscribers get it from there, by a replay
// that waits for the end of the fetch. So they get one value for each topic, at their own pace.

const (
	// One sweep removes at most maxSweptEntries expired values, and as many clearings.
	maxSweptEntries = 20_000
	// ownPageBytes is the size of a page of OwnRetained.
	ownPageBytes = 256 << 10
)

// A retention is what a commit needs to know of a message that is to be retained.
type retention struct {
	publisher  *Writer
	generation uint64        // is that at which its targets were found
	inbound    *InboundRoute // is set if it comes from another gateway
}

// retains reports whether a message of this route is a topic's value or clearing.
// A temporary topic has none, since anyone may have such a topic, and its value would outlive it.
func (r *route) retains(m *message.Message) bool {
	return m.Retain && r.dest.Kind == name.Topic && !r.dest.IsTemporary()
}

// stamps reports whether a message of this route gets its retained.Stamp at this gateway.
func (r *route) stamps(m *message.Message) bool { return r.inbound == nil && r.retains(m) }

// storedSize returns what a message of this route will count toward a quota.
func (r *route) storedSize(m *message.Message) int {
	size := m.Size()
	if r.stamps(m) {
		size += retained.StampSize
	}
	if r.hasStorageLimit() {
		size += message.AccountSize
	}
	return size
}

// withBlankStamp returns a copy of m that has a blank stamp. It is valid until the next call.
func (s *scratch) withBlankStamp(m *message.Message) *message.Message {
	headers := retained.AddBlankStamp(append(s.stamped.Headers[:0], m.Headers...))
	s.stamped = *m
	s.stamped.Headers = headers
	return &s.stamped
}

// retain makes a message its topic's retained value, or with an empty body clears that.
func (c *commit) retain(o *op, m *message.Message, encoded []byte) {
	b, r := c.broker, o.retention
	// Without the lock, a subscription could begin after the targets are settled and before the table has the value, and get it by neither way.
	b.mu.RLock()
	defer b.mu.RUnlock()
	isFetched := r.inbound != nil && r.inbound.Replay
	if b.generation.Load() != r.generation && !isFetched {
		o.targets = c.rematch(o.targets, m, r.publisher)
	}
	if r.inbound != nil {
		c.retainCopy(o, m, encoded)
	} else {
		c.retained.Stamp(m)
		c.putRetained(m, encoded, false)
	}
	isMisrouted := r.generation < b.rerouted.Load() && b.network() != nil
	if isMisrouted && (r.inbound == nil || b.keepsCopy(m.Dest.Path)) {
		b.network().SendRetained(name.OfTopic(strings.Clone(m.Dest.Path)))
	}
}

// keepsCopy is Network.KeepsCopy.
func (b *Broker) keepsCopy(path string) bool {
	return b.network() != nil && b.network().KeepsCopy(name.OfTopic(path))
}

// rematch returns a retained message's targets as they are now. Someone who subscribed after the
// message was routed, and will not find it in a replay, must get it live. The caller holds Broker.mu.
func (c *commit) rematch(routed []queue.Target, m *message.Message, publisher *Writer) []queue.Target {
	kept := slices.DeleteFunc(slices.Clone(routed), func(t queue.Target) bool { return !t.ClaimsRoom(m) })
	reserved := map[*queue.Queue]bool{}
	for _, t := range kept {
		reserved[t.Queue] = true
	}
	fresh := c.broker.matchTargets(nil, m.Dest, func(bound *binding) bool {
		return !bound.dest.collectsForGroup() && !reserved[&bound.dest.Queue] && publisher.reaches(bound)
	})
	for i := range fresh {
		fresh[i].Reserves = false // the publisher has claimed no room there
		// A new durable subscription's definition may be behind this message in the log, and its backlog must not be stored without one.
		if d := destinationOf(fresh[i].Queue); d.durable != nil {
			d.define(d.durable.definition()).write(c)
		}
	}
	return queue.AppendPassing(kept, fresh, &selector.MessageFields{Message: m})
}

// putRetained stores a value. A clearing is stored too in a network, and otherwise only deletes.
func (c *commit) putRetained(m *message.Message, encoded []byte, isCopy bool) {
	switch {
	case len(m.Body) > 0:
		c.retained.Put(m, encoded, isCopy)
	case c.broker.network() != nil:
		c.retained.PutClearing(m, isCopy)
	default:
		c.retained.Delete(m.Dest.Path)
	}
}

// retainCopy is retain for a message from another gateway. The caller holds Broker.mu.
func (c *commit) retainCopy(o *op, m *message.Message, encoded []byte) {
	b, isFetched, path := c.broker, o.retention.inbound.Replay, m.Dest.Path
	old, had := b.retained.Get(path)
	stamp := retained.StampOf(m)
	// Live messages that have no stamp come in the order in which one gateway sent them.
	follows := !isFetched && m.ID.Origin == old.Stamp.ID.Origin && !retained.HasStamp(m)
	if had && !old.Stamp.Before(stamp) && !follows {
		switch {
		case isFetched:
		case stamp != old.Stamp:
			c.deliverOvertaken(o, m, &old)
		case !old.Cleared:
			for _, bound := range b.wantingRetained(path) {
				bound.noteSentLive(old.Path)
			}
		}
		return
	}
	clears, wanting := len(m.Body) == 0, b.wantingRetained(path)
	if len(wanting) == 0 && !clears && !b.keepsCopy(path) {
		c.retained.Delete(path)
		return
	}
	c.putRetained(m, encoded, true)
	if isFetched && clears { // a hub passes on the clearing that an expiry has left, since any gateway behind it may have an older value
		b.network().SendRetained(name.OfTopic(strings.Clone(path)))
	}
	if isFetched {
		c.replayAgain(path, wanting, func(bound *binding) bool { return had && bound.mayHaveValue(&old) })
	}
}

// deliverOvertaken is for a live message that comes after a newer value of its topic. Subscribers that want retained values must be
// left with the newest. A persistent value is also a message that must not be lost, so they get it, and then the newest again.
func (c *commit) deliverOvertaken(o *op, m *message.Message, newest *retained.Entry) {
	if m.Persistent() && len(m.Body) > 0 {
		if newest.Expires != 0 && newest.IsLive(message.Now()) {
			c.retained.MarkRepeated(newest)
		}
		c.replayAgain(m.Dest.Path, c.broker.wantingRetained(m.Dest.Path), func(*binding) bool { return true })
		return
	}
	var kept, spared []queue.Target
	for _, t := range o.targets {
		if t.WantsRetained {
			spared = append(spared, t)
		} else {
			kept = append(kept, t)
		}
	}
	queue.Unreserve(spared, m)
	o.targets = kept
}

// wantingRetained returns the bindings of a topic whose subscribers are sent retained values. The caller holds b.mu.
func (b *Broker) wantingRetained(path string) []*binding {
	return slices.DeleteFunc(b.bindings.Match(nil, path), func(bound *binding) bool { return !bound.wantsRetained })
}

// sweepRetained removes expired values, and the clearings that are no longer needed.
func (b *Broker) sweepRetained(now int64) {
	if len(b.retained.ExpiredValues(now, 1)) > 0 {
		b.submitOp(0, op{write: func(c *commit) { c.expireRetained(now) }})
	}
	by, due := b.clearingsToForget(now)
	if !due {
		return
	}
	b.submitOp(0, op{write: func(c *commit) {
		paths := b.retained.ExpiredClearings(by, maxSweptEntries)
		for _, path := range paths {
			c.retained.Delete(path)
		}
		b.opts.Log.Info().Int("topics", len(paths)).Msg("forgot the clearings of retained values")
	}})
}

// expireRetained removes the values whose time is over. In a network each leaves a
// clearing, since a value that it replaced may still lie at another gateway.
func (c *commit) expireRetained(now int64) {
	b := c.broker
	paths := b.retained.ExpiredValues(now, maxSweptEntries)
	for _, path := range paths {
		if b.network() == nil {
			c.retained.Delete(path)
			continue
		}
		value, _ := b.retained.Get(path)
		wasRepeated := c.retained.WasRepeated(&value)
		c.retained.Clear(&value)
		if wasRepeated {
			c.clearAfterRepeat(&value)
		}
		if !value.IsCopy {
			b.network().SendRetained(name.OfTopic(path))
		}
	}
	b.opts.Log.Info().Int("values", len(paths)).Msg("retained values expired")
}

// clearAfterRepeat sends subscribers a clearing for a repeated value that has expired.
// The repeat may have expired in a slow subscriber's queue, which would leave that subscriber with the older value.
func (c *commit) clearAfterRepeat(expired *retained.Entry) {
	b := c.broker
	b.mu.RLock()
	defer b.mu.RUnlock()
	c.replayAgain(expired.Path, b.wantingRetained(expired.Path), func(bound *binding) bool { return bound.mayHaveValue(expired) })
}

// clearingsToForget reports whether clearings are to be forgotten, and up to which expiry. A clearing is needed for as long as
// any gateway may lack it, and could bring the value back. Only where clearings would crowd the values out do the oldest go sooner.
func (b *Broker) clearingsToForget(now int64) (by int64, due bool) {
	usage, limits := b.retained.Usage(), b.limits()
	nearlyFull := limit.Exceeds(usage.IndexBytes, limits.MaxRetainedMemory/10*9)
	if limit.Exceeds(usage.Clearings, limits.MaxRetained) || usage.Clearings > 0 && nearlyFull {
		return math.MaxInt64 - 1, true
	}
	return now, len(b.retained.ExpiredClearings(now, 1)) > 0 && (b.network() == nil || b.network().IsSettled())
}

// DropCopies removes the copies of retained values under a filter that no subscription wants any more. The zero Name stands for all topics.
func (f Federation) DropCopies(filter name.Name) { f.broker.dropCopies(filter, "") }

// dropCopies goes through the commit log even if there is no copy now, since one may be on its way there. Each commit takes one page.
func (b *Broker) dropCopies(filter name.Name, from string) {
	b.submitOp(0, op{write: func(c *commit) {
		paths, next := b.retained.Copies(filter, from)
		for _, path := range paths {
			b.mu.RLock()
			if len(b.wantingRetained(path)) == 0 && !b.keepsCopy(path) {
				c.retained.Delete(path)
			}
			b.mu.RUnlock()
		}
		if next != "" {
			b.dropCopies(filter, next)
		}
	}})
}

// RetainedMark returns a number for OwnRetained that every later write of a retained value is above.
func (f Federation) RetainedMark() uint64 { return f.broker.ids.Last() }

// OwnRetained returns a page of the values and clearings under a filter that were published at this gateway after a mark.
// The page begins at a Path, or with "" at the first. next is where the following page begins, or "" if there is none.
// A hub asks for its copies too, since it stands for the gateways that those have come from.
func (f Federation) OwnRetained(filter name.Name, since uint64, from string, withCopies bool) (values []message.Message, next string) {
	table, now := f.broker.retained, message.Now()
	page := table.Page(retained.Query{Filter: filter, From: from, Bytes: ownPageBytes, Wanted: func(e *retained.Entry) bool {
		return (withCopies || !e.IsCopy) && e.Version > since
	}})
	for i := range page.Entries {
		e := &page.Entries[i]
		var encoded []byte
		var err error
		if e.Cleared || e.IsLive(now) {
			encoded, err = table.Read(e)
		} else { // no sweep has turned the expired value into a clearing yet
			encoded = e.AsClearing()
		}
		// A value that cannot be read has been replaced meanwhile, or is reported when it is replayed here.
		var m message.Message
		if err == nil && retained.Decode(&m, encoded) == nil {
			values = append(values, m)
		}
	}
	return values, page.Next
}
