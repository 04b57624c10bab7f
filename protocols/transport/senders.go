package transport

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Senders share one connection's output fairly among its subscriptions. The zero Senders is ready for use, and its Resume is for Conn.OnRoom.
type Senders struct {
	mu      sync.Mutex
	waiting []*Sender // have found the output full, in the order in which they are to be resumed
}

// A Sender is one of a connection's subscriptions.
type Sender struct {
	// Resume is called when the output has room again, after Senders.Begin has found none.
	Resume    func()
	isWaiting atomic.Bool
}

// Begin is Conn.Begin for one sender, which is resumed later if there is no room.
func (all *Senders) Begin(c *Conn, s *Sender, size int) []byte {
	if out := c.Begin(size); out != nil {
		return out
	}
	if s.isWaiting.CompareAndSwap(false, true) {
		all.mu.Lock()
		all.waiting = append(all.waiting, s)
		all.mu.Unlock()
	}
	// The output may have drained before the sender was on the list, so it asks again.
	return c.Begin(size)
}

// Remove forgets a sender that has ended. The list would otherwise grow for ever if the client never read.
func (all *Senders) Remove(s *Sender) {
	if !s.isWaiting.Load() {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.waiting = slices.DeleteFunc(all.waiting, func(other *Sender) bool { return other == s })
}

// Resume resumes the senders that wait. The one that went first goes last the next time, so that none starves.
func (all *Senders) Resume() {
	all.mu.Lock()
	waiting := all.waiting
	all.waiting = nil
	all.mu.Unlock()
	for i := range waiting {
		s := waiting[(i+1)%len(waiting)]
		s.isWaiting.Store(false)
		s.Resume()
	}
}
