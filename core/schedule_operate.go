package core

import (
	"context"
	"errors"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/storage"
)

// A Scheduled is a message that waits for its time. Its ID is the scheduledJobId that each of its publishes carries.
type Scheduled struct {
	message.Message
	// Due is when it is next published. That is in the past while it waits for room.
	Due int64
	// Serial tells it from the others that are due at the same time.
	Serial uint64
	// Repeats is how often it is published after that, Period milliseconds apart, or -1 for ever.
	Repeats, Period int64
	// User is who sent a repeating message, if logins are needed.
	User string
}

// Matches reports whether a selector is true of the message. A nil one is true of all.
func (s *Scheduled) Matches(condition *selector.Selector) bool {
	return condition.Matches(&fields{Message: &s.Message})
}

func (d *delayed) scheduled() *Scheduled {
	s := &Scheduled{
		Message: d.message, Due: int64(d.key.ID), Serial: d.key.Seq, Repeats: d.repeat, Period: d.period,
		User: string(d.message.Headers.Get(scheduleUser)),
	}
	s.Headers = s.Headers.Without(isScheduleHeader)
	return s
}

// Scheduled visits the delayed and repeating messages in the order of their due times, for
// as long as visit returns true. It begins at the one with a due time and a serial, or the next.
func (b *Broker) Scheduled(ctx context.Context, due int64, serial uint64, visit func(*Scheduled) bool) (err error) {
	next := storage.Key{Space: spaceDelayed, ID: uint64(due), Seq: serial}
	_, last := storage.SpaceRange(spaceDelayed)
	for more, wanted := true, true; more && wanted && err == nil; {
		b.scheduler.working.Lock() // so that no piece of a record is deleted under the read
		next, more, err = b.visitDelayed(next, last, schedulePage, func(d *delayed) bool {
			wanted = visit(d.scheduled())
			return wanted
		})
		b.scheduler.working.Unlock()
		err = errors.Join(err, context.Cause(ctx))
	}
	return err
}

// CancelScheduled removes the delayed and repeating messages that picks is true of, and returns how many.
// It may be interrupted at any point. A repeat only ever moves to a later key, so none escapes the walk.
func (b *Broker) CancelScheduled(ctx context.Context, picks func(*Scheduled) bool) (count int, err error) {
	c, s := b.internalClient(), &b.scheduler
	next, last := storage.SpaceRange(spaceDelayed)
	for more := true; more && err == nil; {
		s.working.Lock()
		next, more, err = b.visitDelayed(next, last, schedulePage, func(d *delayed) bool {
			if !picks(d.scheduled()) {
				return true
			}
			c.stageDeletion(d)
			count++
			if f := s.blocked[flowOf(&d.message)]; f != nil {
				s.markReady(f) // it may have been waiting for this one's sake
			}
			return true
		})
		err = errors.Join(err, c.Sync(), context.Cause(ctx))
		s.working.Unlock()
	}
	b.opts.Log.Info().Int("messages", count).Msg("an operator cancelled scheduled messages")
	return count, err
}
