package activemq

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

const maxNetworkTTL = 64

func (im *conversion) importBridges() {
	connectors := im.connectors("networkConnector")
	taken := map[string]bool{}
	for _, connector := range connectors {
		groups := im.peerGroups(connector)
		base := cmp.Or(importer.LegalName(im.filled(connector, "name"), 56), "NC")
		for _, peers := range groups {
			name := base
			for n := 2; taken[name]; n++ {
				name = fmt.Sprintf("%s-%d", base, n)
			}
			taken[name] = true
			im.importBridge(connector, name, peers)
		}
	}
	if len(connectors) == 0 {
		return
	}
	im.warn(connectors[0], "each [[bridge]] expects its peer to be a Trestle gateway; to stay connected to a real ActiveMQ, "+
		"make it a foreign bridge, with openwire:// in peers, a [[bridge.route]] for each destination, and none of the keys for gateways")
	if !im.fragment && cmp.Or(im.filled(im.broker, "brokerName"), "localhost") == "localhost" {
		im.Top.NoteKey("name", importer.Warning, connectors[0].at, "every gateway in a network needs its own name")
	}
}

func (im *conversion) importBridge(connector *bean, name string, peers []string) {
	t := im.Add("[[bridge]]")
	connector.standsAt(t, "")
	t.Set("name", name)
	t.Set("peers", peers)
	im.bridgeSettings(connector, t)
	// A bridge whose filters are incomplete would forward more than before.
	isWhole := im.bridgeFilters(connector, t)
	isWhole = im.bridgeLogin(connector, t) && isWhole
	if slices.ContainsFunc(peers, func(peer string) bool { return strings.HasPrefix(peer, "bridge+tls:") }) {
		im.tls.dialling = cmp.Or(im.tls.dialling, connector)
		if connector.has("sslContext") {
			im.unresolved(connector, "this connector's own sslContext is not carried over; convert its stores to PEM files, and name them in the bridge's ca, cert and key")
		}
	}
	if !im.boolean(connector, "autoStart", true) {
		im.unresolved(connector, "bridge %q is commented out, because the broker did not start it by itself", name)
		isWhole = false
	}
	t.Disabled = !isWhole || len(peers) == 0
	if t.Disabled {
		return
	}
	if _, err := importer.Try(t.String()); err != nil {
		im.unresolved(connector, "bridge %q is commented out: %v", name, err)
		t.Disabled = true
	}
}

// peerGroups returns the peers of each bridge that a connector becomes.
func (im *conversion) peerGroups(connector *bean) (groups [][]string) {
	text, known := im.text(connector, "uri")
	if !known {
		return [][]string{nil}
	}
	u := parseURI(text, 0)
	targets := []uri{u}
	if u.scheme == "static" && len(u.parts) > 0 {
		targets = u.parts
	}
	for _, target := range targets {
		var peers []string
		for _, member := range target.flatten() {
			protocol, _ := member.protocol()
			switch {
			case len(member.parts) > 0:
			case protocol == "tcp":
				peers = importer.AppendNew(peers, member.address("bridge"))
			case text == "":
				im.unresolved(connector, "this connector has no uri; write the other gateway's address in peers")
			default:
				im.unresolved(connector, "a bridge cannot use the scheme %.40q to find its peer; write the other gateway's address in peers", member.scheme)
			}
		}
		groups = append(groups, peers)
	}
	for _, part := range u.flatten() {
		if slices.Contains(takeOption(part.options, "verifyHostName"), "false") {
			im.warn(connector, "a bridge always checks the name in its peer's certificate; if that is not the peer's host, give it in server_name")
		}
		im.auditOptions(connector, part.options)
	}
	return groups
}

func (im *conversion) bridgeSettings(connector *bean, t *importer.Table) {
	ttl := im.count(connector, "networkTTL", 1, 1, maxNetworkTTL)
	messageTTL := im.count(connector, "messageTTL", ttl, 1, maxNetworkTTL)
	consumerTTL := im.count(connector, "consumerTTL", ttl, 1, maxNetworkTTL)
	if messageTTL != consumerTTL {
		im.unresolved(connector, "network_ttl applies to both messages and subscriptions, and is the larger of messageTTL and consumerTTL; lower it if messages must not travel that far")
	}
	t.Set("duplex", im.boolean(connector, "duplex", false))
	t.Set("network_ttl", max(messageTTL, consumerTTL))
	t.Set("conduit_subscriptions", im.boolean(connector, "conduitSubscriptions", true))
	t.Set("dynamic_only", im.boolean(connector, "dynamicOnly", false))
	t.Set("prefer_local", im.boolean(connector, "decreaseNetworkConsumerPriority", false))
}

func (im *conversion) bridgeLogin(connector *bean, t *importer.Table) (known bool) {
	user := cmp.Or(im.filled(connector, "remoteUserName"), im.filled(connector, "userName"))
	password := cmp.Or(im.verbatim(connector, "remotePassword"), im.verbatim(connector, "password"))
	if user == "" {
		return true
	}
	t.Set("user", user)
	t.Set("password", im.secret(t, "password", connector.at, password))
	t.NoteKey("user", importer.Warning, connector.at, "a bridge logs in under its gateway's name; put that name here, and give the peer a [[user]] of that name with bridge = true")
	if hasPlaceholder(user) {
		im.noteUnfilled(connector, "userName", user)
		return false
	}
	return true
}

func (im *conversion) bridgeFilters(connector *bean, t *importer.Table) (complete bool) {
	include, includeComplete := im.destinationsIn(connector, "dynamicallyIncludedDestinations")
	exclude, excludeComplete := im.destinationsIn(connector, "excludedDestinations")
	static, staticComplete := im.destinationsIn(connector, "staticallyIncludedDestinations")
	allowed, filterComplete := im.destinationFilter(connector)
	complete = includeComplete && excludeComplete && staticComplete && filterComplete
	if len(allowed) > 0 && len(include) > 0 {
		im.unresolved(connector, "both destinationFilter and dynamicallyIncludedDestinations limit this bridge; list in include only the destinations that match both")
		complete = false
	}
	include = importer.AppendNew(include, allowed...)
	if im.boolean(connector, "staticBridge", false) {
		include = static
		if len(static) == 0 {
			im.unresolved(connector, "a staticBridge with no staticallyIncludedDestinations forwards nothing; list the destinations to forward in include and static")
			complete = false
		}
	}
	setList(t, "include", include)
	setList(t, "exclude", exclude)
	setList(t, "static", static)
	return complete
}

// setList leaves out a list that is empty.
func setList(t *importer.Table, key string, items []string) {
	if len(items) > 0 {
		t.Set(key, items)
	}
}

// destinationFilter returns the destinations whose advisory topics a connector listens to, or none if it listens to all.
func (im *conversion) destinationFilter(connector *bean) (allowed []string, complete bool) {
	text, complete := im.text(connector, "destinationFilter")
	if !complete {
		return nil, false
	}
	for _, advisory := range splitList(text) {
		advisory = strings.TrimPrefix(advisory, "ActiveMQ.Advisory.Consumer.")
		kind, path, _ := strings.Cut(advisory, ".")
		switch kind {
		case ">":
			return nil, true
		case "Queue", "Topic":
			destination, valid := im.destination(connector, path, strings.ToLower(kind))
			allowed = importer.AppendNew(allowed, destination)
			complete = complete && valid
		default:
			im.unresolved(connector, "destinationFilter %.80q names no queue or topic; list the destinations to forward in include", advisory)
			complete = false
		}
	}
	return allowed, complete
}
