package core

import (
	"time"

	"github.com/trestle-mq/trestle/core/queue"
)

// These tell consumers that are stuck or too slow from those that are working through a burst.
const (
	// A climb counts once the depth has risen by minGrowth, and at minRises sweeps. It ends after climbGap without a new peak.
	minGrowth = 100
	minRises  = 3
	climbGap  = 15 * time.Second
	// Consumers are too slow if a climb lasts for slowAfter.
	slowAfter = 20 * time.Second
	// Consumers are also too slow if the lowest depth in each floorPeriod has risen by minGrowth, minRises times in a row.
	floorPeriod = time.Minute
	// Consumers are stuck if they finish no message for stuckAfter during a climb, or for stalledAfter without one.
	stuckAfter   = 5 * time.Second
	stalledAfter = time.Minute
)

// A trend is what the sweeps have seen of a backlog since it last was empty or had no consumer.
type trend struct {
	climb climb
	floor floor
	// dequeued is the backlog's count of that name, which last changed at about movedAt.
	dequeued, movedAt int64
	// isStuck stays set until a message is dequeued, since the consumers do not recover when the producers stop.
	isStuck bool
}

// A climb is a period in which a backlog's depth keeps reaching new peaks.
type climb struct {
	base, peak    int64
	began, peakAt int64
	rises         int
}

// A floor is the lowest depth of a backlog in each period. It shows the growth beneath regular bursts, each of which ends a climb.
type floor struct {
	lowest, before int64
	began          int64
	rises          int
}

func newClimb(depth, now int64) climb {
	return climb{base: depth, peak: depth, began: now, peakAt: now}
}

func newTrend(status *queue.Status, now int64) *trend {
	depth := status.Depth
	return &trend{climb: newClimb(depth, now), floor: floor{lowest: depth, before: depth, began: now}, dequeued: status.Dequeued, movedAt: now}
}

// follow goes on with the climb, or begins another if this one has levelled off or lost half of its height.
func (c *climb) follow(depth, now int64) {
	switch {
	case depth > c.peak:
		c.peak, c.peakAt = depth, now
		c.rises++
	case depth < (c.base+c.peak)/2, now-c.peakAt > climbGap.Milliseconds():
		*c = newClimb(depth, now)
	}
}

func (f *floor) follow(depth, now int64) {
	f.lowest = min(f.lowest, depth)
	hasRisen := f.lowest >= f.before+minGrowth
	if !hasRisen {
		f.rises = 0
	}
	if now-f.began < floorPeriod.Milliseconds() {
		return
	}
	if hasRisen {
		f.rises++
	}
	f.lowest, f.before, f.began = depth, f.lowest, now
}

// isPilingUp takes the next snapshot of the backlog, and reports whether its consumers are stuck or too slow.
func (t *trend) isPilingUp(status *queue.Status, now int64) bool {
	t.climb.follow(status.Depth, now)
	t.floor.follow(status.Depth, now)
	// Consumers that have one message each, and none waiting, may just have long jobs.
	holdsUpOthers := status.Depth > min(status.Unacked, int64(status.Consumers))
	if status.Dequeued != t.dequeued || !holdsUpOthers {
		t.dequeued, t.movedAt, t.isStuck = status.Dequeued, now, false
	}
	isClimbing := t.climb.rises >= minRises && t.climb.peak-t.climb.base >= minGrowth
	still := time.Duration(now-t.movedAt) * time.Millisecond
	if isClimbing && still >= stuckAfter || still >= stalledAfter {
		t.isStuck = true
	}
	isSlow := isClimbing && t.climb.peakAt-t.climb.began >= slowAfter.Milliseconds()
	return t.isStuck || isSlow || t.floor.rises >= minRises
}
