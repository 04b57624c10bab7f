package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func pemText(kind string, content []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
}

func selfSigned(t *testing.T) (cert, key string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	return pemText("CERTIFICATE", certDER), pemText("PRIVATE KEY", keyDER)
}

func TestBadTLS(t *testing.T) {
	t.Parallel()
	wantRejections(t, []rejection{
		{"no key", "listen = 'wss://localhost'\ntls.cert = 'a'", "2: tls.cert is set without tls.key"},
		{"no certificate", "tls.key = 'a'", "1: tls.key is set without tls.cert"},
		{"no authority", "tls.require_client_cert = true", "1: …set tls.ca"},
		{"refused authority is not missing too", "tls.require_client_cert = true\ntls.ca = ''", `2: tls.ca "" is not a path`},
		{"home folder", "tls.ca = '~/ca.pem'", "1: …only a shell expands"},
		{"content for a path", "tls.ca = '''" + pemText("CERTIFICATE", nil) + "'''", "1: …write the file's path"},
	})
}

func TestWhereCertificatesAreLookedFor(t *testing.T) {
	t.Parallel()
	absolute := t.TempDir()
	file := writeFile(t, "tls = {cert = 'a', key = '"+absolute+"'}\n[[bridge]]\nname = 'a'\npeers = 'bridge+tls://b'\nca = 'b'")
	c := mustLoad(t, Flags{Config: file}, environment{"TRESTLE_TLS_CA": "c"})
	wantEqual(t, c.TLS, TLS{Cert: filepath.Join(filepath.Dir(file), "a"), Key: absolute, CA: "c"})
	wantEqual(t, c.Bridges[0].CA, filepath.Join(filepath.Dir(file), "b"))
}

func TestLoadingCertificates(t *testing.T) {
	t.Parallel()
	certificate, pool, err := TLS{}.Load()
	if certificate != nil || pool != nil || err != nil {
		t.Errorf("with nothing set, got %v, %v, %v", certificate, pool, err)
	}
	cert, key := selfSigned(t)
	both := writeFile(t, "\uFEFF"+strings.ReplaceAll(key+"Bag Attributes\n"+cert, "\n", "\r\n"))
	if certificate, pool, err = (TLS{Cert: both, Key: both, CA: both}).Load(); err != nil {
		t.Fatal(err)
	}
	if _, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: pool}); err != nil {
		t.Error(err)
	}
	if own, err := (Bridge{CA: both}).LoadCA(); err != nil || !own.Equal(pool) {
		t.Errorf("the bridge's authorities differ: %v", err)
	}
}

func TestUnusableCertificates(t *testing.T) {
	t.Parallel()
	cert, key := selfSigned(t)
	_, otherKey := selfSigned(t)
	for _, tc := range []struct{ cert, key, want string }{
		{cert, otherKey, `tls.key "…" does not match tls.cert "`},
		{key, key, "tls.cert…contains no certificate"},
		{cert, cert, "tls.key…contains no private key"},
		{"0\x82\x00\x01", key, "tls.cert…is not a PEM file"},
		{cert + cert[:100], key, "tls.cert…cut short"},
		{cert + pemText("CERTIFICATE", []byte("a")), key, "tls.cert…certificate 2"},
		{cert, pemText("ENCRYPTED PRIVATE KEY", []byte("a")), "tls.key…openssl pkey"},
	} {
		_, _, err := TLS{Cert: writeFile(t, tc.cert), Key: writeFile(t, tc.key)}.Load()
		wantErrors(t, err, tc.want)
	}
	missing := filepath.Join(t.TempDir(), "none.pem")
	_, _, err := TLS{Cert: missing, Key: missing, CA: missing}.Load()
	wantErrors(t, err, "tls.cert…none.pem…cannot be read", "tls.key", "tls.ca")
	_, err = Bridge{Name: "a", CA: missing}.LoadCA()
	wantErrors(t, err, `bridge "a": bridge.ca…none.pem`)
}
