package record

import (
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// A Subscription is one filter of a persistent session, with its MQTT options.
type Subscription struct {
	Name                name.Name
	MaxQoS              uint8
	NoLocal, KeepRetain bool
	ID                  uint32
	// Retained says that it wants retained values.
	Retained bool
}

// Append appends the record.
func (s *Subscription) Append(w field.Writer) field.Writer {
	w = w.Uint(uint64(s.Name.Kind)).Text(s.Name.Path).Uint(uint64(s.MaxQoS))
	return w.Bool(s.NoLocal).Bool(s.KeepRetain).Uint(uint64(s.ID)).Bool(s.Retained)
}

// Decode reads the record.
func (s *Subscription) Decode(value []byte) error {
	r := field.Read(value)
	*s = Subscription{
		Name:   name.Name{Kind: name.Kind(r.Uint()), Path: r.Text()},
		MaxQoS: uint8(r.Uint()), NoLocal: r.Bool(), KeepRetain: r.Bool(), ID: uint32(r.Uint()), Retained: r.Bool(),
	}
	return r.Err()
}

// A Handshake is an unfinished QoS 2 handshake of a persistent session. Its key has the direction and the packet id.
type Handshake struct {
	// Rank orders a session's handshakes by age.
	Rank uint64
}

// Append appends the record.
func (h *Handshake) Append(w field.Writer) field.Writer { return w.Uint(h.Rank) }

// Decode reads the record.
func (h *Handshake) Decode(value []byte) error {
	r := field.Read(value)
	h.Rank = r.Uint()
	return r.Err()
}

// A Will is a message to publish when a session's connection is lost.
type Will struct {
	ClientID        string
	Delay, Lifetime time.Duration
	// Due is when the will is to be published, or 0 while its client is connected.
	Due int64
	// Message is the message's encoding.
	Message []byte
}

// Append appends the record.
func (will *Will) Append(w field.Writer) field.Writer {
	return w.Text(will.ClientID).Int(will.Delay.Milliseconds()).Int(will.Lifetime.Milliseconds()).Int(will.Due).Bytes(will.Message)
}

// Decode reads the record, which the will then aliases.
func (will *Will) Decode(value []byte) error {
	r := field.Read(value)
	*will = Will{
		ClientID: r.Text(), Delay: time.Duration(r.Int()) * time.Millisecond, Lifetime: time.Duration(r.Int()) * time.Millisecond,
		Due: r.Int(), Message: r.Bytes(),
	}
	return new(message.Message).Decode(will.Message)
}

// A Replay says which retained values a subscription of a session or durable subscription has yet to be sent.
type Replay struct {
	// Filter is the Path of the subscription's topic filter.
	Filter string
	// The topics from From to To are left. An empty To is no bound.
	From, To string
	// UpTo is the highest version to be sent, since newer values reach the subscriber live.
	UpTo uint64
	// If ClearingsTo is not empty, the clearings of the topics from ClearingsFrom to there are to be sent too. Both are optional.
	ClearingsFrom, ClearingsTo string
}

// Append appends the record.
func (p *Replay) Append(w field.Writer) field.Writer {
	w = w.Text(p.Filter).Text(p.From).Text(p.To).Uint(p.UpTo)
	if p.ClearingsTo != "" {
		w = w.Text(p.ClearingsFrom).Text(p.ClearingsTo)
	}
	return w
}

// Decode reads the record.
func (p *Replay) Decode(value []byte) error {
	r := field.Read(value)
	*p = Replay{Filter: r.Text(), From: r.Text(), To: r.Text(), UpTo: r.Uint()}
	if r.More() {
		p.ClearingsFrom, p.ClearingsTo = r.Text(), r.Text()
	}
	return r.Err()
}
