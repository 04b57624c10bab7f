package stage

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/trestle-mq/trestle/internal/testkit/certtest"
)

// Certify creates a certificate authority. Each gateway that starts afterwards gets ca.pem, and a certificate for its
// host's name in cert.pem and key.pem.
func (s *Stage) Certify() { s.authority = certtest.NewAuthority() }

func (g *Gateway) certify() {
	if authority := g.stage.authority; authority != nil {
		own := authority.Issue(g.Host)
		for file, content := range map[string][]byte{"ca.pem": authority.PEM, "cert.pem": own.Cert, "key.pem": own.Key} {
			must(os.WriteFile(filepath.Join(g.dir, file), content, 0o600))
		}
	}
}

// LogIn connects over TLS with extra CONNECT headers. If certificate is not empty, it presents a client certificate
// with that name. If the gateway refuses the login, LogIn returns the reason.
func (s *Stage) LogIn(g *Gateway, certificate string, headers ...string) (c *Client, refusal string) {
	settings := s.authority.Client()
	if certificate != "" {
		settings = s.authority.Client(s.authority.Issue(certificate))
	}
	conn, err := tls.Dial("tcp", s.address("stomp", g.Host), settings)
	must(err)
	s.atEnd(func() { conn.Close() })
	c = &Client{At: g, conn: conn, in: bufio.NewReader(conn)}
	return c, Refusal(func() {
		c.exchange(strings.Join(append([]string{"CONNECT", "accept-version:1.2"}, headers...), "\n"), "")
	})
}

// A refusal is the body of an ERROR frame.
type refusal string

func (r refusal) Error() string { return "the gateway says: " + string(r) }

// Refusal returns the text of the ERROR that a client's step gets, or "" if it gets none.
func Refusal(step func()) (text string) {
	defer func() {
		cause := recover()
		if f, ok := cause.(failure); ok {
			if r, ok := errors.AsType[refusal](f.error); ok {
				text = string(r)
				return
			}
		}
		if cause != nil {
			panic(cause)
		}
	}()
	step()
	return ""
}

// Edit replaces text in the gateway's file, sends SIGHUP, and waits for the reload.
func (g *Gateway) Edit(old, replacement string) {
	path := filepath.Join(g.dir, "trestle.toml")
	toml, err := os.ReadFile(path)
	must(err)
	must(os.WriteFile(path, []byte(strings.Replace(string(toml), old, replacement, 1)), 0o600))
	const reloaded = "reloaded the configuration"
	before := g.logged(reloaded)
	must(g.process.Process.Signal(syscall.SIGHUP))
	await(fmt.Sprint(g.Host, " to reload"), func() bool { return g.logged(reloaded) > before })
}

// AwaitLog waits until the gateway has logged a text.
func (g *Gateway) AwaitLog(text string) {
	await(g.Host+" to log "+text, func() bool { return g.logged(text) > 0 })
}

func (g *Gateway) logged(text string) int {
	log, err := os.ReadFile(filepath.Join(g.dir, "log"))
	must(err)
	return strings.Count(string(log), text)
}
