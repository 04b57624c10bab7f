package openwire

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/protocols/openwire/command"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// A consumer is a JMS consumer or browser, and the queue.Sink of its channel.
type consumer struct {
	// These never change.
	conn    *connection
	id      command.ID
	user    string
	version int32
	// dropsDuplicates says that the client uses the failover transport, and so discards a message whose id it has seen at the same destination.
	dropsDuplicates bool
	// isTransient says that it is on topics and not durable, so that what it holds ends with it.
	isTransient bool
	channel     *core.Channel
	browser     *browser // is nil unless it only looks at the messages

	sender transport.Sender

	// connection.mu guards these.
	pullTimer   *time.Timer // ends the last pull, if that has a timeout
	pullTimeout int64       // is that of the last pull, as the client has sent it
	// reclaimed has the tags of the messages that the client's program has had on an earlier connection, in an open transaction.
	reclaimed []uint64
	// isPastReplay says that the client has used the consumer on this connection, and so has no transaction left to replay for it.
	isPastReplay bool
}

// A browser is the prefetch window of a QueueBrowser. The core keeps no window for one, since its messages need no acknowledgement.
type browser struct {
	mu       sync.Mutex
	prefetch int64
	// sent numbers its messages from 1. It may be sent those up to allowed.
	sent, allowed int64
	ended         bool // says that the client has been told of the end of the queue
}

// subscribe handles a ConsumerInfo. It sends the response itself, ahead of the first message.
func (c *connection) subscribe(h command.Header, info command.ConsumerInfo) error {
	if err := c.decoder.Err(); err != nil {
		return err
	}
	l := c.login
	err := l.checkOwns(&info.ID)
	var started *consumer
	switch {
	case err != nil:
	case l.consumers[memberOf(&info.ID)] != nil: // the failover transport may send it twice
	case watchesTemporaries(&info):
		c.server.temporaries.watch(c, info.ID)
	default:
		started, err = c.startConsumer(&info)
	}
	c.respond(h, err)
	if started != nil {
		started.channel.Unpause()
	}
	return nil
}

// startConsumer returns a consumer whose channel is paused.
func (c *connection) startConsumer(info *command.ConsumerInfo) (*consumer, error) {
	l := c.login
	names, err := c.namesToConsume(info.Destination)
	if err != nil {
		return nil, aboutDestination(err)
	}
	condition, err := selector.Parse(string(info.Selector))
	if err != nil {
		return nil, as(command.InvalidSelectorException, err)
	}
	sub := core.Subscription{
		ConsumerOptions: queue.ConsumerOptions{MaxQoS: 2, Selector: condition, Priority: int(info.Priority), Exclusive: info.Exclusive},
		Retained:        info.Retroactive, NoLocal: info.NoLocal,
	}
	s := &consumer{conn: c, id: info.ID, user: l.user, version: c.version, dropsDuplicates: l.audit != nil}
	s.isTransient = len(info.SubscriptionName) == 0 && !slices.ContainsFunc(names, func(n name.Name) bool { return n.Kind == name.Queue })
	s.id.Connection = l.id
	mode := queue.AckAll
	if info.Browser {
		s.browser, sub.Browse, mode = new(browser), new(queue.BrowseOptions), queue.AckNone
	}
	s.channel = c.client.NewChannel(s, mode, 0)
	s.sender.Resume = s.channel.Resume
	s.channel.Pause()
	s.setPrefetch(info.Prefetch)

	if len(info.SubscriptionName) > 0 && !info.Browser {
		sub.Name = names[0]
		err = s.channel.SubscribeDurably(&sub, string(info.SubscriptionName), names)
	} else {
		err = s.channel.SubscribeToAll(sub, names)
	}
	if err != nil {
		s.channel.Close()
		if !errors.Is(err, core.ErrInUse) {
			err = aboutDestination(err)
		}
		return nil, err
	}
	if l.consumers == nil {
		l.consumers = map[memberID]*consumer{}
	}
	l.consumers[memberOf(&s.id)] = s
	return s, nil
}

func (c *connection) namesToConsume(d command.Destination) ([]name.Name, error) {
	names, err := c.appendNames(nil, d)
	for _, n := range names {
		_, isOwn := c.login.temporaries[n]
		if n.IsTemporary() && !isOwn {
			return nil, fmt.Errorf("temporary destination %.200q has been deleted, or is another connection's", d.Name)
		}
	}
	return names, err
}

// useConsumer returns the consumer that a command is for. It returns nil for one that has been closed, whose commands may still be on their way.
func (c *connection) useConsumer(id *command.ID) *consumer {
	if c.login.checkOwns(id) != nil {
		return nil
	}
	s := c.login.consumers[memberOf(id)]
	if s != nil {
		s.isPastReplay = true
	}
	return s
}

func (c *connection) setPrefetch(control command.ConsumerControl) error {
	if s := c.useConsumer(&control.ID); s != nil {
		s.setPrefetch(control.Prefetch)
	}
	return nil
}

func (s *consumer) setPrefetch(prefetch int32) {
	prefetch = max(prefetch, 0)
	if s.browser == nil {
		s.channel.Resize(int(prefetch))
		return
	}
	s.browser.mu.Lock()
	defer s.browser.mu.Unlock()
	s.browser.prefetch = int64(prefetch)
	s.browser.allowed = s.browser.sent + s.browser.prefetch
	s.channel.ResumeLater()
}

// pull lets a consumer with a prefetch of 0 have one message. The client has no timer, so it is sent an empty dispatch when its time is up.
func (c *connection) pull(p command.MessagePull) error {
	s := c.useConsumer(&p.ID)
	switch {
	case s == nil:
	case s.browser != nil:
		s.pullForBrowser()
	default:
		s.pullTimeout = p.Timeout
		s.startPull()
	}
	return nil
}

// maxPullTimeout is the longest time, in milliseconds, that a time.Duration can hold.
const maxPullTimeout = math.MaxInt64 / int64(time.Millisecond)

// startPull does nothing unless the prefetch is 0. A timeout of 0 means that the client waits for ever, and a negative one that it does not wait.
func (s *consumer) startPull() {
	c := s.conn
	pull := s.channel.Pull()
	s.stopPullTimer()
	if pull == 0 || s.pullTimeout == 0 {
		return
	}
	timeout := time.Duration(min(max(s.pullTimeout, 0), maxPullTimeout)) * time.Millisecond
	// A program that sends a message and then receives without waiting must find it, so this connection's commits come first.
	committed := make(chan struct{})
	c.client.After(func() { close(committed) })
	s.pullTimer = time.AfterFunc(timeout, func() {
		select {
		case <-committed:
			s.endPull(pull)
		case <-c.server.Broker.Failed():
		}
	})
}

func (s *consumer) endPull(pull uint64) {
	s.channel.Resume()
	if s.channel.EndPull(pull) {
		s.conn.conn.Reply(command.AppendNullDispatch(nil, &s.id))
		s.conn.conn.Flush()
	}
}

func (s *consumer) stopPullTimer() {
	if s.pullTimer != nil {
		s.pullTimer.Stop()
		s.pullTimer = nil
	}
}

// pullForBrowser has no timeout, since an empty dispatch would end the browse.
func (s *consumer) pullForBrowser() {
	b := s.browser
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		s.conn.conn.Reply(command.AppendNullDispatch(nil, &s.id))
	}
	b.allowed = max(b.allowed, b.sent+1)
	s.channel.ResumeLater()
}

// closeConsumers closes consumers whose client has said which message its program saw last.
// The later messages have only been prefetched, so they go back to their queues as if they had never left.
//
// A session or a connection names one message for all its consumers. If that one is unacknowledged, the program may have seen
// earlier messages of the other consumers too, and those come back as redelivered. Otherwise it has acknowledged what it saw.
func (c *connection) closeConsumers(consumers []*consumer, lastDelivered int64) {
	isUnacknowledged := false
	for _, s := range consumers {
		s.channel.Pause() // none of them must be handed what another one requeues
		isUnacknowledged = isUnacknowledged || lastDelivered > 0 && s.channel.Holds(uint64(lastDelivered))
	}
	for _, s := range consumers {
		if isUnacknowledged {
			s.channel.MarkSeen(uint64(lastDelivered))
		}
		if lastDelivered != command.UnknownDelivered {
			s.channel.UncountUnseen()
		}
		s.channel.Close()
		s.stop()
		delete(c.login.consumers, memberOf(&s.id))
	}
}

// stop ends what the consumer has outside the core.
func (s *consumer) stop() {
	s.stopPullTimer()
	s.conn.senders.Remove(&s.sender)
}

func (c *connection) deleteDurable(subscription []byte) error {
	err := c.client.DeleteDurable(string(subscription))
	if errors.Is(err, core.ErrInUse) {
		return err
	}
	return aboutDestination(err)
}

// Offer implements queue.Sink.
func (s *consumer) Offer(d *queue.Delivery) queue.Outcome {
	b := s.browser
	if b == nil {
		return s.dispatch(d, int64(d.Tag))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if d.EndOfBrowse {
		b.ended = true
		s.conn.conn.Reply(command.AppendNullDispatch(nil, &s.id))
		return queue.Accepted
	}
	if b.sent >= b.allowed {
		return queue.Full
	}
	outcome := s.dispatch(d, b.sent+1)
	if outcome == queue.Accepted {
		b.sent++
	}
	return outcome
}

// dispatchOverhead is a guess at the fields of a dispatch that have a fixed length, or are ids.
const dispatchOverhead = 512

// dispatch sends a message under a number, by which the client's acknowledgement names it.
func (s *consumer) dispatch(d *queue.Delivery, brokerSequence int64) queue.Outcome {
	c := s.conn
	// The delivery's memo serves as working memory. It holds no encoding afterwards.
	half := cap(d.Memo) / 2
	w := messageWriter{
		speller:    speller{temporaries: &c.server.temporaries, user: s.user, scratch: d.Memo[:0:half]},
		properties: command.Properties{Bytes: d.Memo[half:half:cap(d.Memo)]},
	}
	dispatch := command.Dispatch{Version: s.version, Consumer: &s.id, Redeliveries: int32(d.Count - 1)}
	m := &dispatch.Message
	sharesBody := w.write(m, d)
	if d.Dest.IsAdvisory() {
		dispatch.Advisory = advisoryOf(d.Body)
	}
	if dispatch.Advisory != nil {
		m.Type, m.Content = command.TypePlainMessage, nil
	}
	if s.dropsDuplicates && len(d.Headers) > 0 && d.Dest == d.Queue {
		w.distinguishDeadLetter(&m.ID, d.Message)
	}
	m.ID.BrokerSequence = brokerSequence
	d.Memo, d.MemoKey = d.Memo[:0], 0
	if needed := max(len(w.scratch), len(m.Properties)); needed > half && needed <= keptScratch {
		d.Memo = make([]byte, 0, 4*needed)
	}
	if !command.FitsString(m.Destination.Name) {
		return queue.Declined
	}

	isLong := sharesBody && len(m.Content) >= transport.LongBody
	size := dispatchOverhead + 2*len(m.Destination.Name) + len(m.Properties)
	if !isLong {
		size += len(m.Content)
	}
	out := c.senders.Begin(c.conn, &s.sender, size)
	switch {
	case out == nil:
		return queue.Full
	case isLong:
		head, tail := dispatch.AppendAround(out)
		c.conn.EndWithBody(head, d.LastingBody(), tail)
	default:
		c.conn.End(dispatch.Append(out))
	}
	return queue.Accepted
}

// Flush implements queue.Sink.
func (s *consumer) Flush() { s.conn.conn.Flush() }

// Lagging implements queue.Sink.
func (s *consumer) Lagging() { s.conn.conn.InterruptIfStalled(queue.ErrTooSlow) }
