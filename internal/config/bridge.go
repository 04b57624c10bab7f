package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols"
)

const maxNetworkTTL = 64

// A Bridge is a link that this gateway opens, to another gateway or to another maker's broker.
type Bridge struct {
	Name string
	// Peers holds the address of one gateway or broker, or those of the members of one failover group. All have one Protocol.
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

	// Leaf makes this gateway an edge of the peer's network, where its names have RemotePrefix before them.
	Leaf         bool
	RemotePrefix name.Mount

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
	// Cert and Key name the client certificate. Config.ReadFiles reads it into Files.BridgeCertificates.
	Cert, Key string

	// ForeignOptions is the zero value in a loaded bridge to a gateway.
	ForeignOptions
}

// Protocol returns the Name of the one of protocols.All that the bridge speaks, or that of protocols.Bridge.
func (b Bridge) Protocol() string {
	if len(b.Peers) == 0 {
		return protocols.Bridge.Name
	}
	return protocolOfPeer(b.Peers[0])
}

// IsForeign reports whether the bridge is a client of another maker's broker.
func (b Bridge) IsForeign() bool { return b.Protocol() != protocols.Bridge.Name }

// DefaultBridge returns a [[bridge]] in which no key is set.
func DefaultBridge() Bridge {
	return Bridge{
		Duplex: true, NetworkTTL: 8, ConduitSubscriptions: true, PreferLocal: true, Timeout: 10 * time.Second, Verify: true,
		ForeignOptions: ForeignOptions{KeepAlive: time.Minute, MaxInFlight: 100, TryPrivate: true},
	}
}

func (d *decoder) bridgeKeys(b *Bridge) []key {
	return slices.Concat(d.commonBridgeKeys(b), gatewayBridgeKeys(b), foreignKeys(&b.ForeignOptions), stompKeys(&b.ForeignOptions), mqttKeys(&b.ForeignOptions))
}

// commonBridgeKeys returns the keys that every kind of bridge takes.
func (d *decoder) commonBridgeKeys(b *Bridge) []key {
	return []key{
		required(scalar("name", &b.Name, text(nameParser("bridge")))),
		required(redacted(list("peers", &b.Peers, text(parsePeer)), redactPeer)),
		scalar("prefer_local", &b.PreferLocal, boolean),
		scalar("timeout", &b.Timeout, duration(100*time.Millisecond, maxDuration)),
		scalar("user", &b.User, text(parseUserName)),
		d.password(&b.Password),
		scalar("password_file", &b.PasswordFile, text(parseSecretPath)),
		scalar("ca", &b.CA, text(parsePEMPath)),
		scalar("server_name", &b.ServerName, text(parseServerName)),
		scalar("verify", &b.Verify, boolean),
		scalar("cert", &b.Cert, text(parsePEMPath)),
		scalar("key", &b.Key, text(parsePEMPath)),
	}
}

// gatewayBridgeKeys returns the keys that only a bridge to a gateway takes.
func gatewayBridgeKeys(b *Bridge) []key {
	return []key{
		scalar("duplex", &b.Duplex, boolean),
		scalar("network_ttl", &b.NetworkTTL, integer(1, maxNetworkTTL)),
		scalar("conduit_subscriptions", &b.ConduitSubscriptions, boolean),
		scalar("dynamic_only", &b.DynamicOnly, boolean),
		list("include", &b.Include, text(parseFilter)),
		list("exclude", &b.Exclude, text(parseFilter)),
		list("static", &b.Static, text(parseFilter)),
		scalar("leaf", &b.Leaf, boolean),
		scalar("remote_prefix", &b.RemotePrefix, text(parseLeafPrefix)),
	}
}

// completeBridges fills in what follows from several keys of a bridge.
func (d *decoder) completeBridges() {
	for i := range d.config.Bridges {
		b := &d.config.Bridges[i]
		if !b.IsForeign() {
			b.ForeignOptions = ForeignOptions{}
			continue
		}
		b.ClientID = cmp.Or(b.ClientID, d.config.Name+"."+b.Name)
		for j := range b.Routes {
			d.completeRoute(&b.Routes[j], d.given["bridge"].child(i, "route", j))
		}
	}
}

// parseLeafPrefix reads a prefix in MQTT's spelling, or in the dotted one if it ends in a dot and has no slash.
func parseLeafPrefix(s string) (name.Mount, error) {
	if s == "" {
		return "", nil
	}
	if strings.HasSuffix(s, ".") && !strings.Contains(s, name.Separator) {
		s = name.PathOf(s)
	}
	if hasWildcard(s) {
		return "", errWildcardInPrefix
	}
	return name.ParseMount(s)
}

func parseServerName(s string) (string, error) {
	if !isIP(s) && !hostName.MatchString(s) {
		return "", errors.New(`is not a host name; write a name from the peer's certificate, with no scheme, port or *, such as "dc2.example.com"`)
	}
	return s, nil
}
