package schedule

import (
	"errors"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/storage"
)

const (
	// A flow that waits for anything but room in a queue tries again after blockedRetry.
	blockedRetry = time.Second
	// A flow that goes on reads only firstReadBytes at first, since the room may be for one message.
	firstReadBytes = 16 << 10
)

// A flow is the delayed messages that must stay in order, and that one obstacle holds up together.
type flow struct {
	dest name.Name
	user string // is whose limits a repeating message is held to
}

// flowOf returns a flow that aliases the job's message.
func flowOf(j *job) flow {
	user := j.Message.Headers.Get(headerUser)
	if len(user) == 0 { // an anonymous sender's limits must not hold up the messages that name no sender
		user = j.Message.Headers.Get(headerUserDetails)
	}
	return flow{j.Message.Dest, message.View(user)}
}

// A blockedFlow has messages that are due and cannot be published. Their records stay as they are, and the
// scheduler goes on without them until the flow is woken. It is guarded by Scheduler.working.
type blockedFlow struct {
	flow
	first, last storage.Key // its records that are due lie between these
	readBytes   int
	waiter      queue.Waiter
	isReady     bool // is guarded by Scheduler.mu
}

func (f *blockedFlow) include(key storage.Key) {
	if key.Compare(f.first) < 0 {
		f.first = key
	}
	if key.Compare(f.last) > 0 {
		f.last = key
	}
}

// block holds up a job's flow from that job on.
func (s *Scheduler) block(j *job, obstacle error) {
	f := &blockedFlow{flow: flowOf(j), first: j.key, last: j.key}
	f.dest.Path, f.user = strings.Clone(f.dest.Path), strings.Clone(f.user)
	f.waiter = queue.Waiter{Ticket: s.config.IDs.Next(), Patient: true, Wake: func() { s.markReady(f) }}
	s.blocked[f.flow] = f
	f.await(obstacle)
}

// await has the flow woken when its obstacle may be gone. At a full queue it takes its turn with the producers.
func (f *blockedFlow) await(obstacle error) {
	f.readBytes = firstReadBytes
	if full, ok := errors.AsType[*queue.FullError](obstacle); ok {
		f.waiter.Join(full)
		return
	}
	f.waiter.Leave()
	time.AfterFunc(blockedRetry, f.waiter.Wake)
}

func (s *Scheduler) markReady(f *blockedFlow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !f.isReady {
		f.isReady = true
		s.ready = append(s.ready, f)
		s.signal()
	}
}

func (s *Scheduler) takeReady() (ready []*blockedFlow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ready, s.ready = s.ready, nil
	for _, f := range ready {
		f.isReady = false
	}
	return ready
}

// resumeBlockedFlows gives each flow that has been woken a turn, and waits for the commit.
func (s *Scheduler) resumeBlockedFlows(p Publisher) (err error) {
	ready := s.takeReady()
	if len(ready) == 0 {
		return nil
	}
	for _, f := range ready {
		if s.blocked[f.flow] == f {
			err = errors.Join(err, s.resume(p, f))
		}
	}
	return errors.Join(err, p.Sync())
}

// resume publishes a page of a flow's messages, up to the next obstacle.
func (s *Scheduler) resume(p Publisher, f *blockedFlow) error {
	var obstacle error
	turn := &queue.Turn{Waiter: &f.waiter}
	next, more, err := s.visit(f.first, f.last, f.readBytes, func(j *job) bool {
		if flowOf(j) != f.flow {
			return true
		}
		if p.Pace() != nil {
			return false
		}
		obstacle = s.publish(p, j, turn)
		if obstacle == nil { // the flow's next message goes behind the producers that wait
			f.waiter.Leave()
			f.waiter.Ticket = s.config.IDs.Next()
		}
		return obstacle == nil
	})
	f.first = next
	switch {
	case obstacle != nil:
		f.await(obstacle)
	case more && next.Compare(f.last) <= 0:
		f.readBytes = min(2*f.readBytes, pageBytes)
		s.markReady(f)
	default:
		f.waiter.Leave()
		delete(s.blocked, f.flow)
	}
	return err
}
