package cli_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/trestle-mq/trestle/internal/config"
)

const secret = "s3cret"

func TestLogins(t *testing.T) {
	t.Parallel()
	const password = secret + `:/@\n ü`
	hash := trestle(t, "passwd").input(password + "\r\n").ok()
	trestle(t, "passwd").input("\n").fails("empty")
	trestle(t, "passwd").input("a\nb\n").fails("more than one line")
	lacks(t, trestle(t, "passwd", secret).fails("no argument"), secret)
	g := start(t, fmt.Sprintf("[[user]]\nname = 'ops'\npassword_hash = %q\nadmin = true\npublish = ['/queue/jobs']\n"+
		"[[user]]\nname = 'watch'\npassword = 'w'\nmonitor = true", strings.TrimSuffix(hash, "\n")))

	for _, scheme := range []string{"stomp", "mqtt", "http"} {
		as := func(login string) *run {
			if scheme == "http" {
				return trestle(t, "status", "--api", "http://"+login+g.Addr(scheme))
			}
			return trestle(t, "pub", scheme+"://"+login+g.Addr(scheme), "/queue/jobs", "x")
		}
		as(url.UserPassword("ops", password).String()+"@").env("TRESTLE_USER=other", "TRESTLE_PASSWORD=other").ok()
		as("").env("TRESTLE_USER=ops", "TRESTLE_PASSWORD="+password).ok()
		as("").fails("refused", "TRESTLE_USER")
		lacks(t, as("ops:"+secret+"@").fails("refused", "TRESTLE_PASSWORD"), secret)
		lacks(t, as("ops:"+password+"@").fails("percent-encode"), secret)
		if scheme != "http" {
			address := scheme + "://watch:w@" + g.Addr(scheme)
			trestle(t, "pub", address, "/topic/other", "x").fails("not confirmed", "/topic/other")
			trestle(t, "sub", address, "/queue/jobs").fails("refused")
		}
	}
	// MQTT has no answer to a publish at QoS 0, so only STOMP can report that a transient message is denied.
	trestle(t, "pub", "stomp://watch:w@"+g.Addr("stomp"), "/topic/other", "x", "--persistent=false").fails("not confirmed", "/topic/other")
	g.trestle("purge", "jobs", "--yes").env("TRESTLE_USER=watch", "TRESTLE_PASSWORD=w").fails("log in as an admin")
}

func TestErrorsNameTheFixAndNoPassword(t *testing.T) {
	t.Parallel()
	g := start(t, "")
	vacant := "://u:" + secret + "@" + vacantAddress(t)
	at := func(scheme, listener string) string { return scheme + "://u:" + secret + "@" + g.Addr(listener) }
	for _, tc := range [][]string{
		{"status", "--api", "http" + vacant, "no gateway listens"},
		{"pub", "stomp" + vacant, "q", "x", "no gateway listens"},
		{"sub", "mqtt" + vacant, "q", "no gateway listens"},
		{"sub", "ws" + vacant, "q", "no gateway listens"},
		{"status", "--api", at("http", "stomp"), "scheme and port"},
		{"status", "--api", at("https", "http"), "scheme and port"},
		{"status", "--api", at("http", "ws"), "http or https listener"},
		{"pub", at("mqtt", "stomp"), "q", "x", "scheme and port"},
		{"pub", at("stomp", "mqtt"), "q", "x", "scheme and port"},
		{"pub", at("stomp", "stomp"), "q", "x", "--ca", "ca.pem", "are for TLS"},
		{"pub", at("stomp+tls", "stomp"), "q", "x", "--ca", "ca.pem", "--ca"},
		{"pub", "tcp" + vacant, "q", "x", "stomp://"},
		{"pub", "q", "stomp" + vacant, "x", "stomp://"},
		{"pub", "stomp" + vacant, "example: trestle pub"},
		{"sub", "--count", "stomp" + vacant, "q", "--help"},
		{"stomp" + vacant, "unknown command"},
	} {
		lacks(t, g.trestle(tc[:len(tc)-1]...).fails(tc[len(tc)-1]), secret)
	}
}

// selfSigned returns the files of a certificate for loopback and the user ops, which is its own authority.
func selfSigned(t *testing.T) (cert, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ops"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return write(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))),
		write(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	g := start(t, fmt.Sprintf("[tls]\ncert = %q\nkey = %q\nca = %[1]q\n", cert, key)+
		"[[user]]\nname = 'ops'\nadmin = true\npublish = ['/queue/>']\nsubscribe = ['/queue/>']")
	g.Stop()
	g.Config.TLS = config.TLS{Cert: cert, Key: key, CA: cert, RequireClientCert: true}
	for i := range g.Config.Listen {
		g.Config.Listen[i].TLS = true
	}
	g.Start()
	secured := func(args ...string) *run {
		return trestle(t, append(args, "--ca", cert, "--cert", cert, "--key", key)...)
	}
	for scheme, listener := range map[string]string{"stomp+tls": "stomp", "mqtt+tls": "mqtt", "wss": "ws"} {
		address := scheme + "://" + g.Addr(listener)
		trestle(t, "pub", address, "/queue/jobs", "x").fails("--ca FILE")
		secured("pub", address, "/queue/jobs", scheme).ok()
		equal(t, "the body", secured("sub", address, "/queue/jobs", "-n1").ok(), scheme+"\n")
	}
	api := "https://" + g.Addr("http")
	trestle(t, "status", "--api", api).fails("--ca FILE")
	trestle(t, "pub", "stomp+tls://"+g.Addr("stomp"), "/queue/jobs", "x", "--ca", cert).fails("--cert FILE")
	secured("status", "--api", api, "--json").ok(`"user":"ops"`)
}
