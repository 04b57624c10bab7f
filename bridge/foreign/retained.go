package foreign

import (
	"bytes"
	"strings"

	"github.com/trestle-mq/trestle/core/message"
)

// A topic that crosses both ways may get a new retained value at both ends, above all during an outage. The two values would
// then change places. This file has the gateway end on the same value as the peer, which is the one that the peer has got last.

// maxCrossings bounds the topics that a link remembers. It forgets them all when it has more.
const maxCrossings = 1 << 17

// crossings has the last retained value that a bridge has published here, for each topic that it also sends out.
// It belongs to the receiver of the present connection.
type crossings map[string]crossing

type crossing struct {
	fingerprint uint64
	at          int64
}

// A confirmedValue is the token of a retained message that has not come from the peer, but has been confirmed by it.
// The receiver gets it in the order of the peer's packets, so whatever came before it is older at the peer.
type confirmedValue struct{}

// isSetByPublish reports whether a header must go before its message is published again.
func isSetByPublish(h message.Header) bool {
	return h.Role == message.WriteTime || h.Role == message.Account
}

// crossesBack reports whether a message that goes out is a retained one whose topic also comes in.
func (b *Bridge) crossesBack(m *message.Message) bool {
	if !m.Retain {
		return false
	}
	remote, _ := b.toRemote(m.Dest)
	local, route := b.toLocal(remote)
	return route != nil && local == m.Dest
}

// noteRetained is told of each message that the receiver has published.
func (r *receiver) noteRetained(m *message.Message) {
	l := r.link
	if !m.Retain {
		return
	}
	if _, route := l.bridge.toRemote(m.Dest); route == nil {
		return
	}
	if len(l.crossings) >= maxCrossings {
		clear(l.crossings)
	}
	l.crossings[strings.Clone(m.Dest.Path)] = crossing{fingerprintOf(m), message.Now()}
}

// wasOverwritten reports whether a value that the peer has just confirmed has been replaced here by an older one of the peer's.
func (r *receiver) wasOverwritten(confirmed *message.Message) bool {
	last, ok := r.link.crossings[confirmed.Dest.Path]
	if !ok || last.at < confirmed.Timestamp || last.fingerprint == fingerprintOf(confirmed) {
		return false
	}
	if r.client.Sync() != nil { // a failed store stops the whole gateway
		return false
	}
	present := message.Message{Dest: confirmed.Dest, Body: r.link.opts.Broker.RetainedBody(confirmed.Dest)}
	return fingerprintOf(&present) == last.fingerprint
}

// isKnownValue reports whether a message from the peer, under its local name, only repeats this gateway's retained value.
// A peer that echoes sets the retain flag only on the values that it sends for a subscription, which it does on every connection.
func (r *receiver) isKnownValue(m *message.Message) bool {
	return r.terms.Echo == EchoByContent && m.Retain && bytes.Equal(m.Body, r.link.opts.Broker.RetainedBody(m.Dest))
}
