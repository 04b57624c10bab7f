package bridge

import (
	"slices"
	"sync/atomic"

	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/bridge/wire"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/field"
)

// A link is one bridge to one peer. It outlives its connections, and restarts.
type link struct {
	id           string
	peer         string
	dialled      bool
	outbox       *core.Spool
	note         uint64
	progressNote uint64

	credit      credit
	acks        ackWaiters
	transient   atomic.Pointer[core.Spool] // set while messages can leave
	messagesOut atomic.Int64
	messagesIn  atomic.Int64

	// progress belongs to the connection's reader, while there is one.
	progress progress

	// The rest is guarded by Network.changing.
	settings     wire.Settings
	peerIdentity uint64
	conn         *conn
	reason       string // why it is down
	confirmed    bool   // it has been up in this run
	retired      bool   // its bridge is gone; it stays for what is in doubt, and so that its numbers hold if the bridge comes back
}

// progress is how far the messages from one outbox of one store have been stored.
type progress struct{ identity, outbox, received uint64 }

func linkID(peer, bridge string, dialled bool) string {
	if dialled {
		return bridge + ">" + peer
	}
	return bridge + "<" + peer
}

func (l *link) sends() bool    { return l.dialled || l.settings.Duplex }
func (l *link) receives() bool { return !l.dialled || l.settings.Duplex }

// Everything below needs n.changing.

// linkFor returns the link to a peer, made if need be, with these settings.
func (n *Network) linkFor(hello *wire.Hello, settings wire.Settings, dialled bool) *link {
	id := linkID(hello.Gateway, settings.Name, dialled)
	l := n.links[id]
	if l == nil {
		l = &link{id: id, peer: hello.Gateway, dialled: dialled, note: n.broker.NewNoteID(), progressNote: n.broker.NewNoteID()}
		l.outbox = n.client.NewOutbox("the outbox of bridge " + settings.Name + " to " + l.peer)
		n.mu.Lock()
		n.links[id] = l
		n.mu.Unlock()
	} else if l.peerIdentity != hello.Identity {
		n.opts.Log.Warn().Str("bridge", settings.Name).Str("peer", l.peer).
			Msg("the peer's store was wiped or restored; what is in doubt is sent again, and what only that store held is gone")
	}
	l.settings, l.peerIdentity, l.retired = settings, hello.Identity, false
	n.saveLink(l)

	// The dialler says which bridges it has, and a bridge has one peer.
	for _, other := range n.links {
		dropped := !dialled && !other.dialled && other.peer == l.peer && !slices.Contains(hello.Bridges, other.settings.Name)
		moved := dialled && other.dialled && other.settings.Name == settings.Name && other != l
		if (dropped || moved) && !other.retired && other.conn == nil {
			other.retired = true
			n.saveLink(other)
		}
	}
	return l
}

func (n *Network) saveLink(l *link) {
	w := field.Writer{noteLink}.Text(l.peer).Bool(l.dialled).Uint(l.outbox.ID()).Uint(l.progressNote).Uint(l.peerIdentity).Bool(l.retired)
	n.client.SaveNote(l.note, wire.AppendSettings(w, &l.settings))
}

func (n *Network) readLink(id uint64, r *field.Reader) *link {
	l := &link{
		note: id, peer: r.Text(), dialled: r.Bool(), outbox: n.broker.Outbox(r.Uint()), progressNote: r.Uint(),
		peerIdentity: r.Uint(), retired: r.Bool(), settings: wire.ReadSettings(r), reason: "the peer has not connected since this gateway started",
	}
	l.id = linkID(l.peer, l.settings.Name, l.dialled)
	return l
}

// reconfigureLinks gives the dialled links their bridges' settings, and retires those that have no bridge.
func (n *Network) reconfigureLinks() {
	for _, l := range n.links {
		at := slices.IndexFunc(n.dialers, func(d *dialer) bool { return d.bridge.Name == l.settings.Name })
		switch {
		case !l.dialled || l.retired || l.conn != nil:
		case at < 0:
			l.retired = true
		default:
			limited, granted := l.settings.Limited, l.settings.Granted // as the peer last told them
			l.settings = n.dialers[at].bridge.Settings
			l.settings.Limited, l.settings.Granted = limited, granted
		}
	}
	n.rewire()
}

// rewire makes this gateway's edges those of its links.
func (n *Network) rewire() {
	var edges []routing.Edge
	for _, l := range n.links {
		if l.sends() && !l.retired && (l.confirmed || !l.settings.DynamicOnly) {
			e := routing.Edge{Link: l.id, To: l.peer, Live: l.transient.Load() != nil, Options: l.settings.Options}
			if !l.dialled {
				e.Static = nil
			}
			edges = append(edges, e)
		}
	}
	n.route(func(s *routing.State) routing.Work { return s.Wire(edges) })
	n.noteReach()
}

// tidyLinks frees what idle flows hold.
func (n *Network) tidyLinks() {
	n.wakeAll() // the waiters that have been unsubscribed meanwhile do not come back
	for _, l := range n.links {
		l.credit.tidy()
	}
}
