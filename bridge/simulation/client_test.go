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

// A publication is a published message, and what the oracle has seen of it.
type publication struct {
	id                         int
	from                       int
	dest                       name.Name
	colour                     string
	persistent, retain, clears bool
	timestamp                  int64         // is what its sender gives it, or 0
	lifetime                   time.Duration // is 0 if it never expires

	run     *run
	expires time.Time
	// concurrent are the earlier writes to its topic that other gateways were still storing, and that may count as later.
	concurrent []*publication

	confirmed atomic.Bool
	// isolated says that it was sent into a network at rest, and had arrived before anything changed.
	isolated bool
	routes   map[string]string // has the links that it has crossed, keyed by the gateway or the queue that it was for
	copies   map[[2]int]int    // counts its crossings, keyed by the gateways that it went from and to
	queued   map[name.Name]*queueOutcome
}

// A queueOutcome is what has become of a publication in one queue, at whichever gateways.
type queueOutcome struct {
	expected         bool
	offers, consumed int
}

func (pub *publication) in(q name.Name) *queueOutcome {
	if pub.queued[q] == nil {
		pub.queued[q] = new(queueOutcome)
	}
	return pub.queued[q]
}

func (pub *publication) String() string {
	return fmt.Sprintf("message %d (%s, %s, from %s, persistent %t, routes %v)", pub.id, pub.dest, pub.colour, gatewayName(pub.from), pub.persistent, pub.routes)
}

// An observation is a message as a subscriber or a link has it.
type observation struct {
	id        int // is that of its publication, unless it is headerless
	messageID message.ID
	// headerless says that it has none of its sender's headers, as a clearing has that comes from a gateway's table.
	headerless, empty bool
}

func observe(m *message.Message) observation {
	id, err := strconv.Atoi(string(m.Headers.Get("id")))
	return observation{id: id, messageID: m.ID, headerless: err != nil, empty: len(m.Body) == 0}
}

// identify returns the publication that has been observed. A headerless message stands for a clearing, or for a value that has expired.
func (w *world) identify(seen observation) *publication {
	pub := w.publications[seen.id]
	if seen.headerless {
		pub = w.byMessageID[seen.messageID]
	}
	switch {
	case pub == nil:
		w.fail("nobody has published the message %v", seen.messageID)
		return w.publications[0]
	case seen.headerless && (!seen.empty || !pub.leavesNoValue()):
		w.fail("%v has lost its headers", pub)
	case !seen.headerless && seen.empty != pub.clears:
		w.fail("%v has another body", pub)
	}
	return pub
}

// publish sends some messages that are like a template in one batch, and does not wait for them to be stored.
func (w *world) publish(g *gateway, template *publication, count int) {
	if g.run == nil {
		return
	}
	var concurrent []*publication
	if template.retain {
		concurrent = w.writesUnderWay(template.dest, g)
		w.sleep(time.Millisecond) // the newest write wins, so no two are equally new
		if g.run == nil {
			return
		}
	}
	c := g.publisher
	address, err := c.Address([]byte(w.plan.localName(g.index, template.dest).String()))
	for ; count > 0 && err == nil; count-- {
		pub := &publication{
			id: len(w.publications), from: g.index, dest: template.dest, colour: template.colour, isolated: template.isolated,
			persistent: template.persistent, retain: template.retain, clears: template.clears, run: g.run, concurrent: concurrent,
			routes: map[string]string{}, copies: map[[2]int]int{}, queued: map[name.Name]*queueOutcome{},
		}
		m := &message.Message{Retain: pub.retain, Headers: message.Headers{}.AddText("id", strconv.Itoa(pub.id)).AddText("colour", pub.colour)}
		if pub.persistent {
			m.QoS = 1
		}
		m.Timestamp = template.timestamp
		if template.lifetime > 0 {
			pub.expires = time.Now().Add(template.lifetime)
			m.Expires = pub.expires.UnixMilli()
		}
		if !pub.clears {
			m.Body = []byte("body")
		}
		w.publications = append(w.publications, pub)
		w.logf("publish %v, clears %t, lifetime %s", pub, pub.clears, template.lifetime)
		w.expectDeliveries(pub)
		err = c.Publish(address, m)
		w.byMessageID[m.ID] = pub
		c.After(func() { pub.confirmed.Store(true) })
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
	colour   string // is what its selector asks for, if it has one
	durable  bool
	retained bool
	window   int

	client  *core.Client // is nil while it is away
	channel *core.Channel
	session *core.Session
	inbox   inbox

	confirmed atomic.Bool // says that its gateway has answered its subscription

	// known says that every gateway must know of the subscription. The network has
	// come to rest since it was made, or was healthy when it confirmed a durable one.
	known          bool
	ended          bool
	expected       []*publication                // are those that it must still get
	got            map[int]bool                  // has the ids of the messages that it has got live
	saw            map[int]bool                  // has those that it has got live or retained
	last           map[string]int                // has the id of the last message that has come by each route
	retainedEvents map[name.Name][]retainedEvent // are those of each topic, in the order in which they came
}

func (s *subscriber) String() string {
	return fmt.Sprintf("subscriber %s (%s at %s, colour %q, durable %t)", s.id, s.name, s.at.name, s.colour, s.durable)
}

func (s *subscriber) selects(pub *publication) bool { return s.colour == "" || s.colour == pub.colour }

// An inbox is a queue.Sink.
type inbox struct {
	mu     sync.Mutex
	offers []offer
}

type offer struct {
	observation
	tag      uint64
	queue    name.Name
	retained bool
}

func (i *inbox) Offer(d *queue.Delivery) queue.Outcome {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !d.EndOfBrowse {
		i.offers = append(i.offers, offer{observe(d.Message), d.Tag, d.Queue, d.Retained})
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
	s.id = fmt.Sprint("s", w.serial)
	s.got, s.saw, s.last = map[int]bool{}, map[int]bool{}, map[string]int{}
	s.retainedEvents = map[name.Name][]retainedEvent{}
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
		w.logf("%v connects", s)
		s.client = s.at.broker.Connect(subscriberConnection{confirmed: &s.confirmed})
		s.channel = s.client.NewChannel(&s.inbox, queue.AckAll, s.window)
		w.must(s.open(w.plan.localName(s.at.index, s.name)))
		// The reply may wait for other gateways, which hear nothing unless the simulator goes on.
		s.client.Reply([]byte("subscribed"))
		w.must(s.client.Flush())
	})
}

// open subscribes to what the gateway calls local.
func (s *subscriber) open(local name.Name) (err error) {
	sub := &core.Subscription{ConsumerOptions: queue.ConsumerOptions{Name: local, MaxQoS: 1}, Retained: s.retained}
	if s.colour != "" {
		sub.Selector, err = selector.Parse("colour = '" + s.colour + "'")
		if err != nil {
			return err
		}
	}
	switch {
	case s.name == share:
		var resumed bool
		s.session, resumed, err = s.client.OpenSession(s.channel, core.SessionOptions{ID: s.id, Expiry: time.Hour})
		if resumed || err != nil {
			return err
		}
		return s.session.Subscribe(core.SessionFilter{Name: local, MaxQoS: 1}, core.SendNoRetained)
	case s.durable && s.name.Kind == name.Topic:
		if err := s.client.ClaimID(s.id); err != nil {
			return err
		}
		return s.channel.SubscribeDurably(sub, s.id, []name.Name{local})
	}
	return s.channel.Subscribe(sub)
}

// disconnect leaves what the subscriber has been offered unacknowledged.
func (w *world) disconnect(s *subscriber) {
	if s.client == nil {
		return
	}
	w.logf("%v disconnects", s)
	s.client.Close()
	for _, o := range s.inbox.take() {
		if o.queue.Path != "" {
			w.identify(o.observation).in(w.plan.oracleName(s.at.index, o.queue)).offers++
		}
	}
	s.client = nil
	s.ended = s.ended || !s.durable
}

// unsubscribe ends a subscription for good. A consumer queue goes on collecting.
func (w *world) unsubscribe(s *subscriber) {
	w.safely(s.at, func() {
		if s.client == nil {
			return
		}
		w.logf("%v unsubscribes", s)
		switch {
		case s.name == share:
			s.session.Unsubscribe(w.plan.localName(s.at.index, share))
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
				o.queue = w.plan.oracleName(s.at.index, o.queue)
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

// browse returns the messages of a queue that a selector matches, and leaves them where they are.
func (w *world) browse(g *gateway, n name.Name, matching *selector.Selector) []offer {
	sub := &core.Subscription{ConsumerOptions: queue.ConsumerOptions{Name: n, Selector: matching, Browse: new(queue.BrowseOptions)}}
	c, seen := g.broker.Connect(connection{}), new(inbox)
	w.must(c.NewChannel(seen, queue.AckNone, 0).Subscribe(sub))
	w.must(c.Sync())
	w.wait()
	c.Close()
	return seen.take()
}
