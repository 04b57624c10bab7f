package config

import (
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/protocols"
)

// maxPeers is far above the size of any failover group.
const maxPeers = 64

// schemesOf says how the peers of a bridge that speaks each protocol begin.
var schemesOf = map[string]string{
	protocols.MQTT.Name: "mqtt://, mqtt+tls://, ws:// or wss://", protocols.STOMP.Name: "stomp:// or stomp+tls://",
}

func (v validator) bridgeAt(i int) location { return v.given["bridge"].child(i) }

func (v validator) checkBridges() {
	before := len(*v.errors)
	for i, b := range v.Bridges {
		v.checkBridge(b, v.bridgeAt(i))
	}
	// The rules for several bridges would only repeat what is wrong with one.
	if len(*v.errors) > before {
		return
	}
	v.checkLeaves()
	for i, b := range v.Bridges {
		if b.IsForeign() && !v.errors.full() {
			v.checkClientID(i)
			v.checkQueueRoutes(i)
		}
	}
}

func (v validator) checkBridge(b Bridge, at location) {
	if !v.checkPeers(b, at.child("peers")) {
		return
	}
	v.checkKindOfKeys(b, at)
	v.checkBridgeLogin(b, at)
	v.checkBridgeTLS(b, at)
	if b.IsForeign() {
		v.checkForeign(b, at)
	} else {
		v.checkLeaf(b, at)
	}
}

// checkPeers reports whether the peers show which kind of bridge it is.
func (v validator) checkPeers(b Bridge, at location) bool {
	if len(b.Peers) == 0 || len(b.Peers) > maxPeers {
		v.errors.add(at, "bridge.peers has %d addresses; give it 1 to %d, such as %s", len(b.Peers), maxPeers, peerExample)
		return false
	}
	for i, peer := range b.Peers {
		if slices.Contains(b.Peers[:i], peer) {
			v.errors.add(at.child(i), "bridge.peers lists %s twice; remove one", peer)
		}
		if protocolOfPeer(peer) != b.Protocol() {
			v.errors.add(at.child(i), "bridge.peers has %s and %s, which speak different protocols; give each protocol its own [[bridge]]", b.Peers[0], peer)
			return false
		}
	}
	return true
}

// checkKindOfKeys refuses the keys of another kind of bridge, even at their defaults, since they would do nothing.
func (v validator) checkKindOfKeys(b Bridge, at location) {
	refuse := func(keys []key, kind, fix string) {
		for _, k := range keys {
			if at.has(k.name) {
				v.errors.add(at.child(k.name), "bridge.%s is only for %s, and this one goes to %s; %s", k.name, kind, b.Peers[0], fix)
			}
		}
	}
	var unused Bridge
	if b.IsForeign() {
		refuse(gatewayBridgeKeys(&unused), "a bridge to a gateway", "remove the line, since the [[bridge.route]] tables say what crosses, and under which prefix")
	} else {
		refuse(foreignKeys(&unused.ForeignOptions), "a bridge to another maker's broker", "remove the line")
		refuse([]key{{name: "route"}}, "a bridge to another maker's broker", "remove the table, and use include, exclude and static, or leaf and remote_prefix")
	}
	if b.Protocol() != protocols.MQTT.Name {
		refuse(mqttKeys(&unused.ForeignOptions), "a bridge that speaks MQTT", "remove the line, or write the peers as "+schemesOf[protocols.MQTT.Name])
	}
	if b.Protocol() != protocols.STOMP.Name {
		refuse(stompKeys(&unused.ForeignOptions), "a bridge that speaks STOMP", "remove the line, or write the peers as "+schemesOf[protocols.STOMP.Name])
	}
}

func (b Bridge) usesTLS() bool {
	return slices.ContainsFunc(b.Peers, func(peer Listener) bool { return peer.TLS })
}

func (v validator) checkBridgeLogin(b Bridge, at location) {
	if b.Password != "" && b.User == "" {
		v.errors.add(at.child("password"), `bridge.password is set without bridge.user; add a line user = "..."`)
	}
	if b.PasswordFile != "" && b.User == "" {
		v.errors.add(at.child("password_file"), `bridge.password_file is set without bridge.user; add a line user = "..."`)
	}
	if b.PasswordFile != "" && b.Password != "" {
		v.errors.add(at.child("password_file"), "bridge.password_file is set, and so is bridge.password; keep one of the two")
	}
	hasCertificate := b.usesTLS() && (b.Cert != "" || v.TLS.Cert != "")
	// Another maker's broker may take a user name alone, as those do that use it for a token.
	if b.User != "" && b.Password == "" && b.PasswordFile == "" && !hasCertificate && !b.IsForeign() {
		v.errors.add(at.child("user"), "bridge.user cannot log in; add a password, or use bridge+tls:// peers and set the bridge's cert or tls.cert")
	}
}

func (v validator) checkBridgeTLS(b Bridge, at location) {
	if !b.usesTLS() {
		encrypted := b.Peers[0]
		encrypted.TLS = true
		scheme, _, _ := strings.Cut(encrypted.String(), "://")
		for _, k := range []struct {
			name  string
			isSet bool
		}{{"ca", b.CA != ""}, {"server_name", b.ServerName != ""}, {"cert", b.Cert != ""}, {"key", b.Key != ""}, {"alpn", len(b.ALPN) > 0}} {
			if k.isSet {
				v.errors.add(at.child(k.name), "bridge.%s is set, but no peer uses TLS; write the peers as %s://, or remove this line", k.name, scheme)
			}
		}
		return
	}
	if b.Cert != "" && b.Key == "" {
		v.errors.add(at.child("cert"), unpaired, "bridge.cert", "bridge.key")
	}
	if b.Key != "" && b.Cert == "" {
		v.errors.add(at.child("key"), unpaired, "bridge.key", "bridge.cert")
	}
}

func (v validator) checkLeaf(b Bridge, at location) {
	if b.RemotePrefix != "" && !b.Leaf {
		v.errors.add(at.child("remote_prefix"), "bridge.remote_prefix is only for a leaf; add a line leaf = true, or remove this one")
	}
	if b.Leaf && at.has("network_ttl") {
		v.errors.add(at.child("network_ttl"), "bridge.network_ttl does not apply to a leaf, whose messages go as far as its hub's own; remove the line")
	}
	if b.Leaf && b.DynamicOnly {
		v.errors.add(at.child("dynamic_only"), "bridge.dynamic_only does not apply to a leaf, since its hub's restart would end the leaf's consumer groups in the whole network; remove the line")
	}
	if b.Leaf && !b.Duplex {
		v.errors.add(at.child("duplex"), "bridge.duplex is false, but a leaf's bridge carries messages both ways; remove the line, and limit what crosses with include and exclude")
	}
}

// checkLeaves refuses a leaf that has another bridge to a gateway, since it would not be an edge of the network.
func (v validator) checkLeaves() {
	leaf := slices.IndexFunc(v.Bridges, func(b Bridge) bool { return b.Leaf })
	if leaf < 0 {
		return
	}
	for i, b := range v.Bridges {
		switch {
		case i == leaf || b.IsForeign():
		case b.Leaf:
			v.errors.add(v.bridgeAt(i).child("leaf"), "bridges %q and %q both have leaf = true, but a leaf has one hub; keep one, and list the members of a failover group in its peers",
				v.Bridges[leaf].Name, b.Name)
		default:
			v.errors.add(v.bridgeAt(i), "bridge %q goes to a gateway, but bridge %q makes this gateway a leaf, which has no other bridge to a gateway; remove one of them, or leaf = true",
				b.Name, v.Bridges[leaf].Name)
		}
	}
}

func (v validator) checkForeign(b Bridge, at location) {
	if len(b.Routes) == 0 {
		v.errors.add(at, `bridge %q has no route, so nothing would cross it; add a [[bridge.route]] after it, with direction = "out" or "in", and a match`, b.Name)
	}
	if b.LocalStateOnly && b.StateTopic.Path == "" && b.Protocol() == protocols.MQTT.Name {
		v.errors.add(at.child("state_topic_local_only"), `bridge.state_topic_local_only is set without bridge.state_topic; add a line state_topic = "...", or remove this one`)
	}
	for i, r := range b.Routes {
		v.checkRoute(r, b.Protocol(), at.child("route", i))
	}
}

func (v validator) checkRoute(r Route, protocol string, at location) {
	const illegal = "bridge.route.%s and match together make %.200q, which is not a valid filter; %s"
	for _, end := range []struct {
		key    string
		filter name.Name
	}{{"local_prefix", r.Local()}, {"remote_prefix", r.Remote()}} {
		if slices.ContainsFunc(strings.Split(end.filter.Path, name.Separator), hasPartialWildcard) {
			v.errors.add(at.child(end.key), illegal, end.key, end.filter.MQTT(), "end the prefix with a separator, since nothing is put between the two")
		} else if end.filter.CheckFilter() != nil {
			v.errors.add(at, illegal, end.key, end.filter.MQTT(), "shorten them")
		}
	}
	if err := checkUnreserved(r.Local()); err != nil {
		v.errors.add(at, "this [[bridge.route]] is for %.200q here, a name that %v", r.Local().MQTTFilter(), err)
	} else if r.In && protocol == protocols.MQTT.Name && strings.HasPrefix(r.Remote().Path, name.SharePrefix) {
		v.errors.add(at, "this [[bridge.route]] subscribes to %.200q, but a shared subscription's messages come without that prefix, and would match no route; leave out $share and the group", r.Remote().Path)
	}
	typed := strings.TrimSpace(value{data: at.child("match").data()}.text())
	isBareQueue := r.Match.Kind == name.Queue && typed != "" && !name.HasPrefix(typed) && !name.IsTypedAsMQTT(typed)
	if isBareQueue && protocol == protocols.MQTT.Name {
		// Whoever writes a route to an MQTT broker is likely to mean a topic, and a queue's route would silently carry nothing.
		v.errors.add(at.child("match"), "bridge.route.match %.200q could be a topic or a queue; write %.200q for the topic, or %.200q for the queue",
			typed, name.MQTTPrefix+r.Match.Path, r.Match)
	} else if r.In && r.Out && r.Match.Kind == name.Queue {
		v.errors.add(at.child("direction"), `bridge.route.direction is "both" for %.200s, which would pass that queue's messages back and forth; write "in" or "out", or start match with mqtt: or /topic/ if it is a topic`, r.Local())
	}
}

// goesToBrokerOf reports whether two bridges have an address in common, and the same virtual host there.
func (b Bridge) goesToBrokerOf(other Bridge) bool {
	isShared := func(peer Listener) bool { return slices.ContainsFunc(other.Peers, peer.isSameEndpoint) }
	return b.VirtualHost == other.VirtualHost && slices.ContainsFunc(b.Peers, isShared)
}

// checkClientID refuses two bridges that would take each other's connection over for ever.
func (v validator) checkClientID(i int) {
	b := v.Bridges[i]
	for _, earlier := range v.Bridges[:i] {
		if earlier.ClientID == b.ClientID && earlier.Name != b.Name && b.goesToBrokerOf(earlier) {
			v.errors.add(v.bridgeAt(i), "bridges %q and %q have the client id %.100q at the same peer, which would keep one of them out; give one another client_id, or merge their routes",
				earlier.Name, b.Name, b.ClientID)
			return
		}
	}
}

// checkQueueRoutes refuses each inward route of a bridge that has a queue, at either end, in common with an outward route to the same broker.
func (v validator) checkQueueRoutes(i int) {
	b := v.Bridges[i]
	for j, in := range b.Routes {
		if !in.In || in.Match.Kind != name.Queue {
			continue
		}
		returns := func(out Route) bool {
			return out.Out && (out.Local().Overlaps(in.Local()) || out.Remote().Overlaps(in.Remote()))
		}
		for _, other := range v.Bridges {
			out := slices.IndexFunc(other.Routes, returns)
			if out >= 0 && b.goesToBrokerOf(other) {
				v.errors.add(v.bridgeAt(i).child("route", j), "this [[bridge.route]] brings %.200s in, and a route of bridge %q sends %.200s out to the same broker, "+
					"which would pass a queue's messages back and forth; give the two routes different queues at both ends", in.Local(), other.Name, other.Routes[out].Local())
				break
			}
		}
	}
}
