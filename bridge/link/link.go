// Package link carries messages between this gateway and one peer.
//
// A Link outlives its connections and restarts. It promises that a persistent message which has entered its outbox
// reaches the peer exactly once and in order: the sender numbers the messages, and the receiver stores each number in the
// same commit as its message. A message enters the outbox only on the receiver's credit, so one full queue stalls no other.
//
// The package decides neither who may connect nor where a message goes. Its Host does.
package link

import (
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// A Host is the rest of the gateway's network, as its links see it. A connection calls it from its reader, with no lock held.
type Host interface {
	// DialledBridges returns the names of the bridges that this gateway dials.
	DialledBridges() []string
	// Join decides whether a peer that has said hello gets a link. If so, it calls Conn.Attach.
	Join(c *Conn, hello *wire.Hello) error
	// Up says that messages can now leave by a link.
	Up(l *Link)
	// Down says that a link's connection has ended. It follows every Attach, even if no Up has.
	Down(l *Link)
	// Release says that everything that a connection has received is stored, so that another may take its link.
	Release(c *Conn, why error)

	// Apply takes an update that a link's peer has sent. If echo is not nil, the peer waits to hear that the update has taken effect.
	Apply(l *Link, update *routing.Update, echo *Echo)
	// Retire takes a retirement that a link's peer has sent.
	Retire(l *Link, r wire.Retirement)
	// NewRelay returns what carries messages that are passing through on to the targets of their envelope.
	// A connection also calls it from the goroutine of its flow control.
	NewRelay(dest name.Name, envelope wire.Envelope) Relay
	// AfterArrival calls task once a barrier's gateway has stored the messages that are ahead of that barrier, or when that cannot be found out.
	AfterArrival(b wire.Barrier, task func())
	// SaveProgress stages the record of a link's Progress.
	SaveProgress(w *core.BridgeWriter, l *Link)
}

// A Relay forwards the messages of one destination and envelope to further gateways. It belongs to one goroutine.
type Relay interface {
	core.Forwarder
	// Capacity returns how many messages it could send on at once, and how many bytes can wait for that.
	Capacity() (free, room int64)
}

// An Env is what all links of one gateway have in common. Its exported fields are set before its first use.
type Env struct {
	Host   Host
	Broker core.Federation
	Log    zerolog.Logger
	// Gateway is this gateway's name, and Epoch tells this run of it from others.
	Gateway string
	Epoch   uint64

	answering atomic.Int32 // counts the connections whose peers answer probes
}

// A Link is one bridge to one peer.
type Link struct {
	// These never change.
	ID      string
	Peer    string
	Dialled bool // says that this gateway opens the link's connections
	// Outbox has the persistent messages that the peer has not acknowledged.
	Outbox *queue.Queue
	// ProgressID is the id of the record of Progress.
	ProgressID uint64

	// Progress belongs to the reader of the link's connection, while it has one.
	Progress Progress
	// MessagesOut and MessagesIn count from the gateway's start.
	MessagesOut, MessagesIn atomic.Int64

	buffer  atomic.Pointer[queue.Queue]
	credits credits
	acks    ackWaiters
}

// Progress says how far the messages of one outbox have been stored by their receiver.
type Progress struct {
	// Identity is that of the sender's store, and Outbox the id of the outbox in that store.
	Identity, Outbox uint64
	// Received is the number of the last message that is stored.
	Received uint64
}

// ID returns the id of a link. It tells the link from the gateway's others, and begins with its bridge's name.
func ID(peer, bridge string, dialled bool) string {
	if dialled {
		return bridge + ">" + peer
	}
	return bridge + "<" + peer
}

// Sends reports whether messages leave by the link, if its bridge has these settings.
func (l *Link) Sends(s *wire.Settings) bool { return l.Dialled || s.Duplex }

// Receives reports whether messages come by the link, if its bridge has these settings.
func (l *Link) Receives(s *wire.Settings) bool { return !l.Dialled || s.Duplex }

// Open lets messages leave by the link, with the credit of a new connection. Transient ones go through buffer.
func (l *Link) Open(buffer *queue.Queue) {
	l.credits.reset()
	l.buffer.Store(buffer)
}

// Buffer returns the queue for the link's transient messages, or nil while no messages can leave.
func (l *Link) Buffer() *queue.Queue { return l.buffer.Load() }

// signal wakes whoever waits on a channel that has room for one value.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
