package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/internal/testkit/certtest"
)

const topicRoute = "[[bridge.route]]\nmatch = 'a/#'\n"

// bridgeTo returns the first three lines of a bridge.
func bridgeTo(bridgeName, peer string) string {
	return "[[bridge]]\nname = '" + bridgeName + "'\npeers = ['" + peer + "']\n"
}

// routeOf returns the first three lines of a route.
func routeOf(direction, match string) string {
	return "[[bridge.route]]\ndirection = '" + direction + "'\nmatch = '" + match + "'\n"
}

func TestForeignBridge(t *testing.T) {
	t.Parallel()
	b := mustParse(t, "name = 'f1'\n"+bridgeTo("cloud", "WSS://Broker/Mqtt")+
		"alpn = 'mqtt'\nmqtt_version = 5\nuser = 'hub/f1/?api-version=1'\nstate_topic = '$SYS/up'\nmax_message_bytes = '128KiB'\n"+topicRoute).Bridges[0]
	wantEqual(t, b.Peers[0].String(), "wss://broker:443/Mqtt")
	wantEqual(t, b.Protocol(), "mqtt")
	wantEqual(t, b.ForeignOptions, ForeignOptions{
		ClientID: "f1.cloud", ALPN: []string{"mqtt"}, KeepAlive: time.Minute, MaxInFlight: 100, MaxMessageBytes: 128 * kib,
		MQTTVersion: "5", TryPrivate: true, StateTopic: name.OfTopic("$SYS/up"), Routes: []Route{{Out: true, Match: name.OfTopic("a/#"), QoS: 1}},
	})
}

func TestRoutesJoinTheirPrefixes(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ match, local, remote, wantLocal, wantRemote string }{
		{"plant/#", "", "factories/f1/", "plant/#", "factories/f1/plant/#"},
		{"/topic/plant.>", "site1.", "spBv1.0/", "site1/plant/#", "spBv1.0/plant/#"},
		{"/queue/jobs.>", "old.", "mqtt:v1.", "$queue/old/jobs/#", "$queue/v1.jobs/#"},
		{"a/b", "v1.", "x", "v1.a/b", "xa/b"},
		{"#", "peer/", "$SYS/", "peer/#", "$SYS/#"},
		{"$SYS/#", "", "", "$SYS/#", "$SYS/#"},
		{"", "status", "devices/f1/state", "status", "devices/f1/state"},
		{"", "/queue/DLQ.old", "/queue/ActiveMQ.DLQ", "$queue/DLQ/old", "$queue/ActiveMQ/DLQ"},
	} {
		text := bridgeTo("a", "mqtt://b") + routeOf("in", test.match) + "qos = 2\nlocal_prefix = '" + test.local + "'\nremote_prefix = '" + test.remote + "'"
		r := mustParse(t, text).Bridges[0].Routes[0]
		wantEqual(t, []any{r.Local().MQTT(), r.Remote().MQTT(), r.In, r.Out, r.QoS}, []any{test.wantLocal, test.wantRemote, true, false, uint8(1)})
	}
}

func TestBridgesThatMayStandTogether(t *testing.T) {
	t.Parallel()
	c := mustParse(t, oneBridge+"leaf = true\nremote_prefix = 'factories.f1.'\n"+
		bridgeTo("old", "stomp://b")+"client_id = 'x'\n"+routeOf("in", "jobs.>")+routeOf("out", "results")+routeOf("both", "/topic/>")+
		bridgeTo("new", "stomp://b:1")+"client_id = 'x'\n"+routeOf("out", "jobs.>")+
		bridgeTo("tenant", "stomp://b")+"virtual_host = 'other'\n"+routeOf("out", "jobs.>"))
	wantEqual(t, c.Bridges[0].RemotePrefix, name.Mount("factories/f1/"))
	wantEqual(t, []int{len(c.Bridges[0].Routes), len(c.Bridges[1].Routes), len(c.Bridges[2].Routes)}, []int{0, 3, 1})
}

func TestBadForeignBridges(t *testing.T) {
	t.Parallel()
	mqtt, stomp := bridgeTo("a", "mqtt://b"), bridgeTo("a", "stomp://b")
	wantRejections(t, []rejection{
		{"no route", mqtt, `1: bridge "a" has no route`},
		{"mixed protocols", "[[bridge]]\nname = 'a'\npeers = ['mqtt://b', 'ws://b', 'stomp://b']", "3: …stomp://b:61613, which speak different protocols"},
		{"another program's scheme", bridgeTo("a", "mqtts://b"), "3: …write mqtt+tls://"},
		{"path without WebSocket", bridgeTo("a", "mqtt://b/mqtt"), "3: …has a path"},
		{"key for a gateway", mqtt + "duplex = true\n" + topicRoute, "4: bridge.duplex is only for a bridge to a gateway"},
		{"prefix outside its route", mqtt + "remote_prefix = 'a/'\n" + topicRoute, "4: bridge.remote_prefix is only…[[bridge.route]]"},
		{"key for a broker", oneBridge + "client_id = 'a'", "4: bridge.client_id is only for a bridge to another maker's broker"},
		{"route to a gateway", oneBridge + topicRoute, "4: bridge.route is only for…include"},
		{"key for MQTT", stomp + "clean_session = false\n" + topicRoute, "4: bridge.clean_session is only for a bridge that speaks MQTT"},
		{"key for STOMP", mqtt + "virtual_host = '/'\n" + topicRoute, "4: bridge.virtual_host is only for a bridge that speaks STOMP"},
		{"key after a route", mqtt + topicRoute + "client_id = 'a'", "6: unknown key…belongs under [[bridge]]"},
		{"routes", mqtt + "[[bridge.routes]]", "4: …did you mean [[bridge.route]]?"},
		{"route at the top", mqtt + "[[route]]", "4: …did you mean [[bridge.route]]?"},
		{"quoted route at the top", `"bridge.route" = [{match = "a"}]`, "1: unknown table"},
		{"single brackets", mqtt + "[bridge.route]", "4: …write [[bridge.route]]"},
		{"ALPN without TLS", mqtt + "alpn = 'a'\n" + topicRoute, "4: bridge.alpn…mqtt+tls://"},
		{"certificate alone", bridgeTo("a", "wss://b") + "cert = 'a'\n" + topicRoute, "4: bridge.cert is set without bridge.key"},
		{"version", mqtt + "mqtt_version = 3", "4: bridge.mqtt_version 3 is not a version"},
		{"no keep-alive", mqtt + "keepalive = 0", "4: bridge.keepalive 0…from 1"},
		{"state filter", mqtt + "state_topic = 'a/#'", "4: …not a single topic"},
		{"local state alone", mqtt + "state_topic_local_only = true\n" + topicRoute, "4: …without bridge.state_topic"},
		{"one client id", mqtt + "client_id = 'trestle.c'\n" + topicRoute + bridgeTo("c", "mqtt://B:1883") + topicRoute, `7: bridges "a" and "c" have the client id`},

		{"no match", mqtt + "[[bridge.route]]", "4: this [[bridge.route]] has no match"},
		{"direction", mqtt + routeOf("up", "a/#"), "5: …out, in or both"},
		{"QoS", mqtt + topicRoute + "qos = 3", "6: bridge.route.qos 3 is out of range"},
		{"wildcard", mqtt + topicRoute + "local_prefix = 'a/+/'", "6: bridge.route.local_prefix…has a wildcard"},
		{"dotted wildcard", stomp + routeOf("in", "a") + "remote_prefix = 'a.*.'", "7: bridge.route.remote_prefix…has a wildcard"},
		{"kind in a prefix", stomp + routeOf("in", "a") + "remote_prefix = '/queue/a.'", "7: …belongs in match"},
		{"no separator", mqtt + routeOf("in", "#") + "remote_prefix = 'site1'", `7: …"site1#"…end the prefix with a separator`},
		{"empty match", mqtt + routeOf("in", "") + "remote_prefix = 'a'", "6: bridge.route.match is empty"},
		{"two kinds", mqtt + routeOf("in", "") + "remote_prefix = 'a'\nlocal_prefix = '/queue/a'", "4: …a queue at one end"},
		{"reserved", mqtt + topicRoute + "local_prefix = '$queue/'", "4: …which the gateway reserves"},
		{"shared subscription", mqtt + routeOf("in", "a/#") + "remote_prefix = '$share/g/'", "4: …leave out $share"},
		{"bare word", mqtt + routeOf("both", "status"), `6: …"mqtt:status" for the topic, or "/queue/status" for the queue`},
		{"bare filter", mqtt + routeOf("out", "plant.>"), `6: …"mqtt:plant/#" for the topic, or "/queue/plant.>" for the queue`},
		{"queue both ways", stomp + routeOf("both", "jobs"), "5: …back and forth"},
		{"overlap", stomp + routeOf("out", "jobs.eu") + routeOf("in", "/queue/>"), "7: …back and forth"},
		{"overlap at the peer", stomp + routeOf("out", "jobs") + routeOf("in", "jobs") + "local_prefix = 'a.'", "7: …back and forth"},
		{"overlap of two bridges", stomp + routeOf("in", "jobs.*") + bridgeTo("c", "stomp://b") + routeOf("out", "*.eu"), `4: …bridge "c"…back and forth`},
	})
}

func TestBadLeaves(t *testing.T) {
	t.Parallel()
	const leaf = oneBridge + "leaf = true\n"
	wantRejections(t, []rejection{
		{"prefix alone", oneBridge + "remote_prefix = 'a/'", "4: bridge.remote_prefix is only for a leaf"},
		{"wildcard", leaf + "remote_prefix = 'a/*/'", "5: …has a wildcard"},
		{"reserved prefix", leaf + "remote_prefix = '$SYS/'", "5: …is not a prefix"},
		{"hops", leaf + "network_ttl = 8", "5: bridge.network_ttl does not apply"},
		{"forgetful", leaf + "dynamic_only = true", "5: bridge.dynamic_only does not apply"},
		{"one way", leaf + "duplex = false", "5: bridge.duplex is false"},
		{"two hubs", leaf + bridgeTo("c", "bridge://c") + "leaf = true", "8: …a leaf has one hub"},
		{"another gateway", bridgeTo("c", "bridge://c") + leaf, `1: bridge "c" goes to a gateway`},
	})
}

func TestSecretsInPeersAreNotShown(t *testing.T) {
	t.Parallel()
	for _, peer := range []string{"mqtt://u:hunter2@b", "u:hunter2@b:1883", "wss://u:hunter2/?@b/mqtt", "wss://b/mqtt?token=hunter2", "failover:(tcp://u:hunter2@b)"} {
		_, err := Parse("t.toml", []byte(bridgeTo("a", peer)+topicRoute))
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("peer %s gave %v", peer, err)
		}
	}
}

func TestBridgeCertificateIsRead(t *testing.T) {
	t.Parallel()
	path := writeFile(t, bridgeTo("a", "mqtt+tls://b")+"cert = 'f1.pem'\nkey = 'f1.pem'\n"+topicRoute)
	c := mustLoad(t, Flags{Config: path}, nil)
	if _, err := c.ReadFiles(); err == nil || !strings.HasPrefix(err.Error(), `bridge "a": bridge.cert`) {
		t.Errorf("a missing certificate gave %v", err)
	}
	pair := certtest.NewAuthority().Issue("f1")
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), "f1.pem"), append(pair.Cert, pair.Key...), 0o600); err != nil {
		t.Fatal(err)
	}
	files, err := c.ReadFiles()
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, files.BridgeCertificates["a"].Leaf.Subject.CommonName, "f1")
}

func TestARouteToAnMQTTBrokerMayNameAQueue(t *testing.T) {
	t.Parallel()
	for _, match := range []string{"/queue/jobs", "$queue/jobs"} {
		cfg, err := Parse("trestle.toml", []byte(bridgeTo("a", "mqtt://b")+routeOf("out", match)))
		if err != nil || cfg.Bridges[0].Routes[0].Match != name.OfQueue("jobs") {
			t.Errorf("%s is not taken for the queue: %v", match, err)
		}
	}
}
