package admin_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const roles = `
[[role]]
name = "sensor"
publish = ["/topic/plant.%u.>", "/topic/devices.%c"]
subscribe = ["/topic/plant.>"]
deny = ["/topic/plant.*.secret.>"]
[[role]]
name = "operator"
admin = true
`

func startWithRoles(t *testing.T) (*gatewaytest.Gateway, *operator) {
	t.Helper()
	g, nobody := start(t, users+roles)
	return g, nobody.as("boss:b")
}

func items(users ...object) object { return object{"items": users} }

// addUser returns the generated password.
func (o *operator) addUser(name string, roles ...string) string {
	o.t.Helper()
	added := succeed[pageOf[object]](o, http.MethodPost, "users", items(object{"name": name, "roles": append([]string{}, roles...)}))
	return added.Items[0]["password"].(string)
}

func logIn(g *gatewaytest.Gateway, name, password string) *gatewaytest.STOMP {
	return g.STOMP("login:"+name, "passcode:"+password)
}

func requireRefusedLogin(g *gatewaytest.Gateway, name, password string) {
	c := g.DialSTOMP()
	c.Post("CONNECT", "", "accept-version:1.2", "login:"+name, "passcode:"+password)
	c.AwaitError()
}

func TestUsersAreAddedChangedAndListed(t *testing.T) {
	g, o := startWithRoles(t)
	known, hash := auth.Generate()
	added := succeed[pageOf[object]](o, http.MethodPost, "users", items(
		object{"name": "generated", "roles": []string{"sensor"}}, object{"name": "chosen", "password": "correct horse"},
		object{"name": "hashed", "password_hash": hash}, object{"name": "meter", "certificate": true})).Items
	for _, result := range added[1:] {
		has(t, result, object{"password": nil, "created": true})
	}
	generated := added[0]["password"].(string)
	device := logIn(g, "generated", generated)
	device.Send("/topic/plant.generated.temp", "21")
	logIn(g, "chosen", "correct horse")
	logIn(g, "hashed", known)
	requireRefusedLogin(g, "meter", "")

	same(t, "the users", o.column("name", "users", "limit", "1"), []string{"chosen", "generated", "hashed", "meter"})
	same(t, "their logins", o.column("login", "users"), []string{"password", "password", "password", "certificate"})
	same(t, "a search", o.column("name", "users", "search", "HASH"), []string{"hashed"})
	same(t, "a role's users", o.column("name", "users", "role", "sensor"), []string{"generated"})
	same(t, "the file's users", o.column("name", "users", "source", "file", "limit", "2"), []string{"app", "boss", "eye"})
	has(t, get[object](o, "users"), object{"stored": 4, "roles": []string{"operator", "sensor"}})
	_, scrape := o.do(http.MethodGet, "/metrics", nil)
	same(t, "the metric", bytes.Contains(scrape, []byte("\ntrestle_stored_users 4\n")), true)

	renewed := succeed[pageOf[object]](o, http.MethodPost, "users", items(object{"name": "generated"})).Items[0]
	has(t, renewed, object{"created": false})
	requireRefusedLogin(g, "generated", generated)
	logIn(g, "generated", renewed["password"].(string)).Send("/topic/plant.generated.temp", "the roles are kept")
	o.post("users", items(object{"name": "generated", "keep_password": true, "roles": []string{}}))
	logIn(g, "generated", renewed["password"].(string))
	device.Post("SEND", "the role is gone", "destination:/topic/plant.generated.temp")
	device.AwaitError()

	g.AwaitLog(`"by":"boss"`, "added users", "meter")
	g.AwaitLog(`"by":"boss"`, "changed users", "generated")
	_, listed := o.do(http.MethodGet, "users", nil)
	for _, secret := range []string{generated, known, "correct horse", "$sha256$", "$argon2id$"} {
		same(t, "whether the list or the log has "+secret, strings.Contains(string(listed)+g.Log(), secret), false)
	}
}

func TestBadUsersChangeNothingAndRevealNothing(t *testing.T) {
	g, o := startWithRoles(t)
	password := o.addUser("old", "sensor")
	const secret = "7315902468"
	for _, tc := range []struct {
		item, mention string
		status        int
	}{
		{`{"name": ""}`, "item 2", 400},
		{`{"name": "a\nb"}`, "control character", 400},
		{`{"name": "a "}`, "space", 400},
		{`{"name": "new"}`, "also item 1", 400},
		{`{"name": "a", "roles": ["typo"]}`, "typo", 400},
		{`{"name": "boss", "password": "SECRET"}`, "configuration file", 409},
		{`{"name": "a", "keep_password": true}`, "not a stored user", 404},
		{`{"name": "a", "password": "SECRET", "certificate": true}`, "keep one", 400},
		{`{"name": "a", "password_hash": "$7$101$SECRET"}`, "damaged", 400},
		{`{"name": "a", "password_hash": "SECRET"}`, "password_hash", 400},
		{`{"name": "a", "password": SECRET}`, "wrong type", 400},
		{`{"name": "a", "password": "x"SECRET"}`, "not valid JSON", 400},
		{`{"name": "a", "password": "x", "SECRET": ""}`, "unknown field", 400},
	} {
		body := `{"items": [{"name": "new"}, ` + strings.ReplaceAll(tc.item, "SECRET", secret) + `]}`
		code, text := o.do(http.MethodPost, "users", body)
		if code != tc.status || !bytes.Contains(text, []byte(tc.mention)) || bytes.Contains(text, []byte(secret)) {
			t.Errorf("%s gave %d %s, want %d with %q", tc.item, code, text, tc.status, tc.mention)
		}
	}
	both := []object{{"name": "new"}, {"name": "old"}}
	o.refused("users", object{"items": both, "only_new": true}, 409, "exists already")
	o.refused("users", object{"items": both, "only_existing": true}, 404, "not a stored user")
	o.refused("users", object{}, 400, "0 users")
	o.refused("users?source=ldap", nil, 400, "source")
	o.refused("users/delete", object{}, 400, "name")
	o.refused("users/delete", object{"names": []string{"old", "unknown"}}, 404, "unknown")
	o.refused("users/delete", object{"names": []string{"old", "boss"}}, 400, "configuration file")

	same(t, "the users", o.column("name", "users"), []string{"old"})
	logIn(g, "old", password)
	same(t, "whether the log has the secret", strings.Contains(g.Log(), secret), false)
}

func TestOpenGatewayStoresNoUser(t *testing.T) {
	_, o := start(t, "")
	o.refused("users", items(object{"name": "d1"}), 400, "asks for no login")
	has(t, get[object](o, "users"), object{"items": []object{}, "stored": 0})
}

func TestFleetInOneCall(t *testing.T) {
	g, o := startWithRoles(t)
	const count = 50_000
	fleet, names := make([]object, count), make([]string, count)
	for i := range fleet {
		names[i] = fmt.Sprintf("d%05d", i)
		fleet[i] = object{"name": names[i]}
	}
	// This skips the check against the OpenAPI file, which is slow for so long a body.
	post := func(path string, body any) []byte {
		response, err := web.Do(o.request(t.Context(), http.MethodPost, path, body))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		same(t, "the status of "+path, response.StatusCode, http.StatusOK)
		return must(io.ReadAll(response.Body))
	}
	added := post("users", items(fleet...))
	same(t, "the number of passwords", bytes.Count(added, []byte(`"password"`)), count)
	_, last, _ := strings.Cut(string(added), `"d49999","password":"`)
	password, _, _ := strings.Cut(last, `"`)

	g.Crash()
	logIn(g, "d49999", password)
	same(t, "the last users", o.column("name", "users", "search", "d499", "limit", "60"), names[count-100:])
	has(t, get[object](o, "users", "limit", "1"), object{"stored": count})
	post("users/delete", object{"names": names})
	has(t, get[object](o, "users"), object{"stored": 0})
}

// logInOverOpenWire sends a WireFormatInfo and a ConnectionInfo in the loose encoding.
func logInOverOpenWire(t *testing.T, g *gatewaytest.Gateway, name, password string) net.Conn {
	t.Helper()
	text := func(s string) string { return "\x01" + gatewaytest.MQTTString(s) }
	frame := func(s string) string { return "\x00\x00" + gatewaytest.MQTTString(s) }
	conn := must(net.Dial("tcp", g.Addr("openwire")))
	t.Cleanup(func() { conn.Close() })
	must(io.WriteString(conn, frame("\x01ActiveMQ\x00\x00\x00\x0c\x00")+
		frame("\x03\x00\x00\x00\x01\x01"+"\x01\x78"+text("ID:test:1")+text("java")+text(password)+text(name)+"\x00\x00\x00\x00\x01\x00\x00")))
	return conn
}

func TestDeletingAUserEndsAllThatItHasOpen(t *testing.T) {
	g, o := startWithRoles(t)
	g.Stop()
	g.Config.Listen = append(g.Config.Listen, config.Listener{Scheme: "openwire", Address: "127.0.0.1:0"})
	g.Start()
	password := o.addUser("d1", "sensor", "operator")
	login := []string{"login:d1", "passcode:" + password}
	connections := []net.Conn{
		logIn(g, "d1", password).Conn,
		gatewaytest.NewSTOMP(t, g.WebSocket("/stomp", "v12.stomp").Stream()).Connect(login...).Conn,
		g.DialMQTT(gatewaytest.MQTT311).Connect(gatewaytest.Hello{ID: "three", User: "d1", Password: password}).Conn,
		g.DialMQTT(mqtt5).Connect(gatewaytest.Hello{ID: "five", User: "d1", Password: password}).Conn,
		logInOverOpenWire(t, g, "d1", password),
	}
	gatewaytest.Until(t, "all logins", func() bool { return len(o.column("id", "clients")) == len(connections) })
	bystander := logIn(g, "app", "a")
	stream, err := web.Do(o.as("d1:"+password).request(t.Context(), http.MethodGet, "watch?topic=/topic/t", nil))
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	same(t, "the status of the watch", stream.StatusCode, http.StatusOK)

	has(t, o.post("users/delete", object{"name": "d1"}), object{"count": 1})
	deleted := time.Now()
	for i, conn := range connections {
		_ = conn.SetReadDeadline(deleted.Add(gatewaytest.Timeout))
		_, _ = io.Copy(io.Discard, conn)
		same(t, fmt.Sprint("whether connection ", i, " has ended"), time.Since(deleted) < gatewaytest.Timeout, true)
	}
	t.Log("the connections ended after", time.Since(deleted))
	_, _ = io.Copy(io.Discard, stream.Body)
	t.Log("the watch ended after", time.Since(deleted))
	// The promise is one second. The short suite allows more, so that it does not fail on a busy machine.
	allowed := 5 * time.Second
	if gatewaytest.Long {
		allowed = time.Second
	}
	if took := time.Since(deleted); took > allowed {
		t.Errorf("the connections and the watch ended after %s", took)
	}
	bystander.Sync()
	g.AwaitLog(`"by":"boss"`, "deleted users", "d1")
}

func TestDeletingAUserOffersToDeleteItsSessions(t *testing.T) {
	g, o := startWithRoles(t)
	for _, name := range []string{"d1", "d2"} {
		password := o.addUser(name, "sensor")
		g.DialMQTT(gatewaytest.MQTT311).Connect(gatewaytest.Hello{ID: name, Resume: true, User: name, Password: password}).Subscribe("plant/a", 1)
		g.STOMP("login:"+name, "passcode:"+password, "client-id:stomp-"+name).Subscribe("1", "/topic/plant.a", "activemq.subscriptionName:all")
	}
	same(t, "the counts of sessions", o.column("sessions", "users"), []string{"2", "2"})
	has(t, o.post("users/delete", object{"name": "d1"}), object{"sessions_deleted": 0, "sessions_left": 2})
	has(t, o.post("users/delete", object{"name": "d2", "delete_sessions": true}), object{"sessions_deleted": 2, "sessions_left": 0})
	g.Crash()
	same(t, "the owners of the sessions", o.column("user", "sessions"), []string{"d1", "d1"})
}

func TestDeletingTheLastUserOpensNothing(t *testing.T) {
	g, o := startWithRoles(t)
	password := o.addUser("root", "operator")
	g.Stop()
	g.Config.Users = nil
	g.Start()
	root := o.as("root:" + password)
	root.post("users/delete", object{"name": "root"})
	for range 2 {
		root.refused("users", nil, 401, "error")
		operate(t, g).refused("users", nil, 401, "error")
		requireRefusedLogin(g, "", "")
		g.Crash()
	}
}

func TestTraceNamesTheRuleThatRefuses(t *testing.T) {
	_, o := startWithRoles(t)
	o.addUser("d1", "sensor")
	for _, tc := range []struct{ query, publish, subscribe string }{
		{"/topic/plant.d1.temp&user=d1", "", ""},
		{"/topic/plant.d2.temp&user=d1", "publish grants", ""},
		{"/topic/plant.d1.secret.key&user=d1", `deny rule "/topic/plant.*.secret`, `role "sensor"`},
		{"/topic/devices.c1&user=d1&client_id=c1", "", "subscribe grants"},
		{"/topic/devices.c1&user=d1&client_id=c2", "publish grants", "subscribe grants"},
		{"/topic/plant.alice.temp&user=alice&role=sensor", "", ""},
		{"/topic/plant.alice.temp&role=sensor", "anonymous", ""},
		{"/queue/q&user=app", "", ""},
		{"/queue/q&user=eye", `user "eye"`, `user "eye"`},
	} {
		type permission struct {
			Allowed bool
			Reason  string
		}
		rights := succeed[struct{ Access map[string]permission }](o, http.MethodGet, "trace?destination="+tc.query, nil).Access
		for action, want := range map[string]string{"publish": tc.publish, "subscribe": tc.subscribe} {
			got := rights[action]
			if got.Allowed != (want == "") || !strings.Contains(got.Reason, want) {
				t.Errorf("%s: %s is %+v, want the reason %q", tc.query, action, got, want)
			}
		}
	}
	has(t, get[object](o, "trace", "destination", "q"), object{"access": nil})
	o.refused("trace?destination=q&user=alice", nil, 404, "also give its role")
	o.refused("trace?destination=q&role=typo", nil, 404, "typo")
	o.refused("trace?destination=q&client_id=c1", nil, 400, "user or a role")
}
