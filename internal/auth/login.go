package auth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/trestle-mq/trestle/core/access"
)

// MaxName is the length in bytes of the longest name of a user.
const MaxName = 1024

var errNoLogin = fmt.Errorf("%w: this gateway requires a login; give a user name and a password", access.ErrBadLogin)

func errNameIsListed(name string) error {
	return fmt.Errorf("%w: the token's subject %.100q is the name of a user of the gateway; log in with that user's password", access.ErrBadLogin, name)
}

// CheckName says why a text cannot be a user's name, or returns nil. The error continues a sentence whose subject is the name.
func CheckName(name string) error {
	switch {
	case name == "" || len(name) > MaxName:
		return fmt.Errorf("is not a valid user name; use 1 to %d bytes", MaxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) || strings.ContainsRune(name, utf8.RuneError):
		return errors.New("has a control character or is not UTF-8; use printable text")
	}
	return nil
}

// Authenticate says who a client is. Its error wraps access.ErrBadLogin or access.ErrBusy.
func (d *Directory) Authenticate(ctx context.Context, c access.Credentials) (*access.Principal, error) {
	if err := d.checkRevoked(c.Certificate); err != nil {
		return nil, err
	}
	if d.Open() && c.Certificate == nil && c.Listener.Mount == "" {
		return access.Anyone, nil
	}
	p, err := d.identify(ctx, &c)
	if err != nil {
		return nil, err
	}
	p.Certificate, p.Mount = c.Certificate, c.Listener.Mount
	return p, nil
}

// identify tries a token, a certificate, no login and a password, in that order.
func (d *Directory) identify(ctx context.Context, c *access.Credentials) (*access.Principal, error) {
	if d.Open() {
		return new(access.Principal), nil
	}
	if d.tokens != nil && len(c.Passwords) > 0 && isToken(c.Passwords[0]) {
		return d.byToken(ctx, c)
	}
	if p := d.byCertificate(c); p != nil {
		return p, nil
	}
	switch {
	case c.User != "":
		return d.byPassword(ctx, c)
	case c.Listener.AnonymousRole != "" && !hasPassword(c):
		return &access.Principal{Source: access.Anonymous, Roles: []string{c.Listener.AnonymousRole}}, nil
	case c.Certificate == nil || c.Certificate.CommonName == "":
		return nil, errNoLogin
	case d.find(c.Certificate.CommonName) != nil:
		return nil, fmt.Errorf("%w: user %.100q has a password, so its certificate is not enough; give the user name and the password",
			access.ErrBadLogin, c.Certificate.CommonName)
	default:
		return nil, fmt.Errorf("%w: no user is named %.100q, the common name of the client certificate; add that [[user]], or give a user name and a password",
			access.ErrBadLogin, c.Certificate.CommonName)
	}
}

func hasPassword(c *access.Credentials) bool {
	return slices.ContainsFunc(c.Passwords, func(password []byte) bool { return len(password) > 0 })
}

func (d *Directory) byToken(ctx context.Context, c *access.Credentials) (*access.Principal, error) {
	p, err := d.tokens.verify(ctx, string(c.Passwords[0]))
	if err != nil {
		// A user's password may happen to look like a token.
		if l := d.find(c.User); l != nil && l.hasPassword() {
			if user, passwordErr := d.byPassword(ctx, c); passwordErr == nil {
				return user, nil
			}
		}
		return nil, err
	}
	if d.find(p.User) != nil {
		return nil, errNameIsListed(p.User)
	}
	// A provider lists the roles of all its applications, and the principal is stored with each of its sessions.
	p.Roles = slices.Clone(slices.DeleteFunc(p.Roles, func(role string) bool { return !d.HasRole(role) }))
	return p, nil
}

// byCertificate returns nil unless the client's certificate is its login.
func (d *Directory) byCertificate(c *access.Credentials) *access.Principal {
	if c.Certificate == nil || CheckName(c.Certificate.CommonName) != nil {
		return nil
	}
	p, role := &access.Principal{User: c.Certificate.CommonName, Source: access.CertificateOnly}, c.Listener.CertificateRole
	l := d.find(p.User)
	if l != nil && !l.hasPassword() {
		p.Source = l.source
	}
	if role == "" {
		if p.Source == access.CertificateOnly || c.User != "" && c.User != p.User {
			return nil
		}
		return p
	}
	// Devices often send a user name that means nothing. Only one that has a password here asks for another login.
	if claimed := d.find(c.User); claimed != nil && claimed.hasPassword() && hasPassword(c) {
		return nil
	}
	p.Roles = []string{role}
	return p
}

func (d *Directory) byPassword(ctx context.Context, c *access.Credentials) (*access.Principal, error) {
	for _, password := range c.Passwords {
		source, err := d.checkPassword(ctx, c.User, password, c.From)
		if err == nil {
			return &access.Principal{User: c.User, Source: source}, nil
		}
		if !errors.Is(err, ErrRefused) {
			return nil, fmt.Errorf("%w: %w", access.ErrBusy, ErrBusy)
		}
	}
	return nil, fmt.Errorf("%w for %.100q: %w", access.ErrBadLogin, c.User, ErrRefused)
}
