package core

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

const (
	// One commit of an evacuation takes this many messages, or about unitWeight of them.
	evacuationWindow = 1024
	// An evacuation looks again this often, for what has left the spool by another way.
	evacuationPoll = 20 * time.Millisecond
)

// A Fate is what becomes of a message whose spool is evacuated. The zero Fate removes it.
type Fate struct {
	// Dest is the queue that it goes to.
	Dest name.Name
	// Cause, if there is one, makes it a dead letter of Dest instead, which may then be a topic.
	Cause string
}

// An evacuation is the Sink of Evacuate.
type evacuation struct {
	decide func(*Delivery) Fate
	wake   chan struct{}

	mu      sync.Mutex
	taken   []evacuee
	weight  int
	lastTag uint64
}

type evacuee struct {
	Fate
	message message.Message
	history History
}

func (e *evacuation) Offer(d *Delivery) Outcome {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.weight >= unitWeight {
		return Full
	}
	if fate := e.decide(d); fate.Dest.Path != "" {
		fate.Dest.Path = strings.Clone(fate.Dest.Path)
		v := evacuee{Fate: fate, history: d.History()}
		_ = v.message.Decode(d.Append(nil)) // a copy
		e.taken, e.weight = append(e.taken, v), e.weight+d.Size()
	}
	e.lastTag = d.Tag
	return Taken
}

func (e *evacuation) Flush() { signal(e.wake) }
func (*evacuation) Lagging() {}

// Evacuate empties a holding, or an outbox that no link drains. Each message leaves it in the commit that
// carries out its fate, and no quota refuses one. decide is called for one at a time, and must not call the core.
func (b *Broker) Evacuate(ctx context.Context, s *Spool, decide func(*Delivery) Fate) error {
	c, e := b.internalClient(), &evacuation{decide: decide, wake: make(chan struct{}, 1)}
	defer c.Close()
	r := c.NewReceiver(e, AckAll, evacuationWindow)
	for r.Drain(s); ; {
		if err := c.Sync(); err != nil || s.Bytes() == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ErrStopped
		case <-e.wake:
		case <-time.After(evacuationPoll):
		}
		e.mu.Lock()
		taken, lastTag := e.taken, e.lastTag
		e.taken, e.weight = nil, 0
		e.mu.Unlock()
		for i := range taken {
			c.rehouse(&taken[i])
		}
		c.settleInCommit(r.claim(nil, lastTag, true, true))
	}
}

func (c *Client) rehouse(v *evacuee) {
	if v.Cause != "" {
		c.deadLetterFor(v.Dest, &v.message, v.Cause)
		return
	}
	r := c.ownRoute(v.Dest)
	c.freshen(r)
	_ = c.admit(r, &v.message, false) // a named queue always has a route
	c.unit.ops[len(c.unit.ops)-1].history = v.history
}

// DropOutbox deletes an outbox and some notes in one commit. It reports false, and does neither, unless the outbox is empty.
func (c *Client) DropOutbox(s *Spool, notes ...uint64) bool {
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	if !s.reserved.CompareAndSwap(0, deletedReservation) {
		return false
	}
	for _, id := range notes {
		c.SaveNote(id, nil)
	}
	b.deleteQueue(c, (*queue)(s), "its link was forgotten")
	return true
}
