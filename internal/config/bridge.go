package config

import (
	"errors"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/name"
)

const (
	maxNetworkTTL = 64
	peerExample   = `"bridge://host:61616"`
)

// A Bridge is a link to another gateway, which this gateway opens.
type Bridge struct {
	Name string
	// Peers holds the address of one gateway, or those of the members of one failover group.
	Peers []Listener
	// Duplex lets messages flow from the peer too.
	Duplex bool
	// NetworkTTL is how many bridges a message or a subscription may cross.
	NetworkTTL int

	ConduitSubscriptions, DynamicOnly, PreferLocal bool

	// Include allows every destination if it is empty. Exclude overrides Include and Static.
	Include, Exclude, Static []name.Name
	// Timeout is how long the peer may be silent before the link is closed.
	Timeout time.Duration

	// User and Password are the login at the peer. Password has its variables expanded.
	User, Password string
	// PasswordFile has the Password, which Config.ReadFiles fills in.
	PasswordFile string
	// CA names the certificate authorities that verify a TLS peer. If it is empty, tls.ca or else the system's are used.
	CA string
	// ServerName is the name that the peer's certificate must have. If it is empty, the peer's host is used.
	ServerName string
	// Verify turns on the check of the peer's certificate.
	Verify bool
}

// DefaultBridge returns a [[bridge]] in which no key is set.
func DefaultBridge() Bridge {
	return Bridge{Duplex: true, NetworkTTL: 8, ConduitSubscriptions: true, PreferLocal: true, Timeout: 10 * time.Second, Verify: true}
}

func (d *decoder) bridgeKeys(b *Bridge) []key {
	return []key{
		required(scalar("name", &b.Name, text(nameParser("bridge")))),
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
		scalar("password_file", &b.PasswordFile, text(parseSecretPath)),
		scalar("ca", &b.CA, text(parsePEMPath)),
		scalar("server_name", &b.ServerName, text(parseServerName)),
		scalar("verify", &b.Verify, boolean),
	}
}

func parseServerName(s string) (string, error) {
	if !isIP(s) && !hostName.MatchString(s) {
		return "", errors.New(`is not a host name; write a name from the peer's certificate, with no scheme, port or *, such as "dc2.example.com"`)
	}
	return s, nil
}

func parsePeer(s string) (Listener, error) {
	scheme, _, _ := strings.Cut(strings.ToLower(s), ":")
	switch {
	case scheme == "static":
		return Listener{}, errors.New("is ActiveMQ's syntax for several brokers; give each gateway its own [[bridge]], with peers = [" + peerExample + "]")
	case scheme == "masterslave", scheme == "failover":
		return Listener{}, errors.New(`is ActiveMQ's syntax for a failover group; write peers = ["bridge://a:61616", "bridge://b:61616"]`)
	case scheme == "multicast", scheme == "discovery":
		return Listener{}, errors.New("needs discovery, which Trestle does not support; write the peer's address, as in " + peerExample)
	case !strings.Contains(s, "://"):
		return Listener{}, errors.New("is not a URL; write " + peerExample)
	case scheme != "bridge" && scheme != "bridge+tls":
		return Listener{}, errors.New("is not a bridge address; give the other gateway a bridge:// listener, and write " + peerExample)
	case strings.Contains(s, "://*"):
		return Listener{}, errors.New("has * as its host; write the other gateway's host, as in " + peerExample)
	case strings.Contains(s, "?"):
		return Listener{}, errors.New("has options, which only a listener takes; end it after the host and port")
	}
	peer, err := parseListener(s)
	if err != nil {
		return Listener{}, err
	}
	ip, port := peer.endpoint()
	switch {
	case ip.IsUnspecified():
		return Listener{}, errors.New("has no host to connect to; write the other gateway's host, as in " + peerExample)
	case port == "0":
		return Listener{}, errors.New("has port 0; write the port of the other gateway's bridge:// listener")
	}
	return peer, nil
}
