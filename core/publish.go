package core

import (
	"math"

	"github.com/trestle-mq/trestle/core/message"
)

// idBlock is how many message ids a client reserves at once, so that publishers share no counter.
const idBlock = 1 << 10

// Publish sends m to each destination of an address, all or none. It sets m's id
// and destination, and its timestamp if that is 0. It keeps no reference to m.
// The message is safe once a Reply made after this has left.
//
// ErrWait means that nothing was done, and that the same call is to be made again after the Peer's Wake.
func (c *Client) Publish(a *Address, m *message.Message) error {
	if err := c.Pace(); err != nil {
		return err
	}
	if err := c.keepRate(); err != nil {
		return err
	}
	w := c.scratch()
	if m.Timestamp == 0 {
		m.Timestamp = w.now
	}
	if len(a.routes) > 1 || mayBeScheduled(m) {
		return c.waitIfFull(c.atomically(func() error { return c.stageAll(a, m) }))
	}
	r := &a.routes[0]
	if err := c.prepare(r, m); err != nil {
		return c.waitIfFull(err)
	}
	if m.QoS >= r.storesFrom || m.Retain || c.behind() {
		return c.waitIfFull(c.admit(r, m, true))
	}

	c.stopWaiting()
	c.count(r)
	c.deliverTransient(r, m)
	return nil
}

// deliverTransient is for a message that no target of its route stores.
func (c *Client) deliverTransient(r *route, m *message.Message) {
	if r.varies {
		c.deliverAtOnce(m, c.targetsFor(r, m))
	} else {
		c.deliverSoon(m, r.targets)
	}
}

func (c *Client) deliverAtOnce(m *message.Message, targets []target) {
	if c.endRun(); c.unit != nil {
		c.stageMessage(m, c.unit.keep(targets))
		return
	}
	w := c.scratch()
	w.begin(m)
	var late []target
	for i := range targets {
		if !w.deliver(&targets[i], false) {
			late = append(late, targets[i])
		}
	}
	if late != nil {
		c.stageMessage(m, late)
	}
}

// prepare brings the route up to date, and makes m a new message for its destination.
func (c *Client) prepare(r *route, m *message.Message) error {
	c.freshen(r)
	m.ID, m.Dest = c.newMessageID(), r.dest
	return r.err
}

func (c *Client) freshen(r *route) {
	if r.err != nil || r.generation != c.broker.generation.Load() {
		before := len(r.targets)
		r.refresh(c.broker, c)
		c.reweigh(r, len(r.targets)-before)
	}
}

func (c *Client) newMessageID() message.ID {
	if c.nextSeq%idBlock == 0 {
		c.nextSeq = c.broker.messageSeq.Add(idBlock) - idBlock
	}
	c.nextSeq++
	return message.ID{Origin: c.broker.origin, Seq: c.nextSeq}
}

// targetsFor returns those of the route's targets that want m. If the route varies, they are valid until the next call.
func (c *Client) targetsFor(r *route, m *message.Message) []target {
	if !r.variesFor(m) {
		return r.targets
	}
	w := c.scratch()
	if w.targets = sift(w.targets[:0], r.targets, m, &w.fields); r.onward != nil {
		w.legs = r.onward.Legs(w.legs[:0], m, &w.fields)
		w.targets = appendLegs(w.targets, w.legs)
	}
	return w.targets
}

func (c *Client) stageAll(a *Address, m *message.Message) error {
	plan, err := scheduleOf(m)
	if err != nil {
		return err
	}
	for i := range a.routes {
		r := &a.routes[i]
		if err = c.prepare(r, m); err == nil && plan.holdsBack() {
			err = c.schedule(m, plan)
		} else if err == nil {
			err = c.admit(r, m, true)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// admit finds a message room in its route's queues, and adds it to the open unit.
// Unless it is limited, no quota refuses it.
func (c *Client) admit(r *route, m *message.Message, limited bool) error {
	if limited && c.broker.diskLow.Load() && (m.QoS >= r.storesFrom || m.Retain && len(m.Body) > 0) {
		return c.broker.diskFull(r.dest)
	}
	retains := r.retains(m)
	if limited && retains {
		if err := c.broker.roomForRetained(m); err != nil {
			return err
		}
	}
	if r.stampSize(m) > 0 {
		m = c.scratch().withStamp(m)
	}
	targets := c.targetsFor(r, m)
	var from *Client
	if limited {
		from = c
	}
	for r.reserves || r.variesFor(m) {
		err := reserve(targets, m, from)
		if err == nil {
			break
		} else if !isStale(err) {
			return err
		}
		if r.refresh(c.broker, c); r.err != nil {
			return r.err
		}
		targets = c.targetsFor(r, m)
	}
	if r.variesFor(m) {
		targets = c.openUnit().keep(targets)
	}
	c.count(r)
	if o := c.stageMessage(m, targets); retains && (r.arrival == nil || r.arrival.Here) {
		o.retention = &retention{c, r.generation, r.arrival}
	}
	return nil
}

func (c *Client) stageMessage(m *message.Message, targets []target) *op {
	u := c.openUnit()
	start := len(u.buf)
	u.buf = m.Append(u.buf)
	u.ops = append(u.ops, op{start: start, end: len(u.buf), targets: targets})
	// A body that many queues get is stored once.
	copies := int64(len(targets)) * int64(copyWeight+min(m.Size(), len(m.Dest.Path)+len(m.Headers)+2*shortestSharedBody))
	u.weight = int(min(int64(u.weight+opWeight+m.Size())+copies, math.MaxInt32/2))
	return &u.ops[len(u.ops)-1]
}

// atomically runs stage, which adds to the open unit, and takes its additions back if it fails.
func (c *Client) atomically(stage func() error) error {
	u := c.openUnit()
	ops, size, weight := len(u.ops), len(u.buf), u.weight
	c.countPublished(c.Now())
	err := stage()
	if err != nil {
		var m message.Message
		for _, o := range u.ops[ops:] {
			if o.end > 0 && m.Decode(u.buf[o.start:o.end]) == nil {
				returnRoom(o.targets, &m)
			}
		}
		c.uncount()
		clear(u.ops[ops:])
		u.ops, u.buf, u.weight = u.ops[:ops], u.buf[:size], weight
	}
	return err
}

// publishOwn stages a message that the broker sends on someone's behalf, under a new id.
func (c *Client) publishOwn(m *message.Message, limited bool) error {
	r := c.ownRoute(m.Dest)
	if err := c.prepare(r, m); err != nil {
		return err
	}
	if m.Timestamp == 0 {
		m.Timestamp = c.Now()
	}
	return c.admit(r, m, limited)
}
