package core

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/record"
)

var modelSeeds = flag.Int("seeds", sized(1, 20), "how many seeds the model test runs")

// The queues of the model, each by the name under which its dead letters show it.
const (
	plainQueue   = "/queue/plain" // dead-letters what expires
	urgentQueue  = "/queue/urgent"
	groupA       = "/queue/Consumer.A.VirtualTopic.T"
	groupB       = "/queue/Consumer.B.VirtualTopic.T"
	durableTopic = "/topic/VirtualTopic.T" // a durable subscription
	sessionTopic = "session"
	deadQueue    = "/queue/dead"
	// These two end with their connections, and their backlogs spill.
	liveTopic    = "subscription"
	cleanSession = "clean session"
)

var (
	holders = []string{plainQueue, urgentQueue, groupA, groupB, durableTopic, sessionTopic, deadQueue}
	fills   = map[string][]string{plainQueue: {plainQueue}, urgentQueue: {urgentQueue}, durableTopic: {groupA, groupB, durableTopic, sessionTopic}}
	// volatileHolders get what is published to durableTopic while they have a worker.
	volatileHolders = []string{liveTopic, cleanSession}
	colours         = []string{"red", "green", "blue"}
)

// A model is what the broker must hold, given all that its clients have done and been told.
type model struct {
	*rig
	random   *rand.Rand
	copies   map[copyKey]*copyState
	steps    []*step // since the last start
	producer *Client
	workers  []*worker
	serial   int
	groups   groupOwners
	retainedModel
}

// A step is one atomic change, which is confirmed once its client has had a number of replies.
type step struct {
	client      *Client
	replies     int
	sent, acked []*copyState
}

// A worker is a connection with one subscription.
type worker struct {
	*inbox
	holder, colour string
	window         int
	unacked        []delivered
	newest         map[sequence]int // serial among its first deliveries
}

// A sequence is the messages that one consumer gets in order.
type sequence struct {
	priority uint8
	group    string
}

type delivered struct {
	*copyState
	tag uint64
}

func TestRandomWorkMatchesTheModel(t *testing.T) {
	t.Parallel()
	cfg := spillingConfig()
	cfg.Policies = []policy.Policy{
		{Match: name.Parse("/queue/>"), DeadLetter: new(name.Parse(deadQueue))},
		{Match: name.Parse("/topic/>"), DeadLetter: new(name.Parse(deadQueue))},
		{Match: name.Parse(plainQueue), DeadLetterExpired: new(true)},
		{Match: name.Parse(urgentQueue), Prioritized: new(true)},
	}
	for seed := range uint64(*modelSeeds) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			inBubble(t, cfg, func(r *rig) {
				m := &model{rig: r, random: rand.New(rand.NewPCG(seed, 1)), copies: map[copyKey]*copyState{}}
				m.start(m.kill(), cfg, randomLag(seed))
				m.run()
			})
		})
	}
}

func randomLag(seed uint64) func() time.Duration {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 2))
	return func() time.Duration {
		mu.Lock()
		defer mu.Unlock()
		return time.Duration(random.IntN(4)) * time.Millisecond
	}
}

func (m *model) run() {
	m.producer = m.connect()
	for _, holder := range holders {
		m.join(holder, "", 1)
		must(m.t, m.workers[0].client.Sync())
		m.leave(m.workers[0])
	}
	m.openWatchers()
	for range sized(250, 400) {
		m.act()
		m.collect()
	}
	m.drain()
	m.closeWatchers()
	for len(m.workers) > 0 {
		m.leave(m.workers[0])
	}
	m.checkNoMessageIsStored()
	checkNoBacklogIsInMemory(m.rig)
}

func (m *model) act() {
	n := m.random.IntN(116)
	switch {
	case n >= 114:
		m.reload()
	case n >= 111:
		m.watch()
	case n >= 104:
		m.retain()
	case n >= 100:
		m.join(pick(m, volatileHolders), "", pick(m, []int{1, 5, 40, 400}))
	case n < 20:
		m.publish(1+m.random.IntN(12), 0)
	case n < 21:
		m.publish(110, 20<<10) // more than a queue's window of the cache
	case n < 22:
		m.publish(2*chunkMessages, 10)
	case n < 34:
		m.join(pick(m, holders), pick(m, []string{"", "", "red", "green"}), pick(m, []int{1, 5, 40, 400}))
	case n < 36:
		m.crashAndCompare()
	case n < 39:
		m.settle()
	case n < 55 || len(m.workers) == 0:
		time.Sleep(pick(m, []time.Duration{1, 2, 5, 30, 1100}) * time.Millisecond)
	case n < 60:
		m.leave(pick(m, m.workers))
	case n < 70:
		m.transact(pick(m, m.workers))
	default:
		m.answer(pick(m, m.workers))
	}
}

// reload changes limits that lose nothing. The quota is never reached, but makes publishers reserve their room.
func (m *model) reload() {
	cfg := m.cfg
	cfg.MaxSubscriberBytes = pick(m, []int64{16 << 10, 64 << 10, 8 << 20})
	cfg.RedeliveryDelay = pick(m, []time.Duration{0, 10 * time.Millisecond, time.Second})
	if m.random.IntN(2) == 0 {
		quota := policy.Policy{Match: name.Parse(durableTopic), MaxBytes: new(int64(1 << 40)), Overflow: new(policy.Reject)}
		cfg.Policies = append(slices.Clone(cfg.Policies), quota)
	}
	m.Reload(cfg.Settings)
}

// maybeSplit has the client's next commit split, now and then.
func (m *model) maybeSplit(c *Client) {
	if m.random.IntN(4) == 0 {
		weighDown(c, pick(m, []int{0, 1000, 20_000}))
	}
}

func (m *model) isPresent(holder string) bool {
	return slices.ContainsFunc(m.workers, func(w *worker) bool { return w.holder == holder })
}

func isVolatile(holder string) bool { return slices.Contains(volatileHolders, holder) }

func isPrivate(holder string) bool {
	return holder == durableTopic || holder == sessionTopic || isVolatile(holder)
}

func pick[T any](m *model, from []T) T { return from[m.random.IntN(len(from))] }

// compose returns a new message and where it goes, with the copies that it is to leave.
func (m *model) compose(dest string, size int) (*message.Message, []*copyState) {
	m.serial++
	s := &sent{serial: m.serial, colour: pick(m, colours), size: size, priority: pick(m, []uint8{0, 4, 4, 9})}
	n := m.random.IntN(1000)
	if size == 0 && n < 3 {
		s.size = []int{maxInlineBody + 1, record.PieceSize, record.PieceSize + 1}[n]
	} else if size == 0 {
		s.size = pick(m, []int{0, 30, 30, 600, 6000})
	}
	out := persistent(s.body(), "serial", strconv.Itoa(s.serial), "colour", s.colour)
	switch m.random.IntN(12) {
	case 0:
		s.expires = message.Now() + 1 + m.random.Int64N(2000)
	case 1:
		delay := 1 + m.random.Int64N(2000)
		s.due, out.Headers = message.Now()+delay, out.Headers.AddText("AMQ_SCHEDULED_DELAY", strconv.FormatInt(delay, 10))
	}
	if m.random.IntN(4) == 0 {
		s.group = pick(m, []string{"a", "b", "c", "d", "e"})
		out.Headers = out.Headers.AddText("JMSXGroupID", s.group).AddText("JMSXGroupSeq", pick(m, []string{"1", "1", "1", "-1"}))
	}
	out.Priority, out.Expires = s.priority, s.expires
	var copies []*copyState
	for _, holder := range fills[dest] {
		copies = append(copies, &copyState{sent: s, holder: holder})
	}
	for _, holder := range volatileHolders {
		if dest == durableTopic && s.due == 0 && m.isPresent(holder) {
			copies = append(copies, &copyState{sent: s, holder: holder})
		}
	}
	return out, copies
}

func (m *model) pickDestination() string {
	return pick(m, []string{plainQueue, urgentQueue, durableTopic})
}

func (m *model) publish(count, size int) {
	c, dest := m.producer, m.pickDestination()
	m.maybeSplit(c)
	for range count {
		out, copies := m.compose(dest, size)
		must(m.t, c.Publish(addressOf(m.t, c, dest), out))
		m.record(&step{client: c, sent: copies})
	}
	must(m.t, c.Flush())
}

// record makes a step part of the model, and asks for its confirmation.
func (m *model) record(s *step) {
	s.replies = 1
	for _, earlier := range slices.Backward(m.steps) {
		if earlier.client == s.client {
			s.replies += earlier.replies
			break
		}
	}
	for _, c := range s.sent {
		m.copies[c.key()] = c
	}
	for _, c := range s.acked {
		delete(m.copies, c.key())
	}
	m.steps = append(m.steps, s)
	s.client.Reply([]byte{0})
}

func (m *model) join(holder, colour string, window int) {
	if isPrivate(holder) && m.isPresent(holder) {
		return
	}
	c, filter := m.connect(), ""
	w := &worker{inbox: newInbox(c, window, pick(m, []int{3, 1000})), holder: holder, window: window, newest: map[sequence]int{}}
	switch holder {
	case durableTopic:
		must(m.t, c.ClaimID("client"))
		must(m.t, w.SubscribeDurably(subscriptionTo(m.t, holder, ""), "title", []name.Name{name.Parse(holder)}))
	case liveTopic:
		must(m.t, w.Subscribe(subscriptionTo(m.t, durableTopic, "")))
	case sessionTopic, cleanSession:
		options := SessionOptions{ID: "device", Expiry: 100 * time.Hour}
		if holder == cleanSession {
			options = SessionOptions{ID: "visitor"}
		}
		w.Pause()
		s, _, err := c.OpenSession(w.Channel, options)
		must(m.t, err)
		must(m.t, s.Subscribe(SessionFilter{Name: name.Parse(durableTopic), MaxQoS: 1}, SendNoRetained))
		w.Unpause()
	default:
		w.colour = colour
		if colour != "" {
			filter = "colour = '" + colour + "'"
		}
		sub := subscriptionTo(m.t, holder, filter)
		w.onOffer = func(d *queue.Delivery) { m.groups.note(m.t, w, d) }
		sub.Priority = m.random.IntN(2)
		must(m.t, w.Subscribe(sub))
	}
	must(m.t, c.Flush())
	m.workers = append(m.workers, w)
}

func (m *model) leave(w *worker) {
	w.Pause()
	m.receive(w)
	m.groups.release(w)
	w.client.Close()
	m.forgetVolatile(w.holder)
	for _, d := range w.unacked {
		d.held = false
	}
	m.workers = slices.DeleteFunc(m.workers, func(other *worker) bool { return other == w })
}

// forgetVolatile follows the end of a holder's connection.
func (m *model) forgetVolatile(holder string) {
	if isVolatile(holder) {
		maps.DeleteFunc(m.copies, func(key copyKey, _ *copyState) bool { return key.holder == holder })
	}
}

func (w *worker) claim(at int) delivered {
	d := w.unacked[at]
	w.unacked = slices.Delete(w.unacked, at, at+1)
	return d
}

func (w *worker) mayNack(d delivered) bool {
	return w.holder != sessionTopic && w.holder != cleanSession && w.holder != deadQueue && d.expires == 0
}

// answer acknowledges or nacks some of a worker's deliveries, in any order.
func (m *model) answer(w *worker) {
	count := m.random.IntN(len(w.unacked) + 1)
	if count > 0 && m.random.IntN(3) == 0 {
		m.acknowledgeFirst(w, count)
	}
	for range m.random.IntN(len(w.unacked) + 1) {
		d := w.claim(m.random.IntN(len(w.unacked)))
		if w.mayNack(d) && m.random.IntN(3) == 0 {
			d.held, d.nacks = false, d.nacks+1
			w.Nack(d.tag, false)
		} else {
			w.Ack(d.tag, false)
			m.record(&step{client: w.client, acked: []*copyState{d.copyState}})
		}
	}
	must(m.t, w.client.Flush())
}

func (m *model) acknowledgeFirst(w *worker, count int) {
	w.Ack(w.unacked[count-1].tag, true)
	for _, d := range w.unacked[:count] {
		m.record(&step{client: w.client, acked: []*copyState{d.copyState}})
	}
	w.unacked = w.unacked[count:]
}

func (m *model) transact(w *worker) {
	c, before := w.client, slices.Clone(w.unacked)
	t, err := c.Begin(0)
	must(m.t, err)
	s := &step{client: c}
	for range m.random.IntN(5) {
		dest := m.pickDestination()
		out, copies := m.compose(dest, 0)
		must(m.t, t.Publish(addressOf(m.t, c, dest), out))
		s.sent = append(s.sent, copies...)
	}
	for range m.random.IntN(len(w.unacked) + 1) {
		d := w.claim(m.random.IntN(len(w.unacked)))
		must(m.t, t.Ack(w.Channel, d.tag, false))
		s.acked = append(s.acked, d.copyState)
	}
	if m.random.IntN(4) == 0 {
		t.Abort()
		w.unacked = before
	} else {
		m.maybeSplit(c)
		must(m.t, t.Commit())
		m.record(s)
	}
	must(m.t, c.Flush())
}

// drain consumes everything.
func (m *model) drain() {
	for _, w := range slices.Clone(m.workers) {
		if !isVolatile(w.holder) {
			m.leave(w)
		}
	}
	for _, holder := range holders {
		m.join(holder, "", 2000)
	}
	m.settle()
	for len(m.copies) > 0 {
		for _, w := range m.workers {
			if len(w.unacked) > 0 {
				m.acknowledgeFirst(w, len(w.unacked))
				must(m.t, w.client.Flush())
			}
		}
		m.settle()
	}
}
