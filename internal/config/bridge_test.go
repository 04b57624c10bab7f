package config

import (
	"testing"
	"time"
)

const oneBridge = "[[bridge]]\nname = 'a'\npeers = 'bridge://b'\n"

func TestBridgeDeerrors(t *testing.T) {
	t.Parallel()
	wantEqual(t, mustParse(t, oneBridge).Bridges, []Bridge{{
		Name: "a", Peers: []Listener{{Scheme: "bridge", Address: "b:61616"}},
		Duplex: true, NetworkTTL: 8, ConduitSubscriptions: true, PreferLocal: true, Timeout: 10 * time.Second, Verify: true,
	}})
}

func TestBridgesMayShareAPeer(t *testing.T) {
	t.Parallel()
	wantEqual(t, len(mustParse(t, oneBridge+"[[bridge]]\nname = 'c'\npeers = 'bridge://b'").Bridges), 2)
}

func TestBadBridges(t *testing.T) {
	t.Parallel()
	wantRejections(t, []rejection{
		{"empty", "[[bridge]]", "1: …has no name\n1: …has no peers"},
		{"bad name", "[[bridge]]\nname = 'a b'\npeers = 'bridge://b'", "2: …not a valid bridge name"},
		{"same name", oneBridge + oneBridge, `4: …name "a" is already on line 1`},
		{"mixture", oneBridge + "exclude = ['/topic/a/#']", "4: bridge.exclude…mixes"},
		{"networkTTL", oneBridge + "networkTTL = 2", "4: …did you mean network_ttl?"},
		{"messageTTL", oneBridge + "messageTTL = 2", "4: …did you mean network_ttl?"},
		{"uri", oneBridge + "uri = 'a'", "4: …did you mean peers?"},
		{"excluded", oneBridge + "excludedDestinations = []", "4: …did you mean exclude?"},
		{"statically included", oneBridge + "staticallyIncludedDestinations = []", "4: …did you mean static?"},
		{"userName", oneBridge + "userName = 'a'", "4: …did you mean user?"},
		{"password alone", oneBridge + "password = 'a'", "4: bridge.password is set without bridge.user"},
		{"user alone", oneBridge + "user = 'a'", "4: bridge.user cannot log in"},
		{"unset variable", oneBridge + "user = 'a'\npassword = '${P}'", "5: bridge.password uses ${P}"},
		{"authority for a plain peer", oneBridge + "ca = 'a'", "4: bridge.ca…bridge+tls://"},
		{"server name for a plain peer", oneBridge + "server_name = 'a'", "4: bridge.server_name…bridge+tls://"},
		{"server name with a port", oneBridge + "server_name = 'a:1'", "4: bridge.server_name…is not a host"},
		{"connector", "[[networkConnector]]", "1: …did you mean [[bridge]]?"},
	})
}

func TestBadPeers(t *testing.T) {
	t.Parallel()
	var rejections []rejection
	for items, want := range map[string]string{
		``:                                 "has 0 addresses",
		`'b:61616'`:                        "is not a URL",
		`'tcp://b:61616'`:                  `write "bridge://host:61616"`,
		`'static:(tcp://a,tcp://b)'`:       "its own [[bridge]]",
		`'masterslave:(tcp://a,tcp://b)'`:  "a failover group",
		`'multicast://default'`:            "the peer's address",
		`'bridge://'`:                      "has no host",
		`'bridge://0.0.0.0'`:               "has no host",
		`'bridge://[::]:1'`:                "has no host",
		`'bridge://*'`:                     "the peer's host",
		`'bridge://b:0'`:                   "has port 0",
		`'bridge://b?a=1'`:                 "has options",
		`'bridge://b?proxy_protocol=true'`: "only a listener takes",
		`'bridge://b', 'BRIDGE://B:61616'`: "twice",
	} {
		rejections = append(rejections, rejection{items, "[[bridge]]\nname = 'a'\npeers = [" + items + "]", "3: bridge.peers…" + want})
	}
	wantRejections(t, rejections)
}
