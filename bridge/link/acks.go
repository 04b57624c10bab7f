package link

import (
	"math"
	"sync"

	"github.com/trestle-mq/trestle/bridge/wire"
)

// ackWaiters are the tasks that wait until a link's peer has stored what was in the outbox when they came.
type ackWaiters struct {
	mu      sync.Mutex
	conn    *Conn // is sending the outbox, or nil
	acked   uint64
	waiting []ackWaiter // are in the order of their numbers
}

type ackWaiter struct {
	number uint64
	task   func()
}

// AfterAck calls task once the peer has stored all that is in the outbox now, or the link is down. The task must not block.
func (l *Link) AfterAck(task func()) {
	depth, first := l.Outbox.Depth()
	last := first + uint64(depth) - 1
	if !l.acks.add(ackWaiter{last, task}) {
		task()
	}
}

// AfterBarrier calls task once the barrier's gateway has stored what is in the outbox now, or when that cannot be found out.
// If that gateway is not the peer, the peer is asked to pass the barrier on.
func (l *Link) AfterBarrier(b wire.Barrier, task func()) {
	l.AfterAck(func() {
		c := l.acks.sendingConn()
		if c == nil || l.Peer == b.Gateway {
			task()
			return
		}
		b.Topic = c.out.name(b.Topic)
		c.probes.sendBarrier(b, task)
	})
}

// add reports false if there is nothing to wait for.
func (a *ackWaiters) add(w ackWaiter) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.conn == nil || w.number <= a.acked {
		return false
	}
	a.waiting = append(a.waiting, w)
	return true
}

func (a *ackWaiters) sendingConn() *Conn {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.conn
}

func (a *ackWaiters) open(c *Conn, acked uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.conn, a.acked = c, acked
}

// advance runs the tasks that wait for the messages up to a number.
func (a *ackWaiters) advance(acked uint64) {
	a.mu.Lock()
	count := 0
	for count < len(a.waiting) && a.waiting[count].number <= acked {
		count++
	}
	due := a.waiting[:count]
	a.acked, a.waiting = acked, a.waiting[count:]
	a.mu.Unlock()
	for _, w := range due {
		w.task()
	}
}

// close runs every task, since no acknowledgement is going to come.
func (a *ackWaiters) close() {
	a.mu.Lock()
	a.conn = nil
	a.mu.Unlock()
	a.advance(math.MaxUint64)
}
