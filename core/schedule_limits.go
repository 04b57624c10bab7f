package core

import (
	"bytes"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage"
)

// A stored message that repeats names its sender in these headers. No client can, since schedule removes all with the prefix.
const (
	scheduleUser   = schedulePrefix + "USER"
	scheduleClient = schedulePrefix + "CLIENT"
)

func isScheduleHeader(h message.Header) bool { return bytes.HasPrefix(h.Key, []byte(schedulePrefix)) }

// mayRepeat holds a schedule to its sender's present grants and rate. It returns ErrWait if only the rate is in the way.
func (b *Broker) mayRepeat(m *message.Message) error {
	user := string(m.Headers.Get(scheduleUser))
	if user == "" || b.opts.Authority == nil {
		return nil
	}
	access, err := b.opts.Authority.Access(user, string(m.Headers.Get(scheduleClient)))
	switch {
	case err != nil || access == nil:
		return err
	case !access.CanPublish(m.Dest) && !m.Dest.IsTemporary():
		return limit.Grant.Errorf("%w: user %.100q may no longer publish to %.200s", ErrDenied, user, m.Dest)
	case access.MayPublishNow != nil && !access.MayPublishNow():
		return ErrWait
	}
	return nil
}

// roomForDelayed does not count those that are on their way to the disk.
func (b *Broker) roomForDelayed(m *message.Message) error {
	if most := b.limits().MaxDelayedBytes; most > 0 && b.scheduler.bytes.Load()+int64(m.Size()) > most {
		return limit.DelayedBytes.Errorf("%w for a delayed message to %.200s: they may take %d bytes; wait for some, or raise limits.max_delayed_bytes",
			ErrFull, m.Dest, most)
	}
	return nil
}

// A delayedTally adds up the delayed messages of earlier runs, a page at a time, so that neither the start nor one that is due waits for it.
type delayedTally struct {
	lastOld uint64      // the highest Seq of those
	next    storage.Key // the first that it has not seen
	done    bool
}

func (t *delayedTally) includes(key storage.Key) bool {
	return t.done || key.Seq > t.lastOld || key.Compare(t.next) < 0
}

// tallyDelayed needs scheduler.working. After a failed read, it tries again when the scheduler next wakes.
func (b *Broker) tallyDelayed() {
	s := &b.scheduler
	if s.tally.done {
		return
	}
	_, last := storage.SpaceRange(spaceDelayed)
	records, err := b.store.Read(s.tally.next, last, schedulePage)
	if s.tally.done = err == nil && len(records) == 0; err != nil || s.tally.done {
		return
	}
	for _, r := range records {
		if joinPieces(b.store, func(whole storage.Record) error {
			if whole.Key.Seq <= s.tally.lastOld {
				s.bytes.Add(int64(len(whole.Value)))
				s.count.Add(1)
			}
			return nil
		})(r) != nil {
			return
		}
		s.tally.next = r.Key.Next()
	}
	signal(s.wake)
}
