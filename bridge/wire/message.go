package wire

import (
	"slices"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// An Envelope says where a message is going. It is sent with the message, and stored with it while it waits.
type Envelope struct {
	// Targets are in the order of their gateways. A queue's message has one.
	Targets []Target
	// Queue is the Path of the named queue that it moves between, if it does. A consumer queue's message keeps its topic as Dest.
	Queue string
	Hops  int // links crossed so far
	// Window is its flow's first window on each link, or 0 for the usual one.
	Window int
	// Replay says that it is a retained value, sent for a new subscription's sake.
	Replay bool
	// Static says that it is sent without demand. Pushed lists the gateways that have ever sent it so.
	Static bool
	Pushed []string
	// Criteria are those of the queue demand that it is sent for, or 0.
	Criteria uint64
}

// A Target is a gateway that a message is for, and the consumer queues that it is to fill there.
type Target struct {
	Gateway        string
	ConsumerQueues []string // by Path
}

// Encode returns the envelope's bytes, which are never empty.
func (e *Envelope) Encode() []byte {
	w := field.Writer{}.Uint(uint64(len(e.Targets)))
	for _, t := range e.Targets {
		w = appendTexts(w.Text(t.Gateway), t.ConsumerQueues)
	}
	w = appendTexts(w.Text(e.Queue).Int(int64(e.Hops)).Int(int64(e.Window)).Bool(e.Replay).Bool(e.Static), e.Pushed)
	return slices.Clip(appendOptional(w, e.Criteria))
}

// ReadEnvelope decodes what Encode wrote. The result shares no memory with b.
func ReadEnvelope(b []byte) (e Envelope, err error) {
	r := field.Read(b)
	for count := r.Count(); count > 0 && r.Err() == nil; count-- {
		t := Target{readGateway(&r), readTexts(&r)}
		if len(e.Targets) > 0 && e.Targets[len(e.Targets)-1].Gateway >= t.Gateway {
			r.Fail()
		}
		e.Targets = append(e.Targets, t)
	}
	e.Queue = r.Text()
	e.Hops, e.Window, e.Replay, e.Static, e.Pushed = readCount(&r), readCount(&r), r.Bool(), r.Bool(), readTexts(&r)
	e.Criteria = readOptional(&r)
	if len(e.Targets) == 0 {
		r.Fail()
	}
	return e, r.Err()
}

// Dest returns where a message that was published to a destination is going in this envelope.
func (e *Envelope) Dest(published name.Name) name.Name {
	if e.Queue != "" {
		return name.Name{Kind: name.Queue, Path: e.Queue}
	}
	return published
}

// Flow returns the flow of such a message.
func (e *Envelope) Flow(published name.Name) Flow {
	dest := e.Dest(published)
	if dest.Kind == name.Topic || e.Static {
		return Flow{Dest: dest}
	}
	return Flow{dest, e.Targets[0].Gateway, e.Criteria}
}

// A Carried message is the payload of a TypeNumbered or a TypeTransient frame.
type Carried struct {
	Number   uint64 // 0 if it is transient
	History  message.History
	Envelope []byte
	Message  *message.Message
}

// Size is at least the length of the frame.
func (c *Carried) Size() int { return Overhead + 48 + len(c.Envelope) + c.Message.Size() }

// Append appends the frame.
func (c *Carried) Append(dst []byte) []byte {
	var w field.Writer
	if c.Number == 0 {
		w = Begin(dst, TypeTransient)
	} else {
		w = c.History.Append(Begin(dst, TypeNumbered).Uint(c.Number))
	}
	return End(c.Message.Append(w.Bytes(c.Envelope)), len(dst))
}

// Decode reads a payload into c and its Message, which then alias it.
func (c *Carried) Decode(t Type, payload []byte) error {
	r := field.Read(payload)
	if c.Number, c.History = 0, (message.History{}); t == TypeNumbered {
		c.Number, c.History = r.Uint(), message.ReadHistory(&r)
	}
	c.Envelope = r.Bytes()
	return c.Message.Decode(r.Rest())
}
