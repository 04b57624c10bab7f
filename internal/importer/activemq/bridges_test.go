package activemq

import (
	"testing"
)

func connector(attributes, inside string) string {
	return "<networkConnectors><networkConnector " + attributes + ">" + inside + "</networkConnector></networkConnectors>"
}

func bridge(name, peers string) string {
	return "[[bridge]]\nname = '" + name + "'\npeers = '" + peers + "'\nduplex = false\nnetwork_ttl = 1\nprefer_local = false\n"
}

func TestBridgeAddresses(t *testing.T) {
	t.Parallel()
	to := func(uri string) string { return connector(`uri="`+uri+`"`, "") }
	group := bridge("NC", "bridge://a:1 bridge://b:2")
	wantTranslations(t, []translation{
		{"static", to("static:(tcp://a:1, nio://b:2)"), bridge("NC", "bridge://a:1") + bridge("NC-2", "bridge://b:2"), "foreign bridge"},
		{"static with slashes", to("static://(tcp://a:1)?maxReconnectDelay=5"), bridge("NC", "bridge://a:1"), ""},
		{"no parentheses", to("static:tcp://[::1]:1/localhost:9"), bridge("NC", "bridge://[::1]:1"), ""},
		{"masterslave", to("masterslave:(tcp://a:1,tcp://b:2,tcp://a:1)"), group, ""},
		{"failover in static", to("static:(failover:(tcp://a:1,tcp://b:2)?randomize=false,tcp://c:3)"), group + bridge("NC-2", "bridge://c:3"), ""},
		{"failover after static", to("static:failover:(tcp://a:1,tcp://b:2)"), group, ""},
		{"two of one name", to("static:(tcp://a:1)") + to("static:(tcp://a:1)"), bridge("NC", "bridge://a:1") + bridge("NC-2", "bridge://a:1"), ""},
		{"multicast", to("multicast://default"), "", `!cannot use the scheme "multicast"`},
		{"no uri", connector("", ""), "", "!has no uri"},
		{"whole placeholder", to("${peers}"), "", "!${peers}"},
		{"placeholder", to("static:(tcp://${host}:1)"), "", "!${host}"},
		{"TLS never becomes plain", to("static:(ssl://a:1)"), bridge("NC", "bridge+tls://a:1"), ""},
	})
}

func TestBridgeOptions(t *testing.T) {
	t.Parallel()
	with := func(attributes string) result {
		return mustImport(t, connector(`uri="static:(tcp://a:1)" `+attributes, ""))
	}
	for attributes, want := range map[string]int{
		`networkTTL=" 3 "`: 3, `networkTTL="-1"`: 64, `networkTTL="255"`: 64, `networkTTL="0"`: 1, `networkTTL="many"`: 1,
		`messageTTL="2" consumerTTL="5"`: 5, `networkTTL="4" consumerTTL="1"`: 4, `networkTTL="9" messageTTL="2" consumerTTL="2"`: 2,
	} {
		wantEqual(t, with(attributes).Bridges[0].NetworkTTL, want)
	}
	got := with(`duplex="TRUE" conduitSubscriptions="false" dynamicOnly="true" decreaseNetworkConsumerPriority="true"`).Bridges
	wantEqual(t, got, mustParse(t, "[[bridge]]\nname = 'NC'\npeers = 'bridge://a:1'\nnetwork_ttl = 1\nconduit_subscriptions = false\ndynamic_only = true").Bridges)
	with(`duplex="${d}"`).wantNote(t, "!${d}")
	with(`bridgeTempDestinations="false"`).wantNote(t, "!always cross")
	wantEqual(t, len(with(`autoStart="false"`).Bridges), 0)
	remote := with(`userName="a" password="b" remoteUserName="c" remotePassword="${peer.password}"`)
	wantEqual(t, []string{remote.Bridges[0].User, remote.Bridges[0].Password}, []string{"c", "$PEER_PASSWORD"})
	remote.wantNote(t, "bridge = true")
	for _, login := range []string{`userName="a"`, `userName="${a}" password="b"`} {
		wantEqual(t, len(with(login).Bridges), 0)
		with(login).wantNote(t, "!")
	}
}

func TestBridgeFilters(t *testing.T) {
	t.Parallel()
	const uri, off = `uri="static:(tcp://a:1)" `, "!"
	one := bridge("NC", "bridge://a:1")
	list := func(kind, items string) string {
		return "<" + kind + "Destinations>" + items + "</" + kind + "Destinations>"
	}
	wantTranslations(t, []translation{
		{"mixed list", connector(uri, list("excluded", `<queue physicalName="a, topic://b.>?forceDurable=true"/>`)), one + "exclude = ['a', '/topic/b.>']", "!options of destination"},
		{"static bridge", connector(uri+`staticBridge="true"`, list("staticallyIncluded", `<queue name="a"/>`)), one + "include = 'a'\nstatic = 'a'", ""},
		{"advisories", connector(uri+`destinationFilter="Queue.a.>,ActiveMQ.Advisory.Consumer.Topic.b"`, ""), one + "include = ['a.>', '/topic/b']", ""},
		{"all advisories", connector(uri+`destinationFilter=">"`, ""), one, ""},

		// Each of these would otherwise carry more than it did.
		{"empty static bridge", connector(uri+`staticBridge="true"`, ""), "", off},
		{"bad exclusion", connector(uri, list("excluded", `<queue physicalName="a*"/>`)), "", "!wildcard inside a level"},
		{"placeholder", connector(uri, list("excluded", `<queue physicalName="${a}"/>`)), "", off},
		{"temporary", connector(uri, list("dynamicallyIncluded", `<tempQueue physicalName=">"/>`)), "", off},
		{"list in an attribute", connector(uri+`excludedDestinations="#list"`, ""), "", off},
		{"odd advisory", connector(uri+`destinationFilter="a"`, ""), "", off},
		{"two limits", connector(uri+`destinationFilter="Queue.a"`, list("dynamicallyIncluded", `<queue physicalName="b"/>`)), "", off},
	})
}

func TestJavaStoresOfABridge(t *testing.T) {
	t.Parallel()
	const stores = `<sslContext><sslContext keyStore="a" trustStore="b"/></sslContext>`
	to := func(uri string) string { return connector(`uri="static:(`+uri+`)"`, "") }
	wantTranslations(t, []translation{
		{"used", stores + to("ssl://a:1"), bridge("NC", "bridge+tls://a:1") + certificate + "ca = 'ca.pem'", "no Java store"},
		{"unused", stores + to("tcp://a:1"), bridge("NC", "bridge://a:1"), ""},
		{"its own", connector(`uri="static:(ssl://a:1)"`, stores), bridge("NC", "bridge+tls://a:1"), "!own sslContext"},
	})
}
