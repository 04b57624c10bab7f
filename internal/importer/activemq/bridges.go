package activemq

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/trestle-mq/trestle/internal/importer"
)

const maxNetworkTTL = 64

// alwaysOn lists the attributes of a network connector that turn on something a bridge always does.
var alwaysOn = []string{"useVirtualDestSubs", "syncDurableSubs", "bridgeTempDestinations", "suppressDuplicateTopicSubscriptions",
	"suppressDuplicateQueueSubscriptions", "checkDuplicateMessagesOnDuplex", "autoStart"}

func (im *conversion) importBridges() {
	connectors := im.root.find("networkConnector")
	taken := map[string]bool{}
	for _, connector := range connectors {
		groups := im.peerGroups(connector)
		shared := im.bridgeSettings(connector)
		base := cmp.Or(importer.LegalName(connector.trimmed("name"), 56), "NC")
		for _, peers := range groups {
			name := base
			for n := 2; taken[name]; n++ {
				name = fmt.Sprintf("%s-%d", base, n)
			}
			taken[name] = true
			t := im.Add("[[bridge]]")
			t.Set("name", name)
			t.Set("peers", peers)
			t.Settings = append(t.Settings, shared.Settings...)
			if slices.ContainsFunc(peers, func(peer string) bool { return strings.HasPrefix(peer, "bridge+tls:") }) {
				im.tls.dialling = cmp.Or(im.tls.dialling, connector)
				if im.readJavaStores().trust {
					t.Set("ca", caFile)
				}
			}
			validPeers := im.checkPeers(connector, t, peers)
			t.Disabled = !validPeers || shared.Disabled
			if t.Disabled {
				im.note(connector, "bridge %q is commented out; finish it by hand", name)
			}
		}
	}
	if len(connectors) > 0 && cmp.Or(im.broker.trimmed("brokerName"), "localhost") == "localhost" {
		im.note(connectors[0], "every gateway in a network needs its own name; set name at the top of the file")
	}
}

// peerGroups returns the peers of each bridge that a connector becomes.
func (im *conversion) peerGroups(connector *element) (groups [][]string) {
	text := connector.trimmed("uri")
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
				peers = importer.AppendNew(peers, member.address())
			case hasPlaceholder(member.scheme):
				im.note(connector, "the uri cannot be used: %v", errPlaceholder)
			case text == "":
				im.note(connector, "this connector has no uri; write the other gateway's address in peers")
			default:
				im.note(connector, "a bridge cannot use the scheme %.80q to find its peer; write the other gateway's address in peers", member.scheme)
			}
		}
		groups = append(groups, peers)
	}
	var options []url.Values
	for _, part := range u.flatten() {
		options = append(options, part.options)
	}
	im.noteOptions(connector, options...)
	return groups
}

func (im *conversion) checkPeers(connector *element, t *importer.Table, peers []string) bool {
	if len(peers) == 0 {
		return false
	}
	_, err := importer.Try((&importer.Table{Header: t.Header, Settings: t.Settings[:2]}).String())
	if slices.ContainsFunc(peers, hasPlaceholder) {
		err = errPlaceholder
	}
	if err != nil {
		im.note(connector, "the uri cannot be used: %v", err)
	}
	return err == nil
}

// bridgeSettings returns the keys that all bridges of a connector share. The table is disabled
// if a filter cannot be translated, because the bridge would then forward more than before.
func (im *conversion) bridgeSettings(connector *element) *importer.Table {
	t := &importer.Table{}
	ttl := im.integer(connector, "networkTTL", 1, 1, maxNetworkTTL)
	messageTTL := im.integer(connector, "messageTTL", ttl, 1, maxNetworkTTL)
	consumerTTL := im.integer(connector, "consumerTTL", ttl, 1, maxNetworkTTL)
	if messageTTL != consumerTTL {
		im.note(connector, "network_ttl applies to both messages and subscriptions, so it is set to the larger of messageTTL and consumerTTL")
	}
	t.Set("duplex", im.boolean(connector, "duplex", false))
	t.Set("network_ttl", max(messageTTL, consumerTTL))
	t.Set("conduit_subscriptions", im.boolean(connector, "conduitSubscriptions", true))
	t.Set("dynamic_only", im.boolean(connector, "dynamicOnly", false))
	t.Set("prefer_local", im.boolean(connector, "decreaseNetworkConsumerPriority", false))
	im.bridgeFilters(connector, t)
	im.bridgeLogin(connector, t)
	for _, attribute := range alwaysOn {
		if im.boolean(connector, attribute, true) {
			continue
		}
		if attribute == "autoStart" {
			t.Disabled = true
		} else {
			im.note(connector, "%s cannot be turned off", attribute)
		}
	}
	return t
}

func (im *conversion) bridgeLogin(connector *element, t *importer.Table) {
	user := cmp.Or(connector.get("remoteUserName"), connector.get("userName"))
	password := cmp.Or(connector.get("remotePassword"), connector.get("password"))
	if user == "" {
		return
	}
	password = im.secret(connector, password)
	t.Set("user", user)
	t.Set("password", password)
	if err := tryLogin(user, password); err != nil {
		im.note(connector, "the login cannot be used: %v", err)
		t.Disabled = true
	}
	im.note(connector, "a bridge logs in under its gateway's name; set the bridge's user to the gateway's name, and give the peer a [[user]] of that name with bridge = true")
}

func (im *conversion) bridgeFilters(connector *element, t *importer.Table) {
	include := im.filterList(connector, "dynamicallyIncludedDestinations", t)
	exclude := im.filterList(connector, "excludedDestinations", t)
	static := im.filterList(connector, "staticallyIncludedDestinations", t)
	advisories := connector.list("destinationFilter")
	if len(advisories) > 0 {
		include = im.applyDestinationFilter(connector, t, include, advisories)
	}
	if im.boolean(connector, "staticBridge", false) {
		include = static
		if len(static) == 0 {
			im.note(connector, "a staticBridge with no staticallyIncludedDestinations forwards nothing; list the destinations to forward in include and static")
			t.Disabled = true
		}
	}
	setList := func(key string, names []string) {
		if len(names) > 0 {
			t.Set(key, names)
		}
	}
	setList("include", include)
	setList("exclude", exclude)
	setList("static", static)
}

func (im *conversion) filterList(connector *element, list string, t *importer.Table) (names []string) {
	if connector.get(list) != "" {
		im.note(connector, "%s is read only as an element, with a <queue> or <topic> for each destination; write the list by hand", list)
		t.Disabled = true
	}
	for _, e := range connector.all(list, "*") {
		attribute := "physicalName"
		if e.get(attribute) == "" {
			attribute = "name"
		}
		if e.name != "queue" && e.name != "topic" || len(e.list(attribute)) == 0 {
			im.note(e, "this <%s> is not a queue or topic with a physicalName; add its destinations to the list by hand", e.name)
			e.handled, t.Disabled = true, true
			continue
		}
		more, complete := im.destinations(e, attribute, e.name)
		names = importer.AppendNew(names, more...)
		t.Disabled = t.Disabled || !complete
	}
	return names
}

// applyDestinationFilter applies a destinationFilter, which names advisory topics, to the list of included destinations.
func (im *conversion) applyDestinationFilter(connector *element, t *importer.Table, include, advisories []string) []string {
	var allowed []string
	for _, advisory := range advisories {
		advisory = strings.TrimPrefix(advisory, "ActiveMQ.Advisory.Consumer.")
		kind, path, _ := strings.Cut(advisory, ".")
		switch kind {
		case ">":
			return include
		case "Queue", "Topic":
			text, valid := im.destination(connector, path, strings.ToLower(kind))
			allowed = importer.AppendNew(allowed, text)
			t.Disabled = t.Disabled || !valid
		default:
			im.note(connector, "destinationFilter %.80q names no queue or topic; list the destinations to forward in include", advisory)
			t.Disabled = true
		}
	}
	if len(include) > 0 {
		im.note(connector, "both destinationFilter and dynamicallyIncludedDestinations limit this bridge; list in include only the destinations that match both")
		t.Disabled = true
	}
	return importer.AppendNew(include, allowed...)
}
