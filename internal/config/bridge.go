package config

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

const (
	maxNetworkTTL = 64
	peerExample   = `"bridge://host:61616"`
)

// A Bridge is a link that this gateway dials.
type Bridge struct {
	Name string
	// Peers is one gateway, or the members of one failover group.
	Peers []Listener
	// Duplex lets messages flow from the peer too.
	Duplex bool
	// NetworkTTL is how many bridges a message or its demand may cross.
	NetworkTTL int

	ConduitSubscriptions, DynamicOnly, PreferLocal bool

	// An empty Include means all. Exclude beats Include and Static.
	Include, Exclude, Static []name.Name
	// Timeout is the silence after which a link is given up.
	Timeout time.Duration

	// User and Password are the login at the peer. Password has its variables expanded.
	User, Password string
	// CA names the authorities that vouch for a TLS peer, in place of tls.ca or else the system's.
	CA string
	// ServerName is what the peer's certificate must name, in place of the host dialled.
	ServerName string
	// Verify is false to accept any certificate.
	Verify bool
}

// DefaultBridge returns a [[bridge]] in which no key is set.
func DefaultBridge() Bridge {
	return Bridge{Duplex: true, NetworkTTL: 8, ConduitSubscriptions: true, PreferLocal: true, Timeout: 10 * time.Second, Verify: true}
}

func (d *decoder) bridgeKeys(b *Bridge) []key {
	return []key{
		required(scalar("name", &b.Name, text(nameOf("bridge")))),
		required(list("peers", &b.Peers, text(parsePeer))),
		scalar("duplex", &b.Duplex, boolean),
		scalar("network_ttl", &b.NetworkTTL, integer(1, maxNetworkTTL)),
		scalar("conduit_subscriptions", &b.ConduitSubscriptions, boolean),
		scalar("dynamic_only", &b.DynamicOnly, boolean),
		scalar("prefer_local", &b.PreferLocal, boolean),
		list("include", &b.Include, text(parseFilter)),
		list("exclude", &b.Exclude, text(parseFilter)),
		list("static", &b.Static, text(parseFilter)),
		scalar("timeout", &b.Timeout, duration(100*time.Millisecond, maxDuration)),
		scalar("user", &b.User, text(parseUserName)),
		d.password(&b.Password),
		scalar("ca", &b.CA, text(parsePEMPath)),
		scalar("server_name", &b.ServerName, text(parseServerName)),
		scalar("verify", &b.Verify, boolean),
	}
}

func parseServerName(s string) (string, error) {
	if _, err := netip.ParseAddr(s); err != nil && !hostName.MatchString(s) {
		return "", errors.New(`is not a host; write a name from the peer's certificate, with no scheme, port or *, such as "dc2.example.com"`)
	}
	return s, nil
}

func parsePeer(s string) (Listener, error) {
	scheme, _, _ := strings.Cut(strings.ToLower(s), ":")
	switch {
	case scheme == "static":
		return Listener{}, errors.New("is ActiveMQ's list of brokers; give each gateway a [[bridge]] of its own, with peers = [" + peerExample + "]")
	case scheme == "masterslave", scheme == "failover":
		return Listener{}, errors.New(`is ActiveMQ's list of a group's members; write peers = ["bridge://a:61616", "bridge://b:61616"]`)
	case scheme == "multicast", scheme == "discovery":
		return Listener{}, errors.New("asks for discovery, which gateways do not do; name the peer, as in " + peerExample)
	case !strings.Contains(s, "://"):
		return Listener{}, errors.New("is not a URL; write " + peerExample)
	case scheme != "bridge" && scheme != "bridge+tls":
		return Listener{}, errors.New("is not a bridge's address; give the other gateway a bridge:// listener, and write " + peerExample)
	case strings.Contains(s, "://*"):
		return Listener{}, errors.New("has * for a host; name the other gateway's machine, as in " + peerExample)
	case strings.Contains(s, "?"):
		return Listener{}, errors.New("has options, which only a listener takes; end it after the host and port")
	}
	peer, err := parseListener(s)
	if err != nil {
		return Listener{}, err
	}
	switch ip, port := peer.endpoint(); {
	case ip.IsUnspecified():
		return Listener{}, errors.New("names no machine to dial; name the other gateway's, as in " + peerExample)
	case port == "0":
		return Listener{}, errors.New("has port 0; write the port of the other gateway's bridge:// listener")
	}
	return peer, nil
}
