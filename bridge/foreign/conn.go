package foreign

import (
	"context"
	"net"

	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
)

// This file is what a bridge asks of a protocol. Every name here is the peer's own, with the route's remote prefix.

// A Driver logs in at a peer on a new socket, as a client of one protocol. It gives up when ctx ends.
// It calls dial again if it has to try another version of its protocol, and closes every socket that it does not return in a Conn.
type Driver func(ctx context.Context, b *Bridge, dial func(context.Context) (net.Conn, error)) (Conn, error)

// A Conn is one connection to a peer. Serve has a goroutine to itself, and the other methods may be called from any other.
// Send, Ack and Flush may block while the socket is full, and all return once Close is called.
type Conn interface {
	// Terms returns what the peer has said or shown at the login.
	Terms() Terms
	// Serve subscribes, and then reads and keeps the connection alive until that ends. It returns why.
	// That is a *Refusal if the peer has ended the connection over a message, without saying which.
	// A subscription that the peer refuses ends the connection, since its route would otherwise seem to work.
	Serve(subscriptions []Subscription, h Handler) error
	// Send buffers a message for m.Dest, and does not keep m. If tag is 0, the peer is not asked to confirm the message.
	// m.QoS only says whether the message is persistent.
	// Send returns a *Refusal, and sends nothing, if the peer cannot take the message.
	Send(tag uint64, m *message.Message) error
	// Ack buffers the acknowledgement of a message that Handler.Received was given. The calls come in the order of the messages.
	Ack(token any) error
	// Flush writes what has been buffered.
	Flush() error
	// Close ends the connection. With goodbye, it first tells the peer so, if that can be done within a second.
	Close(goodbye bool)
}

// Terms are what holds on one connection.
type Terms struct {
	// MaxInFlight is how many messages the peer lets be unconfirmed, or 0 if it has not said.
	MaxInFlight int
	// NewSession says that the peer has no memory of this bridge, so that it may have lost its retained values too.
	NewSession bool
	// Echo says how the bridge can tell its own messages, if the peer sends them back.
	Echo Echo
}

// An Echo is a way to recognise a message that has come back.
type Echo uint8

const (
	// NoEcho means that the peer does not send a bridge its own messages.
	NoEcho Echo = iota
	// EchoByHeader means that it does, and keeps a message's headers.
	EchoByHeader
	// EchoByContent means that it does, and that a message has only its topic and its body.
	EchoByContent
)

// A Subscription asks the peer for the messages of a filter. A topic's subscription of QoS 1 must outlast the connection.
// No two subscriptions of a connection have the same filter.
type Subscription struct {
	Filter name.Name
	QoS    uint8
}

// A Handler is told what the peer says. Only the goroutine of Conn.Serve calls it.
type Handler interface {
	// Subscribed says that the peer has confirmed every subscription. It is called once, also if there are none.
	Subscribed()
	// Received hands over a message, and does not keep m. Its token is given to Conn.Ack once the message is stored, unless it is nil.
	// Received blocks while too many messages wait to be stored, and that time must not count as the peer's silence.
	Received(m *message.Message, token any)
	// Left says that a message stays at the peer, unacknowledged, because it would not arrive whole. The reason names the fix.
	Left(dest name.Name, reason string)
	// Confirmed says that the peer has taken a message that was sent.
	Confirmed(tag uint64)
	// Refused says that the peer will never take a message that was sent. The tag is 0 if the message had none.
	// If it may take the message later, Serve returns an error instead, and the next connection sends the message again.
	Refused(tag uint64, reason string)
	// EndBatch says that no more input is buffered.
	EndBatch()
}

// A Refusal is the reason why a peer can never be sent a message.
type Refusal struct{ Reason string }

func (r *Refusal) Error() string { return r.Reason }
