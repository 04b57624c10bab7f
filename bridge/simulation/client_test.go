package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
)

// A letter is a published message, and what the oracle has seen of it.
type letter struct {
	id                         int
	from                       int
	dest                       name.Name
	colour                     string
	persistent, retain, clears bool
	timestamp                  int64         // as its sender gives it, or 0
	lifetime                   time.Duration // or 0 if it never expires

	run     *run
	expires time.Time
	// rivals are the earlier writes to its topic that other gateways were still storing, and that may count as later.
	rivals []*letter

	confirmed atomic.Bool
	// lone says that it was sent into a network at rest, and had arrived before anything changed.
	lone   bool
	routes map[string]string // the links that it crossed, by the gateway or the queue that it was for
	copies map[[2]int]int    // by the gateways that it went from and to
	queued map[name.Name]*queued
}

// queued is a letter's fate in one queue, wherever that is.
type queued struct {
	owed             bool
	offers, consumed int
}

func (l *letter) in(q name.Name) *queued {
	if l.queued[q] == nil {
		l.queued[q] = new(queued)
	}
	return l.queued[q]
}

func (l *letter) String() string {
	return fmt.Sprintf("message %d (%s, %s, from %s, persistent %t, routes %v)", l.id, l.dest, l.colour, gatewayName(l.from), l.persistent, l.routes)
}

// A sighting is a message as a subscriber or a link has it.
type sighting struct {
	id        int // of its letter, unless it is bare
	messageID message.ID
	// bare says that it has none of its sender's headers, as a clearing has that comes from a gateway's table.
	bare, empty bool
}

func sightingOf(m *message.Message) sighting {
	id, err := strconv.Atoi(string(m.Headers.Get("id")))
	return sighting{id: id, messageID: m.ID, bare: err != nil, empty: len(m.Body) == 0}
}

// identify returns the letter that was sighted. A bare one stands for a clearing, or for a value that has expired.
func (w *world) identify(seen sighting) *letter {
	l := w.letters[seen.id]
	if seen.bare {
		l = w.byMessageID[seen.messageID]
	}
	switch {
	case l == nil:
		w.fail("nobody has published the message %v", seen.messageID)
		return w.letters[0]
	case seen.bare && (!seen.empty || !l.isVoid()):
		w.fail("%v has lost its headers", l)
	case !seen.bare && seen.empty != l.clears:
		w.fail("%v has another body", l)
	}
	return l
}

// publish sends copies of a letter in one batch, and does not wait for them to be stored.
func (w *world) publish(g *gateway, like *letter, count int) {
	if g.run == nil {
		return
	}
	var rivals []*letter
	if like.retain {
		rivals = w.writesUnderWay(like.dest, g)
		w.sleep(time.Millisecond) // the newest write wins, so no two are equally new
		if g.run == nil {
			return
		}
	}
	c := g.publisher
	address, err := c.Address([]byte(like.dest.String()))
	for ; count > 0 && err == nil; count-- {
		l := &letter{
			id: len(w.letters), from: g.index, dest: like.dest, colour: like.colour, lone: like.lone,
			persistent: like.persistent, retain: like.retain, clears: like.clears, run: g.run, rivals: rivals,
			routes: map[string]string{}, copies: map[[2]int]int{}, queued: map[name.Name]*queued{},
		}
		m := &message.Message{Retain: l.retain, Headers: message.Headers{}.AddText("id", strconv.Itoa(l.id)).AddText("colour", l.colour)}
		if l.persistent {
			m.QoS = 1
		}
		m.Timestamp = like.timestamp
		if like.lifetime > 0 {
			l.expires = time.Now().Add(like.lifetime)
			m.Expires = l.expires.UnixMilli()
		}
		if !l.clears {
			m.Body = []byte("body")
		}
		w.letters = append(w.letters, l)
		w.note("publish %v, clears %t, lifetime %s", l, l.clears, like.lifetime)
		w.owe(l)
		err = c.Publish(address, m)
		w.byMessageID[m.ID] = l
		c.After(func() { l.confirmed.Store(true) })
	}
	if err != nil {
		w.fail("%s refuses a message: %v", g.name, err)
	}
	_ = c.Flush() // a kill shows in the confirmations
	w.wait()
}

// A subscriber is one client with one subscription, of a topic filter or a queue.
type subscriber struct {
	at       *gateway
	id       string
	name     name.Name
	colour   string // that its selector asks for, if it has one
	durable  bool
	retained bool
	window   int

	client  *core.Client // nil while it is away
	channel *core.Channel
	session *core.Session
	inbox   inbox

	confirmed atomic.Bool // its gateway has answered its subscription

	known bool // the network has come to rest since it subscribed, or was healthy when it confirmed a durable subscription
	ended bool
	owed  []*letter
	got   map[int]bool // live
	saw   map[int]bool // live or retained
	last  map[string]int
	words map[name.Name][]word // on each topic, in the order in which they came
}

func (s *subscriber) String() string {
	return fmt.Sprintf("subscriber %s (%s at %s, colour %q, durable %t)", s.id, s.name, s.at.name, s.colour, s.durable)
}

func (s *subscriber) selects(l *letter) bool { return s.colour == "" || s.colour == l.colour }

// An inbox is a queue.Sink.
type inbox struct {
	mu     sync.Mutex
	offers []offer
}

type offer struct {
	sighting
	tag      uint64
	queue    name.Name
	retained bool
}

func (i *inbox) Offer(d *queue.Delivery) queue.Outcome {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !d.EndOfBrowse {
		i.offers = append(i.offers, offer{sightingOf(d.Message), d.Tag, d.Queue, d.Retained})
	}
	return queue.Accepted
}

func (*inbox) Flush()   {}
func (*inbox) Lagging() {}

func (i *inbox) take() (offers []offer) {
	i.mu.Lock()
	defer i.mu.Unlock()
	offers, i.offers = i.offers, nil
	return offers
}

func (w *world) subscribe(s *subscriber) *subscriber {
	s.id, s.got, s.saw, s.last = fmt.Sprint("s", w.serial), map[int]bool{}, map[int]bool{}, map[string]int{}
	s.words = map[name.Name][]word{}
	w.serial++
	if s.at.run != nil {
		w.subscribers = append(w.subscribers, s)
		w.connect(s)
	}
	if s.client == nil {
		s.ended = true
		w.subscribers = slices.DeleteFunc(w.subscribers, func(other *subscriber) bool { return other == s })
	}
	return s
}

func (w *world) connect(s *subscriber) {
	if s.client != nil || s.ended {
		return
	}
	w.safely(s.at, func() {
		w.note("%v connects", s)
		s.client = s.at.broker.Connect(subscriberPeer{confirmed: &s.confirmed})
		s.channel = s.client.NewChannel(&s.inbox, queue.AckAll, s.window)
		w.must(s.open())
		// The reply may wait for other gateways, which hear nothing unless the simulator goes on.
		s.client.Reply([]byte("subscribed"))
		w.must(s.client.Flush())
	})
}

func (s *subscriber) open() (err error) {
	source := &core.Subscription{ConsumerOptions: queue.ConsumerOptions{Name: s.name, MaxQoS: 1}, Retained: s.retained}
	if s.colour != "" {
		if source.Selector, err = selector.Parse("colour = '" + s.colour + "'"); err != nil {
			return err
		}
	}
	switch {
	case s.name == share:
		var resumed bool
		if s.session, resumed, err = s.client.OpenSession(s.channel, core.SessionOptions{ID: s.id, Expiry: time.Hour}); resumed || err != nil {
			return err
		}
		return s.session.Subscribe(core.SessionFilter{Name: share, MaxQoS: 1}, core.SendNoRetained)
	case s.durable && s.name.Kind == name.Topic:
		if err := s.client.ClaimID(s.id); err != nil {
			return err
		}
		return s.channel.SubscribeDurably(source, s.id, []name.Name{s.name})
	}
	return s.channel.Subscribe(source)
}

// disconnect leaves what the subscriber has been offered unacknowledged.
func (w *world) disconnect(s *subscriber) {
	if s.client == nil {
		return
	}
	w.note("%v disconnects", s)
	s.client.Close()
	for _, o := range s.inbox.take() {
		if o.queue.Path != "" {
			w.identify(o.sighting).in(o.queue).offers++
		}
	}
	s.client, s.ended = nil, s.ended || !s.durable
}

// unsubscribe ends a subscription for good. A consumer queue goes on collecting.
func (w *world) unsubscribe(s *subscriber) {
	w.safely(s.at, func() {
		if s.client == nil {
			return
		}
		w.note("%v unsubscribes", s)
		switch {
		case s.name == share:
			s.session.Unsubscribe(share)
			w.releaseShare()
		case s.durable && s.name.Kind == name.Topic:
			s.channel.Close()
			w.must(s.client.DeleteDurable(s.id))
		}
		w.commit(s)
		s.ended = true
		w.disconnect(s)
	})
}

// consume acknowledges what a subscriber has been offered, and reports whether there was anything.
func (w *world) consume(s *subscriber) bool {
	if s.client == nil || s.at.commits.isShut() || s.at.hasLostStore() {
		return false
	}
	offers := s.inbox.take()
	if len(offers) > 0 {
		w.safely(s.at, func() {
			for _, o := range offers {
				w.checkDelivery(s, o)
				s.channel.Ack(o.tag, false)
			}
			w.commit(s)
		})
	}
	return len(offers) > 0
}

// commit stores all that a subscriber has done. Client.Sync would also wait for a confirmation that other gateways hold up.
func (w *world) commit(s *subscriber) {
	s.client.After(func() {})
	w.must(s.client.Flush())
	w.wait()
}

// peek returns what a source is offered at once, and leaves it where it is.
func (w *world) peek(g *gateway, source *core.Subscription) []offer {
	c, seen := g.broker.Connect(peer{}), new(inbox)
	w.must(c.NewChannel(seen, queue.AckNone, 0).Subscribe(source))
	w.must(c.Sync())
	w.wait()
	c.Close()
	return seen.take()
}
