// Package foreign bridges a gateway to another maker's broker, as a client of that broker.
//
// It promises that a persistent message crosses at least once, and in order. A message that goes out waits in a queue, and is
// settled only when the peer has confirmed it. A message that comes in is acknowledged only once it is stored here.
// This package has all that the protocols share. Each package below it has the Driver of one protocol.
package foreign

import (
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/message"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols"
)

// A Bridge is the settings of one bridge. docs/configuration.md describes each.
type Bridge struct {
	Name string
	// Protocol is the Name of one of protocols.All.
	Protocol string
	// Peers are the URLs of one broker, which are tried in turn. They hold no password.
	Peers          []string
	User, Password string
	ClientID       string
	Routes         []Route

	// Timeout bounds the time for dialling and logging in. KeepAlive is how long either end may be silent after that.
	Timeout, KeepAlive time.Duration
	// PublishRate is how many messages may go out in a second, or 0 for any number.
	PublishRate int
	// MaxInFlight is how many messages may be unconfirmed in each direction.
	MaxInFlight int
	// MaxMessageBytes bounds a message that comes in. MaxSendBytes bounds the body of one that goes out, unless it is 0.
	MaxMessageBytes, MaxSendBytes int
	PreferLocal                   bool

	// VirtualHost is the host header of a STOMP login.
	VirtualHost string

	// The rest is for MQTT. MQTTVersion is "5", "3.1.1", or "" to try them in that order.
	MQTTVersion              string
	CleanSession, TryPrivate bool
	// StateTopic has a retained 1 or 0 at both brokers, which says whether the bridge is up. It may be the zero Name.
	StateTopic name.Name
	// LocalStateOnly keeps the StateTopic from the peer.
	LocalStateOnly bool
}

// A Route says which messages cross a bridge, and what they are called at its two ends.
type Route struct {
	In, Out bool
	// Match is a filter. Each end puts its prefix before that, with nothing between them.
	// With an empty Path, the route renames the one destination that the prefixes name.
	Match                     name.Name
	LocalPrefix, RemotePrefix string
	// QoS is 0 or 1.
	QoS uint8
}

// Local returns the route's filter at this gateway.
func (r *Route) Local() name.Name { return r.filter(r.LocalPrefix) }

// Remote returns the route's filter at the peer.
func (r *Route) Remote() name.Name { return r.filter(r.RemotePrefix) }

func (r *Route) filter(prefix string) name.Name {
	return name.Name{Kind: r.Match.Kind, Path: prefix + r.Match.Path}
}

// rename returns a name with one of the route's prefixes in place of the other. It reports false if the route does not cover the name.
func (r *Route) rename(n name.Name, from, to string) (name.Name, bool) {
	rest, hasPrefix := strings.CutPrefix(n.Path, from)
	return name.Name{Kind: n.Kind, Path: to + rest}, hasPrefix && r.filter(from).Covers(n) && to+rest != ""
}

// toRemote returns the peer's name for one of this gateway's, and the first outward route that covers it. The route is nil if none does.
func (b *Bridge) toRemote(local name.Name) (name.Name, *Route) {
	for i := range b.Routes {
		r := &b.Routes[i]
		if remote, ok := r.rename(local, r.LocalPrefix, r.RemotePrefix); ok && r.Out {
			return remote, r
		}
	}
	return local, nil
}

// toLocal is toRemote for the other direction.
func (b *Bridge) toLocal(remote name.Name) (name.Name, *Route) {
	for i := range b.Routes {
		r := &b.Routes[i]
		if local, ok := r.rename(remote, r.RemotePrefix, r.LocalPrefix); ok && r.In {
			return local, r
		}
	}
	return remote, nil
}

// renameReplyTo gives a message that goes out, or comes in, the reply address from which a route leads back. Any other address stays as it is.
func (b *Bridge) renameReplyTo(headers message.Headers, goesOut bool) message.Headers {
	text := message.View(headers.Role(message.ReplyTo))
	if !name.HasPrefix(text) {
		return headers
	}
	address := name.Parse(text)
	for i := range b.Routes {
		r := &b.Routes[i]
		from, to, leadsBack := r.RemotePrefix, r.LocalPrefix, r.Out
		if goesOut {
			from, to, leadsBack = to, from, r.In
		}
		if renamed, ok := r.rename(address, from, to); ok && leadsBack {
			isReplyTo := func(h message.Header) bool { return h.Role == message.ReplyTo }
			return headers.Without(isReplyTo).AddRole(message.ReplyTo, renamed.Append(nil))
		}
	}
	return headers
}

// Outbound returns what the broker has to collect for the bridge.
func (b *Bridge) Outbound() core.OutboundBridge {
	out := core.OutboundBridge{Bridge: b.Name, Retained: b.Protocol == protocols.MQTT.Name}
	for _, r := range b.Routes {
		if r.Out && r.Match.Kind == name.Topic {
			out.Topics = append(out.Topics, core.OutboundTopics{Filter: r.Local(), QoS: r.QoS})
		}
	}
	return out
}
