package core

import (
	"bytes"
	"slices"
	"sync"
)

// holdWeight is roughly the memory of a hold, with its goroutine.
const holdWeight = 4 << 10

// A hold keeps a unit's replies back until other gateways have answered, so that a subscription is confirmed only
// once it counts there. The client is read meanwhile, so a stream of subscriptions shares the wait.
type hold struct {
	answers []<-chan struct{}
	// replays have their first pages sent after the answers, and ahead of the replies.
	replays []*replay
}

// postponedReplies are those of a client's committed units that wait for a hold, or behind one that does.
type postponedReplies struct {
	mu    sync.Mutex
	units []postponedUnit
}

type postponedUnit struct {
	hold    *hold
	replies []byte
	tasks   []func(*work)
}

func (u *postponedUnit) weight() int {
	if u.hold != nil {
		return holdWeight + len(u.replies)
	}
	return opWeight + len(u.replies)
}

// awaitDemand has the client's next reply wait until the gateways that can be reached have a durable demand.
func (c *Client) awaitDemand(d Demand) {
	if !d.Durable {
		return
	}
	if answer := c.broker.awaited(d); answer != nil {
		c.holdFor(answer)
	}
}

// awaited is Network.Awaited, and nil for a gateway that stands alone.
func (b *Broker) awaited(d Demand) <-chan struct{} {
	if network := b.network(); network != nil {
		return network.Awaited(d)
	}
	return nil
}

// holdFor has the replies of the open unit, and all later ones, wait for an answer.
func (c *Client) holdFor(answer <-chan struct{}) *hold {
	if c.postponed.Load() == nil {
		c.postponed.Store(new(postponedReplies))
	}
	u := c.openUnit()
	if u.hold == nil {
		u.hold = new(hold)
	}
	if !slices.Contains(u.hold.answers, answer) {
		u.hold.answers = append(u.hold.answers, answer)
	}
	return u.hold
}

// postpone is called by the log for a unit that is committed. It reports whether it has taken over
// the unit's replies, and the tasks that follow them. The client counts as behind until those are done.
func (c *Client) postpone(u *unit) bool {
	p := c.postponed.Load()
	if p == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if u.hold == nil && len(p.units) == 0 {
		return false
	}
	kept := postponedUnit{hold: u.hold, replies: bytes.Clone(u.replies)}
	for i := range u.ops {
		if u.ops[i].afterReplies {
			kept.tasks = append(kept.tasks, u.ops[i].then)
		}
	}
	c.pending.Add(int64(kept.weight()))
	p.units = append(p.units, kept)
	if len(p.units) == 1 {
		go c.sendPostponed(p)
	}
	return true
}

// sendPostponed runs for as long as the client has postponed units. The Network bounds each wait.
func (c *Client) sendPostponed(p *postponedReplies) {
	for more := true; more; {
		p.mu.Lock()
		u := p.units[0]
		p.mu.Unlock()
		if u.hold != nil {
			c.broker.await(u.hold)
		}
		if len(u.replies) > 0 {
			c.peer.Reply(u.replies)
		}
		w := newWork()
		for _, task := range u.tasks {
			task(w)
		}
		w.finish()
		c.peer.Flush()

		p.mu.Lock()
		p.units[0] = postponedUnit{}
		p.units = p.units[1:]
		more = len(p.units) > 0
		p.mu.Unlock()
		c.released(u.weight())
	}
}

func (b *Broker) await(h *hold) {
	for _, answer := range h.answers {
		<-answer
	}
	if len(h.replays) == 0 {
		return
	}
	done := make(chan struct{})
	b.spawn(func() {
		defer close(done)
		c := b.internalClient()
		for _, r := range h.replays {
			r.stageHeldPage(c)
			_ = c.Pace() // a failed store stops the whole gateway
		}
		_ = c.Sync()
	})
	select {
	case <-done:
	case <-b.stopping:
	}
}
