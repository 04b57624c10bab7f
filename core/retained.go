package core

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

const (
	// One sweep removes at most this many expired values, and as many clearings.
	retainedSweep = 20_000
	// In a network, a clearing is remembered for at least this long, and then until the network is settled.
	clearingLife = 7 * 24 * time.Hour
)

// A retention is what the committer needs to know of a message that is to be retained.
type retention struct {
	publisher  *Client
	generation uint64   // at which its targets were found
	arrival    *Arrival // if it is from another gateway
}

// retains reports whether a message of this route is a topic's value or clearing.
// Anyone may have a temporary topic, and its value would outlive it.
func (r *route) retains(m *message.Message) bool {
	return m.Retain && r.dest.Kind == name.Topic && !r.dest.IsTemporary()
}

func topicNamed(path string) name.Name { return name.Name{Kind: name.Topic, Path: path} }

// setRetained is retainedTable.set, and deletes the record of the value before.
func (c *commit) setRetained(path string, value *retained) {
	table := &c.broker.retained
	table.mu.Lock()
	defer table.mu.Unlock()
	if old := table.set(path, value); old != nil {
		deleteLong(&c.batch, old.key(), old.size)
	}
	if value != nil && !value.cached {
		c.uncached = append(c.uncached, value)
	}
}

// dropUncached lets go of the values that were in memory only until their commit.
func (c *commit) dropUncached() {
	if len(c.uncached) == 0 {
		return
	}
	c.broker.retained.mu.Lock()
	defer c.broker.retained.mu.Unlock()
	for _, value := range c.uncached {
		value.encoded = nil
	}
	c.uncached = nil
}

// retain makes a message its topic's retained value, or with an empty body clears that.
func (c *commit) retain(o *op, m *message.Message, encoded []byte) {
	b, r := c.broker, o.retention
	// A subscription that began after the targets are settled and before the table has the value would get it by neither way.
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.generation.Load() != r.generation && (r.arrival == nil || !r.arrival.Replay) {
		o.targets = b.rematch(o.targets, m, r.publisher)
	}
	if r.arrival != nil {
		c.retainCopy(o, m, encoded)
		return
	}
	b.retained.fillStamp(m)
	c.keepRetained(m, encoded, false)
	if r.generation < b.rerouted.Load() && b.network() != nil {
		b.network().Retained(topicNamed(strings.Clone(m.Dest.Path)))
	}
}

// rematch returns a retained message's targets as they are now. Someone who subscribed after the
// message was routed, and will not find it in a replay, must get it live. The caller holds b.mu.
func (b *Broker) rematch(routed []target, m *message.Message, publisher *Client) []target {
	reserved := map[*queue]bool{}
	kept := slices.DeleteFunc(slices.Clone(routed), func(t target) bool { return !t.claimsRoom(m) })
	for _, t := range kept {
		reserved[t.queue] = true
	}
	fresh := b.boundTargets(nil, m.Dest, func(bound *binding) bool {
		return bound.queue.kind != namedQueue && !reserved[bound.queue] && publisher.reaches(bound)
	})
	for i := range fresh {
		fresh[i].hasQuota = false // the publisher has reserved nothing there
	}
	return sift(kept, fresh, m, new(fields))
}

// keepRetained stores a value. A clearing is stored too in a network, and otherwise only deletes.
func (c *commit) keepRetained(m *message.Message, encoded []byte, isCopy bool) {
	b := c.broker
	switch {
	case len(m.Body) > 0:
		c.insertRetained(m.Dest.Path, newRetained(b.newID(), m, bytes.Clone(encoded), isCopy))
	case b.network() != nil:
		c.keepClearing(m.Dest.Path, newRetained(0, m, nil, isCopy))
	default:
		c.setRetained(m.Dest.Path, nil)
	}
}

// keepClearing gives a topic a clearing that has the stamp of another entry.
func (c *commit) keepClearing(path string, of *retained) {
	m := clearingOf(path, of)
	clearing := newRetained(c.broker.newID(), m, m.Append(nil), of.copy)
	clearing.due = of.due // a replay that has yet to send an expired value sends this in its place
	c.insertRetained(path, clearing)
}

// clearingOf returns the record of a clearing that has the stamp of an entry.
func clearingOf(path string, of *retained) *message.Message {
	return &message.Message{
		ID: of.stamp.id, Dest: topicNamed(path), Timestamp: of.timestamp, Expires: now() + clearingLife.Milliseconds(),
		QoS: of.qos, Priority: message.DefaultPriority, Headers: addWriteTime(nil, of.stamp.time),
	}
}

func (c *commit) insertRetained(path string, value *retained) {
	insertLong(&c.batch, value.key(), value.encoded)
	c.setRetained(path, value)
}

// decodeRetained reads a record of the table as the message that is sent for it.
func decodeRetained(m *message.Message, encoded []byte) error {
	err := m.Decode(encoded)
	if len(m.Body) == 0 {
		m.Retain, m.Expires = true, 0 // a clearing's expiry is only this gateway's own note
	}
	return err
}

func (b *Broker) sweepRetained(now int64) {
	table := &b.retained
	if len(table.oldest(&table.expiring, now, 1)) > 0 {
		b.log.do(op{encode: func(c *commit) { c.expireRetained(now) }})
	}
	if until, due := b.forgetsClearingsUntil(now); due {
		b.log.do(op{encode: func(c *commit) {
			paths := table.oldest(&table.clearings, until, retainedSweep)
			for _, path := range paths {
				c.setRetained(path, nil)
			}
			b.opts.Log.Info().Int("topics", len(paths)).Msg("forgot the clearings of retained values")
		}})
	}
}

// expireRetained removes the values whose time is over. In a network each leaves a
// clearing, since a value that it replaced may still lie at another gateway.
func (c *commit) expireRetained(now int64) {
	b, table := c.broker, &c.broker.retained
	paths := table.oldest(&table.expiring, now, retainedSweep)
	for _, path := range paths {
		if b.network() == nil {
			c.setRetained(path, nil)
			continue
		}
		value, _ := table.get(path)
		c.keepClearing(path, &value)
		if !value.copy {
			b.network().Retained(topicNamed(path))
		}
	}
	b.opts.Log.Info().Int("values", len(paths)).Msg("retained values expired")
}

// forgetsClearingsUntil reports whether clearings are to be forgotten, and up to which expiry. One is needed for as long as any
// gateway may not have it, and could bring the value back. Only where they would crowd the values out do the oldest go sooner.
func (b *Broker) forgetsClearingsUntil(now int64) (until int64, due bool) {
	table, limits := &b.retained, b.limits()
	table.mu.Lock()
	count, memory := table.clearings.Len(), table.indexBytes
	table.mu.Unlock()
	if exceeds(count, limits.MaxRetained) || count > 0 && limits.MaxRetainedMemory > 0 && memory > limits.MaxRetainedMemory/10*9 {
		return math.MaxInt64 - 1, true
	}
	return now, len(table.oldest(&table.clearings, now, 1)) > 0 && (b.network() == nil || b.network().Settled())
}

func (b *Broker) restoreRetained(record storage.Record) error {
	var m message.Message
	if err := m.Decode(record.Value); err != nil {
		return damaged(record.Key, err)
	}
	value := newRetained(record.Key.ID, &m, record.Value, record.Key.Seq == 1)
	b.retained.set(m.Dest.Path, value)
	if !value.cached {
		value.encoded = nil
	}
	return nil
}
