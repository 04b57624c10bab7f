//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Two reads in a row below both of these sizes are followed by a nap. One alone may be the rest of a large write.
const (
	smallRead      = 32
	smallReadBytes = 8 << 10
)

// inflightBytes bounds the undelivered messages when their bodies are large.
const inflightBytes = 16 << 20

// A session is one workload's publishers and consumers, wired together.
type session struct {
	workload
	*options
	pubs      []*publisher
	ledgers   []*group
	conns     map[*conn]protocol
	timedFrom atomic.Int64 // messages due after this have their delay recorded
	throttle  func()       // if set, consumers call it before each read
	// devices is set if the publishers are a fleet.
	devices *fleet

	ctx  context.Context // ends with the first connection error
	fail context.CancelCauseFunc
}

// newSession prepares w to send total messages. If inflight is not 0, at most that many are undelivered at any time.
func newSession(w workload, o *options, total uint64, inflight int) *session {
	o.size = cmp.Or(o.size, 128)
	if w.rate > 0 {
		o.size = max(o.size, pacedStampSize)
	}
	inflight = min(inflight, max(1, inflightBytes/o.size))
	s := &session{workload: w, options: o, conns: map[*conn]protocol{}}
	s.ctx, s.fail = context.WithCancelCause(context.Background())
	s.timedFrom.Store(math.MaxInt64)
	n := len(w.dests)
	for id, dest := range w.dests {
		p := &publisher{
			template: w.pub.template(dest, newBody(o.size, o.run, id), w.durable()),
			limit:    (total + uint64(id)) / uint64(n),
			window:   uint64(w.window),
			inflight: uint64((inflight + n - 1) / n),
			wake:     make(chan struct{}, 1),
		}
		if w.rate > 0 {
			p.interval = time.Second / time.Duration(w.rate)
		}
		s.pubs = append(s.pubs, p)
	}
	for i := range w.groups {
		g := &group{flows: make([]*flow, n)}
		for id, p := range s.pubs {
			if !w.dealt || id%len(w.groups) == i {
				g.flows[id] = &flow{pub: p}
				p.flows = append(p.flows, g.flows[id])
			}
		}
		s.ledgers = append(s.ledgers, g)
	}
	return s
}

func (s *session) spawn(who string, f func() error) {
	go func() {
		if err := f(); err != nil {
			s.fail(fmt.Errorf("%s: %w", who, err))
		}
	}()
}

// startConsumers returns once every subscription is confirmed.
func (s *session) startConsumers() error {
	addrs := strings.Split(s.subAddr, ",")
	for i, spec := range s.groups {
		for j := range spec.consumers {
			// The id repeats between runs, so that durable sessions don't pile up.
			id := fmt.Sprintf("sub%dx%dx%t", i, j, s.durable())
			c, err := s.dial(s.sub, addrs[i%len(addrs)], id, s.durable(), 128<<10)
			if err != nil {
				return err
			}
			s.conns[c] = s.sub
			if err := subscribeToAll(c, spec.filters); err != nil {
				return err
			}
			if err := s.sub.subscribe(c, spec.dest, s.durable()); err != nil {
				return err
			}
			ready := make(chan struct{}, 1)
			s.spawn(id, func() error { return s.consume(c, s.ledgers[i], ready) })
			select {
			case <-ready:
			case <-s.ctx.Done():
				return s.err()
			}
		}
	}
	return nil
}

func (s *session) consume(c *conn, g *group, ready chan<- struct{}) error {
	k := newConsumer(g, newBody(s.size, s.run, 0), s.rate > 0)
	mayNap := !s.durable() && s.rate == 0 && s.size <= smallReadBytes/smallRead
	wasSmall := false
	c.socket.beforeRead = func() {
		got := len(k.batch)
		k.commit(time.Duration(s.timedFrom.Load()))
		// Against a broker that writes messages one by one, waking for each
		// would cost as much CPU as the broker uses. Let them pile up.
		isSmall := got > 0 && got < smallRead && c.socket.lastRead < smallReadBytes
		if mayNap && isSmall && wasSmall {
			time.Sleep(s.nap)
		}
		wasSmall = isSmall
		if s.throttle != nil {
			s.throttle()
		}
	}
	for {
		ev, body, err := s.sub.next(c)
		switch {
		case err != nil:
			c.socket.beforeRead()
			return err
		case ev == message:
			k.check(body)
		case ev == subscribed:
			ready <- struct{}{}
		}
	}
}

func (s *session) startPublishers() error {
	if s.asFleet {
		return s.startFleet()
	}
	var conns []*conn
	for id := range s.pubs {
		c, err := s.dial(s.pub, s.pubAddr, fmt.Sprint("pub", id), false, 16<<10)
		if err != nil {
			return err
		}
		s.conns[c] = s.pub
		conns = append(conns, c)
	}
	for id, p := range s.pubs {
		s.spawn(fmt.Sprint("pub", id), func() error { return p.readConfirms(s.pub, conns[id]) })
		s.spawn(fmt.Sprint("pub", id), func() error { return p.publish(conns[id]) })
	}
	return nil
}

func (s *session) stopPublishers() {
	for _, p := range s.pubs {
		p.stop()
	}
	if s.devices != nil {
		<-s.devices.finished
	}
}

func (s *session) close() {
	for c, proto := range s.conns {
		// The broker may be gone already, as it is after a crash.
		_ = c.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		_ = proto.disconnect(c)
		c.Close()
	}
	if s.devices != nil {
		s.devices.close()
	}
}

func (s *session) err() error { return context.Cause(s.ctx) }

// sleep waits for d and reports whether the session is still healthy.
func (s *session) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}

// waitFor polls until done, or until progress has stood still for -quiet.
func (s *session) waitFor(done func() bool, progress func() uint64) {
	last, since := progress(), now()
	for s.sleep(10*time.Millisecond) && !done() && now()-since < s.quiet {
		if p := progress(); p != last {
			last, since = p, now()
		}
	}
}

// drain waits for every message sent so far.
func (s *session) drain() {
	s.waitFor(func() bool { return s.lost() == 0 }, func() uint64 { return s.totals().delivered })
}

func (s *session) totals() (sum counts) {
	for _, g := range s.ledgers {
		g.Lock()
		sum.add(g.counts)
		g.Unlock()
	}
	return sum
}

// lost counts the deliveries that are owed and have not happened.
func (s *session) lost() (n uint64) {
	for _, g := range s.ledgers {
		g.Lock()
		for _, f := range g.flows {
			if f != nil {
				n += f.missing(f.pub.sent.Load())
			}
		}
		g.Unlock()
	}
	return n
}

func (s *session) published() (sent, confirmed uint64) {
	for _, p := range s.pubs {
		sent += p.sent.Load()
		confirmed += p.confirmed.Load()
	}
	return sent, confirmed
}

func (s *session) confirmed() uint64 {
	_, n := s.published()
	return n
}

// verdict records the message counts and returns the run's error, if any.
func (s *session) verdict(r report) error {
	r["size"] = s.size
	r["sent"], r["confirmed"] = s.published()
	return cmp.Or(s.err(), s.totals().verdict(r, s.lost()))
}

// measure runs w in a steady state: warm up, time a stretch, stop publishing,
// then wait for the stragglers so that every message is accounted for.
func (w workload) measure(o *options, r report) error {
	s := newSession(w, o, maxSeq, o.inflight)
	defer s.close()
	defer o.pids.watchMemory(r)()
	if err := s.start(); err != nil {
		return err
	}
	s.sleep(o.warmup)
	s.timedFrom.Store(int64(now()))
	return s.finish(r, s.timeStretch(r, ""))
}

func (s *session) start() error {
	if err := s.startConsumers(); err != nil {
		return err
	}
	s.sleep(s.settle)
	return s.startPublishers()
}

// timeStretch lets the load run for -duration, and returns its deliveries a second.
func (s *session) timeStretch(r report, prefix string) float64 {
	before, m := s.totals().delivered, startMeter(s.pids)
	s.sleep(s.duration)
	rate := m.record(r, prefix, s.totals().delivered-before)
	r.round(prefix+"mib_per_s", rate*float64(s.size)/mib)
	return rate
}

// finish ends the load that was measured at rate, and accounts for every message.
func (s *session) finish(r report, rate float64) error {
	s.stopPublishers()
	s.drain()
	if s.rate > 0 {
		g := s.ledgers[0]
		g.Lock()
		recordPercentiles(r, g.delays)
		g.Unlock()
	}
	if rate == 0 {
		return cmp.Or(s.verdict(r), errors.New("nothing was delivered during the measurement"))
	}
	return s.verdict(r)
}

func recordPercentiles(r report, d []time.Duration) {
	if len(d) == 0 {
		return
	}
	slices.Sort(d)
	for key, q := range map[string]float64{"p50_us": 0.5, "p99_us": 0.99, "p999_us": 0.999, "max_us": 1} {
		r.round(key, micros(d[int(q*float64(len(d)-1))]))
	}
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// dialers is how many connections are opened at a time.
const dialers = 32

// inParallel distributes the numbers below n among the workers, and stops at the first error.
func inParallel(n, workers int, do func(worker, i int) error) error {
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for i := worker; i < n && ctx.Err() == nil; i += workers {
				if err := do(worker, i); err != nil {
					fail(err)
				}
			}
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}
