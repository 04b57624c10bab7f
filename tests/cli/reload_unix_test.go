//go:build unix

package cli_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
	"github.com/trestle-mq/trestle/internal/testkit/gatewaytest"
)

const reloadBase = `
listen = ["https://127.0.0.1:0"]
[tls]
cert = "live/cert.pem"
key = "live/key.pem"
ca = "ca.pem"
crl = "crl.pem"
[[user]]
name = "boss"
password = "b"
admin = true
`

const newcomer = "[[user]]\nname = 'new'\npassword = 'n'\nadmin = true\n"

// A served is a gateway's process, whose certificate lies behind the symbolic link live.
type served struct {
	*run
	authority            *certtest.Authority
	dir, socket, address string
}

func serveFiles(t *testing.T, variables ...string) *served {
	t.Parallel()
	short, err := os.MkdirTemp("", "") //nolint:usetesting // A socket's path must be shorter than that of t.TempDir may be.
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(short) })
	s := &served{authority: certtest.NewAuthority(), dir: t.TempDir(), socket: filepath.Join(short, "s")}
	s.run = trestle(t, "serve", "--config", filepath.Join(s.dir, "trestle.toml"), "--reload-socket", s.socket).env(variables...)
	s.write("trestle.toml", []byte(reloadBase))
	s.write("ca.pem", s.authority.PEM)
	s.write("crl.pem", s.authority.Revoke())
	s.swap("first", s.authority.Issue("first"))
	s.start()
	t.Cleanup(func() { _ = s.Wait() }) // The end of the test kills it.
	gatewaytest.Until(t, "the start", func() bool { return strings.Contains(s.err.String(), `"ready"`) })
	s.address = regexp.MustCompile(`https://([\d.:]+)`).FindStringSubmatch(s.err.String())[1]
	return s
}

func (s *served) write(name string, content []byte) {
	path := filepath.Join(s.dir, name)
	check(s.t, os.WriteFile(path+".new", content, 0o600))
	check(s.t, os.Rename(path+".new", path))
}

// swap replaces the certificate as Kubernetes does, by pointing the link at another folder.
func (s *served) swap(folder string, pair certtest.Pair) {
	check(s.t, os.Mkdir(filepath.Join(s.dir, folder), 0o700))
	s.write(folder+"/cert.pem", pair.Cert)
	s.write(folder+"/key.pem", pair.Key)
	check(s.t, os.Symlink(folder, filepath.Join(s.dir, "next")))
	check(s.t, os.Rename(filepath.Join(s.dir, "next"), filepath.Join(s.dir, "live")))
}

func (s *served) as(login string, args ...string) *run {
	return trestle(s.t, append(args, "--api", "https://"+login+"@"+s.address, "--ca", filepath.Join(s.dir, "ca.pem"))...)
}

// get returns a page and the name in the gateway's certificate. Both are empty if the connection is refused.
func (s *served) get(path string, own ...certtest.Pair) (page, name string) {
	return getOver(s.t, s.authority.Client(own...), "https://boss:b@"+s.address+path)
}

func getOver(t *testing.T, settings *tls.Config, url string) (page, name string) {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: settings, DisableKeepAlives: true}, Timeout: gatewaytest.Timeout}
	response, err := client.Get(url)
	if err != nil {
		return "", ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return string(body), response.TLS.PeerCertificates[0].Subject.CommonName
}

func (s *served) awaitCertificate(want string, own ...certtest.Pair) {
	gatewaytest.Until(s.t, "the certificate "+want, func() bool {
		_, name := s.get("/healthz", own...)
		return name == want
	})
}

func (s *served) awaitPage(path, part string) {
	gatewaytest.Until(s.t, part, func() bool {
		page, _ := s.get(path)
		return strings.Contains(page, part)
	})
}

func TestReloadTellsItsOutcome(t *testing.T) {
	s := serveFiles(t)
	s.write("trestle.toml", []byte("colour = 1"+reloadBase))
	s.as("boss:b", "reload").fails("nothing has changed", "colour")
	trestle(t, "reload", "--socket", s.socket).fails("nothing has changed", "colour")
	s.awaitPage("/metrics", "trestle_reload_failures_total 2")

	s.swap("second", s.authority.Issue("second"))
	s.awaitCertificate("second")
	s.as("boss:b", "status").ok("could not be reloaded", "colour")

	s.write("trestle.toml", []byte("name = 'other'"+reloadBase+newcomer))
	trestle(t, "reload", "--socket", s.socket).ok("need a restart: name")
	lacks(t, s.as("new:n", "status").ok(), "alert")
	trestle(t, "reload", "--socket", s.socket+"x").fails("no answer", "--reload-socket")
	trestle(t, "serve", "--reload-socket", s.socket, "--data", t.TempDir(), "--listen", "http://127.0.0.1:0").fails("in use")
}

func TestRevocationListIsPickedUpWithoutTheConfiguration(t *testing.T) {
	s := serveFiles(t)
	client := s.authority.Issue("boss")
	s.awaitCertificate("first", client)
	s.write("trestle.toml", []byte(reloadBase+newcomer))
	s.write("crl.pem", s.authority.Revoke(client))
	s.awaitCertificate("", client)
	s.as("new:n", "status").fails("refused the login")
}

func TestCertificateWaitsForItsKey(t *testing.T) {
	s := serveFiles(t)
	pair := s.authority.IssueExpiring("second")
	s.write("live/cert.pem", pair.Cert)
	s.awaitPage("/api/v1/status", "does not match")
	s.awaitCertificate("first")
	s.write("live/key.pem", pair.Key)
	s.awaitPage("/metrics", "trestle_reload_failed 0")
	s.awaitCertificate("second")
	s.awaitPage("/metrics", `trestle_certificate_expiring{certificate="tls.cert"} 1`)
	s.as("boss:b", "status").ok("tls.cert: It expires on")
}

func TestConfigurationIsPickedUpOnRequest(t *testing.T) {
	s := serveFiles(t, "TRESTLE_AUTO_RELOAD=all")
	s.write("trestle.toml", []byte(reloadBase+newcomer))
	gatewaytest.Until(t, "the reload", func() bool { return strings.Contains(s.err.String(), "reloaded the configuration") })
	s.as("new:n", "status").ok()
}
