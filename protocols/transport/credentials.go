package transport

import (
	"crypto/sha256"
	"crypto/tls"
	"math/big"
	"strings"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/field"
)

// An Entry is how a connection has come in, as far as that bears on its login.
type Entry struct {
	access.Listener
	// Token is from the Authorization header of a WebSocket's request.
	Token []byte
}

// SetEntry is called before the connection is served. Connections may share an Entry.
func (c *Conn) SetEntry(e *Entry) { c.entry = e }

// Credentials returns a client's name and password, together with what its connection says about it.
func (c *Conn) Credentials(user string, password []byte) access.Credentials {
	credentials := access.Credentials{User: user, Passwords: [][]byte{password}, Certificate: c.Certificate(), From: c.RemoteIP()}
	if c.entry == nil {
		return credentials
	}
	credentials.Listener = c.entry.Listener
	if len(password) == 0 {
		credentials.Passwords[0] = c.entry.Token
	}
	return credentials
}

// Certificate returns the peer's certificate, or nil if TLS has verified none.
func (c *Conn) Certificate() *access.Certificate {
	if secured, ok := c.socket.Conn.(TLSConn); ok {
		return CertificateOf(new(secured.ConnectionState()))
	}
	return nil
}

// BearerToken returns the token in the value of an Authorization header, or nil if that has another scheme.
func BearerToken(authorization string) []byte {
	scheme, token, _ := strings.Cut(strings.TrimSpace(authorization), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil
	}
	return []byte(strings.TrimSpace(token))
}

// CertificateOf returns the verified certificate of the peer in a TLS state. It returns nil if there is none, or if state is nil.
func CertificateOf(state *tls.ConnectionState) *access.Certificate {
	if state == nil || len(state.VerifiedChains) == 0 {
		return nil
	}
	certificate := &access.Certificate{CommonName: state.VerifiedChains[0][0].Subject.CommonName}
	for _, chain := range state.VerifiedChains {
		for _, link := range chain {
			certificate.Chain = append(certificate.Chain, CertificateID(link.RawIssuer, link.SerialNumber))
		}
	}
	return certificate
}

// CertificateID identifies a certificate by its issuer's encoded name and its serial number.
func CertificateID(rawIssuer []byte, serial *big.Int) (id access.CertificateID) {
	sum := sha256.Sum256(field.Writer{}.Bytes(rawIssuer).Bytes(serial.Bytes()))
	copy(id[:], sum[:])
	return id
}
