package link

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// Grants are the ACL of a peer that has dialled. It sends only what is inside Publish, and is sent only what is inside Subscribe.
// Nothing that Deny matches crosses in either direction.
type Grants = access.Rules

// A receiver is the half of a connection by which messages come. It belongs to the connection's reader.
type receiver struct {
	conn    *Conn
	control *flowControl
	started bool
	message message.Message
	routes  wire.EnvelopeCache[*inboundRoute]

	// These are about the batch under way.
	count    int64
	numbered []*inboundRoute // have had numbered messages
}

// An inboundRoute says what is to be done with the messages for one destination in one envelope.
type inboundRoute struct {
	core.InboundRoute
	envelope wire.Envelope
	onward   wire.Envelope // has no targets if the messages go no further
	denied   bool
	// These count the numbered messages of the batch under way.
	count, bytes int64
}

func newReceiver(c *Conn) *receiver {
	r := &receiver{conn: c, control: newFlowControl(c)}
	go r.control.run()
	return r
}

// start adopts the Progress that the sender has announced, so that the next message must have the number after it.
func (r *receiver) start(from Progress) {
	r.conn.link.Progress = from
	r.started = true
	r.control.start()
}

// receive hands the message in a frame to the core.
func (r *receiver) receive(t wire.Type, payload []byte) error {
	c, m := r.conn, &r.message
	carried := wire.Carried{Message: m}
	if err := carried.Decode(t, payload); err != nil {
		return err
	}
	if c.in != nil {
		c.in.message(&carried, m)
	}
	route, err := r.routes.Get(m.Dest, carried.Envelope, r.newRoute)
	if err != nil {
		return err
	}
	if !r.started {
		return errors.New("a message came before the link had started")
	}
	if t == wire.TypeNumbered {
		if err := r.countNumbered(route, carried.Number, len(payload)); err != nil {
			return err
		}
	}
	r.count++
	if route.denied {
		c.env.Broker.CountRefusal(limit.Grant)
		return nil
	}
	c.writer.Receive(&route.InboundRoute, m, carried.History)
	// One read may bring many messages, each for very many subscribers.
	if c.writer.FlushDue() {
		return c.EndBatch()
	}
	return nil
}

func (r *receiver) countNumbered(route *inboundRoute, number uint64, size int) error {
	progress := &r.conn.link.Progress
	if number != progress.Received+1 {
		return fmt.Errorf("message %d came where %d was due", number, progress.Received+1)
	}
	progress.Received = number
	if route.count == 0 {
		r.numbered = append(r.numbered, route)
	}
	route.count++
	route.bytes += int64(size)
	return nil
}

func (r *receiver) newRoute(published name.Name, encoded []byte) (*inboundRoute, error) {
	env := r.conn.env
	envelope, err := wire.ReadEnvelope(encoded)
	if err != nil {
		return nil, err
	}
	dest := envelope.Dest(published)
	route := &inboundRoute{InboundRoute: core.InboundRoute{Dest: dest, Replay: envelope.Replay, Envelope: encoded}, envelope: envelope}
	if err := dest.CheckPublish(); err != nil && !dest.IsShare() {
		if !r.conn.settings.Leaf {
			return nil, fmt.Errorf("a message cannot be taken: %w", err)
		}
		// The message was in doubt when the leaf's prefix changed, and would come again on every connection.
		route.denied = true
		env.Log.Warn().Str("peer", r.conn.link.Peer).Err(err).Msg("dropping a peer's messages that have no name here under the leaf's prefix")
		return route, nil
	}
	if !r.conn.peerMaySend(dest, published) {
		route.denied = true
		env.Log.Warn().Str("peer", r.conn.link.Peer).Stringer("destination", dest).
			Msg("dropping a peer's messages that its user's publish grants do not cover, or that are events which its bridge does not name")
		return route, nil
	}
	route.onward = envelope
	route.onward.Targets = nil
	route.onward.Hops++
	for _, target := range envelope.Targets {
		if target.Gateway != env.Gateway {
			route.onward.Targets = append(route.onward.Targets, target)
			continue
		}
		route.Here = true
		for _, path := range target.ConsumerQueues {
			route.ConsumerQueues = append(route.ConsumerQueues, name.OfQueue(path))
		}
	}
	if r.conn.settings.Leaf && len(route.onward.Targets) > 0 {
		return nil, errors.New("a message names another gateway, and the two ends of a leaf's link know only each other")
	}
	if env.Broker.Leaf != "" {
		route.Leaf, route.ConsumerQueues = env.Broker.Leaf, nil
	}
	if r.conn.settings.Leaf {
		for _, path := range envelope.Filled {
			route.Filled = append(route.Filled, name.OfQueue(path))
		}
	}
	if len(route.onward.Targets) > 0 {
		route.Forwarder = env.Host.NewRelay(dest, route.onward)
	}
	return route, nil
}

// peerMaySend reports whether the peer's grants cover a destination, and the name that the message itself bears, which subscribers see.
// The peer has been told its grants, so only a message that was in doubt when they changed is outside them.
func (c *Conn) peerMaySend(dest, published name.Name) bool {
	// An event is taken only by a bridge that names it, and never as a mount's.
	inward := c.settings.Options
	if c.link.Dialled { // only the dialling end pushes
		inward.Static = nil
	}
	for _, n := range [...]name.Name{dest, published} {
		if _, isWithin := c.settings.Prefix.Strip(n); !isWithin && !c.link.Dialled {
			return false
		}
		if c.env.Broker.IsEvent(n) && !inward.NamesEvent(n) {
			return false
		}
	}
	if c.grants == nil || dest.IsTemporary() && published == dest {
		return true
	}
	granted := func(n name.Name) bool {
		return slices.ContainsFunc(c.grants.Publish, func(grant name.Name) bool { return grant.Admits(n) }) &&
			!slices.ContainsFunc(c.grants.Deny, func(rule name.Name) bool { return rule.Covers(n.Unhidden(rule)) })
	}
	feed := c.env.Broker.FeedOf(dest)
	switch {
	case dest.IsShare():
		return dest.CheckFilter() == nil && granted(feed.Filter) && granted(published) && feed.Filter.Covers(published)
	case published == dest:
		return granted(dest)
	default:
		return granted(dest) && granted(published) && (feed == nil || feed.Filter.Covers(published))
	}
}

// endBatch stores the batch's last number in the same commit as its messages. The peer is sent the acknowledgement after that.
func (r *receiver) endBatch() {
	c := r.conn
	c.link.MessagesIn.Add(r.count)
	r.count, r.message = 0, message.Message{}
	if len(r.numbered) == 0 {
		return
	}
	c.env.Host.SaveProgress(c.writer, c.link)
	batches := make([]receivedBatch, len(r.numbered))
	for i, route := range r.numbered {
		batches[i] = receivedBatch{route, route.count, route.bytes}
		route.count, route.bytes = 0, 0
	}
	r.numbered = r.numbered[:0]
	last := c.link.Progress.Received
	c.writer.After(func() { r.control.stored(last, batches) })
}
