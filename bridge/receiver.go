package bridge

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A receiver is the half of a connection by which messages come.
type receiver struct {
	conn     *conn
	started  bool
	unsaved  bool // the link's progress has changed in the batch under way
	message  message.Message
	arrivals envelopeCache[*arrival]
	touched  []*arrival // in the batch under way
	count    int64
	granter  *granter
}

// An arrival is what is to be done with the messages for one destination in one envelope.
type arrival struct {
	core.Arrival
	envelope wire.Envelope
	onward   wire.Envelope // with no targets if they go no further
	denied   bool
	// Of the numbered messages in the batch under way:
	count, bytes int64
}

func newReceiver(c *conn) *receiver {
	r := &receiver{conn: c, granter: newGranter(c)}
	go r.granter.run()
	return r
}

// start takes the sender's word for where its numbers go on from.
func (r *receiver) start(from progress) {
	r.conn.link.progress, r.started = from, true
	r.granter.begin()
}

func (r *receiver) arrive(t wire.Type, payload []byte) error {
	carried := wire.Carried{Message: &r.message}
	if err := carried.Decode(t, payload); err != nil {
		return err
	}
	m, progress := &r.message, &r.conn.link.progress
	a, err := r.arrivals.get(m.Dest, carried.Envelope, r.newArrival)
	switch {
	case err != nil:
		return err
	case !r.started:
		return errors.New("a message came before the link had started")
	case t == wire.TypeTransient:
	case carried.Number != progress.received+1:
		return fmt.Errorf("message %d came where %d was due", carried.Number, progress.received+1)
	default:
		progress.received, r.unsaved = carried.Number, true
		if a.count, a.bytes = a.count+1, a.bytes+int64(len(payload)); a.count == 1 {
			r.touched = append(r.touched, a)
		}
	}
	if r.count++; a.denied {
		r.conn.network.broker.Refusals[limit.Grant].Add(1)
		return nil
	}
	r.conn.client.Arrive(&a.Arrival, m, carried.History)
	// One read may bring many messages, each for very many subscribers.
	if r.conn.client.FlushDue() {
		return r.conn.EndBatch()
	}
	return nil
}

func (r *receiver) newArrival(published name.Name, encoded []byte) (*arrival, error) {
	n := r.conn.network
	envelope, err := wire.ReadEnvelope(encoded)
	if err != nil {
		return nil, err
	}
	dest := envelope.Dest(published)
	if err := dest.CheckPublish(); err != nil && !dest.IsShare() {
		return nil, fmt.Errorf("a message cannot be taken: %w", err)
	}
	a := &arrival{Arrival: core.Arrival{Dest: dest, Replay: envelope.Replay, Envelope: encoded}, envelope: envelope, onward: envelope}
	if a.denied = !r.conn.maySend(dest, published); a.denied {
		a.onward.Targets = nil
		n.opts.Log.Warn().Str("peer", r.conn.link.peer).Stringer("destination", dest).Msg("dropping a peer's messages that its user's publish grants do not cover")
		return a, nil
	}
	a.onward.Hops++
	a.onward.Targets = slices.DeleteFunc(slices.Clone(envelope.Targets), func(t wire.Target) bool {
		for i := 0; t.Gateway == n.opts.Name && i < len(t.Fills); i++ {
			a.Fills = append(a.Fills, name.Name{Kind: name.Queue, Path: t.Fills[i]})
		}
		return t.Gateway == n.opts.Name
	})
	if a.Here = len(a.onward.Targets) < len(envelope.Targets); len(a.onward.Targets) > 0 {
		a.Onward = n.newSplit(dest, a.onward)
	}
	return a, nil
}

// endBatch stores the batch's last number in the same commit as its messages. The peer hears of it after that.
func (r *receiver) endBatch() {
	c := r.conn
	c.link.messagesIn.Add(r.count)
	if r.count, r.message = 0, (message.Message{}); !r.unsaved {
		return
	}
	p := c.link.progress
	c.client.SaveNote(c.link.progressNote, field.Writer{noteProgress}.Uint(p.identity).Uint(p.outbox).Uint(p.received))
	stored := make([]intake, len(r.touched))
	for i, a := range r.touched {
		stored[i], a.count, a.bytes = intake{a, a.count, a.bytes}, 0, 0
	}
	r.touched, r.unsaved = r.touched[:0], false
	c.client.After(func() { r.granter.stored(p.received, stored) })
}

func (r *receiver) stop() { r.granter.stop() }
