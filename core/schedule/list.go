package schedule

import (
	"context"
	"errors"
	"maps"
	"unique"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/storage"
)

// A Job is a message that waits for its time. Its ID is the scheduledJobId that each of its publishes carries.
type Job struct {
	message.Message
	Position
	// Repeats is how often it is published after its due time, Period milliseconds apart. It may be Forever.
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
		Message: j.Message, Position: Position{Due: int64(j.key.ID), Serial: j.key.Seq}, Repeats: j.Repeats, Period: j.Period,
		Cron: string(j.Message.Headers.Get(headerCron)), User: string(j.Message.Headers.Get(headerUser)),
	}
	public.Headers = public.Headers.Without(isScheduleHeader)
	return public
}

// A Position is a job's place in the order of due times.
type Position struct {
	// Due is when the job is next published. That is in the past while it waits for room.
	Due int64
	// Serial tells the job from the others that are due at the same time.
	Serial uint64
}

func (p Position) key() storage.Key {
	return storage.Key{Space: record.SpaceDelayed, ID: uint64(p.Due), Seq: p.Serial}
}

// A Listing is a walk through the jobs that may take several calls of List. The zero Listing begins at the first job.
type Listing struct {
	// next is where the walk goes on.
	next Position
	// repeating has where each repeating job was listed. Such a job moves ahead of the walk whenever it is published,
	// so a walk without this memory would list it again, and might never end.
	repeating map[jobKey]Position
}

// A jobKey identifies a job. An ID is not enough, because a JMS message that was sent to several destinations has the
// same ID at each.
type jobKey struct {
	id   message.ID
	dest unique.Handle[name.Name]
}

func keyOf(j *Job) jobKey { return jobKey{j.ID, unique.Make(j.Dest)} }

// Next returns the position at which the listing goes on.
func (l *Listing) Next() Position { return l.next }

// Remembered returns the number of repeating jobs that the listing remembers.
func (l *Listing) Remembered() int { return len(l.repeating) }

// Seek makes the listing go on from a position. What it has listed from there on is listed again.
func (l *Listing) Seek(to Position) {
	if to.key().Compare(l.next.key()) < 0 {
		maps.DeleteFunc(l.repeating, func(_ jobKey, at Position) bool { return at.key().Compare(to.key()) >= 0 })
	}
	l.next = to
}

func (l *Listing) has(j *Job) bool {
	if len(l.repeating) == 0 {
		return false
	}
	_, isListed := l.repeating[keyOf(j)]
	return isListed
}

func (l *Listing) remember(j *Job) {
	if !j.Recurs() {
		return
	}
	if l.repeating == nil {
		l.repeating = map[jobKey]Position{}
	}
	l.repeating[keyOf(j)] = j.Position
}

// A Verdict is what the caller of List has done with a job.
type Verdict uint8

const (
	// Listed means that the job is not to come again.
	Listed Verdict = iota
	// Skipped means that the job is of no interest, and is not worth remembering.
	Skipped
	// Stopped means that the listing pauses, and goes on with this job at the next call.
	Stopped
)

// List goes on with a listing, in the order of due times, until visit stops it or no job is left.
// Each job is listed once, however often it repeats meanwhile.
func (s *Scheduler) List(ctx context.Context, l *Listing, visit func(*Job) Verdict) error {
	each := func(stored *job) bool {
		j := stored.public()
		if l.has(j) {
			return true
		}
		verdict := visit(j)
		if verdict == Listed {
			l.remember(j)
		}
		l.next = j.Position
		if verdict == Stopped {
			return false
		}
		l.next.Serial++
		return true
	}
	return s.walk(ctx, l.next.key(), each, func() error { return nil })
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
	each := func(j *job) bool {
		isPicked, goesOn := judge(j.public())
		if !isPicked {
			return goesOn
		}
		s.replace(publisher, j, 0, nil)
		count++
		if f := s.blocked[flowOf(j)]; f != nil {
			s.markReady(f) // it may have been waiting for this job's sake
		}
		return goesOn
	}
	err = s.walk(ctx, record.Key(record.SpaceDelayed, 0), each, publisher.Sync)
	return count, err
}

// walk visits the records from a key on, for as long as each returns true, and calls endPage after each page of them.
// It holds s.working meanwhile, so that no piece of a record is deleted under a read.
func (s *Scheduler) walk(ctx context.Context, next storage.Key, each func(*job) bool, endPage func() error) (err error) {
	lastOldSerial := s.config.IDs.Last()
	isOver := false
	for !isOver {
		s.working.Lock()
		// The scheduler gets no turn after a page of new records. Otherwise a busy one would write a page of repeats
		// for each page that is read, and the walk would never pass them.
		for hadOld := false; !hadOld && !isOver; {
			more, goesOn := false, true
			next, more, err = s.visit(next, lastKey, pageBytes, func(j *job) bool {
				hadOld = hadOld || j.key.Seq <= lastOldSerial
				goesOn = each(j)
				return goesOn
			})
			err = errors.Join(err, endPage(), context.Cause(ctx))
			isOver = err != nil || !more || !goesOn
		}
		s.working.Unlock()
	}
	return err
}
