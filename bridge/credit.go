package bridge

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
)

const (
	// firstWindow is how many messages of a flow may be in the outbox until the peer says otherwise.
	firstWindow = 32
	// An outbox takes no more once it holds outboxBytes. It is sent in order, so it must stay short.
	outboxBytes = 64 << 20
	// mostFlows bounds the flows that a peer can make a link remember.
	mostFlows = 100_000
)

// A flow is the sender's count of one wire.Flow on one link.
type flow struct {
	key      wire.Flow
	inOutbox atomic.Int64
	window   atomic.Int64 // as the peer set it, or wire.NoWindow
	retired  atomic.Bool  // it was idle, and another takes its place
	// general is the flow that differs from this one only in having no criteria, or nil. Its window holds while this one has none.
	general *flow
	// These are guarded by credit.mu.
	specific []*flow // whose general this is
	waiters  []core.Waiter
}

// free returns how many more messages the flow may send, where first is its window unless the peer has set one.
func (f *flow) free(first int) int64 {
	window := f.window.Load()
	if window == wire.NoWindow && f.general != nil {
		window = f.general.window.Load()
	}
	if window == wire.NoWindow {
		window = int64(cmp.Or(first, firstWindow))
	}
	return window - f.inOutbox.Load()
}

// credit says which messages may enter a link's outbox.
type credit struct {
	paused atomic.Bool // the peer's disk is full

	mu      sync.Mutex
	flows   map[wire.Flow]*flow
	waiters []core.Waiter // for the link as a whole, oldest first
}

func (c *credit) flow(key wire.Flow) *flow {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lookUp(key)
}

// lookUp returns a flow, made if need be. The caller holds c.mu.
func (c *credit) lookUp(key wire.Flow) *flow {
	if f := c.flows[key]; f != nil {
		return f
	}
	if c.flows == nil {
		c.flows = map[wire.Flow]*flow{}
	}
	key.Dest.Path = strings.Clone(key.Dest.Path)
	f := &flow{key: key}
	f.window.Store(wire.NoWindow)
	c.flows[key] = f
	if key.Criteria != 0 {
		f.general = c.lookUp(wire.Flow{Dest: key.Dest, Gateway: key.Gateway})
		f.general.specific = append(f.general.specific, f)
	}
	return f
}

// setWindow takes the peer's word, and returns the flow. Past mostFlows it makes none for that, and returns nil.
func (c *credit) setWindow(key wire.Flow, window int64) *flow {
	c.mu.Lock()
	refused := len(c.flows) >= mostFlows && c.flows[key] == nil
	c.mu.Unlock()
	if refused {
		return nil
	}
	f := c.flow(key)
	f.window.Store(window)
	return f
}

func (c *credit) tidy() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, f := range c.flows {
		f.specific = slices.DeleteFunc(f.specific, func(other *flow) bool { return other.retired.Load() })
		if f.inOutbox.Load() <= 0 && f.window.Load() == wire.NoWindow && len(f.waiters)+len(f.specific) == 0 {
			f.retired.Store(true)
			delete(c.flows, key)
		}
	}
}

// reset takes back all that the peer said on an earlier connection.
func (c *credit) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paused.Store(false)
	for _, f := range c.flows {
		f.window.Store(wire.NoWindow)
	}
}

func (l *link) isOpen() bool {
	return l.transient.Load() != nil && !l.credit.paused.Load() && l.outbox.Bytes() < outboxBytes
}

// await has a waiter woken when a flow may have credit again. It reports false if it has some now.
func (l *link) await(f *flow, first int, w core.Waiter) bool {
	c := &l.credit
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !l.isOpen():
		c.waiters = append(c.waiters, w)
	case f.free(first) <= 0 && !f.retired.Load():
		f.waiters = append(f.waiters, w)
	default:
		return false
	}
	return true
}

// wake offers messages again to those that wait for some flows, then to those that wait for the link, while it has room.
func (l *link) wake(flows ...*flow) {
	c := &l.credit
	var due []core.Waiter
	c.mu.Lock()
	for _, f := range flows {
		due, f.waiters = append(due, f.waiters...), nil
		for _, specific := range f.specific {
			due, specific.waiters = append(due, specific.waiters...), nil
		}
	}
	for {
		if l.isOpen() {
			count := min(len(c.waiters), 64)
			due, c.waiters = append(due, c.waiters[:count]...), c.waiters[count:]
		}
		c.mu.Unlock()
		if len(due) == 0 {
			return
		}
		core.Wake(due...)
		due = due[:0]
		c.mu.Lock()
	}
}

// wakeAll offers every waiting message again, since its route may be another. The caller holds n.changing.
func (n *Network) wakeAll() {
	due := n.holdings.takeStalled()
	for _, l := range n.links {
		due = l.credit.takeWaiters(due)
	}
	core.Wake(due...)
}

// wakeAfterResume is for the credit of the messages that the peer turned out to have, which no acknowledgement brings.
func (l *link) wakeAfterResume() {
	l.outbox.Depth() // waits until the outbox has let go of the last of them
	core.Wake(l.credit.takeWaiters(nil)...)
}

func (c *credit) takeWaiters(due []core.Waiter) []core.Waiter {
	c.mu.Lock()
	defer c.mu.Unlock()
	due, c.waiters = append(due, c.waiters...), nil
	for _, f := range c.flows {
		due, f.waiters = append(due, f.waiters...), nil
	}
	return due
}
