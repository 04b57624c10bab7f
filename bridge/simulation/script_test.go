package simulation

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// A workload is one kind of traffic. A seed has only a few, so that its clients meet.
type workload struct {
	dests, filters []name.Name
	retain         bool
}

var workloads = []workload{
	{dests: plainTopics, filters: append([]name.Name{topic("t/#")}, plainTopics...)},
	{dests: plainTopics[:1], filters: plainTopics[:1]},
	{dests: retainedTopics, filters: retainedFilters, retain: true},
	{dests: plainQueues, filters: append([]name.Name{name.OfQueue("q/#")}, plainQueues...)},
	{dests: []name.Name{virtualTopic}, filters: append([]name.Name{virtualTopic}, consumerQueues...)},
	{dests: sharedTopics, filters: []name.Name{share, share, topic("s/#")}},
}

var colours = []string{"red", "blue"}

// playAtRandom alternates between a healthy network, on which the oracle can be exact, and random faults.
func (w *world) playAtRandom() {
	r := w.script
	chosen := []workload{pick(r, workloads), pick(r, workloads), pick(r, workloads)}[r.IntN(3):]
	for _, i := range r.Perm(len(w.gateways)) {
		w.start(w.gateways[i])
	}
	w.wait()
	for range 2 + r.IntN(2*len(w.gateways)) {
		w.subscribeAtRandom(pick(r, chosen))
	}
	if r.IntN(4) == 0 {
		w.disturb(chosen)
	}
	for range 1 + r.IntN(2) {
		w.heal()
		for i := 0; i < 4 && len(w.faults) == 0; i++ {
			w.publishAtRandom(pick(r, chosen), true)
			w.drain()
		}
		w.checkSubscribers()
		if r.IntN(2) == 0 {
			w.churnAndPublish(chosen)
		}
		w.disturb(chosen)
	}
	for _, g := range w.gateways {
		w.safely(g, func() {})
		w.start(g)
	}
	for _, s := range w.subscribers {
		w.connect(s)
	}
	w.heal()
}

// churnAndPublish has subscriptions come and go on a healthy network, and publishes for each durable one as soon as it is confirmed.
func (w *world) churnAndPublish(chosen []workload) {
	r := w.script
	for range 3 + r.IntN(6) {
		w.churn(pick(r, chosen))
		for range r.IntN(4) {
			w.moveAndPublish(chosen)
		}
	}
	for range 2 * len(w.gateways) {
		w.moveAndPublish(chosen)
	}
}

func (w *world) moveAndPublish(chosen []workload) {
	waiting := slices.DeleteFunc(slices.Clone(w.subscribers), func(s *subscriber) bool { return s.known })
	w.moveSome()
	for _, s := range waiting {
		if !s.known {
			continue
		}
		load := chosen[slices.IndexFunc(chosen, func(load workload) bool { return slices.Contains(load.filters, s.name) })]
		dest := load.dests[max(slices.Index(load.dests, s.name), 0)]
		for _, g := range w.gateways {
			w.publish(g, &publication{dest: dest, colour: s.colour, persistent: true, retain: load.retain}, 1)
		}
	}
}

func (w *world) subscribeAtRandom(load workload) {
	r := w.script
	s := &subscriber{at: pick(r, w.gateways), name: pick(r, load.filters), retained: load.retain, window: pick(r, []int{1, 5, 100, 100})}
	s.durable = r.IntN(2) == 0 && s.name != plainQueues[0] || s.name == share || slices.Contains(consumerQueues, s.name)
	if r.IntN(4) == 0 && s.name != share {
		s.colour = pick(r, colours)
	}
	w.subscribe(s)
}

func (w *world) publishAtRandom(load workload, isolated bool) {
	r := w.script
	pub := &publication{dest: pick(r, load.dests), colour: pick(r, colours), retain: load.retain, isolated: isolated}
	pub.persistent = r.IntN(5) > 0 || !load.retain && !slices.Contains(plainTopics, pub.dest)
	pub.clears = load.retain && r.IntN(4) == 0
	if load.retain {
		pub.timestamp = pick(r, []int64{0, 0, 1, time.Now().Add(-time.Hour).UnixMilli(), time.Now().AddDate(100, 0, 0).UnixMilli()})
	}
	if load.retain && !pub.clears && r.IntN(4) == 0 {
		pub.lifetime = pick(r, []time.Duration{20 * time.Millisecond, time.Second, 5 * time.Second, time.Hour})
	}
	count := pick(r, []int{1, 1, 1, 2, 3, 3, 40}) // 40 is more than a flow's first window
	if isolated || load.retain {
		count = 1
	}
	// Half of the messages come from one gateway, so that there is an order to keep.
	w.publish(pick(r, []*gateway{w.gateways[0], pick(r, w.gateways)}), pub, count)
}

// disturb takes random steps of clients, of time and of faults, and lets only some bytes arrive between those.
func (w *world) disturb(chosen []workload) {
	r := w.script
	faultRate := r.IntN(4) // is how many steps in ten are faults
	for steps := 10 + r.IntN(50); steps > 0 && len(w.faults) == 0; steps-- {
		step := r.IntN(10)
		switch {
		case step < faultRate:
			w.breakAtRandom()
		case step < 4:
			w.churn(pick(r, chosen))
		case step < 5:
			w.sleep(pick(r, []time.Duration{time.Millisecond, 30 * time.Millisecond, 100 * time.Millisecond, 1100 * time.Millisecond}))
		case step < 6:
			for _, s := range w.subscribers {
				w.consume(s)
			}
		default:
			w.publishAtRandom(pick(r, chosen), false)
		}
		for range pick(r, []int{0, 1, 1, 2, 6}) {
			w.moveSome()
		}
	}
}

func (w *world) churn(load workload) {
	step, which := w.script.IntN(5), w.script.Float64()
	if step < 2 || len(w.subscribers) == 0 {
		w.subscribeAtRandom(load)
		return
	}
	s := w.subscribers[int(which*float64(len(w.subscribers)))]
	switch {
	case s.client == nil:
		w.connect(s)
	case step == 2:
		w.unsubscribe(s)
	default:
		w.safely(s.at, func() { w.disconnect(s) })
	}
}

func (w *world) breakAtRandom() {
	r := w.script
	g, b := pick(r, w.gateways), pick(r, w.plan.bridges)
	firstCoin, secondCoin := r.IntN(3) > 0, r.IntN(3) > 0
	step, commits := r.IntN(9), 1+r.Int64N(4)
	switch {
	case step < 3:
		w.block(b, step == 0)
		w.cut(b, firstCoin, secondCoin)
	case step == 3:
		w.block(b, false)
	case step == 4:
		for _, g := range w.gateways {
			w.start(g)
		}
	case g.run == nil:
		w.start(g)
	case step == 5 && !secondCoin:
		w.loseStore(g, pick(r, []*atomic.Bool{&g.failed, &g.deposed}))
	case step == 5:
		w.logf("%s is to die at commit %d from here", g.name, commits)
		g.commitsToLive.Store(commits)
	case step == 6 && firstCoin:
		w.logf("%s has a disk that is slow to write", g.name)
		g.commits.shut()
	case step == 6:
		w.logf("%s has a disk that is slow to read", g.name)
		g.reads.shut()
	default:
		w.kill(g, firstCoin)
		if secondCoin {
			w.start(g)
		}
	}
	w.wait()
}
