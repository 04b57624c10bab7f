package listeners_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	gt "github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

func TestAnonymousClientsReadBesideLogins(t *testing.T) {
	t.Parallel()
	g := gt.StartIn(t, t.TempDir(), listen("mqtt?anonymous_role=public", "stomp")+root+"[[role]]\nname = 'public'\nsubscribe = ['/topic/news.>']\n")
	guest := mqtt(t, g, gt.Hello{ID: "guest"}).Subscribe("news/#", 1)
	equal(t, "the answer to a publish", publish(guest, "news/a"), notAuthorized)
	mqtt(t, g, gt.Hello{ID: "root", User: "root", Password: "root-secret"}).Publish("news/a", "today", 1)
	guest.Take("today")
	refuses(t, dial(t, g.AddrOf("mqtt")), gt.Hello{ID: "root", User: "root", Password: "wrong"})
	elsewhere := g.DialSTOMP()
	elsewhere.Post("CONNECT", "", "accept-version:1.2")
	elsewhere.AwaitError()
}

func TestReloadReadsPasswordFileAgain(t *testing.T) {
	t.Parallel()
	dir, toml := t.TempDir(), listen("mqtt")+"[[user]]\nname = 'd'\npassword_file = 'd.secret'\n"
	write(t, dir, "d.secret", []byte("first\n"))
	g := gt.StartIn(t, dir, toml)
	mqtt(t, g, gt.Hello{ID: "d", User: "d", Password: "first"})
	write(t, dir, "d.secret", []byte("second\n"))
	check(t, g.Reload(toml))
	refuses(t, dial(t, g.AddrOf("mqtt")), gt.Hello{ID: "d", User: "d", Password: "first"})
	mqtt(t, g, gt.Hello{ID: "d", User: "d", Password: "second"})
}

// A provider publishes its key on loopback, and signs tokens with the role staff.
type provider struct {
	*httptest.Server
	key *ecdsa.PrivateKey
}

func newProvider(t *testing.T) provider {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	point, err := key.PublicKey.Bytes()
	check(t, err)
	encode := base64.RawURLEncoding.EncodeToString
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":[{"kty":"EC","crv":"P-256","kid":"1","x":%q,"y":%q}]}`, encode(point[1:33]), encode(point[33:]))
	}))
	t.Cleanup(server.Close)
	return provider{server, key}
}

func (p provider) toml() string {
	return fmt.Sprintf("[jwt]\njwks_url = %q\nissuer = 'test'\naudience = 'trestle'\nroles_claim = 'roles'\n", p.URL) +
		"[[role]]\nname = 'staff'\nmonitor = true\npublish = ['/topic/staff.%u']\nsubscribe = ['/topic/staff.%u']\n"
}

func (p provider) token(t *testing.T, lifetime time.Duration) string {
	t.Helper()
	token := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{
		"iss": "test", "aud": "trestle", "sub": "ann", "roles": []string{"staff"}, "exp": time.Now().Add(lifetime).Unix(),
	})
	token.Header["kid"] = "1"
	signed, err := token.SignedString(p.key)
	check(t, err)
	return signed
}

func TestTokensLogInEverywhereAndOutlastAReload(t *testing.T) {
	t.Parallel()
	p, head := newProvider(t), listen("mqtt", "stomp", "ws", "http")+root
	g := gt.StartIn(t, t.TempDir(), head+p.toml())
	token := p.token(t, time.Hour)
	device := mqtt(t, g, gt.Hello{ID: "a", User: "anything", Password: token}).Subscribe("staff/ann", 1)
	equal(t, "the answer for another's topic", publish(device, "staff/anything"), notAuthorized)
	p.Close()
	check(t, g.Reload(head+p.toml()))
	for _, c := range []*gt.STOMP{
		stomp(t, g, "login:x", "passcode:"+token), stomp(t, g, "Authorization:Bearer "+token),
		stompOverWebSocket(t, dial(t, g.AddrOf("ws")), http.Header{"Authorization": {"Bearer " + token}}).Connect(),
	} {
		c.Send("/topic/staff.ann", "hello")
		device.Take("hello")
	}
	status, _ := request(t, dial(t, g.AddrOf("http")), "/api/v1/status", "Bearer "+token, "")
	equal(t, "the API's status", status, http.StatusOK)
	check(t, g.Reload(head))
	device.AwaitDisconnect(notAuthorized)
}

func TestConnectionEndsWithItsToken(t *testing.T) {
	t.Parallel()
	p := newProvider(t)
	g := gt.StartIn(t, t.TempDir(), listen("mqtt", "stomp")+p.toml())
	token := p.token(t, 3*time.Second)
	device, program := mqtt(t, g, gt.Hello{ID: "a", User: "x", Password: token}), stomp(t, g, "passcode:"+token)
	equal(t, "the last packet", device.Next().Type, gt.Disconnect)
	program.AwaitError()
	refuses(t, dial(t, g.AddrOf("mqtt")), gt.Hello{ID: "a", User: "x", Password: token})
}
