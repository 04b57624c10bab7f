package mqtt_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

// writeFile returns the path of a new file.
func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// crossBothWays requires a large message to cross in each direction of a route for plant/#.
func (s *site) crossBothWays() {
	s.Helper()
	watchHere, watchThere := s.here().Subscribe("plant/in", 1), s.there().Subscribe("plant/out", 1)
	payload := strings.Repeat("x", 200_000)
	s.publish(s.here(), "plant/out", payload)
	watchThere.Take(payload)
	s.publish(s.there(), "plant/in", payload)
	watchHere.Take(payload)
}

func TestTLSWithAClientCertificateAndALPN(t *testing.T) {
	authority := certtest.NewAuthority()
	eachPeer(t, peerOptions{authority: authority}, func(s *site) {
		trust := fmt.Sprintf("ca = %q\nalpn = %q\n", writeFile(s.T, authority.PEM), alpn)
		s.start(s.bridge(trust + route("both", "plant/#")))
		s.awaitReason("certificate")
		own := authority.Issue("edge")
		s.reload(s.bridge(trust + fmt.Sprintf("cert = %q\nkey = %q", writeFile(s.T, own.Cert), writeFile(s.T, own.Key)) + route("both", "plant/#")))
		s.await("up")
		s.crossBothWays()
	}, v3, v5)
}

func TestWebSocket(t *testing.T) {
	eachPeer(t, peerOptions{webSocket: true}, func(s *site) {
		s.connect(route("both", "plant/#"))
		s.crossBothWays()
		s.cut()
		s.gateway.AwaitLog("a link is down", "hung up")
	}, v3, v5)
}

func TestABadPasswordIsNamedAndNotShown(t *testing.T) {
	eachPeer(t, peerOptions{password: "right-horse"}, func(s *site) {
		s.start(s.bridge("user = \"edge\"\npassword = \"wrong-horse\"" + route("out", "plant/#")))
		link := s.awaitReason("user and password")
		s.reload(s.bridge("user = \"edge\"\npassword = \"right-horse\"" + route("out", "plant/#")))
		s.await("up")
		if shown := link.Reason + s.gateway.Log(); strings.Contains(shown, "-horse") {
			s.Errorf("a password is shown in %s", shown)
		}
	}, v3, v5)
}

func TestATakenClientIDIsNamed(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(route("out", "plant/#"))
		s.cable.Bar()
		s.thereAs(gatewaytest.Hello{ID: "edge.cloud"})
		s.gateway.AwaitLog("a link is down", "client_id")
	}, v3, v5)
}

func TestASilentPeerIsNoticed(t *testing.T) {
	eachPeer(t, peerOptions{}, func(s *site) {
		s.connect(`keepalive = "1s"` + route("out", "plant/#"))
		s.cable.Mute(gatewaytest.Back)
		s.gateway.AwaitLog("a link is down", "silent")
	}, v5)
}
