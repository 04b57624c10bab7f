package bridge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/bridge/routing"
	"github.com/trestle-mq/trestle/core/name"
)

// A Status is a snapshot of one link, or of a bridge that has never had one.
type Status struct {
	// Peer is a gateway's name, or the URL of another maker's broker.
	Name, Peer string
	// Protocol is empty for a link between gateways.
	Protocol        string
	Dialled, Duplex bool
	// Leaf says that the end which dials is a leaf. Prefix is what its names have before them at the other end.
	Leaf   bool
	Prefix name.Mount
	// Sends and Receives say in which directions messages cross.
	Sends, Receives bool
	Up              bool
	Reason          string // says why it is not up
	// Stalled says why not all of the peer's messages come in, though the link is up.
	Stalled string
	// MessagesOut and MessagesIn count from the gateway's start.
	MessagesOut, MessagesIn int64
	// Backlog counts the messages that wait for the link. InDoubt counts those among them that may have crossed.
	Backlog, InDoubt int64
	// Refused counts the messages that have been dead-lettered because the peer does not take them.
	Refused int64
	// Routes are those of a bridge to another maker's broker.
	Routes []Route
	// Include, Exclude and Static are the filters of a link between gateways. Exclude has the deny rules of the link's user too.
	Include, Exclude, Static []name.Name
}

// A Route is a filter of the messages that cross to or from another maker's broker, as each end names it.
type Route struct {
	Local, Remote name.Name
	In, Out       bool
}

// Links returns the status of every link, in the order of their bridges' names, and then of their peers.
func (n *Network) Links() (list []Status) {
	for a := range n.areas {
		list = append(list, a.linkStatuses()...)
	}
	slices.SortFunc(list, func(a, b Status) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(link.ID(a.Peer, "", a.Dialled), link.ID(b.Peer, "", b.Dialled)))
	})
	return list
}

func (a *area) linkStatuses() (list []Status) {
	waiting := a.table.Depths()
	a.changing.Lock()
	defer a.changing.Unlock()
	unlinked := map[string]*link.Dialer{}
	for _, d := range a.dialers {
		unlinked[d.Bridge.Name] = d
	}
	for _, l := range a.links {
		s := l.status(waiting[l.ID])
		d := unlinked[s.Name]
		if d != nil && l.Dialled && !l.retired {
			delete(unlinked, s.Name)
			s.Reason = d.Failure()
		}
		if s.Up {
			s.Reason = ""
		}
		if !l.retired || s.InDoubt > 0 {
			list = append(list, s)
		}
	}
	for _, d := range unlinked {
		list = append(list, Status{
			Name: d.Bridge.Name, Dialled: true, Duplex: d.Bridge.Duplex, Sends: true, Receives: d.Bridge.Duplex, Reason: d.Failure(),
			Leaf: d.Bridge.Leaf, Prefix: d.Bridge.Prefix, Include: d.Bridge.Include, Exclude: d.Bridge.Exclude, Static: d.Bridge.Static,
		})
	}
	return list
}

// status takes the number of messages that wait for the link outside its outbox. The caller holds area.changing.
func (l *linkState) status(waiting int64) Status {
	inDoubt, _ := l.Outbox.Depth()
	s := Status{
		Name: l.settings.Name, Peer: l.Peer, Dialled: l.Dialled, Duplex: l.settings.Duplex,
		Sends: l.Sends(&l.settings), Receives: l.Receives(&l.settings), Leaf: l.settings.Leaf, Prefix: l.settings.Prefix,
		Up: l.conn != nil && l.conn.IsUp(), Reason: l.downReason,
		MessagesOut: l.MessagesOut.Load(), MessagesIn: l.MessagesIn.Load(), Backlog: inDoubt + waiting, InDoubt: inDoubt,
		Include: l.settings.Include, Exclude: l.settings.Exclude, Static: l.settings.Static,
	}
	if l.retired {
		s.Reason = "its bridge is no longer configured, and only its return can settle what is in doubt"
	}
	return s
}

// bridgeOf returns the name of an edge's bridge, with which its link.ID begins.
func bridgeOf(e *routing.Edge) string {
	if end := strings.IndexAny(e.Link, "<>"); end >= 0 {
		return e.Link[:end]
	}
	return e.Link
}
