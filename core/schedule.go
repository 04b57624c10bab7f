package core

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/storage"
)

const (
	schedulePrefix = "AMQ_SCHEDULED_"
	schedulePage   = 512 << 10
	// mostRepeatsAtOnce bounds the repeats of a message that has no period, which nothing else would slow down.
	mostRepeatsAtOnce = 1000
	longestDelay      = 1 << 48
	forever           = -1
)

// A plan is when a message is to be published: after delay, and then repeat more times, period apart.
type plan struct{ delay, period, repeat int64 }

func (p plan) holdsBack() bool { return p.delay > 0 || p.repeat != 0 }

func mayBeScheduled(m *message.Message) bool {
	return len(m.Headers) > len(schedulePrefix) && bytes.Contains(m.Headers, []byte(schedulePrefix))
}

// scheduleOf reads a message's plan from the headers that ActiveMQ has for it.
func scheduleOf(m *message.Message) (p plan, err error) {
	if !mayBeScheduled(m) {
		return p, nil
	}
	if len(bytes.TrimSpace(m.Headers.Get(schedulePrefix+"CRON"))) > 0 {
		return p, errors.New("header AMQ_SCHEDULED_CRON is not offered; use AMQ_SCHEDULED_DELAY, AMQ_SCHEDULED_PERIOD and AMQ_SCHEDULED_REPEAT")
	}
	number := func(suffix string, lowest int64) int64 {
		value := m.Headers.Get(schedulePrefix + suffix)
		n, fault := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
		if value != nil && (fault != nil || n < lowest || n > longestDelay) {
			err = fmt.Errorf("header %s is %.40q; it must be a whole number from %d to %d", schedulePrefix+suffix, value, lowest, int64(longestDelay))
		}
		return n
	}
	p = plan{number("DELAY", 0), number("PERIOD", 0), number("REPEAT", forever)}
	if err == nil && p.repeat == forever && p.period == 0 {
		err = errors.New("header AMQ_SCHEDULED_REPEAT is -1, which means for ever; give AMQ_SCHEDULED_PERIOD too")
	}
	if err == nil && p.repeat > mostRepeatsAtOnce && p.period == 0 {
		err = fmt.Errorf("header AMQ_SCHEDULED_REPEAT is %d, and with no period it may be %d; give AMQ_SCHEDULED_PERIOD too", p.repeat, mostRepeatsAtOnce)
	}
	return p, err
}

// A scheduler publishes delayed messages. They are records in the order of their
// due times, so it needs one timer and one page of memory, however many there are.
type scheduler struct {
	mu       sync.Mutex
	earliest storage.Key // no record comes before this, but for those of blocked flows; a time alone would have each page wade through the deleted ones
	ready    []*blockedFlow
	wake     chan struct{}

	bytes, count atomic.Int64 // of the records

	// working is held from reading records until what was done with them is committed. It guards the rest.
	working sync.Mutex
	tally   delayedTally
	blocked map[delayedFlow]*blockedFlow
}

// A delayed is one record of the scheduler's. Its message aliases the record.
type delayed struct {
	key  storage.Key
	size int
	plan
	message message.Message
	// continued says that the record of its next repeat takes its place in scheduler.count.
	continued bool
}

func readDelayed(record storage.Record) (*delayed, error) {
	r := field.Read(record.Value)
	d := &delayed{key: record.Key, size: len(record.Value), plan: plan{period: r.Int(), repeat: r.Int()}}
	return d, damaged(record.Key, d.message.Decode(r.Rest()))
}

// visitDelayed reads about size bytes of the records from one key to another, and visits them for as long as
// visit returns true. It returns the key of the first that it has not been through, and whether there may be one.
func (b *Broker) visitDelayed(first, last storage.Key, size int, visit func(*delayed) bool) (next storage.Key, more bool, err error) {
	records, err := b.store.Read(first, last, size)
	next, read := first, 0
	for _, r := range records {
		goesOn := true
		err := joinPieces(b.store, func(whole storage.Record) error {
			d, err := readDelayed(whole)
			goesOn = err == nil && visit(d)
			return err
		})(r)
		if err != nil || !goesOn {
			return r.Key, true, err
		}
		next, read = r.Key.Next(), read+r.Size()
	}
	return next, read >= size || err != nil, err
}

var neverDue = storage.Key{Space: spaceDelayed, ID: math.MaxInt64}

func (s *scheduler) expect(due storage.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if due.Compare(s.earliest) < 0 {
		s.earliest = due
		signal(s.wake)
	}
}

// take returns the earliest key, and if its time has come leaves it to the caller to say what follows.
func (s *scheduler) take(now int64) (earliest storage.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earliest = s.earliest; int64(earliest.ID) <= now {
		s.earliest = neverDue
	}
	return earliest
}

// schedule stages a message that is to be published later.
func (c *Client) schedule(m *message.Message, p plan) error {
	if c.broker.diskLow.Load() {
		return c.broker.diskFull(m.Dest)
	}
	if err := c.broker.roomForDelayed(m); err != nil {
		return err
	}
	later := *m
	later.Headers = m.Headers.Without(func(h message.Header) bool {
		return isScheduleHeader(h) || string(h.Key) == "scheduledJobId"
	}).AddText("scheduledJobId", m.ID.String())
	if p.repeat != 0 && c.user() != "" {
		later.Headers = later.Headers.AddText(scheduleUser, c.user()).AddText(scheduleClient, c.login.ID)
	}
	c.stageDelayed(c.Now()+p.delay, p, &later, false)
	return nil
}

// stageDelayed stores a delayed message. If counted, it takes the place of a record that scheduler.count includes.
func (c *Client) stageDelayed(due int64, p plan, m *message.Message, counted bool) {
	b := c.broker
	key, record := storage.Key{Space: spaceDelayed, ID: uint64(due), Seq: b.newID()}, m.Append(field.Writer{}.Int(p.period).Int(p.repeat))
	c.stage(op{
		encode: func(c *commit) {
			insertLong(&c.batch, key, record)
			b.scheduler.bytes.Add(int64(len(record)))
			if !counted {
				b.scheduler.count.Add(1)
			}
		},
		then: func(*work) { b.scheduler.expect(key) },
	})
	c.unit.weight += len(record)
}

// stageDeletion deletes a delayed message's record. The caller holds scheduler.working.
func (c *Client) stageDeletion(d *delayed) {
	key, size := d.key, d.size
	c.stage(op{encode: func(c *commit) { deleteLong(&c.batch, key, size) }})
	if s := &c.broker.scheduler; s.tally.includes(key) {
		s.bytes.Add(-int64(size))
		if !d.continued {
			s.count.Add(-1)
		}
	}
}

func (b *Broker) scheduleLoop() {
	c := b.internalClient()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-b.stopping:
			return
		case <-b.scheduler.wake:
		case <-timer.C:
		}
		wait, err := c.runSchedule()
		if err != nil && b.HasLostStore() {
			return
		}
		if err != nil {
			b.opts.Log.Error().Err(err).Msg("delayed messages are held up")
			select {
			case <-b.stopping:
			case <-time.After(loadRetry):
			}
		}
		timer.Reset(wait)
	}
}

// runSchedule publishes a page of what is due, and returns how long there is nothing more to do.
func (c *Client) runSchedule() (wait time.Duration, err error) {
	b, s := c.broker, &c.broker.scheduler
	s.working.Lock()
	defer s.working.Unlock()
	b.tallyDelayed()
	if err := c.resumeBlockedFlows(); err != nil {
		return 0, err
	}
	start := now()
	earliest := s.take(start)
	if until := int64(earliest.ID) - start; until > 0 {
		// The wall clock may be set meanwhile, so a long wait is made in parts.
		return time.Duration(min(until, 10_000)) * time.Millisecond, nil
	}
	next, err := c.publishDue(earliest, start)
	err = errors.Join(err, c.Sync())
	s.expect(next)
	return 0, err
}

// publishDue publishes a page of the messages from a key on that are due by a time, and returns where to go on.
func (c *Client) publishDue(first storage.Key, to int64) (next storage.Key, err error) {
	b := c.broker
	first.Space = spaceDelayed
	_, last := storage.IDRange(spaceDelayed, uint64(to))
	next, more, err := b.visitDelayed(first, last, schedulePage, func(d *delayed) bool {
		if flow := b.scheduler.blocked[flowOf(&d.message)]; flow != nil {
			flow.include(d.key)
		} else if obstacle := c.publishDelayed(d); obstacle != nil {
			b.blockFlow(d, obstacle)
		}
		return c.Pace() == nil
	})
	if more {
		return next, err
	}
	_, end := storage.SpaceRange(spaceDelayed)
	records, err := b.store.Read(last.Next(), end, 1)
	switch {
	case err != nil:
		return next, err
	case len(records) == 0:
		return neverDue, nil
	}
	return records[0].Key, nil
}

// publishDelayed publishes one record's message and deletes the record, in one commit.
// If the message has to wait for room or for its sender's rate, it does nothing and returns that obstacle.
func (c *Client) publishDelayed(d *delayed) (obstacle error) {
	b, sent := c.broker, d.message
	if mayBeScheduled(&sent) {
		sent.Headers = sent.Headers.Without(isScheduleHeader)
	}
	// As on ActiveMQ, the message lives as long from each publish as it was to live from its timestamp.
	if lifetime := sent.Expires - sent.Timestamp; sent.Expires != 0 && lifetime > 0 && c.Now() > sent.Timestamp {
		sent.Timestamp, sent.Expires = c.Now(), c.Now()+min(lifetime, math.MaxInt64-c.Now())
	}
	err := b.mayRepeat(&d.message)
	if err == nil {
		// On a full disk the message still moves to its queue, since that takes no more space.
		err = c.publishOwn(&sent, d.repeat != 0 || !b.diskLow.Load())
	}
	full, isFull := errors.AsType[*fullQueue](err)
	switch {
	case isFull && full.neverFits():
		c.deadLetterFor(d.message.Dest, &sent, err.Error())
	case errors.Is(err, ErrFull), errors.Is(err, ErrWait):
		return err
	case err != nil:
		b.noteDropped(err)
		b.opts.Log.Warn().Err(err).Msg("dropped a delayed message")
	case d.repeat != 0 && !sent.Expired(c.Now()):
		c.stageRepeat(d)
	}
	c.stageDeletion(d)
	return nil
}

func (c *Client) stageRepeat(d *delayed) {
	p := d.plan
	if p.repeat != forever {
		p.repeat--
	}
	// After a stop, repeats go on at their pace instead of coming all at once.
	due := int64(d.key.ID) + p.period
	if due < c.Now() {
		due = c.Now() + p.period
	}
	d.continued = true
	c.stageDelayed(due, p, &d.message, c.broker.scheduler.tally.includes(d.key))
}
