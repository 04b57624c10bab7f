package core

import (
	"errors"
	"fmt"
	"math"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// errStale means that a queue has just been deleted, so that a route to it is out of date.
var errStale = errors.New("the route is out of date")

func isStale(err error) bool { return errors.Is(err, errStale) }

// A fullQueue is the error of a message, or a transaction, that a queue's quota has no room for.
type fullQueue struct {
	queue       *queue
	size, quota int64
}

func (f *fullQueue) Unwrap() error { return ErrFull }

func (f *fullQueue) Error() string {
	key := "its policy's max_bytes"
	if f.queue.rules.Load().maxBytes == 0 {
		key = "limits.max_session_bytes"
	}
	if f.neverFits() {
		return fmt.Sprintf("%v in %.200s: it is sent %d bytes at once, and %s is %d; send less, or raise that", ErrFull, f.queue, f.size, key, f.quota)
	}
	return fmt.Sprintf("%v in %.200s: it is full, at %s of %d; consume from it, or raise that", ErrFull, f.queue, key, f.quota)
}

func (f *fullQueue) neverFits() bool { return f.size > f.quota }

func (b *Broker) diskFull(dest name.Name) error {
	return limit.DiskReserve.Errorf("%w for a message to %.200s: the disk has less than limits.disk_reserve (%d MiB) free; consume messages or free space",
		ErrFull, dest, b.limits().DiskReserve>>20)
}

// claimsRoom reports whether the publisher of a message reserves room for it in the target. For the other
// durable targets the committer adds to queue.reserved, so that a wide fan-out costs its publisher less.
func (t *target) claimsRoom(m *message.Message) bool {
	switch t.queue.kind {
	case volatileQueue:
		return false
	case sessionQueue:
		return t.hasQuota && min(m.QoS, t.maxQoS) > 0
	case subscriberQueue:
		return t.hasQuota
	}
	return true
}

// reserve claims room for a message in every target that counts it, or in none.
// A quota refuses only the message of a client; without one, nothing does.
func reserve(targets []target, m *message.Message, from *Client) error {
	size := int64(m.Size())
	for i := range targets {
		t, q := &targets[i], targets[i].queue
		if !t.claimsRoom(m) {
			continue
		}
		t.meter(1)
		total, quota := q.reserved.Add(size), q.quota.Load()
		if total < 0 {
			unreserve(targets[:i+1], m)
			return errStale
		}
		if quota > 0 && from != nil && (total > quota || from.mustYield(q)) {
			returnRoom(targets[:i+1], m)
			return limit.QueueBytes.Mark(&fullQueue{q, size, quota})
		}
	}
	return nil
}

func unreserve(targets []target, m *message.Message) {
	for i := range targets {
		if t := &targets[i]; t.claimsRoom(m) {
			t.meter(-1)
			t.queue.reserved.Add(-int64(m.Size()))
		}
	}
}

// returnRoom is unreserve, and wakes the publishers that the claim has kept waiting. The caller holds no queue's lock.
func returnRoom(targets []target, m *message.Message) {
	unreserve(targets, m)
	for i := range targets {
		if q := targets[i].queue; q.line.Load() != nil {
			q.mu.Lock()
			q.wakeFirstInLine()
			q.mu.Unlock()
		}
	}
}

func (t *target) meter(change int64) {
	if t.leg != nil && t.leg.Meter != nil {
		t.leg.Meter.Add(change)
	}
}

// TopicRoom returns the bytes that the fullest session or durable subscription of a topic still admits.
func (b *Broker) TopicRoom(topic name.Name) int64 {
	room := int64(math.MaxInt64)
	if len(b.limits().Policies) == 0 { // only a policy gives them a quota
		return room
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, bound := range b.bindings.Match(nil, topic.Path) {
		if bound.queue.isPrivate() && bound.maxQoS > 0 {
			room = min(room, bound.queue.room())
		}
	}
	return room
}
