package queue

import (
	"cmp"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// AckMode says which of a Window's deliveries wait for an acknowledgement. The others are settled as they are sent.
type AckMode uint8

// AckPersistent is for those whose DeliveryQoS is above 0.
const (
	AckNone AckMode = iota
	AckAll
	AckPersistent
)

// maxAdvertisedWindow caps the size of a window as other gateways are told it.
const maxAdvertisedWindow = 1000

// A Window is a prefetch window: the deliveries to one Sink that are not acknowledged yet, from any number of queues.
// Resume and Unpause may be called from anywhere. The other methods are for its Recipient's goroutine.
type Window struct {
	recipient    *Recipient
	sink         Sink
	advertised   int
	maxSize      int
	mode         AckMode
	freesExpired bool

	paused   atomic.Bool  // changes under mu
	browsers atomic.Int32 // counts its browsers that have more to show
	// unflushed says that a goroutine owes the sink a Flush. That goroutine owns flushedAt and flushedBy; see YieldIfCrowded.
	unflushed            atomic.Bool
	flushedAt, flushedBy uint32

	// These belong to the Recipient's goroutine.
	resumeDue, closed bool

	mu     sync.Mutex
	credit int
	pauses int32
	// pulls says that the window has no places, and gets credit only from a Pull. pull numbers those.
	pulls   bool
	pull    uint64
	lastTag uint64
	seenTo  uint64    // is the tag up to which the client's program has seen the deliveries
	unacked []Unacked // in the order of their tags; one without a ref is a hole
	holes   int
	// first is the index of the oldest that is no hole. To cut the holes off instead would make unacked grow anew, again and again.
	first   int
	indexes *windowIndexes // is nil until a search by message id needs one
	// These consumers have a message for the window. Each list is in the order in which they are to be tried.
	needRoom, needCredit []*Consumer
	earliestExpiry       int64 // among unacked, if it freesExpired
	expiryTimer          *time.Timer
}

// An Unacked is a message that has been acquired. Whoever has it must settle it or requeue it.
type Unacked struct {
	tag   uint64
	order uint32 // among all deliveries to its Recipient; it wraps around
	// placeless says that it takes no place in its window, and so frees none when it is acknowledged.
	placeless bool
	id        message.ID
	expires   int64 // is set if its window freesExpired
	ref       ref
}

// Tag returns the tag of the delivery.
func (u *Unacked) Tag() uint64 { return u.tag }

// Queue returns the queue that the message is in.
func (u *Unacked) Queue() *Queue { return u.ref.chunk.band.queue }

func isHole(u Unacked) bool { return u.ref.chunk == nil }

// byQueue yields each run of deliveries from one queue. The loop's body runs with that queue's lock held.
func byQueue(deliveries []Unacked) iter.Seq2[*Queue, []Unacked] {
	return func(yield func(*Queue, []Unacked) bool) {
		for more := true; more && len(deliveries) > 0; {
			q, count := deliveries[0].Queue(), 1
			for count < len(deliveries) && deliveries[count].Queue() == q {
				count++
			}
			q.mu.Lock()
			more = yield(q, deliveries[:count])
			q.mu.Unlock()
			deliveries = deliveries[count:]
		}
	}
}

// Requeue makes acquired messages available again, each at its old position. It reorders deliveries.
func Requeue(s *Scratch, deliveries []Unacked) {
	// Each queue gets all of its messages back at once, so that they go out again in order.
	slices.SortStableFunc(deliveries, func(a, b Unacked) int { return cmp.Compare(a.Queue().ID(), b.Queue().ID()) })
	for q, run := range byQueue(deliveries) {
		for i := range run {
			q.requeue(run[i].ref)
		}
		q.dispatch(s)
	}
}

// Advertised returns the size of the window as other gateways need to know it.
func (w *Window) Advertised() int { return w.advertised }

// LimitSize says that the sink declines a message whose packet has more than size bytes, so that
// other gateways keep such messages for other consumers. Call it before any subscription.
func (w *Window) LimitSize(size int) { w.maxSize = size }

// MaxSize returns what LimitSize was given, or 0.
func (w *Window) MaxSize() int { return w.maxSize }

// FreeExpired lets a delivery of QoS 1 that expires unacknowledged give up its place in a full window.
// It is for clients that may never acknowledge what is too large for them. Call it before any subscription.
func (w *Window) FreeExpired() { w.freesExpired = true }

func (w *Window) wantsAck(qos uint8) bool {
	return w.mode == AckAll || w.mode == AckPersistent && qos > 0
}

// free returns how many more deliveries the window takes.
func (w *Window) free() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mode == AckNone {
		return w.advertised
	}
	return max(w.credit, 0)
}

func (w *Window) awaitRoom(c *Consumer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.needRoom = append(w.needRoom, c)
}

// offer passes a delivery on to the sink, or notes that c is waiting. The caller holds the lock of c's queue.
func (w *Window) offer(s *Scratch, c *Consumer, d *Delivery) Outcome {
	w.mu.Lock()
	defer w.mu.Unlock()
	outcome := Busy
	d.Tag = 0
	switch {
	case w.pauses > 0:
		outcome = Full
	case d.Dest.Kind == name.Topic && !d.EndOfBrowse && w.recipient.denies(d.Dest):
		outcome = Declined
	case !w.wantsAck(d.DeliveryQoS):
		outcome = w.sink.Offer(d)
	case w.credit <= 0:
		w.watchExpiries(s.Now)
	case d.unrecorded:
		outcome = Deferred
	default:
		d.Tag = w.nextTag()
		outcome = w.sink.Offer(d)
		if outcome == Accepted {
			w.addUnacked(d)
		}
	}
	switch outcome {
	case Accepted:
		s.noteDelivery(w)
	case Full:
		w.needRoom = append(w.needRoom, c)
	case Busy:
		w.needCredit = append(w.needCredit, c)
	}
	return outcome
}

// addUnacked needs w.mu.
func (w *Window) addUnacked(d *Delivery) {
	w.lastTag = d.Tag
	w.credit--
	u := Unacked{tag: d.Tag, order: w.recipient.deliveries.Add(1), placeless: w.pulls, id: d.ID, ref: d.ref}
	if d.Expires != 0 && d.DeliveryQoS == 1 && w.freesExpired {
		u.expires = d.Expires
		w.earliestExpiry = sooner(w.earliestExpiry, d.Expires)
	}
	w.unacked = append(w.unacked, u)
	if w.indexes != nil {
		w.indexes.add(&u)
	}
}

// Pause holds deliveries back until the matching Unpause.
func (w *Window) Pause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauses++
	w.paused.Store(true)
}

// Unpause ends a Pause. The caller resumes the window afterwards.
func (w *Window) Unpause() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauses--
	w.paused.Store(w.pauses > 0)
}

// Resume offers messages again, after the sink was full.
func (w *Window) Resume() {
	s := NewScratch()
	defer s.Release()
	w.ResumeIn(s)
}

// ResumeIn is Resume as part of a batch. It tries the waiting consumers in turn. One that fills the
// window goes to the back, and the rest keep their places, so that no queue starves another.
func (w *Window) ResumeIn(s *Scratch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for tries := len(w.needRoom) + len(w.needCredit); tries > 0 && w.pauses == 0; tries-- {
		var c *Consumer
		switch {
		case len(w.needRoom) > 0:
			c = popFront(&w.needRoom)
		case len(w.needCredit) > 0 && w.credit > 0:
			c = popFront(&w.needCredit)
		default:
			return
		}
		waitingForRoom := len(w.needRoom)
		w.mu.Unlock()
		c.Wake(s)
		w.mu.Lock()
		if len(w.needRoom) > waitingForRoom { // the sink is full again
			return
		}
	}
}

// popFront keeps the memory of a list that it empties, since most lists have one consumer again and again.
func popFront(list *[]*Consumer) *Consumer {
	c := (*list)[0]
	(*list)[0] = nil
	if len(*list) == 1 {
		*list = (*list)[:0]
	} else {
		*list = (*list)[1:]
	}
	return c
}

// ResumeLater has the window resumed at the end of its Recipient's batch, once for all the acknowledgements in that.
func (w *Window) ResumeLater() {
	if !w.resumeDue {
		w.resumeDue = true
		w.recipient.resumes = append(w.recipient.resumes, w)
	}
}

// ForgetWaiting drops the detached consumers of a subscription from the list of those that wait for credit.
func (w *Window) ForgetWaiting(options *ConsumerOptions) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.needCredit = slices.DeleteFunc(w.needCredit, func(c *Consumer) bool { return c.options == options })
}

// Ack settles a delivery, and with cumulative all earlier ones, when the Recipient's batch ends. An unknown tag is ignored.
func (w *Window) Ack(tag uint64, cumulative bool) { w.AckRange(RangeTo(tag, cumulative)) }

// A Range is the deliveries of a window that have the tags from First to Last. It is empty unless Last is unacknowledged.
type Range struct{ First, Last uint64 }

// RangeTo returns the Range of one delivery, and with cumulative of all earlier ones too.
func RangeTo(tag uint64, cumulative bool) Range {
	if cumulative {
		return Range{0, tag}
	}
	return Range{tag, tag}
}

// AckRange is Ack for a Range.
func (w *Window) AckRange(r Range) { w.recipient.acked = w.take(w.recipient.acked, r, true) }

// Take removes some deliveries, and frees their places. The caller settles or requeues them.
func (w *Window) Take(r Range) []Unacked { return w.take(nil, r, true) }

// TakeKeepingPlace is Take for one delivery whose place in the window stays occupied until Refund.
func (w *Window) TakeKeepingPlace(tag uint64) []Unacked { return w.take(nil, Range{tag, tag}, false) }

func (w *Window) take(taken []Unacked, r Range, refund bool) []Unacked {
	w.mu.Lock()
	defer w.mu.Unlock()
	last := w.indexOf(r.Last)
	if last < 0 {
		return taken
	}
	first := last
	if r.First != r.Last {
		first = w.searchHeld(r.First)
	}
	places := 0
	for i := first; i <= last; i++ {
		u := &w.unacked[i]
		if isHole(*u) {
			continue
		}
		if !u.placeless {
			places++
		}
		taken = append(taken, *u)
		w.makeHole(u)
	}
	if refund {
		w.credit += places
		w.ResumeLater()
	}
	w.closeHoles()
	return taken
}

// indexOf returns the index in unacked of a delivery, or -1. The caller holds w.mu.
func (w *Window) indexOf(tag uint64) int {
	at := w.search(tag)
	if at == len(w.unacked) || w.unacked[at].tag != tag || isHole(w.unacked[at]) {
		return -1
	}
	return at
}

// searchHeld is search that skips the holes ahead of the oldest delivery.
func (w *Window) searchHeld(tag uint64) int { return max(w.first, w.search(tag)) }

// search returns the first index in unacked whose tag is not below this one. The caller holds w.mu.
func (w *Window) search(tag uint64) int {
	if len(w.unacked) == 0 || tag <= w.unacked[0].tag {
		return 0
	}
	// Tags are mostly consecutive until holes are closed, so the first guess is nearly always right.
	guess := tag - w.unacked[0].tag
	if guess < uint64(len(w.unacked)) && w.unacked[guess].tag == tag {
		return int(guess)
	}
	return searchTag(w.unacked, tag)
}

func searchTag(sorted []Unacked, tag uint64) int {
	at, _ := slices.BinarySearchFunc(sorted, tag, func(u Unacked, tag uint64) int { return cmp.Compare(u.tag, tag) })
	return at
}

// makeHole takes a delivery out of unacked. The caller holds w.mu, and calls closeHoles afterwards.
func (w *Window) makeHole(u *Unacked) {
	if w.indexes != nil {
		w.indexes.remove(u)
	}
	u.ref = ref{}
	w.holes++
}

// closeHoles compacts unacked once most of it is holes, so that a delivery is moved about once. The caller holds w.mu.
func (w *Window) closeHoles() {
	const fewHoles = 8
	switch {
	case w.holes == len(w.unacked):
		w.unacked, w.holes, w.first = w.unacked[:0], 0, 0
	case w.holes > fewHoles && w.holes > len(w.unacked)/2:
		w.unacked, w.holes, w.first = slices.DeleteFunc(w.unacked, isHole), 0, 0
	default:
		for isHole(w.unacked[w.first]) {
			w.first++
		}
	}
}

// PutBack undoes a Take. If the window has been closed since, the deliveries are requeued. It overwrites deliveries.
func (w *Window) PutBack(s *Scratch, deliveries []Unacked) {
	if w.closed {
		Requeue(s, deliveries)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	withoutHole := deliveries[:0]
	for _, u := range deliveries {
		if !u.placeless {
			w.credit--
		}
		if w.indexes != nil {
			w.indexes.add(&u)
		}
		// A delivery's hole is mostly still there, so that an abort costs nothing for the rest of the window.
		at := w.search(u.tag)
		if at == len(w.unacked) || w.unacked[at].tag != u.tag {
			withoutHole = append(withoutHole, u)
			continue
		}
		w.unacked[at], w.first = u, min(w.first, at)
		w.holes--
	}
	w.merge(withoutHole)
}

// merge inserts deliveries into unacked, and moves each of the others at most once. The caller holds w.mu.
func (w *Window) merge(deliveries []Unacked) {
	slices.SortFunc(deliveries, func(a, b Unacked) int { return cmp.Compare(a.tag, b.tag) })
	end := len(w.unacked)
	w.unacked = append(w.unacked, deliveries...)
	for i, u := range slices.Backward(deliveries) {
		at := searchTag(w.unacked[:end], u.tag)
		copy(w.unacked[at+i+1:], w.unacked[at:end])
		w.unacked[at+i], end = u, at
	}
	w.first = min(w.first, end)
}

// Occupy takes a place in the window, for a QoS 2 handshake that an earlier connection left unfinished.
func (w *Window) Occupy() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.credit--
}

// Refund frees a place that Occupy or TakeKeepingPlace has left occupied.
func (w *Window) Refund() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.credit++
	w.ResumeLater()
}

// Load returns how many deliveries are unacknowledged, and whether a message waits because of them. It may be called from anywhere.
func (w *Window) Load() (unacked int, full bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.unacked) - w.holes, len(w.needCredit) > 0 && w.credit <= 0
}

// Close requeues what the window has not acknowledged. Its sink is offered nothing
// more, but for a transient message that is already on its way. The caller detaches its consumers.
func (w *Window) Close(s *Scratch) {
	w.Pause()
	w.mu.Lock()
	unacked := slices.DeleteFunc(w.unacked, isHole)
	for i := 0; i < len(unacked) && w.indexes != nil; i++ {
		w.indexes.remove(&unacked[i])
	}
	w.unacked, w.holes, w.first = nil, 0, 0
	w.needRoom, w.needCredit, w.closed = nil, nil, true
	if w.expiryTimer != nil {
		w.expiryTimer.Stop()
	}
	w.mu.Unlock()
	Requeue(s, unacked)
}

// watchExpiries is called when the window is full. The caller holds w.mu.
func (w *Window) watchExpiries(now int64) {
	if w.expiryTimer != nil || w.earliestExpiry == 0 {
		return
	}
	wait := time.Duration(min(w.earliestExpiry-now, time.Minute.Milliseconds())) * time.Millisecond
	w.expiryTimer = time.AfterFunc(wait, w.freeExpired)
}

// freeExpired requeues the deliveries that have expired, and their queues then remove them.
func (w *Window) freeExpired() {
	s := NewScratch()
	defer s.Release()
	var expired []Unacked
	w.mu.Lock()
	w.expiryTimer, w.earliestExpiry = nil, 0
	for i := range w.unacked {
		u := &w.unacked[i]
		switch {
		case isHole(*u):
		case u.expires != 0 && u.expires <= s.Now:
			expired = append(expired, *u)
			w.makeHole(u)
		default:
			w.earliestExpiry = sooner(w.earliestExpiry, u.expires)
		}
	}
	w.closeHoles()
	w.credit += len(expired)
	if w.credit <= 0 {
		w.watchExpiries(s.Now)
	}
	w.mu.Unlock()
	if len(expired) > 0 {
		expired[0].Queue().env.log.Warn().Stringer("client", w.recipient.Client).Int("messages", len(expired)).
			Msg("a client's window was full of messages that it did not acknowledge before they expired; they may be too large for it")
	}
	Requeue(s, expired)
	w.ResumeIn(s)
}
