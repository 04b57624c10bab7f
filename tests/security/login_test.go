package security_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/crypto/argon2"

	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/internal/config"
	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// hashed has a hash of the lowest cost. A wrong login costs as much as a listed hash, so listing it keeps a test quick.
var hashed = func() string {
	salt, encode := []byte("some salt"), base64.RawStdEncoding.EncodeToString
	key := argon2.IDKey([]byte(password("hashed")), salt, 1, 8, 1, 32)
	return fmt.Sprintf("[[user]]\nname = 'hashed'\npassword_hash = '$argon2id$v=19$m=8,t=1,p=1$%s$%s'\n", encode(salt), encode(key))
}()

func TestLoginsInEveryProtocolAndVersion(t *testing.T) {
	t.Parallel()
	s := start(t, root+hashed)
	for version, codes := range map[gt.MQTTVersion][2]byte{gt.MQTT31: {4, 5}, gt.MQTT311: {4, 5}, gt.MQTT5: {badLogin, notAuthorized}} {
		s.dialMQTT(version).Connect(hello("hashed", "a")).Disconnect()
		s.refuses(version, gt.Hello{ID: "a", User: "hashed", Password: password("root")}, codes[0])
		s.refuses(version, gt.Hello{ID: "a", User: "hashed"}, codes[0])
		s.refuses(version, hello("stranger", "a"), codes[0])
		s.refuses(version, gt.Hello{ID: "a"}, codes[1])
	}
	for _, version := range []string{"accept-version:1.0", "accept-version:1.1", "accept-version:1.2"} {
		s.stomp("hashed", version).Disconnect()
		contains(t, fails(s.dialSTOMP(), "CONNECT", "", version, "login:root", "passcode:wrong"), "name or password is wrong")
		contains(t, fails(s.dialSTOMP(), "STOMP", "", login("stranger", version)...), "name or password is wrong")
		contains(t, fails(s.dialSTOMP(), "CONNECT", "", version), "give a user name")
	}
	gt.NewMQTT(t, s.WebSocket("/", "mqtt").Stream(), gt.MQTT5).Connect(hello("root", "a"))
	gt.NewSTOMP(t, s.WebSocket("/").Stream()).Connect(login("root")...)
	contains(t, fails(gt.NewSTOMP(t, s.WebSocket("/").Stream()), "CONNECT", ""), "give a user name")
	s.counted("login", 22)
	if strings.Contains(s.Log(), "-secret") {
		t.Errorf("the log has a password:\n%s", s.Log())
	}
}

func TestPasscodeIsTriedAsSentAndThenUnescaped(t *testing.T) {
	t.Parallel()
	s := start(t, hashed+"[[user]]\nname = 'literal'\npassword = 'a\\cb'\n[[user]]\nname = 'colon'\npassword = 'a:b'\n")
	for _, tc := range []struct{ name, passcode, want string }{
		{"literal", `a\cb`, "CONNECTED"}, {"literal", `a\\cb`, "CONNECTED"}, {"literal", "a:b", "ERROR"},
		{"colon", "a:b", "CONNECTED"}, {"colon", `a\cb`, "CONNECTED"}, {"colon", `a\\cb`, "ERROR"},
	} {
		c := s.dialSTOMP()
		c.Write("CONNECT\naccept-version:1.2\nlogin:" + tc.name + "\npasscode:" + tc.passcode + "\n\n\x00")
		equal(t, "the answer to "+tc.name+" with "+tc.passcode, c.Next().Command, tc.want)
	}
}

func TestSecretsComeFromVariables(t *testing.T) {
	t.Parallel()
	hash, err := auth.Hash(password("a"))
	check(t, err)
	cmd := gt.Command(t, "serve", "--config", "trestle.toml", "--listen", gt.FreePorts)
	cmd.Env = append(cmd.Env, "A_HASH="+hash, "B_PASSWORD="+password("b"))
	write(t, cmd.Dir, "trestle.toml", []byte("[[user]]\nname = 'a'\npassword_hash = '${A_HASH}'\n[[user]]\nname = 'b'\npassword = '${B_PASSWORD}'\n"))
	p := gt.Launch(t, cmd)
	p.STOMP(login("a")...)
	p.MQTT(gt.MQTT311, hello("b", "b"))
}

func TestNothingBehindARefusedConnectCounts(t *testing.T) {
	t.Parallel()
	s := start(t, root+hashed+user("other", "/topic/open", ""))
	watcher, holder := s.stomp("root").Subscribe("1", "/topic/>"), s.mqtt(session("root", "held"))
	s.stomp("root", "client-id:held")
	will := &gt.Packet{Topic: "open", Payload: "will"}
	for _, tc := range []struct {
		hello  gt.Hello
		reason byte
	}{
		{gt.Hello{ID: "held", User: "root", Password: "wrong", Will: will}, badLogin},
		{gt.Hello{ID: "held", User: "other", Password: password("other"), Will: will}, notAuthorized},
		{gt.Hello{ID: "new", User: "other", Password: password("other"), Will: &gt.Packet{Topic: "shut"}}, notAuthorized},
	} {
		c := s.dialMQTT(gt.MQTT5)
		message := gt.Packet{Type: gt.Publish, Topic: "open", Payload: "behind", Retain: true}.Encode(gt.MQTT5)
		c.Write(tc.hello.Encode(gt.MQTT5) + message + hello("root", "second").Encode(gt.MQTT5) + message)
		c.AwaitConnack(tc.reason)
		c.AwaitClose()
	}
	for _, headers := range [][]string{{"login:root", "passcode:wrong"}, login("root", "client-id:held")} {
		c := s.dialSTOMP()
		message := c.Encode("SEND", "behind", "destination:/topic/open")
		c.Write(c.Encode("CONNECT", "", headers...) + message + c.Encode("CONNECT", "", login("root")...) + message)
		c.AwaitError()
	}
	holder.Publish("open", "marker", 1)
	watcher.Expect("marker")
	equal(t, "the number of retained values", s.status().Retained, 0)
}

func TestListenerOffLoopbackNeedsUsersOrLeave(t *testing.T) {
	t.Parallel()
	const exposed = "listen = ['mqtt://0.0.0.0:1883']\n"
	_, err := config.Parse("trestle.toml", []byte(exposed))
	contains(t, fmt.Sprint(err), "allow_anonymous")
	for _, fix := range []string{"allow_anonymous = true", root} {
		_, err = config.Parse("trestle.toml", []byte(exposed+fix))
		check(t, err)
	}
	start(t, "allow_anonymous = true\n"+root).refuses(gt.MQTT5, gt.Hello{ID: "a"}, notAuthorized)
}

func TestHTTPNeedsAnAdminOrAMonitor(t *testing.T) {
	t.Parallel()
	s := start(t, root+hashed+user("watcher", "", "", "monitor = true")+user("device", everything, everything))
	answer := func(route, name string) int {
		method, path, _ := strings.Cut(route, " ")
		status, _, err := request(nil, method, "http://"+s.Addr("http")+path, name)
		check(t, err)
		return status
	}
	for _, route := range []string{"GET /healthz", "GET /readyz", "GET /", "GET /console/main.js"} {
		equal(t, route, answer(route, ""), http.StatusOK)
	}
	guarded := func(route string, monitorGets int) {
		for _, name := range []string{"", "stranger", "device"} {
			equal(t, route+" for "+name, answer(route, name), http.StatusUnauthorized)
		}
		equal(t, route+" for a monitor", answer(route, "watcher"), monitorGets)
	}
	for _, path := range []string{"/metrics", "/api/v1/status", "/api/v1/destinations", "/api/v1/clients", "/api/v1/retained"} {
		guarded("GET "+path, http.StatusOK)
		equal(t, path+" for an admin", answer("GET "+path, "root"), http.StatusOK)
	}
	for _, path := range strings.Fields("messages watch retained/value backup") {
		guarded("GET /api/v1/"+path, http.StatusForbidden)
	}
	for _, path := range strings.Fields("messages move purge delete kick sessions/delete retained/clear forget") {
		guarded("POST /api/v1/"+path, http.StatusForbidden)
	}
}

func TestSessionsAndDurableSubscriptionsBelongToTheirUser(t *testing.T) {
	t.Parallel()
	s := start(t, root+user("ann", "", "/topic/>")+user("bob", "", "/topic/>"))
	const durable = "activemq.subscriptionName:news"
	s.mqtt(session("ann", "one")).Subscribe("news", 1).Disconnect()
	s.stomp("ann", "client-id:one").Subscribe("1", "/topic/news", durable).Disconnect()
	s.stomp("root").Send("/topic/news", "kept")

	connected := s.mqtt(hello("ann", "two"))
	s.refuses(gt.MQTT5, hello("bob", "two"), notAuthorized)
	connected.Ping()
	for range 2 {
		contains(t, s.refuses(gt.MQTT5, session("bob", "one"), notAuthorized), "another user")
		s.refuses(gt.MQTT311, hello("bob", "one"), 5)
		contains(t, fails(s.dialSTOMP(), "CONNECT", "", login("bob", "client-id:one")...), "another user")
		s.Crash()
	}
	s.mqtt(session("ann", "one")).Take("kept")
	s.stomp("ann", "client-id:one").Subscribe("1", "/topic/news", durable).Expect("kept")
}

func TestClientIDOfARemovedUserGoesToTheNextWithinItsGrants(t *testing.T) {
	t.Parallel()
	others := root + user("bob", "", "/topic/news") + user("eve", "", "/topic/>")
	s := start(t, others+user("ann", "", "/topic/>"))
	const durable = "activemq.subscriptionName:news"
	s.mqtt(session("ann", "one")).Subscribe("#", 1).Disconnect()
	s.stomp("ann", "client-id:one").Subscribe("1", "/topic/news", durable).Disconnect()
	s.stomp("root").Send("/topic/secret,/topic/news", "kept")
	s.reload(others)

	device := s.mqtt(session("bob", "one"))
	equal(t, "the first topic", device.Take("kept").Topic, "news")
	device.Disconnect()
	service := s.stomp("bob", "client-id:one").Subscribe("1", "/topic/news", durable)
	service.Expect("kept")
	service.Disconnect()
	for range 2 {
		s.refuses(gt.MQTT5, session("eve", "one"), notAuthorized)
		contains(t, fails(s.dialSTOMP(), "CONNECT", "", login("eve", "client-id:one")...), "another user")
		s.Crash()
	}
}
