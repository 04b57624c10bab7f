package link

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/queue"
)

// This file is the sender's half of flow control: which messages may enter the outbox, and who waits for that.

const (
	// defaultWindow is how many messages of a flow may be in the outbox until the peer says otherwise.
	defaultWindow = 32
	// An outbox takes no more once it holds maxOutboxBytes. It is sent in order, so it must stay short.
	maxOutboxBytes = 64 << 20
	// maxFlows bounds the flows that a peer can make a link remember.
	maxFlows = 100_000
	// The consumers that wait for a whole link are woken wakeBatch at a time, since a few may fill it again.
	wakeBatch = 64
)

// A Credit is the sender's account of one wire.Flow on one link.
type Credit struct {
	// InOutbox counts the flow's messages that are not acknowledged. It is the Meter of their queue.Hop.
	InOutbox atomic.Int64

	window  atomic.Int64 // is what the peer has set, or wire.NoWindow
	retired atomic.Bool
	// general is the credit of the flow that differs from this one only in having no criteria, or nil.
	// Its window holds while this one has none.
	general *Credit

	// credits.mu guards these.
	specific []*Credit // are those whose general this is
	waiters  []*queue.Consumer
}

// Free returns how many more messages the flow may send. Until the peer sets a window, that is firstWindow, or with 0 a default.
func (c *Credit) Free(firstWindow int) int64 {
	window := c.window.Load()
	if window == wire.NoWindow && c.general != nil {
		window = c.general.window.Load()
	}
	if window == wire.NoWindow {
		window = int64(cmp.Or(firstWindow, defaultWindow))
	}
	return window - c.InOutbox.Load()
}

// IsRetired reports whether the link has forgotten the credit for being idle. Its holder must then ask Link.Credit again.
func (c *Credit) IsRetired() bool { return c.retired.Load() }

// release counts messages that have left the outbox. It stops at 0, since those of an earlier run were never counted in.
func (c *Credit) release(count int64) {
	left := c.InOutbox.Add(-count)
	if left < 0 {
		c.InOutbox.Add(-left)
	}
}

// credits are those of all flows of a link.
type credits struct {
	paused atomic.Bool // says that the peer's disk is full

	mu      sync.Mutex
	byFlow  map[wire.Flow]*Credit
	waiters []*queue.Consumer // wait for the link as a whole, the oldest first
}

// Credit returns the credit of a flow.
func (l *Link) Credit(flow wire.Flow) *Credit {
	l.credits.mu.Lock()
	defer l.credits.mu.Unlock()
	return l.credits.of(flow)
}

// of returns the credit of a flow, which is made if need be. The caller holds all.mu.
func (all *credits) of(flow wire.Flow) *Credit {
	if c := all.byFlow[flow]; c != nil {
		return c
	}
	if all.byFlow == nil {
		all.byFlow = map[wire.Flow]*Credit{}
	}
	flow.Dest.Path = strings.Clone(flow.Dest.Path)
	c := new(Credit)
	c.window.Store(wire.NoWindow)
	all.byFlow[flow] = c
	if flow.Criteria != 0 {
		c.general = all.of(wire.Flow{Dest: flow.Dest, Gateway: flow.Gateway})
		c.general.specific = append(c.general.specific, c)
	}
	return c
}

// setWindow applies a window that the peer has set, and returns the flow's credit. Past maxFlows it ignores a new flow, and returns nil.
func (all *credits) setWindow(flow wire.Flow, window int64) *Credit {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byFlow) >= maxFlows && all.byFlow[flow] == nil {
		return nil
	}
	c := all.of(flow)
	c.window.Store(window)
	return c
}

// reset takes back all that the peer has said on an earlier connection.
func (all *credits) reset() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.paused.Store(false)
	for _, c := range all.byFlow {
		c.window.Store(wire.NoWindow)
	}
}

// RetireIdleFlows frees the credits that are as a new one would be.
func (l *Link) RetireIdleFlows() {
	all := &l.credits
	all.mu.Lock()
	defer all.mu.Unlock()
	for flow, c := range all.byFlow {
		c.specific = slices.DeleteFunc(c.specific, (*Credit).IsRetired)
		isUsed := c.InOutbox.Load() > 0 || c.window.Load() != wire.NoWindow || len(c.waiters)+len(c.specific) > 0
		if !isUsed {
			c.retired.Store(true)
			delete(all.byFlow, flow)
		}
	}
}

// HasRoom reports whether the outbox takes any message just now, whatever its flow.
func (l *Link) HasRoom() bool {
	return l.Buffer() != nil && !l.credits.paused.Load() && l.Outbox.Bytes() < maxOutboxBytes
}

// Await has a consumer woken when a flow may send again. It reports false, and does nothing, if the flow may send now.
func (l *Link) Await(c *Credit, firstWindow int, waiter *queue.Consumer) bool {
	all := &l.credits
	all.mu.Lock()
	defer all.mu.Unlock()
	switch {
	case !l.HasRoom():
		all.waiters = append(all.waiters, waiter)
	case c.Free(firstWindow) <= 0 && !c.IsRetired():
		c.waiters = append(c.waiters, waiter)
	default:
		return false
	}
	return true
}

// wake wakes the consumers that wait for some credits, and then, while the link has room, those that wait for the link.
func (l *Link) wake(freed []*Credit) {
	due := l.credits.takeWaitersOf(freed)
	for {
		due = l.takeNextWaiters(due)
		if len(due) == 0 {
			return
		}
		queue.Wake(due...)
		due = due[:0]
	}
}

func (all *credits) takeWaitersOf(freed []*Credit) (due []*queue.Consumer) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, c := range freed {
		due = c.takeWaiters(due)
		for _, specific := range c.specific {
			due = specific.takeWaiters(due)
		}
	}
	return due
}

// takeWaiters needs credits.mu.
func (c *Credit) takeWaiters(due []*queue.Consumer) []*queue.Consumer {
	due = append(due, c.waiters...)
	c.waiters = nil
	return due
}

// takeNextWaiters appends a batch of the consumers that wait for the link, if that has room.
func (l *Link) takeNextWaiters(due []*queue.Consumer) []*queue.Consumer {
	all := &l.credits
	all.mu.Lock()
	defer all.mu.Unlock()
	if !l.HasRoom() {
		return due
	}
	count := min(len(all.waiters), wakeBatch)
	due = append(due, all.waiters[:count]...)
	all.waiters = all.waiters[count:]
	return due
}

// TakeWaiters appends every consumer that waits for the link or for any of its flows. The caller must wake them.
func (l *Link) TakeWaiters(due []*queue.Consumer) []*queue.Consumer {
	all := &l.credits
	all.mu.Lock()
	defer all.mu.Unlock()
	due = append(due, all.waiters...)
	all.waiters = nil
	for _, c := range all.byFlow {
		due = c.takeWaiters(due)
	}
	return due
}
