package commitlog_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trestle-mq/trestle/core/commitlog"
)

type batch struct{ id, weight int }

func (b batch) Weight() int    { return b.weight }
func (b batch) String() string { return fmt.Sprint(b.id) }

// A recorder is a Committer that notes each step as it begins. A step whose channel is not nil then waits for a value from it.
type recorder struct {
	synced              chan error
	released, delivered chan struct{}

	mu    sync.Mutex
	steps []string
}

func (r *recorder) note(step string, batches []batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps = append(r.steps, fmt.Sprint(step, batches))
}

func (r *recorder) Write(batches []batch) error {
	r.note("write", batches)
	if r.synced == nil {
		return nil
	}
	return <-r.synced
}

func (r *recorder) Release(batches []batch) {
	r.note("release", batches)
	if r.released != nil {
		<-r.released
	}
}

func (r *recorder) Deliver(batches []batch) {
	r.note("deliver", batches)
	if r.delivered != nil {
		<-r.delivered
	}
}

// expect lets the log come to rest, and checks which steps have begun since the last call. Their order does not count.
func (r *recorder) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	slices.Sort(r.steps)
	slices.Sort(want)
	if !slices.Equal(r.steps, want) {
		t.Errorf("the steps are %q, want %q", r.steps, want)
	}
	r.steps = nil
}

func start(r *recorder, early ...batch) *commitlog.Log[batch] {
	log := commitlog.New[batch]()
	for _, b := range early {
		log.Submit(b)
	}
	log.Start(func() commitlog.Committer[batch] { return r })
	return log
}

func TestWhatArrivesDuringASyncIsTheNextCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{synced: make(chan error)}
		log := start(r)
		defer log.Stop()
		log.Submit(batch{1, 10})
		r.expect(t, "write[1]")
		log.Submit(batch{2, 20})
		log.Submit(batch{3, 30})
		r.expect(t)
		if log.Weight() != 60 {
			t.Errorf("the weight is %d before any commit, want 60", log.Weight())
		}
		r.synced <- nil
		r.expect(t, "release[1]", "deliver[1]", "write[2 3]")
		if log.Weight() != 50 {
			t.Errorf("the weight is %d after the first commit, want 50", log.Weight())
		}
		r.synced <- nil
		r.expect(t, "release[2 3]", "deliver[2 3]")
	})
}

func TestReleaseWaitsForTheReleaseBeforeButNotForItsDelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{released: make(chan struct{}), delivered: make(chan struct{})}
		log := start(r, batch{id: 1})
		defer log.Stop()
		r.expect(t, "write[1]", "release[1]")
		log.Submit(batch{id: 2})
		r.expect(t, "write[2]")
		close(r.released)
		r.expect(t, "deliver[1]", "release[2]", "deliver[2]")
		close(r.delivered)
	})
}

func TestInReleaseOrderWaitsForTheReleaseBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{released: make(chan struct{})}
		log := start(r, batch{id: 1})
		defer log.Stop()
		r.expect(t, "write[1]", "release[1]")
		go log.InReleaseOrder(func() { r.note("part", nil) })
		r.expect(t)
		close(r.released)
		r.expect(t, "deliver[1]", "part[]")
	})
}

func TestHeavyBatchesAreSpreadOverCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{synced: make(chan error)}
		log := start(r, batch{1, 5 << 20}, batch{2, 5 << 20}, batch{3, 1})
		defer log.Stop()
		r.expect(t, "write[1 2]")
		close(r.synced)
		r.expect(t, "release[1 2]", "deliver[1 2]", "write[3]", "release[3]", "deliver[3]")
	})
}

func TestNothingIsReleasedAfterAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{synced: make(chan error)}
		log := start(r, batch{id: 1})
		r.expect(t, "write[1]")
		log.Submit(batch{id: 2})
		if log.Err() != nil {
			t.Errorf("the log has failed early: %v", log.Err())
		}
		broken := errors.New("the disk is broken")
		r.synced <- broken
		<-log.Failed()
		log.Submit(batch{id: 3})
		log.Stop()
		r.expect(t)
		if !errors.Is(log.Err(), broken) {
			t.Errorf("the log's error is %v", log.Err())
		}
	})
}

func TestFlushSoonBeginsOneCommitAfterItsDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(recorder)
		log := start(r)
		defer log.Stop()
		time.Sleep(time.Second)
		log.FlushSoon()
		time.Sleep(24 * time.Millisecond)
		log.FlushSoon() // this must not put the commit off
		r.expect(t)
		time.Sleep(time.Millisecond)
		r.expect(t, "write[]", "release[]", "deliver[]")

		log.FlushSoon()
		log.Submit(batch{id: 1}) // its commit is the flush
		time.Sleep(time.Second)
		r.expect(t, "write[1]", "release[1]", "deliver[1]")
	})
}

func TestFlushThatIsAskedForDuringAWriteGetsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{synced: make(chan error)}
		log := start(r, batch{id: 1})
		r.expect(t, "write[1]")
		log.FlushSoon()
		close(r.synced)
		log.Stop()
		r.expect(t, "release[1]", "deliver[1]", "write[]", "release[]", "deliver[]")
	})
}

func TestStopReleasesEveryBatchInTheOrderOfSubmission(t *testing.T) {
	const count = 2000
	r := new(recorder)
	log := start(r)
	var want, got []string
	for id := range count {
		log.Submit(batch{id, 1})
		want = append(want, fmt.Sprint(id))
	}
	log.Stop()
	for _, step := range r.steps {
		if ids, ok := strings.CutPrefix(step, "release"); ok {
			got = append(got, strings.Fields(strings.Trim(ids, "[]"))...)
		}
	}
	if !slices.Equal(got, want) || log.Weight() != 0 {
		t.Errorf("a weight of %d is left, and these were released: %v", log.Weight(), got)
	}
}
