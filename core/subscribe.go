package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// pullReadTimeout is how long a pull whose time is up still waits for the store.
const pullReadTimeout = 2 * time.Second

// A Channel is a prefetch window of a client, and the subscriptions that deliver into it. STOMP has
// one for each subscription, and MQTT one for the connection. It belongs to its Client's goroutine.
type Channel struct {
	*queue.Window
	client        *Client
	subscriptions map[*Subscription]struct{}
}

// NewChannel returns a Channel that has at most prefetch deliveries unacknowledged.
func (c *Client) NewChannel(sink queue.Sink, mode queue.AckMode, prefetch int) *Channel {
	if c.login.principal.Mount != "" {
		sink = mountedSink{sink, c}
	}
	ch := &Channel{Window: c.recipient.NewWindow(sink, mode, prefetch), client: c}
	c.channels.Add(ch)
	return ch
}

// Pause holds deliveries back until the replies that are made before the matching Unpause have left.
func (ch *Channel) Pause() {
	ch.client.endRun()
	ch.Window.Pause()
}

// Unpause ends a Pause.
func (ch *Channel) Unpause() { ch.ResumeAfter(ch.Window.Unpause) }

// ResumeAfter waits, without blocking, until all that the client has done is durable and its
// replies are queued. Then it calls task, perhaps in another goroutine, and offers messages again.
func (ch *Channel) ResumeAfter(task func()) {
	ch.client.afterReplies(func(s *queue.Scratch) {
		task()
		ch.ResumeIn(s)
	})
}

// Nack refuses a delivery, and with cumulative all earlier ones. An unknown tag is ignored.
func (ch *Channel) Nack(tag uint64, cumulative bool) {
	ch.client.nack(ch.Take(queue.RangeTo(tag, cumulative)))
}

// Reject dead-letters some deliveries at once, for a cause that their consumer has given.
func (ch *Channel) Reject(r queue.Range, cause string) {
	c := ch.client
	dead, durable := queue.Reject(c.scratch().Scratch, ch.Take(r))
	c.unsynced = c.unsynced || durable
	c.deadLetter(dead, cause)
}

// GiveUp is for deliveries that their consumer has retried by itself for long enough. It is Reject, unless
// their queue's policy sets a redelivery delay, and so asks the gateway for further attempts.
func (ch *Channel) GiveUp(r queue.Range, cause string) {
	c := ch.client
	dead, durable := queue.GiveUp(c.scratch().Scratch, ch.Take(r))
	c.unsynced = c.unsynced || durable
	c.deadLetter(dead, cause)
}

// Expire removes some deliveries that have expired in their consumer's buffer.
func (ch *Channel) Expire(r queue.Range) { ch.client.deadLetter(queue.Expire(ch.Take(r)), "expired") }

// Resize is queue.Window.Resize, and tells the other gateways.
func (ch *Channel) Resize(prefetch int) {
	b := ch.client.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	for sub := range ch.subscriptions {
		b.advertiseConsumer(sub, -1)
	}
	ch.Window.Resize(prefetch)
	for sub := range ch.subscriptions {
		b.advertiseConsumer(sub, 1)
	}
}

// EndPull is queue.Window.EndPull. It first waits, for a while, for the reads of the store that
// may bring the pull its message, so that a queue which has messages does not seem empty. It may be called from anywhere.
func (ch *Channel) EndPull(pull uint64) (wasEmpty bool) {
	var queues []*destination
	ch.client.broker.mu.RLock()
	for sub := range ch.subscriptions {
		queues = slices.AppendSeq(queues, maps.Keys(sub.consumers))
	}
	ch.client.broker.mu.RUnlock()
	deadline := time.Now().Add(pullReadTimeout)
	for _, d := range queues {
		isReading := true
		for isReading && ch.IsPulling(pull) {
			isReading = d.AwaitRead(time.After(time.Until(deadline)))
		}
	}
	return ch.Window.EndPull(pull)
}

// Close ends the channel's subscriptions, and requeues what it has not acknowledged.
func (ch *Channel) Close() {
	c := ch.client
	ch.Pause()
	c.settleAcks()
	ch.Window.Close(c.scratch().Scratch)
	if len(ch.subscriptions) > 0 {
		c.broker.mu.Lock()
		for sub := range ch.subscriptions {
			ch.unsubscribe(sub)
		}
		c.broker.mu.Unlock()
	}
	c.channels.Remove(ch)
}

// A Subscription is one topic, queue or filter that a Channel takes messages from.
// Its exported fields are set before Subscribe, which adds the client's mount to its Name, and never change afterwards.
type Subscription struct {
	queue.ConsumerOptions
	// LabelSize is the bytes that the adapter keeps for the subscription, which count toward the limits.
	LabelSize int
	// Retained asks for the retained values of a topic filter, ahead of its live messages.
	Retained bool
	// NoLocal leaves out what the same client publishes to a topic.
	NoLocal bool

	// Broker.mu guards the rest.
	window    *queue.Window
	consumers map[*destination]*queue.Consumer
	binding   *binding     // ties a topic filter to a buffer of the subscription's own
	share     *destination // is the shared subscription that it is a member of
	// admits says which queues a proxy consumer or a bridge takes from. It is nil for any other subscription.
	admits     func(queue name.Name) bool
	isWildcard bool // it takes from every queue that its filter matches
	denied     bool // its client's ACL no longer covers its queues, so it draws nothing from other gateways
	// serial is 0 unless there are events about it, which show the durableName of a durable subscription.
	serial      uint64
	durableName string
}

func (sub *Subscription) weight() int {
	return subscriptionWeight(sub.Name, len(sub.Selector.String())+sub.LabelSize)
}

// Subscribe starts the deliveries of a subscription. If that makes durable state, the client's next reply waits for it.
func (ch *Channel) Subscribe(sub *Subscription) error {
	c, b := ch.client, ch.client.broker
	sub.Name = c.mounted(sub.Name)
	if err := c.checkSubscribe(sub.Name); err != nil {
		return err
	}
	if sub.Browse != nil && sub.Name.Kind != name.Queue {
		return fmt.Errorf("%.200s is a topic, and only a queue can be browsed", sub.Name)
	}
	var firstPage prefetched
	if sub.Retained {
		firstPage = b.prefetchFirstPage(nil, sub.Name)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.roomForSubscription(sub.Name, c.subscriptionWeight+sub.weight(), sub.Browse == nil); err != nil {
		return err
	}
	if err := cmp.Or(c.roomInClass(sub.Name), c.roomInShareForSubscription(sub.weight())); err != nil {
		return err
	}
	if sub.Name.Kind == name.Queue {
		ch.subscribeToQueues(sub)
	} else {
		ch.subscribeToTopics(sub, firstPage)
	}
	return nil
}

// SubscribeToAll is Subscribe for each of some names, with the options of one subscription. If it fails, the caller closes the channel.
func (ch *Channel) SubscribeToAll(options Subscription, names []name.Name) error {
	// A list that is refused must not leave a consumer queue collecting.
	for _, n := range names {
		if err := ch.client.checkSubscribe(ch.client.mounted(n)); err != nil {
			return err
		}
	}
	for _, n := range names {
		sub := options
		sub.Name = n
		if err := ch.Subscribe(&sub); err != nil {
			return err
		}
	}
	return nil
}

// Unsubscribe stops the deliveries of a subscription. Those that have been made can still be acknowledged.
func (ch *Channel) Unsubscribe(sub *Subscription) {
	ch.client.broker.mu.Lock()
	defer ch.client.broker.mu.Unlock()
	ch.unsubscribe(sub)
}

// Everything below needs Broker.mu.

// adopt makes a subscription the channel's.
func (ch *Channel) adopt(sub *Subscription) {
	c := ch.client
	sub.begin(ch.Window)
	sub.denied = sub.Name.Kind == name.Queue && !c.mayDrawFrom(sub.Name)
	c.recheckACL(sub.Name)
	if ch.subscriptions == nil {
		ch.subscriptions = map[*Subscription]struct{}{}
	}
	ch.subscriptions[sub] = struct{}{}
	c.subscriptions.Add(sub)
	c.noteConsumerAdded(sub)
	c.countInClass(sub, 1)
	c.countSubscriptions(sub.weight())
}

func (c *Client) countSubscriptions(weight int) {
	c.subscriptionWeight += weight
	if c.session == nil { // a session counts its subscriptions itself, since they outlast the connection
		c.login.account.countSubscriptions(weight)
	}
}

// subscribeToTopics gives a subscription a buffer of its own, and binds that to its topics.
func (ch *Channel) subscribeToTopics(sub *Subscription, firstPage prefetched) {
	c, b := ch.client, ch.client.broker
	ch.adopt(sub)
	d := b.newBuffer(c.String() + " on " + sub.Name.String())
	c.screen(d)
	sub.attach(d)
	sub.binding = &binding{dest: d, topics: sub.Name, filter: selectorFilter(sub.Selector), maxQoS: sub.MaxQoS, wantsRetained: sub.Retained}
	if sub.NoLocal {
		sub.binding.excludes = func(from *Client) bool { return from == c }
	}
	b.bind(sub.binding)
	if sub.Retained {
		sub.binding.startReplay(&c.Writer, firstPage)
	}
}

// subscribeToQueues attaches a subscription to the queues that its name stands for.
func (ch *Channel) subscribeToQueues(sub *Subscription) {
	w, b, n := &ch.client.Writer, ch.client.broker, sub.Name
	ch.adopt(sub)
	sub.Criteria = new(sub.queueDemand()).Criteria()
	switch {
	case sub.Browse != nil:
		b.attachBrowser(sub)
	case b.namesOneQueue(n):
		d := b.namedQueue(n)
		b.collectForSubscriber(w, d)
		if n.IsShare() && ch.client.session == nil { // a session is a member itself, and must not count twice
			sub.share = b.joinShare(n)
		}
		b.attachByName(sub, d)
	default:
		b.attachByWildcard(sub)
	}
	b.advertiseConsumer(sub, 1)
}

func (b *Broker) attachBrowser(sub *Subscription) {
	one := b.namesOneQueue(sub.Name)
	for _, d := range b.queuesUnder(sub.Name) {
		if !one || d.Name() == sub.Name {
			sub.attach(d)
		}
	}
	if len(sub.consumers) == 0 { // the browser must still be told that it has seen everything
		sub.attach(b.newBuffer("an empty browse"))
	}
}

// attachByName attaches a subscription to the queue of its name, and to those whose names match that by a wildcard.
func (b *Broker) attachByName(sub *Subscription, d *destination) {
	sub.attach(d)
	for _, wildcard := range b.wildcardQueues.Match(nil, sub.Name.Path) {
		sub.attach(wildcard)
	}
}

// attachByWildcard attaches a subscription to every queue that its filter matches, now and later.
func (b *Broker) attachByWildcard(sub *Subscription) {
	sub.isWildcard = true
	b.wildcardConsumers.Add(sub.Name.Path, sub)
	for _, d := range b.queuesUnder(sub.Name) {
		sub.attach(d)
	}
}

// begin readies a subscription for attach. Its deliveries start at the end of the batch of the window's writer.
func (sub *Subscription) begin(window *queue.Window) {
	sub.window, sub.consumers = window, map[*destination]*queue.Consumer{}
	window.ResumeLater()
}

// attach gives the subscription a consumer at a destination, unless it has one there.
func (sub *Subscription) attach(d *destination) {
	if sub.consumers[d] != nil || sub.admits != nil && !sub.admits(d.Name()) {
		return
	}
	sub.consumers[d] = d.Attach(sub.window, &sub.ConsumerOptions)
	if d.isNamed() {
		d.subscriptions.Add(sub)
	}
}

func (ch *Channel) unsubscribe(sub *Subscription) {
	c, b := ch.client, ch.client.broker
	delete(ch.subscriptions, sub)
	c.subscriptions.Remove(sub)
	c.noteConsumerRemoved(sub)
	c.countInClass(sub, -1)
	c.countSubscriptions(-sub.weight())
	b.advertiseConsumer(sub, -1)
	if sub.binding != nil {
		b.unbind(&c.Writer, sub.binding)
	}
	b.detach(&c.Writer, sub)
	if sub.share != nil {
		b.leaveShare(&c.Writer, sub.share)
	}
}

// detach removes all consumers of a subscription, and deletes a buffer that it has read.
func (b *Broker) detach(w *Writer, sub *Subscription) {
	if sub.isWildcard {
		b.wildcardConsumers.Remove(sub.Name.Path, sub)
	}
	for d, consumer := range sub.consumers {
		if !d.isDurable() {
			d.Delete()
		}
		d.subscriptions.Remove(sub)
		consumer.Detach(w.scratch().Scratch)
	}
	sub.consumers = nil
	sub.window.ForgetWaiting(&sub.ConsumerOptions)
}
