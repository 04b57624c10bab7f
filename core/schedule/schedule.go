// Package schedule keeps delayed and repeating messages, and publishes each at its time.
//
// The messages are records that sort by their due times, so the scheduler needs one timer and one page of memory
// however many there are. It promises that a message is published in the same commit that deletes its record,
// that those for one destination keep their order, and that one which finds its queue full waits without any writing.
package schedule

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/ledger"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
)

const (
	pageBytes = 512 << 10
	// After a failed use of the store, the scheduler tries again after failureRetry.
	failureRetry = 10 * time.Second
	// The wall clock may be set at any time, so the scheduler never sleeps for longer than maxSleep.
	maxSleep = 10 * time.Second
)

// A Stager adds work to a batch of the commit log.
type Stager interface {
	// Stage adds write to the batch. It runs in the order of the log, and committed runs once the commit is synced.
	Stage(weight int, write func(*storage.Batch), committed func())
	// Now returns the time of the batch, in milliseconds since 1970.
	Now() int64
}

// A Publisher is how the scheduler publishes. All that it is given between two calls of Pace or Sync is in one commit.
type Publisher interface {
	Stager
	// Publish sends a message to its Dest under a new id. With a nil turn, no quota refuses it.
	Publish(m *message.Message, turn *queue.Turn) error
	// DeadLetter sends a message to the dead-letter queue of its Dest.
	DeadLetter(m *message.Message, cause string)
	// Dropped counts a message that Publish has refused for good.
	Dropped(reason error)
	// Pace submits the batch if it is large. Sync submits it, and waits for its commit.
	Pace() error
	Sync() error
}

// Config is what a Scheduler is made from.
type Config struct {
	Store storage.Store
	IDs   *record.IDs
	Log   zerolog.Logger
	// Ledger is where the scheduler counts the messages that name an account.
	Ledger *ledger.Ledger
	// CheckSender says why a repeating message may no longer be published, or returns limit.ErrWait if it has to wait. It may be nil.
	CheckSender func(from Sender, dest name.Name) error
	// NewPublisher returns a Publisher for one goroutine.
	NewPublisher func() Publisher
	// DiskLow reports whether the disk is below its reserve.
	DiskLow func() bool
	// HasLostStore reports whether the gateway is about to be closed, because it can no longer use its store.
	HasLostStore func() bool
}

// A Scheduler is the delayed messages of one store.
type Scheduler struct {
	config Config
	wake   chan struct{}
	// bytes and count are those of the records.
	bytes, count atomic.Int64

	mu sync.Mutex
	// No record comes before earliest, but for those of blocked flows. A time alone would have each page wade through deleted records.
	earliest storage.Key
	ready    []*blockedFlow

	// working is held from the reading of records until what was done with them is committed. It comes before every other lock, and guards the rest.
	working sync.Mutex
	tally   tally
	blocked map[flow]*blockedFlow
}

var (
	_, lastKey = storage.SpaceRange(record.SpaceDelayed)
	neverDue   = record.Key(record.SpaceDelayed, math.MaxInt64)
)

// New returns a Scheduler. It is called once the ids of this run have begun.
func New(config Config) *Scheduler {
	return &Scheduler{
		config: config, wake: make(chan struct{}, 1), blocked: map[flow]*blockedFlow{},
		tally: tally{lastOldID: config.IDs.Last(), next: record.Key(record.SpaceDelayed, 1)},
	}
}

// Count returns the number of delayed and repeating messages.
func (s *Scheduler) Count() int64 { return s.count.Load() }

// Bytes returns their size. It does not include those that are on their way to the disk.
func (s *Scheduler) Bytes() int64 { return s.bytes.Load() }

// A Sender is who has scheduled a message. The zero Sender is anyone.
type Sender struct {
	*access.Principal
	ClientID string
}

// Add stages a message that is to be published by a plan. Its ID becomes the id of the job.
func (s *Scheduler) Add(batch Stager, m *message.Message, plan Plan, from Sender) {
	later := record.Delayed{Period: plan.Period, Repeats: plan.Repeats, Message: *m}
	headers := m.Headers.Without(func(h message.Header) bool {
		// Each repeat needs an id of its own, or JMS clients would drop it as a duplicate.
		return isScheduleHeader(h) || string(h.Key) == headerJobID || h.Role == message.SenderID && plan.recurs()
	})
	headers = headers.AddText(headerJobID, m.ID.String())
	if plan.recurs() && from.Principal != nil && from.IsKnown() {
		headers = headers.AddText(headerUser, from.User).AddText(headerClientID, from.ClientID)
		headers = headers.Add([]byte(headerUserDetails), from.AppendDetails(nil))
	}
	if plan.Cron != "" { // the plan is needed again after each round
		headers = plan.appendTo(headers)
	}
	later.Message.Headers = headers
	due, _ := plan.firstDue(batch.Now()) // PlanOf has checked the cron entry
	s.replace(batch, nil, due, &later)
}

// replace stages the deletion of an old record, and the insertion of the next with a due time. Either may be nil.
// With an old one, the caller holds s.working.
func (s *Scheduler) replace(batch Stager, old *job, due int64, next *record.Delayed) {
	var oldKey, key storage.Key
	var value []byte
	var oldSize int
	var count, bytes int64
	var account message.AccountID // a repeat has the same one as the record that it replaces
	if old != nil {
		oldKey, oldSize, account = old.key, old.size, old.Message.Account()
		if s.tally.includes(old.key) {
			count, bytes = -1, -int64(old.size)
		}
	}
	var committed func()
	if next != nil {
		key, value = storage.Key{Space: record.SpaceDelayed, ID: uint64(due), Seq: s.config.IDs.Next()}, next.Append(nil)
		count, bytes = count+1, bytes+int64(len(value))
		account = next.Message.Account()
		committed = func() { s.expect(key) }
	}
	batch.Stage(len(value), func(b *storage.Batch) {
		if oldSize > 0 {
			record.DeleteLong(b, oldKey, oldSize)
		}
		if value != nil {
			record.InsertLong(b, key, value)
		}
		s.count.Add(count)
		s.bytes.Add(bytes)
		s.config.Ledger.Add(account, bytes)
	}, committed)
}

// expect notes that there may be a record at a key.
func (s *Scheduler) expect(key storage.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if key.Compare(s.earliest) < 0 {
		s.earliest = key
		s.signal()
	}
}

// takeEarliest returns the earliest key. If its time has come, the caller must tell expect what follows it.
func (s *Scheduler) takeEarliest(now int64) storage.Key {
	s.mu.Lock()
	defer s.mu.Unlock()
	earliest := s.earliest
	if int64(earliest.ID) <= now {
		s.earliest = neverDue
	}
	return earliest
}

func (s *Scheduler) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// A job is one record. Its message aliases what was read from the store.
type job struct {
	record.Delayed
	key  storage.Key
	size int
}

// visit reads about size bytes of the records from one key to another, and visits them for as long as each returns true.
// It returns the key of the first record that it has not been through, and whether there may be one.
func (s *Scheduler) visit(first, last storage.Key, size int, each func(*job) bool) (next storage.Key, more bool, err error) {
	records, err := s.config.Store.Read(first, last, size)
	if err != nil {
		return first, true, err
	}
	goesOn := true
	visitWhole := record.JoinPieces(s.config.Store, func(r storage.Record) error {
		j := &job{key: r.Key, size: len(r.Value)}
		if err := j.Decode(r.Value); err != nil {
			return record.Damaged(r.Key, err)
		}
		goesOn = each(j)
		return nil
	})
	next, read := first, 0
	for _, r := range records {
		err := visitWhole(r)
		if err != nil || !goesOn {
			return r.Key, true, err
		}
		next, read = r.Key.Next(), read+r.Size()
	}
	return next, read >= size, nil
}

// Run publishes messages as they become due, until stop is closed.
func (s *Scheduler) Run(stop <-chan struct{}) {
	publisher := s.config.NewPublisher()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-stop:
			return
		case <-s.wake:
		case <-timer.C:
		}
		idle, err := s.step(publisher)
		if err != nil && s.config.HasLostStore() {
			return
		}
		if err != nil {
			s.config.Log.Error().Err(err).Msg("delayed messages are held up")
			select {
			case <-stop:
			case <-time.After(failureRetry):
			}
		}
		timer.Reset(idle)
	}
}

// step publishes a page of what is due, and returns for how long there is nothing more to do.
func (s *Scheduler) step(p Publisher) (idle time.Duration, err error) {
	s.working.Lock()
	defer s.working.Unlock()
	s.continueTally()
	if err := s.resumeBlockedFlows(p); err != nil {
		return 0, err
	}
	now := message.Now()
	earliest := s.takeEarliest(now)
	if wait := int64(earliest.ID) - now; wait > 0 {
		return time.Duration(min(wait, maxSleep.Milliseconds())) * time.Millisecond, nil
	}
	next, err := s.publishDue(p, earliest, now)
	err = errors.Join(err, p.Sync())
	s.expect(next)
	return 0, err
}

// publishDue publishes a page of the messages from a key on that are due by a time, and returns where to go on.
func (s *Scheduler) publishDue(p Publisher, first storage.Key, by int64) (next storage.Key, err error) {
	first.Space = record.SpaceDelayed
	_, last := storage.IDRange(record.SpaceDelayed, uint64(by))
	next, more, err := s.visit(first, last, pageBytes, func(j *job) bool {
		if blocked := s.blocked[flowOf(j)]; blocked != nil {
			blocked.include(j.key)
		} else if obstacle := s.publish(p, j, new(queue.Turn)); obstacle != nil {
			s.block(j, obstacle)
		}
		return p.Pace() == nil
	})
	if more {
		return next, err
	}
	records, err := s.config.Store.Read(last.Next(), lastKey, 1)
	switch {
	case err != nil:
		return next, err
	case len(records) == 0:
		return neverDue, nil
	}
	return records[0].Key, nil
}

// publish publishes a job's message, and replaces its record with that of the next repeat, if there is one.
// If the message has to wait for room or for its sender's rate, publish does nothing and returns that obstacle.
func (s *Scheduler) publish(p Publisher, j *job, turn *queue.Turn) (obstacle error) {
	sent, now := j.Message, p.Now()
	if MayHavePlan(&sent) {
		sent.Headers = sent.Headers.Without(isScheduleHeader)
	}
	restartLifetime(&sent, now)
	hasCron := j.Message.Headers.Get(headerCron) != nil
	if j.Repeats == 0 && !hasCron && s.config.DiskLow() {
		turn = nil // on a full disk the message still moves to its queue, since that takes no more space
	}
	err := s.checkSender(&j.Message)
	if err == nil {
		err = p.Publish(&sent, turn)
	}
	full, isFull := errors.AsType[*queue.FullError](err)
	switch {
	case isFull && full.NeverFits():
		p.DeadLetter(&sent, err.Error())
	case errors.Is(err, limit.ErrFull), errors.Is(err, limit.ErrWait):
		return err
	case err != nil:
		p.Dropped(err)
		s.config.Log.Warn().Err(err).Msg("dropped a delayed message")
	case j.Repeats != 0 && !sent.Expired(now):
		s.repeat(p, j)
		return nil
	case hasCron && !sent.Expired(now):
		s.beginNextRound(p, j)
		return nil
	}
	s.replace(p, j, 0, nil)
	return nil
}

// restartLifetime lets a message live as long from now as it was to live from its timestamp, as ActiveMQ does.
func restartLifetime(m *message.Message, now int64) {
	lifetime := m.Expires - m.Timestamp
	if m.Expires != 0 && lifetime > 0 && now > m.Timestamp {
		m.Timestamp, m.Expires = now, now+min(lifetime, math.MaxInt64-now)
	}
}

// beginNextRound schedules a job for the next time that its cron entry names. The times that have passed during a stop are not made up for.
func (s *Scheduler) beginNextRound(p Publisher, j *job) {
	plan, planErr := PlanOf(&j.Message)
	// The delay may be longer than the entry's interval, and must not make the job leave out every other time.
	due, dueErr := plan.firstDue(max(p.Now(), int64(j.key.ID)) - plan.Delay)
	if err := errors.Join(planErr, dueErr); err != nil {
		s.config.Log.Warn().Err(err).Msg("ended a message's cron schedule")
		s.replace(p, j, 0, nil)
		return
	}
	next := j.Delayed
	next.Repeats = plan.Repeats
	s.replace(p, j, due, &next)
}

func (s *Scheduler) repeat(p Publisher, j *job) {
	next := j.Delayed
	if next.Repeats != Forever {
		next.Repeats--
	}
	due := int64(j.key.ID) + j.Period
	if due < p.Now() { // after a stop, repeats go on at their pace instead of coming all at once
		due = p.Now() + j.Period
	}
	s.replace(p, j, due, &next)
}

// checkSender asks Config.CheckSender about a message that names its sender.
func (s *Scheduler) checkSender(m *message.Message) error {
	who, err := access.Restore(string(m.Headers.Get(headerUser)), m.Headers.Get(headerUserDetails))
	if err != nil || !who.IsKnown() || s.config.CheckSender == nil {
		return err
	}
	return s.config.CheckSender(Sender{who, string(m.Headers.Get(headerClientID))}, m.Dest)
}

// A tally adds the records of earlier runs to the scheduler's counts, a page at
// a time, so that neither the start nor a message that is due waits for it.
type tally struct {
	lastOldID uint64      // is the highest Seq that such a record can have
	next      storage.Key // is the first record that it has not seen
	done      bool
}

// includes reports whether the scheduler's counts include a record.
func (t *tally) includes(key storage.Key) bool {
	return t.done || key.Seq > t.lastOldID || key.Compare(t.next) < 0
}

// continueTally counts one more page. After a failed read, it tries again when the scheduler next wakes.
func (s *Scheduler) continueTally() {
	if s.tally.done {
		return
	}
	next, more, err := s.visit(s.tally.next, lastKey, pageBytes, func(j *job) bool {
		if j.key.Seq <= s.tally.lastOldID {
			s.count.Add(1)
			s.bytes.Add(int64(j.size))
			s.config.Ledger.Add(j.Message.Account(), int64(j.size))
		}
		return true
	})
	s.tally.next, s.tally.done = next, !more
	if more && err == nil {
		s.signal()
	}
}
