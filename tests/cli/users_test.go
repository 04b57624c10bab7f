package cli_test

import (
	"crypto/ed25519"
	"crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/csv"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const fleetConfig = `
[[user]]
name = "boss"
password = "for-the-boss"
admin = true
[[role]]
name = "sensor"
publish = ["/topic/plant.%u.>"]
subscribe = ["/topic/plant.>"]
deny = ["/topic/plant.*.secret"]
[[role]]
name = "operator"
admin = true
`

func (g gateway) asBoss(args ...string) *run {
	g.t.Helper()
	return g.trestle(args...).env("TRESTLE_USER=boss", "TRESTLE_PASSWORD=for-the-boss")
}

func (g gateway) logIn(name, password string) *gatewaytest.STOMP {
	return g.STOMP("login:"+name, "passcode:"+password)
}

func lastWord(text string) string {
	words := strings.Fields(text)
	return words[len(words)-1]
}

// addWithSession adds a user who has an offline session.
func (g gateway) addWithSession(name string) {
	g.t.Helper()
	password := lastWord(g.asBoss("users", "add", name, "--role", "sensor").ok())
	hello := gatewaytest.Hello{ID: name, Resume: true, User: name, Password: password}
	g.DialMQTT(gatewaytest.MQTT311).Connect(hello).Subscribe("plant/a", 1).Disconnect()
}

func TestUsersAddAndChange(t *testing.T) {
	t.Parallel()
	g := start(t, fleetConfig)
	first := lastWord(g.asBoss("users", "add", "d1", "d2", "--role", "sensor").ok("NAME PASSWORD d1"))
	g.logIn("d2", first).Send("/topic/plant.d2.temp", "21")
	g.asBoss("users", "add", "d3", "d2").fails("nothing was changed", `"d2", exists already`)
	equal(t, "the output", g.asBoss("users", "add", "alice", "--ask-password").input("chosen one\n").ok(), "")
	g.logIn("alice", "chosen one")
	g.asBoss("users", "add", "bob", "--ask-password").input("\n").fails("empty")
	g.asBoss("users", "add", "meter", "--certificate").ok()
	lacks(t, g.asBoss("users").ok("d1 sensor password 0", "certificate"), "d3", "bob")

	g.asBoss("users", "change", "d2").fails("say what to change")
	g.asBoss("users", "change", "d9", "--generate").fails("not a stored user")
	g.asBoss("users", "change", "d2", "--role", "operator").ok()
	g.logIn("d2", first)
	g.logIn("d2", lastWord(g.asBoss("users", "change", "d2", "--generate").ok()))
	g.asBoss("users", "change", "d1", "--no-roles").ok()
	g.asBoss("users", "--role", "sensor", "--json").ok(`{"items":[]`)
	lacks(t, g.asBoss("users", "--role", "operator").ok("d2 operator"), "d1")
	lacks(t, g.asBoss("users", "--configured", "--search", "bo").ok("boss"), "d1")
}

func TestUsersImport(t *testing.T) {
	t.Parallel()
	g := start(t, fleetConfig)
	sum := sha512.Sum512([]byte("flashed" + "twelve bytes"))
	encode := base64.StdEncoding.EncodeToString
	mosquitto := write(t, "old:$6$"+encode([]byte("twelve bytes"))+"$"+encode(sum[:])+"\r\n")
	equal(t, "the output", g.asBoss("users", "import", mosquitto, "--role", "sensor").ok(), "")
	g.logIn("old", "flashed").Send("/topic/plant.old.temp", "21")
	g.asBoss("users", "import", mosquitto).fails("line 1 of", "--replace")
	g.asBoss("users", "import", mosquitto, "--replace").ok()

	g.asBoss("users", "import", "-").input("name,roles\nd1,\n\nd2,typo\n").fails("line 4 of standard input", "typo")
	g.asBoss("users", "import", "-").input("name\nd1\nd1\n").fails("line 3 of", "is also line 2 of")
	output := g.asBoss("users", "import", "-").input("\ufeffname,password\r\nd1,\r\nd2,chosen\r\n").ok()
	rows, err := csv.NewReader(strings.NewReader(output)).ReadAll()
	check(t, err)
	equal(t, "the number of rows", len(rows), 2)
	g.logIn(rows[1][0], rows[1][1])
	g.logIn("d2", "chosen")

	// Hashing these takes longer than the timeout.
	var chosen []string
	for i := range 8 {
		chosen = append(chosen, fmt.Sprintf(`{"name": "person-%d", "password": "chosen"}`, i))
	}
	g.asBoss("users", "import", "-", "--timeout", "1ms").input(`{"items": [` + strings.Join(chosen, ",") + `]}`).ok()

	backup, folder := filepath.Join(t.TempDir(), "backup"), t.TempDir()
	g.asBoss("backup", backup).ok()
	trestle(t, "restore", backup, "--data", folder).ok()
	g.Stop()
	g.Config.Storage.Dir = folder
	g.Start()
	g.logIn("old", "flashed").Send("/topic/plant.old.temp", "22")
	g.logIn(rows[1][0], rows[1][1])
}

func TestUsersDelete(t *testing.T) {
	t.Parallel()
	g := start(t, fleetConfig)
	for _, name := range []string{"d1", "d2", "d3"} {
		g.addWithSession(name)
	}
	g.asBoss("users", "delete").fails("name the users")
	g.asBoss("users", "delete", "d1", "d9").fails("nothing was changed", "d9")
	g.asBoss("users", "delete", "d1").ok("Deleted 1 user. 1 session of theirs is left")
	g.asBoss("users", "delete", "--file", write(t, "d2\nd3\n"), "--delete-sessions").ok("Deleted 2 users and 2 sessions.")
	lacks(t, g.asBoss("sessions").ok("d1"), "d2", "d3")
}

func TestPasswdGenerates(t *testing.T) {
	t.Parallel()
	password, hash, _ := strings.Cut(strings.TrimSpace(trestle(t, "passwd", "--generate").ok("$sha256$")), "\n")
	start(t, fmt.Sprintf("[[user]]\nname = 'd1'\npassword_hash = '%s'", hash)).logIn("d1", password)
}

func TestTraceChecksRights(t *testing.T) {
	t.Parallel()
	g := start(t, fleetConfig)
	g.asBoss("trace", "plant/d1/secret", "--user", "d1", "--role", "sensor").ok("Publish: refused", "deny rule", `role "sensor"`)
	g.asBoss("trace", "plant/d1/temp", "--role", "sensor").ok("Publish: refused", "Subscribe: allowed")
}

func TestCommandsLogInWithAToken(t *testing.T) {
	t.Parallel()
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	der, err := x509.MarshalPKIXPublicKey(public)
	check(t, err)
	keyFile := write(t, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
	g := start(t, fleetConfig+fmt.Sprintf("[jwt]\nkey_file = '%s'\nissuer = 'test'\naudience = 'trestle'\nroles_claim = 'roles'", keyFile))
	token, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{
		"iss": "test", "aud": "trestle", "sub": "alice", "roles": []string{"operator", "sensor"}, "exp": time.Now().Add(time.Hour).Unix(),
	}).SignedString(private)
	check(t, err)

	g.trestle("users", "add", "d1").env("TRESTLE_TOKEN=" + token + "\n").ok()
	g.AwaitLog(`"by":"alice"`, "added users")
	for _, scheme := range []string{"stomp", "mqtt"} {
		g.trestle("pub", g.url(scheme), "/topic/plant.alice.temp", "21").env("TRESTLE_TOKEN=" + token).ok()
	}
	damaged := token[:len(token)-4]
	lacks(t, g.trestle("users").env("TRESTLE_TOKEN="+damaged).fails("401", "TRESTLE_TOKEN"), damaged)
}
