package core

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/storage"
)

const (
	// A flow that waits for anything but a queue's room tries again this often.
	blockedRetry = time.Second
	// A flow that goes on reads this much at first, since the room may be for one message only.
	firstResumeRead = 16 << 10
)

// A delayedFlow is the delayed messages that must stay in order, and that one obstacle holds up together.
type delayedFlow struct {
	dest name.Name
	user string // whose publish rate a repeating message is held to
}

// flowOf returns a delayedFlow that aliases the message.
func flowOf(m *message.Message) delayedFlow {
	return delayedFlow{m.Dest, message.View(m.Headers.Get(scheduleUser))}
}

// A blockedFlow has messages that are due and cannot be published. Their records stay as they are, and the
// scheduler goes on without them until the flow is woken. It is guarded by scheduler.working.
type blockedFlow struct {
	delayedFlow
	first, last storage.Key // its records that are due lie between these
	readSize    int
	waiter      waiter
	isReady     bool // guarded by scheduler.mu
}

func (f *blockedFlow) include(key storage.Key) {
	if key.Compare(f.first) < 0 {
		f.first = key
	}
	if key.Compare(f.last) > 0 {
		f.last = key
	}
}

func (b *Broker) blockFlow(d *delayed, obstacle error) {
	s, flow := &b.scheduler, flowOf(&d.message)
	flow.dest.Path, flow.user = strings.Clone(flow.dest.Path), strings.Clone(flow.user)
	f := &blockedFlow{delayedFlow: flow, first: d.key, last: d.key}
	f.waiter = waiter{ticket: b.newID(), deadline: math.MaxInt64, wake: func() { s.markReady(f) }}
	if s.blocked == nil {
		s.blocked = map[delayedFlow]*blockedFlow{}
	}
	s.blocked[flow] = f
	f.await(obstacle)
}

// await has the flow woken when its obstacle may be gone. At a full queue it takes its turn with the producers.
func (f *blockedFlow) await(obstacle error) {
	f.readSize = firstResumeRead
	if full, ok := errors.AsType[*fullQueue](obstacle); ok {
		f.waiter.join(full)
		return
	}
	f.waiter.leave()
	time.AfterFunc(blockedRetry, f.waiter.wake)
}

func (s *scheduler) markReady(f *blockedFlow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !f.isReady {
		f.isReady, s.ready = true, append(s.ready, f)
		signal(s.wake)
	}
}

func (s *scheduler) takeReady() (ready []*blockedFlow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ready, s.ready = s.ready, nil
	for _, f := range ready {
		f.isReady = false
	}
	return ready
}

// resumeBlockedFlows gives each flow that has been woken a turn, and waits for the commit.
func (c *Client) resumeBlockedFlows() (err error) {
	s := &c.broker.scheduler
	ready := s.takeReady()
	if len(ready) == 0 {
		return nil
	}
	for _, f := range ready {
		if s.blocked[f.delayedFlow] == f {
			err = errors.Join(err, c.resumeFlow(f))
		}
	}
	return errors.Join(err, c.Sync())
}

// resumeFlow publishes a page of the flow's messages, up to the next obstacle.
func (c *Client) resumeFlow(f *blockedFlow) error {
	b, s := c.broker, &c.broker.scheduler
	var obstacle error
	c.waiter = &f.waiter
	next, more, err := b.visitDelayed(f.first, f.last, f.readSize, func(d *delayed) bool {
		if flowOf(&d.message) != f.delayedFlow {
			return true
		}
		if c.Pace() != nil {
			return false
		}
		obstacle = c.publishDelayed(d)
		if obstacle == nil { // its next message goes behind the producers that wait
			f.waiter.leave()
			f.waiter.ticket = b.newID()
		}
		return obstacle == nil
	})
	c.waiter, f.first = nil, next
	switch {
	case obstacle != nil:
		f.await(obstacle)
	case more && next.Compare(f.last) <= 0:
		f.readSize = min(2*f.readSize, schedulePage)
		s.markReady(f)
	default:
		f.waiter.leave()
		delete(s.blocked, f.delayedFlow)
	}
	return err
}
