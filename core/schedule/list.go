package schedule

import (
	"context"
	"errors"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/storage"
)

// A Job is a message that waits for its time. Its ID is the scheduledJobId that each of its publishes carries.
type Job struct {
	message.Message
	// Due is when it is next published. That is in the past while it waits for room.
	Due int64
	// Serial tells it from the others that are due at the same time.
	Serial uint64
	// Repeats is how often it is published after that, Period milliseconds apart. It may be Forever.
	Repeats, Period int64
	// Cron is the entry by which it begins again after those, or empty.
	Cron string
	// User is who sent a repeating message, if logins are needed.
	User string
}

// Matches reports whether a selector is true of the job's message. A nil selector is true of every message.
func (j *Job) Matches(condition *selector.Selector) bool {
	return condition.Matches(&selector.MessageFields{Message: &j.Message})
}

func (j *job) public() *Job {
	public := &Job{
		Message: j.Message, Due: int64(j.key.ID), Serial: j.key.Seq, Repeats: j.Repeats, Period: j.Period,
		Cron: string(j.Message.Headers.Get(headerCron)), User: string(j.Message.Headers.Get(headerUser)),
	}
	public.Headers = public.Headers.Without(isScheduleHeader)
	return public
}

// List visits the jobs in the order of their due times, for as long as visit returns true.
// It begins at the job that has a due time and a serial, or at the next one.
func (s *Scheduler) List(ctx context.Context, due int64, serial uint64, visit func(*Job) bool) (err error) {
	next := storage.Key{Space: record.SpaceDelayed, ID: uint64(due), Seq: serial}
	more, wanted := true, true
	for more && wanted && err == nil {
		s.working.Lock() // so that no piece of a record is deleted under the read
		next, more, err = s.visit(next, lastKey, pageBytes, func(j *job) bool {
			wanted = visit(j.public())
			return wanted
		})
		s.working.Unlock()
		err = errors.Join(err, context.Cause(ctx))
	}
	return err
}

// Cancel removes the jobs that picks is true of, and returns how many those were.
// It may be interrupted at any point. A repeat only ever moves to a later key, so none escapes the walk.
func (s *Scheduler) Cancel(ctx context.Context, picks func(*Job) bool) (count int, err error) {
	count, err = s.CancelWhile(ctx, func(j *Job) (isPicked, goesOn bool) { return picks(j), true })
	s.config.Log.Info().Int("messages", count).Msg("an operator cancelled scheduled messages")
	return count, err
}

// CancelWhile is Cancel for a caller that may know when the later jobs are of no interest.
func (s *Scheduler) CancelWhile(ctx context.Context, judge func(*Job) (isPicked, goesOn bool)) (count int, err error) {
	publisher := s.config.NewPublisher()
	next, more := record.Key(record.SpaceDelayed, 0), true
	for goesOn := true; more && goesOn && err == nil; {
		s.working.Lock()
		next, more, err = s.visit(next, lastKey, pageBytes, func(j *job) bool {
			var isPicked bool
			isPicked, goesOn = judge(j.public())
			if !isPicked {
				return goesOn
			}
			s.replace(publisher, j, 0, nil)
			count++
			if f := s.blocked[flowOf(j)]; f != nil {
				s.markReady(f) // it may have been waiting for this job's sake
			}
			return goesOn
		})
		err = errors.Join(err, publisher.Sync(), context.Cause(ctx))
		s.working.Unlock()
	}
	return count, err
}
