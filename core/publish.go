package core

import (
	"errors"

	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/schedule"
	"github.com/trestle-mq/trestle/storage"
)

// idBlock is how many message ids a writer reserves at once, so that publishers share no counter.
const idBlock = 1 << 10

// Publish sends m to each destination of an address, all or none. It sets m's destination, its id unless it has
// a SenderID, and its timestamp if that is 0. It keeps no reference to m. The message is safe once a Reply made after this has left.
//
// limit.ErrWait means that nothing was done, and that the same call is to be made again after the Connection's Wake.
func (c *Client) Publish(a *Address, m *message.Message) error {
	// Each of these calls is made only if it has work to do, since a transient message is so cheap that a call would show in its cost.
	if c.FlushDue() {
		if err := c.Writer.Flush(); err != nil {
			return err
		}
	}
	if c.acl.Load() != nil {
		if err := c.keepRate(); err != nil {
			return err
		}
	}
	if len(m.Headers) > 0 {
		m = c.mountHeaders(m)
	}
	s := c.scratch()
	if m.Timestamp == 0 {
		m.Timestamp = s.Now
	}
	if len(a.routes) > 1 || schedule.MayHavePlan(m) {
		return c.waitIfFull(c.atomically(func() error { return c.stageAll(a, m) }))
	}
	r := &a.routes[0]
	if err := c.prepare(r, m); err != nil {
		if c.isManagement(a) {
			err = c.manageSchedules(r.dest, m)
		}
		return c.waitIfFull(err)
	}
	m = c.withLifetime(r, m)
	if c.needsLog(r, m) {
		return c.waitIfFull(c.admitNew(r, m, c.turn()))
	}
	c.stopWaiting()
	c.deliverTransient(r, m)
	return nil
}

// prepare brings a route up to date, and makes m a new message for the route's destination.
func (w *Writer) prepare(r *route, m *message.Message) error {
	if !w.isFresh(r) {
		w.freshen(r)
	}
	m.Dest = r.dest
	if m.SenderID() == nil {
		m.ID = w.newMessageID()
	}
	return r.err
}

func (w *Writer) newMessageID() message.ID {
	if w.nextSeq%idBlock == 0 {
		w.nextSeq = w.broker.messageSeq.Add(idBlock) - idBlock
	}
	w.nextSeq++
	return message.ID{Origin: w.broker.messageOrigin, Seq: w.nextSeq}
}

// stripe returns the number by which the writer picks a stripe of a striped.RWMutex. It comes from the
// writer's block of message ids, so it differs between writers and stays the same for many messages.
func (w *Writer) stripe() uint64 { return w.nextSeq / idBlock }

// needsLog reports whether a message goes through the commit log: to be stored,
// to reach all of a composite's destinations or none, or to stay behind the writer's earlier work.
func (w *Writer) needsLog(r *route, m *message.Message) bool {
	return m.QoS >= r.storesFrom || m.Retain || r.composite != nil || w.isBehind()
}

// targetsFor returns those of a route's targets that want m. If the route varies, they are valid until the next call.
func (w *Writer) targetsFor(r *route, m *message.Message) []queue.Target {
	if !r.variesFor(m) {
		return r.targets
	}
	s := w.scratch()
	fields := s.Fields(m)
	s.targets = queue.AppendPassing(s.targets[:0], r.targets, fields)
	if r.forwarder != nil {
		s.hops = r.forwarder.Hops(s.hops[:0], m, fields)
		s.targets = queue.AppendHops(s.targets, s.hops)
	}
	return s.targets
}

// deliverTransient hands a message that nothing stores straight to its subscribers, or gathers it into a run for many of them.
func (w *Writer) deliverTransient(r *route, m *message.Message) {
	w.count(r)
	s, targets := w.scratch(), r.targets
	if r.varies {
		targets = w.targetsFor(r, m)
	}
	joinsRun := !r.varies && queue.SuitsRun(m, targets)
	if s.HasRun() && (!joinsRun || !s.FitsRun(m, targets)) {
		w.deliverRun()
	}
	switch {
	case w.batch != nil: // an earlier message of the run has had to go through the log
		w.stageMessage(m, w.batch.keepTargets(targets))
	case joinsRun:
		s.AddToRun(m, targets)
	default:
		if late := s.Deliver(m, targets); late != nil {
			w.stageMessage(m, late)
		}
	}
}

// endRun delivers the messages that deliverTransient has gathered. It comes before the writer's next step of any other kind.
func (w *Writer) endRun() {
	if w.work != nil && w.work.HasRun() {
		w.deliverRun()
	}
}

func (w *Writer) deliverRun() {
	w.work.DeliverRun(func(m *message.Message, late []queue.Target) { w.stageMessage(m, late) })
}

// admit claims room for a message in its route's queues, and adds it to the batch. With a nil turn, no limit refuses it.
func (w *Writer) admit(r *route, m *message.Message, turn *queue.Turn) error {
	b, retains := w.broker, r.retains(m)
	if turn != nil && b.queues.DiskLow.Load() && r.usesDisk(m) {
		return b.noRoomOnDisk(r.dest)
	}
	if turn != nil && retains {
		if err := b.roomForRetained(m); err != nil {
			return err
		}
	}
	m, claimed, err := w.charge(r, m)
	if err != nil {
		return err
	}
	if r.stamps(m) {
		m = w.scratch().withBlankStamp(m)
	}
	targets, err := w.reserve(r, m, turn)
	if err != nil {
		b.release(claimed)
		return err
	}
	if r.variesFor(m) {
		targets = w.openBatch().keepTargets(targets)
	}
	w.count(r)
	o := w.stageMessage(m, targets)
	o.claim = claimed
	if retains && (r.inbound == nil || r.inbound.Here) {
		o.retention = &retention{w, r.generation, r.inbound}
	}
	return nil
}

// reserve returns a message's targets once it has claimed room in them. If a queue has just been deleted, it routes the message again.
func (w *Writer) reserve(r *route, m *message.Message, turn *queue.Turn) ([]queue.Target, error) {
	for {
		targets := w.targetsFor(r, m)
		if !r.reserves && !r.variesFor(m) {
			return targets, nil
		}
		err := queue.Reserve(targets, m, turn)
		if err == nil || !errors.Is(err, queue.ErrDeleted) {
			return targets, err
		}
		r.refreshOwnTargets(w)
		if r.err != nil {
			return nil, r.err
		}
	}
}

// admitAlways is admit for a message that keeps its id and its history, and that nothing may refuse.
// Its route must be one that cannot fail, as an inbound route or that of a named queue which is not temporary is.
func (w *Writer) admitAlways(r *route, m *message.Message, history message.History) {
	if w.admit(r, m, nil) == nil {
		w.batch.ops[len(w.batch.ops)-1].history = history
	}
}

// stageAll stages a message for each destination of an address, or schedules it for them.
func (c *Client) stageAll(a *Address, m *message.Message) error {
	// The copies are all in one commit, as the messages of a transaction are.
	size, maxSize := int64(len(a.routes))*int64(m.Size()), c.broker.limits().MaxTransactionBytes
	if len(a.routes) > 1 && limit.Exceeds(size, maxSize) {
		return limit.TransactionBytes.Errorf("the message's copies for %d destinations have %d bytes, and may have %d; "+
			"send it to fewer at once, or raise limits.max_transaction_bytes", len(a.routes), size, maxSize)
	}
	plan, err := c.planOf(m)
	for i := 0; i < len(a.routes) && err == nil; i++ {
		r := &a.routes[i]
		err = c.prepare(r, m)
		switch {
		case err != nil:
		case plan.IsImmediate():
			err = c.admitCopies(r, c.withLifetime(r, m), c.turn())
		default:
			err = c.schedule(m, plan)
		}
	}
	return err
}

// planOf says when a client's message is to be published. What a bridge brings has waited at its peer already.
func (c *Client) planOf(m *message.Message) (schedule.Plan, error) {
	if c.bridge != "" {
		return schedule.Plan{}, nil
	}
	return schedule.PlanOf(m)
}

func (c *Client) schedule(m *message.Message, plan schedule.Plan) error {
	if err := c.broker.roomForDelayed(m); err != nil {
		return err
	}
	m, claimed, err := c.chargeDelayed(m)
	if err != nil {
		return err
	}
	c.broker.scheduler.Add(scheduleWriter{&c.Writer}, m, plan, schedule.Sender{Principal: c.login.principal, ClientID: c.login.ID})
	c.batch.ops[len(c.batch.ops)-1].claim = claimed
	return nil
}

// checkRepeat holds a repeating message to its sender's present ACL, rate and max_stored_bytes. It returns limit.ErrWait if only the last two are in the way.
func (b *Broker) checkRepeat(from schedule.Sender, dest name.Name) error {
	if b.opts.Authority == nil {
		return nil
	}
	acl, err := b.opts.Authority.ACL(from.Principal, from.ClientID)
	if err == nil {
		err = b.checkPublisher(acl, from.Principal, dest)
	}
	if err == nil && b.isOverStorageLimit(acl, from.Principal) {
		return limit.ErrWait
	}
	if err == nil && acl != nil && acl.MayPublishNow != nil && !acl.MayPublishNow() {
		return limit.ErrWait
	}
	return err
}

// atomically runs stage, which adds to the batch, and takes those additions back if it fails.
func (w *Writer) atomically(stage func() error) error {
	b := w.openBatch()
	ops, size, weight := len(b.ops), len(b.encoded), b.weight
	b.copiedBytes = 0
	w.countPublished()
	err := stage()
	if err == nil {
		return nil
	}
	var m message.Message
	for _, o := range b.ops[ops:] {
		w.broker.release(o.claim)
		if o.isMessage() && m.Decode(b.encoded[o.start:o.end]) == nil {
			queue.Unreserve(o.targets, &m)
		}
	}
	w.forgetCounts()
	clear(b.ops[ops:])
	b.ops, b.encoded, b.weight = b.ops[:ops], b.encoded[:size], weight
	return err
}

// publishOwn stages a message that the gateway sends on someone's behalf, under a new id. With a nil turn, no limit refuses it.
func (w *Writer) publishOwn(m *message.Message, turn *queue.Turn) error {
	r := w.routeForNew(m.Dest)
	if err := w.prepare(r, m); err != nil {
		return err
	}
	m = w.withLifetime(r, m)
	if m.Timestamp == 0 {
		m.Timestamp = w.Now()
	}
	return w.admitNew(r, m, turn)
}

// count notes a publish. The counters that publishers share are updated once, at the end of the batch.
func (w *Writer) count(r *route) {
	if r.sender != nil && !r.isCopy {
		w.published++
	}
	if r.discards {
		w.broker.totals.droppedForEnded.Add(1)
	}
	r.published++
	if r.published == 1 && r.dest.Kind == name.Topic && (r.inbound == nil || r.inbound.Here && !r.inbound.Replay) {
		w.counted = append(w.counted, r)
	}
}

func (w *Writer) countPublished() {
	if w.published > 0 {
		w.broker.totals.published.Add(w.published)
		w.published = 0
	}
	w.countTopics()
}

func (w *Writer) countTopics() {
	for i, r := range w.counted {
		r.stats = w.broker.topics.Count(w.stripe(), r.stats, r.dest.Path, r.published, r.published*int64(len(r.targets)), w.Now())
		r.published, w.counted[i] = 0, nil
	}
	w.counted = w.counted[:0]
}

// forgetCounts drops the publishes since the last countPublished.
func (w *Writer) forgetCounts() {
	for i, r := range w.counted {
		r.published, w.counted[i] = 0, nil
	}
	w.counted, w.published = w.counted[:0], 0
}

// A scheduleWriter is a Writer as package schedule sees it. It implements schedule.Publisher.
type scheduleWriter struct{ *Writer }

func (w scheduleWriter) Stage(weight int, write func(*storage.Batch), committed func()) {
	o := op{write: func(c *commit) { write(c.batch) }}
	if committed != nil {
		o.committed = func(*queue.Scratch) { committed() }
	}
	w.stageWeighing(weight, o)
}

func (w scheduleWriter) Publish(m *message.Message, turn *queue.Turn) error {
	return w.publishOwn(m, turn)
}
func (w scheduleWriter) DeadLetter(m *message.Message, cause string) {
	w.deadLetterFor(m.Dest, m, cause)
}
func (w scheduleWriter) Dropped(reason error) { w.broker.countDropped(reason) }
