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
	// A message that finds its queue full when it is due tries again after this many milliseconds.
	scheduleRetry = 1000
	longestDelay  = 1 << 48
	forever       = -1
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
	return p, err
}

// A scheduler publishes delayed messages. They are records in the order of their
// due times, so it needs one timer and one page of memory, however many there are.
type scheduler struct {
	mu       sync.Mutex
	earliest storage.Key // no record comes before this; a time alone would have each page wade through the deleted ones
	wake     chan struct{}

	bytes atomic.Int64 // of the records
	tally delayedTally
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
	c.stageDelayed(c.Now()+p.delay, p, &later)
	return nil
}

func (c *Client) stageDelayed(due int64, p plan, m *message.Message) {
	b := c.broker
	key, record := storage.Key{Space: spaceDelayed, ID: uint64(due), Seq: b.newID()}, m.Append(field.Writer{}.Int(p.period).Int(p.repeat))
	c.stage(op{
		encode: func(c *commit) {
			insertLong(&c.batch, key, record)
			b.scheduler.bytes.Add(int64(len(record)))
		},
		then: func(*work) { b.scheduler.expect(key) },
	})
	c.unit.weight += len(record)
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
		b.tallyDelayed()
		start := now()
		earliest := b.scheduler.take(start)
		if wait := int64(earliest.ID) - start; wait > 0 {
			// The wall clock may be set meanwhile, so a long wait is made in parts.
			timer.Reset(time.Duration(min(wait, 10_000)) * time.Millisecond)
			continue
		}
		next, err := c.publishDue(earliest, start)
		if err = errors.Join(err, c.Sync()); err != nil {
			if b.HasLostStore() {
				return
			}
			b.opts.Log.Error().Err(err).Msg("delayed messages are held up")
			next = earliest
			select {
			case <-b.stopping:
			case <-time.After(loadRetry):
			}
		}
		b.scheduler.expect(next)
		timer.Reset(0)
	}
}

// publishDue publishes a page of the messages from a key on that are due by a time, and returns where to go on.
func (c *Client) publishDue(first storage.Key, to int64) (next storage.Key, err error) {
	store := c.broker.store
	first.Space = spaceDelayed
	_, last := storage.IDRange(spaceDelayed, uint64(to))
	records, err := store.Read(first, last, schedulePage)
	size := 0
	for _, r := range records {
		if err := joinPieces(store, c.publishDelayed)(r); err != nil {
			return first, err
		}
		size += r.Size()
	}
	if err != nil {
		return first, err
	} else if size >= schedulePage {
		return records[len(records)-1].Key.Next(), nil
	}
	_, end := storage.SpaceRange(spaceDelayed)
	if records, err = store.Read(last.Next(), end, 1); len(records) == 0 {
		return neverDue, err
	}
	return records[0].Key, nil
}

// publishDelayed publishes one record's message and deletes the record, in one commit.
func (c *Client) publishDelayed(record storage.Record) error {
	r := field.Read(record.Value)
	p := plan{period: r.Int(), repeat: r.Int()}
	var m message.Message
	if err := m.Decode(r.Rest()); err != nil {
		return damaged(record.Key, err)
	}
	key, size := record.Key, len(record.Value)
	c.stage(op{encode: func(c *commit) { deleteLong(&c.batch, key, size) }})
	if s := &c.broker.scheduler; s.tally.includes(key) {
		s.bytes.Add(-int64(size))
	}
	err, sent := c.broker.mayRepeat(&m), m
	if mayBeScheduled(&m) {
		sent.Headers = m.Headers.Without(isScheduleHeader)
	}
	if err == nil {
		// On a full disk the message still moves to its queue, since that takes no more space.
		err = c.publishOwn(&sent, p.repeat != 0 || !c.broker.diskLow.Load())
	}
	switch {
	case errors.Is(err, ErrFull), errors.Is(err, ErrWait):
		c.stageDelayed(c.Now()+scheduleRetry, p, &m)
	case err != nil:
		c.broker.opts.Log.Warn().Err(err).Msg("dropped a delayed message")
	case p.repeat != 0 && !m.Expired(c.Now()):
		if p.repeat != forever {
			p.repeat--
		}
		// After a stop, repeats go on at their pace instead of coming all at once.
		due := int64(key.ID) + p.period
		if due < c.Now() {
			due = c.Now() + p.period
		}
		c.stageDelayed(due, p, &m)
	}
	return nil
}
