package link

import (
	"cmp"
	"math"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core/name"
)

// This file is the receiver's half of flow control: the acknowledgements, and the size of each flow's window.

const (
	// A flow's window is twice what it has moved in the last one or two rateSpans. So it doubles with each round
	// trip while the flow keeps up, and never holds much more than a second's worth of the link or the consumers.
	rateSpan       = 250 * time.Millisecond
	maxWindow      = 1 << 16
	maxWindowBytes = 16 << 20

	// Flows that are busy, or have a window of 0, are reviewed every busyReview, plus reviewCost for each flow. Others are reviewed every idleReview.
	busyReview = 20 * time.Millisecond
	reviewCost = 20 * time.Microsecond
	idleReview = time.Second
	// A flow that has sent nothing for idleFlowLife is forgotten, unless its window must stay small.
	idleFlowLife = 5 * time.Second
	// Past maxSlowFlows flows, one that sends single messages is not remembered, since its first window is enough.
	maxSlowFlows = 1000
)

// A flowControl acknowledges a connection's messages once they are stored, and sets the windows of their flows. It has a goroutine.
type flowControl struct {
	conn             *Conn
	wake, quit, done chan struct{}

	mu       sync.Mutex
	started  bool
	received uint64 // is the number of the last message that is stored
	batches  []receivedBatch

	// The rest belongs to its goroutine.
	flows  map[wire.Flow]*inboundFlow
	paused bool
	frames []byte
}

// A receivedBatch is the messages of one route in one commit.
type receivedBatch struct {
	route        *inboundRoute
	count, bytes int64
}

// An inboundFlow is the receiver's account of one wire.Flow.
type inboundFlow struct {
	route       *inboundRoute // is that of its last message; only the fields that never change are read
	relay       Relay         // is this goroutine's own, for that route
	window      int64         // is what the peer was last told, or wire.NoWindow
	messageSize int64
	lastSeen    time.Time

	arrived, delivered rate
	deliveredBefore    int64
}

// A rate counts the events of the last one or two rateSpans.
type rate struct {
	since           time.Time
	current, before int64
}

// add counts some events, and returns the recent total.
func (r *rate) add(now time.Time, count int64) (recent int64) {
	age := now.Sub(r.since)
	if age >= 2*rateSpan {
		*r = rate{since: now}
	} else if age >= rateSpan {
		*r = rate{since: now, before: r.current}
	}
	r.current += count
	return r.current + r.before
}

func newFlowControl(c *Conn) *flowControl {
	return &flowControl{
		conn: c, flows: map[wire.Flow]*inboundFlow{},
		wake: make(chan struct{}, 1), quit: make(chan struct{}), done: make(chan struct{}),
	}
}

// start says that the peer has begun to send, and so may be told to pause.
func (fc *flowControl) start() {
	fc.mu.Lock()
	defer fc.mu.Unlock()
	fc.started = true
	signal(fc.wake)
}

// stored reports a commit. The commit log calls it, so it does not block.
func (fc *flowControl) stored(received uint64, batches []receivedBatch) {
	fc.mu.Lock()
	defer fc.mu.Unlock()
	fc.received = received
	fc.batches = append(fc.batches, batches...)
	signal(fc.wake)
}

// stop sends the last acknowledgement, and ends the goroutine.
func (fc *flowControl) stop() {
	close(fc.quit)
	<-fc.done
}

func (fc *flowControl) run() {
	defer close(fc.done)
	review := time.NewTimer(idleReview)
	defer review.Stop()
	reviewsSoon := false
	for {
		isBusy := false
		select {
		case <-fc.quit:
			fc.answer()
			return
		case <-fc.wake:
		case <-review.C:
			isBusy = fc.review()
			reviewsSoon = false
			review.Reset(idleReview)
		}
		hadMessages := fc.answer()
		if (isBusy || hadMessages) && !reviewsSoon {
			reviewsSoon = true
			review.Reset(busyReview + time.Duration(len(fc.flows))*reviewCost)
		}
	}
}

// review adjusts every window, and reports whether that is soon needed again.
// A flow with an open window needs no review, since its next messages bring one.
func (fc *flowControl) review() (isBusy bool) {
	now := time.Now()
	for flow, f := range fc.flows {
		fc.adjust(flow, f, now)
		isActive := f.window != wire.NoWindow && now.Sub(f.lastSeen) < 2*rateSpan
		isBusy = isBusy || isActive || f.window == 0
	}
	return isBusy
}

// answer sends the new windows, and then the acknowledgement that frees places in them. It reports whether messages had come.
func (fc *flowControl) answer() (hadMessages bool) {
	fc.mu.Lock()
	started, received, batches := fc.started, fc.received, fc.batches
	fc.batches = nil
	fc.mu.Unlock()

	now := time.Now()
	for _, batch := range batches {
		fc.count(batch, now)
	}
	diskLow := fc.conn.env.Broker.DiskLow()
	if started && diskLow != fc.paused {
		fc.paused = diskLow
		fc.frames = wire.End(wire.Begin(fc.frames, wire.TypePause).Bool(diskLow), len(fc.frames))
	}
	if len(batches) > 0 {
		fc.frames = wire.Append(fc.frames, wire.TypeAck, received)
	}
	if len(fc.frames) > 0 {
		fc.conn.send(fc.frames)
		fc.frames = fc.frames[:0]
	}
	return len(batches) > 0
}

// count adds a batch to its flow, and adjusts that flow's window.
func (fc *flowControl) count(batch receivedBatch, now time.Time) {
	flow := batch.route.envelope.Flow(batch.route.Dest)
	f := fc.flows[flow]
	if f == nil {
		f = &inboundFlow{window: wire.NoWindow, deliveredBefore: math.MaxInt64}
	}
	if f.route != batch.route {
		f.route, f.relay = batch.route, nil
	}
	f.messageSize, f.lastSeen = batch.bytes/batch.count, now
	f.arrived.add(now, batch.count)
	fc.adjust(flow, f, now)
	if f.window != wire.NoWindow || batch.count > 1 || len(fc.flows) < maxSlowFlows {
		fc.flows[flow] = f
	}
}

// adjust tells the peer a flow's window, if that differs enough from the last one.
func (fc *flowControl) adjust(flow wire.Flow, f *inboundFlow, now time.Time) {
	first := int64(cmp.Or(f.route.envelope.Window, defaultWindow))
	wanted, current := fc.capacity(f, now), f.window
	if current == wire.NoWindow {
		current = first
	}
	isIdle := now.Sub(f.lastSeen) > idleFlowLife && wanted >= min(first, defaultWindow)
	isLarge := min(wanted, current) >= 2*defaultWindow
	isClose := wanted == current || isLarge && 2*wanted < 3*current && 2*current < 3*wanted
	if isIdle {
		delete(fc.flows, flow)
		wanted = wire.NoWindow
	} else if isClose {
		return
	}
	if wanted != f.window {
		f.window = wanted
		flow.Dest = fc.conn.out.name(flow.Dest)
		fc.frames = wire.AppendWindow(fc.frames, flow, wanted)
	}
}

// capacity returns how many messages of a flow this gateway has use and room for.
func (fc *flowControl) capacity(f *inboundFlow, now time.Time) int64 {
	env, route := fc.conn.env, f.route
	isQueue := route.Dest.Kind == name.Queue
	// A queue's messages come only as fast as consumers take them, so that none is stranded at the wrong gateway.
	onDemand := isQueue && !route.envelope.Static && !route.Dest.IsTemporary()
	wanted := max(defaultWindow, 2*f.arrived.add(now, 0))
	room := int64(math.MaxInt64)

	if route.Here && isQueue {
		local := env.Broker.Capacity(route.Dest, route.envelope.Criteria)
		delivered := f.delivered.add(now, max(local.Delivered-f.deliveredBefore, 0))
		f.deliveredBefore, room = local.Delivered, local.Room
		if onDemand && local.Consumed {
			wanted = local.Free + 2*delivered
			if local.Free == 0 {
				wanted -= local.Waiting
			}
		}
	} else if route.Here && !route.Replay {
		room = env.Broker.TopicRoom(route.Dest)
	}
	for _, consumerQueue := range route.ConsumerQueues {
		room = min(room, env.Broker.Capacity(consumerQueue, 0).Room)
	}
	if len(route.onward.Targets) > 0 {
		if f.relay == nil {
			f.relay = env.Host.NewRelay(route.Dest, route.onward)
		}
		free, onwardRoom := f.relay.Capacity()
		room = min(room, onwardRoom)
		if onDemand {
			wanted = free
		}
	}

	if room <= 0 || wanted <= 0 {
		return 0
	}
	size := max(f.messageSize, 1)
	return min(wanted, max(room/size, 1), maxWindow, max(maxWindowBytes/size, 2))
}
