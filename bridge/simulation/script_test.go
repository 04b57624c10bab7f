package simulation

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

// A theme is one kind of traffic. A seed has only a few, so that its clients meet.
type theme struct {
	dests, filters []name.Name
	retain         bool
}

var themes = []theme{
	{dests: plainTopics, filters: append([]name.Name{topic("t/#")}, plainTopics...)},
	{dests: plainTopics[:1], filters: plainTopics[:1]},
	{dests: retainedTopics, filters: retainedFilters, retain: true},
	{dests: plainQueues, filters: append([]name.Name{name.OfQueue("q/#")}, plainQueues...)},
	{dests: []name.Name{virtualTopic}, filters: append([]name.Name{virtualTopic}, consumerQueues...)},
	{dests: sharedTopics, filters: []name.Name{share, share, topic("s/#")}},
}

var colours = []string{"red", "blue"}

// playAtRandom has calm spells, in which the oracle can be exact, take turns with storms.
func (w *world) playAtRandom() {
	r := w.script
	chosen := []theme{pick(r, themes), pick(r, themes), pick(r, themes)}[r.IntN(3):]
	for _, i := range r.Perm(len(w.gateways)) {
		w.start(w.gateways[i])
	}
	w.wait()
	for range 2 + r.IntN(2*len(w.gateways)) {
		w.subscribeAtRandom(pick(r, chosen))
	}
	if r.IntN(4) == 0 {
		w.storm(chosen)
	}
	for range 1 + r.IntN(2) {
		w.heal()
		for i := 0; i < 4 && len(w.faults) == 0; i++ {
			w.publishAtRandom(pick(r, chosen), true)
			w.drain()
		}
		w.checkSubscribers()
		if r.IntN(2) == 0 {
			w.rush(chosen)
		}
		w.storm(chosen)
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

// rush has subscriptions come and go on a healthy network, and publishes for each durable one as soon as it is confirmed.
func (w *world) rush(chosen []theme) {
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

func (w *world) moveAndPublish(chosen []theme) {
	waiting := slices.DeleteFunc(slices.Clone(w.subscribers), func(s *subscriber) bool { return s.known })
	w.moveSome()
	for _, s := range waiting {
		if !s.known {
			continue
		}
		t := chosen[slices.IndexFunc(chosen, func(t theme) bool { return slices.Contains(t.filters, s.name) })]
		dest := t.dests[max(slices.Index(t.dests, s.name), 0)]
		for _, g := range w.gateways {
			w.publish(g, &letter{dest: dest, colour: s.colour, persistent: true, retain: t.retain}, 1)
		}
	}
}

func (w *world) subscribeAtRandom(t theme) {
	r := w.script
	s := &subscriber{at: pick(r, w.gateways), name: pick(r, t.filters), retained: t.retain, window: pick(r, []int{1, 5, 100, 100})}
	s.durable = r.IntN(2) == 0 && s.name != plainQueues[0] || s.name == share || slices.Contains(consumerQueues, s.name)
	if r.IntN(4) == 0 && s.name != share {
		s.colour = pick(r, colours)
	}
	w.subscribe(s)
}

func (w *world) publishAtRandom(t theme, lone bool) {
	r := w.script
	l := &letter{dest: pick(r, t.dests), colour: pick(r, colours), retain: t.retain, lone: lone}
	l.persistent = r.IntN(5) > 0 || !t.retain && !slices.Contains(plainTopics, l.dest)
	l.clears = t.retain && r.IntN(4) == 0
	if t.retain {
		l.timestamp = pick(r, []int64{0, 0, 1, time.Now().Add(-time.Hour).UnixMilli(), time.Now().AddDate(100, 0, 0).UnixMilli()})
	}
	if t.retain && !l.clears && r.IntN(4) == 0 {
		l.lifetime = pick(r, []time.Duration{20 * time.Millisecond, time.Second, 5 * time.Second, time.Hour})
	}
	count := pick(r, []int{1, 1, 1, 2, 3, 3, 40}) // 40 is more than a flow's first window
	if lone || t.retain {
		count = 1
	}
	// Half come from one gateway, so that there is an order to keep.
	w.publish(pick(r, []*gateway{w.gateways[0], pick(r, w.gateways)}), l, count)
}

func (w *world) storm(chosen []theme) {
	r := w.script
	breakage := r.IntN(4) // none, or up to three steps in ten
	for steps := 10 + r.IntN(50); steps > 0 && len(w.faults) == 0; steps-- {
		switch step := r.IntN(10); {
		case step < breakage:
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

func (w *world) churn(t theme) {
	step, which := w.script.IntN(5), w.script.Float64()
	if step < 2 || len(w.subscribers) == 0 {
		w.subscribeAtRandom(t)
		return
	}
	switch s := w.subscribers[int(which*float64(len(w.subscribers)))]; {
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
	g, b, heads, tails := pick(r, w.gateways), pick(r, w.plan.bridges), r.IntN(3) > 0, r.IntN(3) > 0
	switch step, commits := r.IntN(9), 1+r.Int64N(4); {
	case step < 3:
		w.bar(b, step == 0)
		w.cut(b, heads, tails)
	case step == 3:
		w.bar(b, false)
	case step == 4:
		for _, g := range w.gateways {
			w.start(g)
		}
	case g.run == nil:
		w.start(g)
	case step == 5 && !tails:
		w.loseStore(g, pick(r, []*atomic.Bool{&g.failed, &g.deposed}))
	case step == 5:
		w.note("%s is to die at commit %d from here", g.name, commits)
		g.fuse.Store(commits)
	case step == 6 && heads:
		w.note("%s has a disk that is slow to write", g.name)
		g.commits.shut()
	case step == 6:
		w.note("%s has a disk that is slow to read", g.name)
		g.reads.shut()
	default:
		if w.kill(g, heads); tails {
			w.start(g)
		}
	}
	w.wait()
}
