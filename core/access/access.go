// Package access says who a client is and what it may do. It is the one authoriser for every protocol, the HTTP API and bridges.
//
// A login of any kind gives a Principal, and a Principal's rules make an ACL. The package knows no user itself.
// The gateway supplies an Authority that does, and the core asks that at each login and again after each change.
package access

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/trestle-mq/trestle/core/field"
	"github.com/trestle-mq/trestle/core/name"
)

var (
	// ErrBadLogin is wrapped by the error for credentials that are wrong, or that have ceased to be valid.
	ErrBadLogin = errors.New("login refused")
	// ErrBusy is wrapped by the error for a login that could not be checked in time.
	ErrBusy = errors.New("the gateway is busy")
	// ErrDenied is wrapped by the error for something that the client's ACL does not allow.
	ErrDenied = errors.New("not authorised")
)

// Credentials are what a client has brought to say who it is.
type Credentials struct {
	User string
	// Passwords are tried in turn. A token is given as a password.
	Passwords [][]byte
	// Certificate is nil unless the client has shown a certificate that has been verified.
	Certificate *Certificate
	From        netip.Addr
	Listener    Listener
}

// A Certificate is what a login needs of a verified client certificate.
type Certificate struct {
	CommonName string
	// Chain identifies the certificate and its issuers, any of which may be revoked later.
	Chain []CertificateID
}

// A CertificateID is a hash of a certificate's issuer and serial number, which is how a revocation list names it.
type CertificateID [16]byte

// A Listener has the rules of the listener at which a client has connected. Each may be empty.
type Listener struct {
	// AnonymousRole is for clients that give no login, and CertificateRole for those that show a certificate.
	AnonymousRole, CertificateRole string
	Mount                          name.Mount
}

// A Source is what vouches for a Principal.
type Source uint8

// The values are stored, so they never change.
const (
	File            Source = 0 // the configuration lists the user, or asks for no login
	Store           Source = 1 // the user was added through the API
	Token           Source = 2
	CertificateOnly Source = 3 // nothing but its certificate names the user
	Anonymous       Source = 4
)

// A Principal is who a client has proved to be. It never changes. The zero Principal is a client of a gateway that asks for no login.
type Principal struct {
	// User is empty for an anonymous client.
	User   string
	Source Source
	// Roles are those that its token or its listener has given it. The roles of a listed user are looked up afresh for each ACL.
	Roles []string
	// Mount is that of its listener.
	Mount name.Mount

	// These concern one connection, and are not stored.

	// Certificate is the one that the client has shown, or nil.
	Certificate *Certificate
	// Expires is when its token does, or else the zero time.
	Expires time.Time
}

// Anyone is the Principal of the clients that need no login, and have neither a certificate nor a mount.
var Anyone = new(Principal)

// IsKnown reports whether the principal comes from a login, be that an anonymous one.
func (p *Principal) IsKnown() bool { return p.User != "" || p.Source == Anonymous }

// IsListed reports whether the principal is a user of the file or of the store.
func (p *Principal) IsListed() bool { return p.User != "" && (p.Source == File || p.Source == Store) }

// String names the principal in errors.
func (p *Principal) String() string {
	if p.User == "" {
		return "an anonymous client"
	}
	return fmt.Sprintf("user %.100q", p.User)
}

// AccountKey tells whose share of the gateway a principal uses. The anonymous clients of one role have one share between them.
func (p *Principal) AccountKey() string {
	if p.Source == Anonymous && len(p.Roles) > 0 {
		return "\x00" + p.Roles[0] // no user's name has a control character
	}
	return p.User
}

// ErrExpired is why a connection ends when its token does.
var ErrExpired = fmt.Errorf("%w: the token has expired; connect again with a new one", ErrBadLogin)

// AppendDetails appends what has to be stored besides User, so that the principal's ACL can be had without its connection.
// It appends nothing for a user of the file who has only its own roles, which is all that format 1 knew.
func (p *Principal) AppendDetails(w field.Writer) field.Writer {
	if p.Source == File && len(p.Roles) == 0 && p.Mount == "" {
		return w
	}
	w = w.Uint(uint64(p.Source)).Text(string(p.Mount)).Uint(uint64(len(p.Roles)))
	for _, role := range p.Roles {
		w = w.Text(role)
	}
	return w
}

// IsStoredLike reports whether two principals agree in all that is stored.
func (p *Principal) IsStoredLike(other *Principal) bool {
	return p.User == other.User && bytes.Equal(p.AppendDetails(nil), other.AppendDetails(nil))
}

// Restore returns the principal whose User and AppendDetails have been stored.
func Restore(user string, details []byte) (*Principal, error) {
	if user == "" && len(details) == 0 {
		return Anyone, nil
	}
	p, r := &Principal{User: user}, field.Read(details)
	if r.More() {
		p.Source, p.Mount = Source(r.Uint()), name.Mount(r.Text())
		for range r.Count() {
			p.Roles = append(p.Roles, r.Text())
		}
	}
	return p, r.Err()
}

// An Authority knows the users. Its answers change with the configuration and the stored users.
// All methods but Authenticate are called with the core's locks held, so they must not block or call the core.
type Authority interface {
	// Authenticate may take a while. Its error wraps ErrBadLogin or ErrBusy.
	Authenticate(Credentials) (*Principal, error)
	// ACL returns what a principal's client may do, or nil for anything. It fails with ErrBadLogin
	// if the user has been removed or its certificate revoked. It does not look at Expires.
	ACL(p *Principal, clientID string) (*ACL, error)
	// HasGone reports whether nobody can log in under a principal's name any more.
	HasGone(*Principal) bool
}
