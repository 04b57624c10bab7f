// Package certtest makes short-lived certificates for tests and examples. It panics if the system has no randomness.
package certtest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"time"
)

// An Authority signs certificates.
type Authority struct {
	// PEM is the authority's own certificate.
	PEM []byte

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

// A Pair is a certificate and its key, as PEM.
type Pair struct{ Cert, Key []byte }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func template(commonName string) (*x509.Certificate, *ecdsa.PrivateKey) {
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}, must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// NewAuthority returns a new authority, which nobody trusts yet.
func NewAuthority() *Authority {
	c, key := template("Example authority")
	c.IsCA, c.BasicConstraintsValid, c.KeyUsage = true, true, x509.KeyUsageCertSign|x509.KeyUsageCRLSign
	der := must(x509.CreateCertificate(rand.Reader, c, c, &key.PublicKey, key))
	return &Authority{encode("CERTIFICATE", der), must(x509.ParseCertificate(der)), key}
}

// Expiring returns another certificate of the authority as PEM, which has one hour left of a long life.
func (a *Authority) Expiring() []byte {
	c := *a.certificate
	c.NotBefore, c.NotAfter = time.Now().AddDate(-1, 0, 0), time.Now().Add(time.Hour)
	return encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, &c, &c, &a.key.PublicKey, a.key)))
}

// Issue returns a certificate that is valid for a client with this name, and for a server with this name or on
// 127.0.0.1.
func (a *Authority) Issue(name string) Pair {
	c, key := template(name)
	return a.sign(c, key)
}

// IssueExpiring is Issue for a certificate that has one hour left of a long life.
func (a *Authority) IssueExpiring(name string) Pair {
	c, key := template(name)
	c.NotBefore, c.NotAfter = time.Now().AddDate(0, -3, 0), time.Now().Add(time.Hour)
	return a.sign(c, key)
}

// IssueRSA is Issue for a certificate with an RSA key, which RSA key exchange needs.
func (a *Authority) IssueRSA(name string) Pair {
	c, _ := template(name)
	return a.sign(c, must(rsa.GenerateKey(rand.Reader, 2048)))
}

// Revoke returns a revocation list of these certificates, as PEM.
func (a *Authority) Revoke(pairs ...Pair) []byte {
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: time.Now().Add(-time.Hour), NextUpdate: time.Now().Add(24 * time.Hour)}
	for _, pair := range pairs {
		serial := must(tls.X509KeyPair(pair.Cert, pair.Key)).Leaf.SerialNumber
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, x509.RevocationListEntry{SerialNumber: serial, RevocationTime: list.ThisUpdate})
	}
	return encode("X509 CRL", must(x509.CreateRevocationList(rand.Reader, list, a.certificate, a.key)))
}

func (a *Authority) sign(c *x509.Certificate, key crypto.Signer) Pair {
	c.DNSNames, c.IPAddresses = []string{c.Subject.CommonName}, []net.IP{net.IPv4(127, 0, 0, 1)}
	c.KeyUsage, c.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	der := must(x509.CreateCertificate(rand.Reader, c, a.certificate, key.Public(), a.key))
	return Pair{encode("CERTIFICATE", der), encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))}
}

// Client returns the TLS settings of a client that trusts the authority, and presents a certificate if it is given
// one.
func (a *Authority) Client(own ...Pair) *tls.Config {
	settings := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	settings.RootCAs.AddCert(a.certificate)
	for _, pair := range own {
		settings.Certificates = append(settings.Certificates, must(tls.X509KeyPair(pair.Cert, pair.Key)))
	}
	return settings
}
