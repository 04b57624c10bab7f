package core

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// An acknowledgement that nobody waits for rides on the next commit, or starts one after this long.
	ackDelay = 25 * time.Millisecond
	// A commit takes no more units once they weigh this much.
	commitWeight = 8 << 20
)

// A unit is what one client handed over in one go. It is committed whole, and its
// replies leave once it is. Units are committed and released in the order of their arrival.
type unit struct {
	client  *Client
	ops     []op
	targets []target // of those ops whose targets are not their route's
	buf     []byte   // the encoded messages of ops
	replies []byte
	weight  int   // an estimate of what it adds to a commit
	hold    *hold // what else its replies wait for, or nil
}

// An op is a publish, or else any work for the committer.
type op struct {
	start, end int // of a message in the unit's buf
	targets    []target
	retention  *retention // if the message is to be its topic's retained value
	history    History

	encode func(*commit) // adds to the commit; ops run one at a time, in order
	then   func(*work)   // runs once the commit is synced
	// afterReplies has then also wait until the unit's replies are queued, which a hold may put off.
	afterReplies bool
}

var units = sync.Pool{New: func() any { return new(unit) }}

// keep returns a copy of targets that lasts as long as the unit.
func (u *unit) keep(targets []target) []target {
	start := len(u.targets)
	u.targets = append(u.targets, targets...)
	return slices.Clip(u.targets[start:])
}

func (u *unit) recycle() {
	if cap(u.buf) <= 1<<20 && cap(u.ops) <= 1<<14 && cap(u.targets) <= 1<<14 {
		clear(u.ops)
		clear(u.targets)
		*u = unit{ops: u.ops[:0], targets: u.targets[:0], buf: u.buf[:0], replies: u.replies[:0]}
		units.Put(u)
	}
}

// The commitLog gathers units from all clients into synced batches. There is no
// timer to wait for more: whatever arrives during one sync makes the next batch.
type commitLog struct {
	broker *Broker

	mu       sync.Mutex
	units    []*unit
	dirty    []*queue
	due      bool // the dirty queues have waited long enough
	stopping bool
	timer    *time.Timer
	weight   atomic.Int64 // of the units that are not released yet

	wake chan struct{}
	// Two goroutines take turns, so that one commit is delivered while the next is
	// synced. Each holds writing, then releasing, which keeps the order.
	writing, releasing chan struct{}
	running            sync.WaitGroup

	failed chan struct{}
	err    error
}

func newCommitLog(b *Broker) *commitLog {
	l := &commitLog{
		broker: b, wake: make(chan struct{}, 1), failed: make(chan struct{}),
		writing: make(chan struct{}, 1), releasing: make(chan struct{}, 1),
	}
	l.timer = time.AfterFunc(ackDelay, func() {
		l.mu.Lock()
		l.due = true
		l.mu.Unlock()
		signal(l.wake)
	})
	return l
}

func (l *commitLog) start() {
	l.running.Go(l.run)
	l.running.Go(l.run)
}

func (l *commitLog) stop() {
	l.mu.Lock()
	l.stopping = true
	l.mu.Unlock()
	signal(l.wake)
	l.running.Wait()
	l.timer.Stop()
}

// submit never blocks. Clients bound what they have in the log themselves.
func (l *commitLog) submit(u *unit) {
	l.weight.Add(int64(u.weight))
	l.mu.Lock()
	l.units = append(l.units, u)
	first := len(l.units) == 1
	l.mu.Unlock()
	if first {
		signal(l.wake)
	}
}

// do submits one op that belongs to no client.
func (l *commitLog) do(o op) { l.doWeighing(0, o) }

// doWeighing is do for an op that adds much to a commit.
func (l *commitLog) doWeighing(weight int, o op) {
	u := units.Get().(*unit)
	u.ops, u.weight = append(u.ops, o), weight
	l.submit(u)
}

func (l *commitLog) markDirty(q *queue) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dirty = append(l.dirty, q); len(l.dirty) == 1 {
		l.timer.Reset(ackDelay)
	}
}

func (l *commitLog) run() {
	c := &commit{broker: l.broker}
	for {
		l.writing <- struct{}{}
		if l.broker.Err() != nil || !l.take(c) {
			<-l.writing
			return
		}
		if err := l.write(c); err != nil {
			l.err = err
			close(l.failed)
			<-l.writing
			return
		}
		l.releasing <- struct{}{}
		<-l.writing
		w := newWork()
		c.release(w)
		<-l.releasing
		c.deliver(w)
		w.finish()
	}
}

// write stores a commit, and the parts of one that had to be split. The caller holds writing,
// so nothing comes between the parts. Each is shown to consumers before the next is made.
func (l *commitLog) write(c *commit) error {
	if err := c.write(); err != nil || c.split == nil {
		return err
	}
	split := c.split
	c.split = nil
	for _, part := range split.parts {
		l.releasing <- struct{}{}
		c.install()
		<-l.releasing
		w := newWork()
		c.pumpTouched(w)
		w.finish()
		if err := c.writePart(part, split.parts[len(split.parts)-1], split.queue); err != nil {
			return err
		}
	}
	return nil
}

// take waits for work and moves it into c. It returns false once there will be no more.
func (l *commitLog) take(c *commit) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.units) == 0 && (len(l.dirty) == 0 || !l.due && !l.stopping) {
		if l.stopping {
			return false
		}
		l.due = false
		l.mu.Unlock()
		<-l.wake
		l.mu.Lock()
	}
	count := 0
	for weight := 0; count < len(l.units) && weight < commitWeight; count++ {
		weight += l.units[count].weight
	}
	c.units = append(c.units, l.units[:count]...)
	rest := copy(l.units, l.units[count:])
	clear(l.units[rest:])
	l.units = l.units[:rest]
	c.dirty, l.dirty, l.due = l.dirty, c.dirty, false
	return true
}
