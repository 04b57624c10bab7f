package core

import (
	"errors"
	"strings"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/limit"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/queue"
)

// This file is the reserved topics: those of the gateway's events, and the one that manages scheduled messages.
// Each mount has its own. No wildcard stands in for the levels that mark them, in a subscription or in a grant.

// errManagement is the error of a route to name.SchedulerManagement. A client's plain publish there is a request instead.
var errManagement = errors.New("topic ActiveMQ.Scheduler.Management takes only a client's own requests; send one to it alone, with no delay")

// A reservation says how a topic or a filter is reserved. It is the zero value for an ordinary name.
type reservation struct {
	mount name.Mount
	// root is one of name.SystemRoot, name.AdvisoryRoot and name.SchedulerRoot.
	root string
}

func (r reservation) isEvent() bool { return r.root == name.SystemRoot || r.root == name.AdvisoryRoot }

// reservationOf takes a whole name. It does not allocate.
func (b *Broker) reservationOf(n name.Name) reservation {
	if root := reservedRoot(n); root != "" {
		return reservation{root: root}
	}
	for _, mount := range b.opts.Mounts {
		rest, isInside := strings.CutPrefix(n.Path, string(mount))
		if !isInside {
			continue
		}
		if root := reservedRoot(name.Name{Kind: n.Kind, Path: rest}); root != "" {
			return reservation{mount, root}
		}
	}
	return reservation{}
}

func reservedRoot(n name.Name) string {
	switch {
	case n.IsSystem():
		return name.SystemRoot
	case n.IsAdvisory():
		return name.AdvisoryRoot
	case n == name.SchedulerManagement:
		return name.SchedulerRoot
	}
	return ""
}

// decide is ACL.Decide, except that a reserved topic needs a grant which names it.
func (b *Broker) decide(acl *access.ACL, action access.Action, n name.Name) access.Decision {
	return acl.DecideExplicitly(action, n, b.reservationOf(n).root)
}

// checkNotEvent refuses a publish to a topic of the gateway's events.
func (b *Broker) checkNotEvent(n name.Name) error {
	if !b.reservationOf(n).isEvent() {
		return nil
	}
	return limit.Grant.Errorf("%w to publish to %.200s; only the gateway publishes under $SYS and ActiveMQ.Advisory, so choose another topic", access.ErrDenied, n)
}

// AllowBridgeState lets a bridge's client publish under $SYS, to report the bridge's state.
// It is not for a client that carries the peer's messages, since the peer could then forge events.
func (c *Client) AllowBridgeState() { c.reportsState = true }

// isBridgeState reports whether the client has had AllowBridgeState, and n is a topic under $SYS.
func (c *Client) isBridgeState(n name.Name) bool {
	return c.reportsState && c.broker.reservationOf(n).root == name.SystemRoot
}

// findReservedTargets is refresh for a reserved topic, unless its messages come from another gateway.
func (r *route) findReservedTargets(w *Writer, before []queue.Target) {
	b := w.broker
	switch {
	case r.audience != nil:
		r.findWatchers(b)
	case r.sender != nil && r.sender.isBridgeState(r.dest):
		r.findTargets(w, before)
	case b.reservationOf(r.dest).isEvent():
		r.err = b.checkNotEvent(r.dest)
	default:
		r.err = errManagement
	}
}

// IsEvent reports whether n is a topic of this gateway's events, be that under a mount.
func (f Federation) IsEvent(n name.Name) bool { return f.broker.reservationOf(n).isEvent() }
