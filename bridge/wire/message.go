package wire

import (
	"slices"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// An Envelope says where a message is going. It is sent with the message, and is stored with the message while that waits.
type Envelope struct {
	// Targets are in the order of their gateways. A message from a queue has exactly one.
	Targets []Target
	// Queue is the Path of the named queue that the message has left and is to enter, or "" if it has only been published.
	// The message's own Dest may differ, since a message in a consumer queue keeps its topic.
	Queue string
	// Hops counts the links that the message has crossed so far.
	Hops int
	// Window is the first window of the message's flow on each link, or 0 for the default.
	Window int
	// Replay says that the message is a retained value, which is sent for a new subscription's sake.
	Replay bool
	// Static says that the message is pushed without demand. Pushed lists the gateways that have ever pushed it.
	Static bool
	Pushed []string
	// Criteria are those of the queue demand that the message is sent for, or 0.
	Criteria uint64
	// Filled has the Paths of the consumer queues that the message has filled before it crosses the link of a leaf.
	Filled []string
}

// A Target is a gateway that a message is for.
type Target struct {
	Gateway string
	// ConsumerQueues has the Paths of the consumer queues that the message is to fill there.
	ConsumerQueues []string
}

// Encode returns the envelope's bytes, which are never empty.
func (e *Envelope) Encode() []byte {
	w := field.Writer{}.Uint(uint64(len(e.Targets)))
	for _, t := range e.Targets {
		w = appendTexts(w.Text(t.Gateway), t.ConsumerQueues)
	}
	w = w.Text(e.Queue).Int(int64(e.Hops)).Int(int64(e.Window)).Bool(e.Replay).Bool(e.Static)
	w = appendTexts(w, e.Pushed)
	if len(e.Filled) > 0 {
		w = appendTexts(w.Uint(e.Criteria), e.Filled)
	} else {
		w = appendOptional(w, e.Criteria)
	}
	return slices.Clip(w)
}

// ReadEnvelope decodes what Encode wrote. The result shares no memory with b. It fails unless there are targets, and those are in order.
func ReadEnvelope(b []byte) (e Envelope, err error) {
	r := field.Read(b)
	previous := ""
	for count := r.Count(); count > 0 && r.Err() == nil; count-- {
		t := Target{Gateway: readGateway(&r), ConsumerQueues: readTexts(&r)}
		if t.Gateway <= previous {
			r.Fail()
		}
		previous = t.Gateway
		e.Targets = append(e.Targets, t)
	}
	e.Queue = r.Text()
	e.Hops = readInt(&r)
	e.Window = readInt(&r)
	e.Replay = r.Bool()
	e.Static = r.Bool()
	e.Pushed = readTexts(&r)
	e.Criteria = readOptional(&r)
	if r.More() {
		e.Filled = readTexts(&r)
	}
	if len(e.Targets) == 0 {
		r.Fail()
	}
	return e, r.Err()
}

// Dest returns where a message in this envelope is going. published is the destination that the message itself bears.
func (e *Envelope) Dest(published name.Name) name.Name {
	if e.Queue != "" {
		return name.OfQueue(e.Queue)
	}
	return published
}

// Flow returns the flow that a message in this envelope belongs to. published is as for Dest.
func (e *Envelope) Flow(published name.Name) Flow {
	dest := e.Dest(published)
	if dest.Kind == name.Topic || e.Static {
		return Flow{Dest: dest}
	}
	return Flow{Dest: dest, Gateway: e.Targets[0].Gateway, Criteria: e.Criteria}
}

// Carried is the payload of a TypeNumbered or a TypeTransient frame: a message, and what travels with it.
type Carried struct {
	// Number is the message's place in its link's outbox. It is 0 for a transient message, whose History is not sent.
	Number   uint64
	History  message.History
	Envelope []byte
	Message  *message.Message
}

// maxCarriedFields bounds the bytes of a Carried's number, its history and the length of its envelope.
const maxCarriedFields = 48

// Size returns an upper bound on the length of the frame.
func (c *Carried) Size() int { return Overhead + maxCarriedFields + len(c.Envelope) + c.Message.Size() }

// Append appends the message's frame.
func (c *Carried) Append(dst []byte) []byte {
	var w field.Writer
	if c.Number == 0 {
		w = Begin(dst, TypeTransient)
	} else {
		w = Begin(dst, TypeNumbered).Uint(c.Number)
		w = c.History.Append(w)
	}
	w = w.Bytes(c.Envelope)
	return End(c.Message.Append(w), len(dst))
}

// Decode reads a frame's payload into c and c.Message, which then alias the payload.
func (c *Carried) Decode(t Type, payload []byte) error {
	r := field.Read(payload)
	c.Number, c.History = 0, message.History{}
	if t == TypeNumbered {
		c.Number = r.Uint()
		c.History = message.ReadHistory(&r)
	}
	c.Envelope = r.Bytes()
	return c.Message.Decode(r.Rest())
}
