package bridge

import (
	"math"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/name"
)

const (
	// A flow's window is twice what it has moved lately. So it doubles with each round trip while
	// the flow keeps up, and never holds much more than a second's worth of the link or the consumers.
	rateSpan          = 250 * time.Millisecond
	widestWindow      = 1 << 16
	widestWindowBytes = 16 << 20

	// Flows that are busy or shut are looked at again this often, or less if there are many.
	reviewInterval = 20 * time.Millisecond
	reviewCost     = 20 * time.Microsecond
	idleReview     = time.Second
	idleFlow       = 5 * time.Second
)

// A granter acknowledges a connection's messages once they are stored, and sets the windows of their flows.
type granter struct {
	conn *conn

	mu       sync.Mutex
	started  bool
	received uint64
	intakes  []intake

	wake, quit, done chan struct{}

	// The rest is its goroutine's.
	grants map[wire.Flow]*grant
	paused bool
	frames []byte
}

// An intake is the messages of one arrival in one batch.
type intake struct {
	arrival      *arrival
	count, bytes int64
}

// A grant is the receiver's side of a flow.
type grant struct {
	arrival  *arrival // of its last message; only what never changes in it is read
	onward   *split
	window   int64 // as the peer was last told
	size     int64 // of a message, lately
	lastSeen time.Time

	arrived, dequeued rate
	dequeuedBefore    int64
}

// A rate counts events in the last one or two rateSpans.
type rate struct {
	since           time.Time
	current, before int64
}

func (r *rate) add(now time.Time, count int64) (lately int64) {
	if age := now.Sub(r.since); age >= 2*rateSpan {
		*r = rate{since: now}
	} else if age >= rateSpan {
		*r = rate{since: now, before: r.current}
	}
	r.current += count
	return r.current + r.before
}

func newGranter(c *conn) *granter {
	return &granter{
		conn: c, grants: map[wire.Flow]*grant{},
		wake: make(chan struct{}, 1), quit: make(chan struct{}), done: make(chan struct{}),
	}
}

func (g *granter) begin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.started = true
	signal(g.wake)
}

// stored is called by the log, and so does not block.
func (g *granter) stored(received uint64, intakes []intake) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.received, g.intakes = received, append(g.intakes, intakes...)
	signal(g.wake)
}

func (g *granter) stop() {
	close(g.quit)
	<-g.done
}

func (g *granter) run() {
	defer close(g.done)
	review := time.NewTimer(idleReview)
	defer review.Stop()
	for quitting, idle := false, true; !quitting; {
		lively := false
		select {
		case <-g.quit:
			quitting = true
		case <-g.wake:
		case <-review.C:
			lively, idle = g.review(), true
			review.Reset(idleReview)
		}
		if lively = g.answer() || lively; idle && lively {
			idle = false
			review.Reset(reviewInterval + time.Duration(len(g.grants))*reviewCost)
		}
	}
}

// review reports whether it is soon needed again. A flow with an open window says so itself when it has more to send.
func (g *granter) review() (lively bool) {
	now := time.Now()
	for key, f := range g.grants {
		g.adjust(key, f, now)
		lively = lively || f.window == 0 || f.window != wire.NoWindow && now.Sub(f.lastSeen) < 2*rateSpan
	}
	return lively
}

// answer sends the windows ahead of the acknowledgement that frees places in them, and reports whether messages had come.
func (g *granter) answer() bool {
	g.mu.Lock()
	started, received, intakes := g.started, g.received, g.intakes
	g.intakes = nil
	g.mu.Unlock()

	now := time.Now()
	for _, in := range intakes {
		key := in.arrival.envelope.Flow(in.arrival.Dest)
		f := g.grants[key]
		if f == nil {
			f = &grant{window: wire.NoWindow, dequeuedBefore: math.MaxInt64}
		}
		if f.arrival != in.arrival {
			f.arrival, f.onward = in.arrival, nil
		}
		f.size, f.lastSeen = in.bytes/in.count, now
		// A topic that sends now and then needs no more than its first window, and is not remembered.
		if f.arrived.add(now, in.count); g.adjust(key, f, now) || in.count > 1 || len(g.grants) < 1000 {
			g.grants[key] = f
		}
	}
	if low := g.conn.network.broker.DiskLow(); started && low != g.paused {
		g.paused = low
		g.frames = wire.Append(g.frames, wire.TypePause, map[bool]uint64{true: 1}[low])
	}
	if len(intakes) > 0 {
		g.frames = wire.Append(g.frames, wire.TypeAck, received)
	}
	if len(g.frames) > 0 {
		g.conn.send(g.frames)
		g.frames = g.frames[:0]
	}
	return len(intakes) > 0
}

// adjust tells the peer a flow's window if it differs enough from the last, and reports whether the flow has one.
func (g *granter) adjust(key wire.Flow, f *grant, now time.Time) bool {
	first := int64(f.arrival.envelope.Window)
	if first == 0 {
		first = firstWindow
	}
	want, told := g.appetite(f, now), f.window
	if told == wire.NoWindow {
		told = first
	}
	switch {
	case now.Sub(f.lastSeen) > idleFlow && want >= min(first, firstWindow):
		delete(g.grants, key)
		want = wire.NoWindow
	case want == told, min(want, told) >= 2*firstWindow && 2*want < 3*told && 2*told < 3*want:
		want = f.window
	}
	if want != f.window {
		f.window, g.frames = want, wire.AppendWindow(g.frames, key, want)
	}
	return f.window != wire.NoWindow
}

// appetite returns how many messages of a flow this gateway has use and room for.
func (g *granter) appetite(f *grant, now time.Time) int64 {
	n, a := g.conn.network, f.arrival
	want, room := max(firstWindow, 2*f.arrived.add(now, 0)), int64(math.MaxInt64)
	onDemand := a.Dest.Kind == name.Queue && !a.envelope.Static && !a.Dest.IsTemporary()
	if a.Here && a.Dest.Kind == name.Queue {
		queue := n.broker.Appetite(a.Dest, a.envelope.Criteria)
		dequeued := f.dequeued.add(now, max(queue.Served-f.dequeuedBefore, 0))
		f.dequeuedBefore, room = queue.Served, queue.Room
		if onDemand && queue.Consumed {
			want = queue.Free + 2*dequeued
			if queue.Free == 0 {
				want -= queue.Waiting
			}
		}
	} else if a.Here && !a.Replay {
		room = n.broker.TopicRoom(a.Dest)
	}
	for _, fill := range a.Fills {
		room = min(room, n.broker.Appetite(fill, 0).Room)
	}
	if len(a.onward.Targets) > 0 {
		if f.onward == nil {
			f.onward = n.newSplit(a.Dest, a.onward)
		}
		free, onwardRoom := f.onward.outlook()
		// A gateway on the way takes a queue's messages only as fast as it can pass them on.
		if room = min(room, onwardRoom); onDemand {
			want = free
		}
	}
	if fit := room / max(f.size, 1); room > 0 {
		return max(min(want, max(fit, 1), widestWindow, max(widestWindowBytes/max(f.size, 1), 2)), 0)
	}
	return 0
}

// outlook returns how many messages the first hop could send at once, and the bytes that the holdings have room for.
func (s *split) outlook() (free, room int64) {
	s.refresh()
	free, room = s.free(s.hops[0]), math.MaxInt64
	if s.stream == nil {
		return free, room
	}
	s.stream.mu.Lock()
	defer s.stream.mu.Unlock()
	for _, h := range s.hops {
		for _, t := range h.targets {
			if key, waits := s.stream.ahead(t.Gateway, h.peer, true); waits {
				free, room = 0, min(room, s.stream.spools[key].Room())
			}
		}
	}
	return free, room
}
