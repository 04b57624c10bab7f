// Package commitlog is group commit: it gathers the batches of many writers into one synced commit.
//
// It promises that batches are written and released in the order in which they were submitted, that a batch is
// released only after its commit has succeeded, and that nothing is released after a commit has failed. It knows
// nothing about what a batch holds. There is no timer to wait for more: whatever arrives during one sync makes the next commit.
package commitlog

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// flushDelay is how long FlushSoon waits for a commit that somebody else starts.
	flushDelay = 25 * time.Millisecond
	// A commit takes no more batches once they weigh maxCommitWeight.
	maxCommitWeight = 8 << 20
)

// A Batch is what one writer submits in one go. It is committed whole.
type Batch interface {
	// Weight estimates the bytes that the batch adds to a commit. It does not change once the batch is submitted.
	Weight() int
}

// A Committer takes one commit through its three steps, and is then used for another.
type Committer[B Batch] interface {
	// Write encodes the batches and commits them to the store. Only one Write runs at a time.
	Write(batches []B) error
	// Release makes the commit visible and confirms it. Releases run one at a time, in the order of their Writes.
	Release(batches []B)
	// Deliver does what need not keep that order. It may overlap with any step of another commit.
	Deliver(batches []B)
}

// A Log commits batches. Two goroutines take turns, so that one commit is released and delivered while the next is synced.
type Log[B Batch] struct {
	weight atomic.Int64
	wake   chan struct{}
	timer  *time.Timer

	mu          sync.Mutex
	waiting     []B
	flushWanted bool
	flushDue    bool
	stopping    bool

	// A goroutine takes releasing before it gives up writing, which keeps the commits in order.
	// They are channels, and not mutexes, so that a test's fake clock runs while one is waited for.
	writing, releasing chan struct{}
	running            sync.WaitGroup

	failed chan struct{}
	err    error
}

// New returns a Log that accepts batches, and keeps them until Start.
func New[B Batch]() *Log[B] {
	l := &Log[B]{
		wake: make(chan struct{}, 1), failed: make(chan struct{}),
		writing: make(chan struct{}, 1), releasing: make(chan struct{}, 1),
	}
	l.timer = time.AfterFunc(flushDelay, func() {
		l.mu.Lock()
		l.flushDue = true
		l.mu.Unlock()
		l.signal()
	})
	return l
}

// Start begins to commit. It calls newCommitter once for each of its goroutines.
func (l *Log[B]) Start(newCommitter func() Committer[B]) {
	for range 2 {
		committer := newCommitter()
		l.running.Go(func() { l.run(committer) })
	}
}

// Stop commits what has been submitted, and waits for the goroutines to end.
func (l *Log[B]) Stop() {
	l.mu.Lock()
	l.stopping = true
	l.mu.Unlock()
	l.signal()
	l.running.Wait()
	l.timer.Stop()
}

// Submit adds a batch to the log. It never blocks, so writers must bound what they submit by Weight.
func (l *Log[B]) Submit(batch B) {
	l.weight.Add(int64(batch.Weight()))
	l.mu.Lock()
	l.waiting = append(l.waiting, batch)
	first := len(l.waiting) == 1
	l.mu.Unlock()
	if first {
		l.signal()
	}
}

// FlushSoon makes sure that a Write begins within flushDelay, even if no batch is submitted.
// It is for changes that nobody waits for, such as acknowledgements, which the Committer collects by itself.
func (l *Log[B]) FlushSoon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.flushWanted {
		l.flushWanted, l.flushDue = true, false
		l.timer.Reset(flushDelay)
	}
}

// Weight returns the weight of the batches that have been submitted, and are not committed yet.
func (l *Log[B]) Weight() int64 { return l.weight.Load() }

// InReleaseOrder is for a Write that commits in several steps, and must make each visible.
// It calls release as if that were a Release of its own.
func (l *Log[B]) InReleaseOrder(release func()) {
	l.releasing <- struct{}{}
	release()
	<-l.releasing
}

// Failed is closed when a commit has failed.
func (l *Log[B]) Failed() <-chan struct{} { return l.failed }

// Err returns the error that closed Failed, or nil.
func (l *Log[B]) Err() error {
	select {
	case <-l.failed:
		return l.err
	default:
		return nil
	}
}

func (l *Log[B]) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Log[B]) run(committer Committer[B]) {
	var batches []B
	for {
		l.writing <- struct{}{}
		weight, ok := 0, l.Err() == nil
		if ok {
			batches, weight, ok = l.take(batches[:0])
		}
		if !ok {
			<-l.writing
			return
		}
		if err := committer.Write(batches); err != nil {
			l.err = err
			close(l.failed)
			<-l.writing
			return
		}
		l.releasing <- struct{}{}
		<-l.writing
		l.weight.Add(-int64(weight))
		committer.Release(batches)
		<-l.releasing
		committer.Deliver(batches)
		clear(batches)
	}
}

// take waits for work, and appends the batches of the next commit. It reports false once there will be no more.
func (l *Log[B]) take(batches []B) (_ []B, weight int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.waiting) == 0 && !l.mustFlush() {
		if l.stopping {
			return batches, 0, false
		}
		l.mu.Unlock()
		<-l.wake
		l.mu.Lock()
	}
	count := 0
	for count < len(l.waiting) && weight < maxCommitWeight {
		weight += l.waiting[count].Weight()
		count++
	}
	batches = append(batches, l.waiting[:count]...)
	l.waiting = slices.Delete(l.waiting, 0, count)
	l.flushWanted, l.flushDue = false, false
	return batches, weight, true
}

func (l *Log[B]) mustFlush() bool { return l.flushWanted && (l.flushDue || l.stopping) }
