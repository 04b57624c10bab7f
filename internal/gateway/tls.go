package gateway

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"slices"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// rsaKeyExchangeSuites have no forward secrecy, so they are offered only under legacy_ciphers, and chosen last.
var rsaKeyExchangeSuites = []uint16{
	tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
	tls.TLS_RSA_WITH_AES_128_CBC_SHA256, tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA,
}

var errRevoked = errors.New("tls.crl revokes the certificate")

// revocations are the certificates that tls.crl lists.
type revocations map[access.CertificateID]struct{}

func revocationsOf(lists []*x509.RevocationList) revocations {
	revoked := revocations{}
	for _, list := range lists {
		for _, entry := range list.RevokedCertificateEntries {
			revoked[transport.CertificateID(list.RawIssuer, entry.SerialNumber)] = struct{}{}
		}
	}
	return revoked
}

// verify is a tls.Config.VerifyConnection, which also runs for a resumed session.
func (r revocations) verify(state tls.ConnectionState) error {
	return r.check(transport.CertificateOf(&state))
}

// check refuses a certificate, which may be nil, if it or one of its issuers is listed.
func (r revocations) check(certificate *access.Certificate) error {
	isRevoked := func(id access.CertificateID) bool {
		_, isListed := r[id]
		return isListed
	}
	if certificate != nil && slices.ContainsFunc(certificate.Chain, isRevoked) {
		return errRevoked
	}
	return nil
}

// setTLS makes the settings of each TLS listener and each bridge.
func (s *settings) setTLS(files *config.Files) {
	base := &tls.Config{MinVersion: tls.VersionTLS12}
	if files.Certificate != nil {
		base.Certificates = []tls.Certificate{*files.Certificate}
	}
	if len(s.revoked) > 0 {
		base.VerifyConnection = s.revoked.verify
	}
	s.serverTLS, s.bridgeTLS = map[config.SocketOptions]*tls.Config{}, map[string]*tls.Config{}
	for _, l := range s.Listen {
		if !l.TLS {
			continue
		}
		server := base.Clone()
		server.ClientCAs, server.ClientAuth = files.Authorities, clientAuth(l, s.TLS)
		if l.LegacyCiphers {
			for _, suite := range tls.CipherSuites() {
				server.CipherSuites = append(server.CipherSuites, suite.ID)
			}
			server.CipherSuites = append(server.CipherSuites, rsaKeyExchangeSuites...)
		}
		s.serverTLS[l.SocketOptions] = server
	}
	for _, b := range s.Bridges {
		client := base.Clone()
		client.RootCAs = cmp.Or(files.BridgeAuthorities[b.Name], files.Authorities)
		client.ServerName, client.InsecureSkipVerify, client.NextProtos = b.ServerName, !b.Verify, b.ALPN
		if own := files.BridgeCertificates[b.Name]; own != nil {
			client.Certificates = []tls.Certificate{*own}
		}
		s.bridgeTLS[b.Name] = client
	}
}

// clientAuth never asks for a certificate without tls.ca, since the system's authorities would then vouch for clients.
func clientAuth(l config.Listener, all config.TLS) tls.ClientAuthType {
	switch {
	case all.CA == "", l.ClientCert == config.ClientCertNone:
		return tls.NoClientCert
	case l.ClientCert == config.ClientCertRequired, l.ClientCert == "" && all.RequireClientCert:
		return tls.RequireAndVerifyClientCert
	default:
		return tls.VerifyClientCertIfGiven
	}
}

// setCertificates notes when each certificate that the gateway presents or trusts expires.
func (s *settings) setCertificates(files *config.Files) {
	note := func(name string, chain *tls.Certificate) {
		if chain == nil {
			return
		}
		first := admin.Certificate{Name: name}
		for _, der := range chain.Certificate {
			c, err := x509.ParseCertificate(der)
			if err == nil && (first.NotAfter.IsZero() || c.NotAfter.Before(first.NotAfter)) {
				first.NotBefore, first.NotAfter = c.NotBefore, c.NotAfter
			}
		}
		s.certificates = append(s.certificates, first)
	}
	note("tls.cert", files.Certificate)
	for _, b := range s.Bridges {
		note("bridge."+b.Name+".cert", files.BridgeCertificates[b.Name])
	}
	for _, key := range slices.Sorted(maps.Keys(files.Trusted)) {
		first := firstToExpire(files.Trusted[key])
		s.certificates = append(s.certificates, admin.Certificate{
			Name: key, Authority: first.Subject.String(), NotBefore: first.NotBefore, NotAfter: first.NotAfter,
		})
	}
}

// firstToExpire picks among some authorities. It passes over a certificate that has been renewed with the same name and key.
func firstToExpire(authorities []*x509.Certificate) *x509.Certificate {
	isRenewed := func(old *x509.Certificate) bool {
		return slices.ContainsFunc(authorities, func(c *x509.Certificate) bool {
			isSame := bytes.Equal(c.RawSubject, old.RawSubject) && bytes.Equal(c.RawSubjectPublicKeyInfo, old.RawSubjectPublicKeyInfo)
			return isSame && c.NotAfter.After(old.NotAfter)
		})
	}
	current := slices.DeleteFunc(slices.Clone(authorities), isRenewed)
	return slices.MinFunc(current, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}
