package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// An authority checks logins and ACLs against the gateway's current users. It implements access.Authority and
// bridge.Authority.
type authority struct{ gateway *Gateway }

func (a authority) Authenticate(c access.Credentials) (string, error) {
	s := a.gateway.settings.Load()
	certified := s.users.Lookup(c.Certificate)
	switch {
	case s.users.Open():
		return "", nil
	case certified != nil && !certified.HasPassword() && (c.User == "" || c.User == certified.Name):
		return certified.Name, nil
	case certified != nil && c.User == "":
		return "", fmt.Errorf("%w: user %.100q has a password, so its certificate is not enough; give the user name and the password", access.ErrBadLogin, certified.Name)
	case c.User == "" && c.Certificate != "":
		return "", fmt.Errorf("%w: no user is named %.100q, the common name of the client certificate; add that [[user]], or give a user name and a password", access.ErrBadLogin, c.Certificate)
	case c.User == "":
		return "", errNoLogin
	}
	ctx, cancel := context.WithTimeout(a.gateway.running, s.Limits.ConnectTimeout)
	defer cancel()
	for _, password := range c.Passwords {
		user, err := s.users.Login(ctx, c.User, password, c.From)
		if err == nil {
			return user.Name, nil
		}
		if !errors.Is(err, auth.ErrRefused) {
			return "", fmt.Errorf("%w: %w", access.ErrBusy, auth.ErrBusy)
		}
	}
	return "", fmt.Errorf("%w for %.100q: %w", access.ErrBadLogin, c.User, auth.ErrRefused)
}

var errNoLogin = fmt.Errorf("%w: this gateway requires a login; give a user name and a password", access.ErrBadLogin)

// find returns the named user. If the gateway lists no users, it returns nil and no error.
func (s *settings) find(name string) (*auth.User, error) {
	user := s.users.Lookup(name)
	switch {
	case user != nil || s.users.Open():
		return user, nil
	case name == "":
		return nil, errNoLogin
	}
	return nil, fmt.Errorf("%w: user %.100q is no longer in the configuration", access.ErrBadLogin, name)
}

func (a authority) ACL(name, clientID string) (*access.ACL, error) {
	s := a.gateway.settings.Load()
	user, err := s.find(name)
	if user == nil {
		return nil, err
	}
	grants := user.Grants(clientID)
	acl := &access.ACL{CanPublish: grants.CanPublish, CanSubscribe: grants.CanSubscribe}
	if rate := s.rates[name]; rate != nil {
		acl.MayPublishNow = rate.Allow
	}
	return acl, nil
}

// operator authenticates a request of the HTTP API.
func (a authority) operator(r *http.Request) (admin.Operator, error) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	name, password, _ := r.BasicAuth()
	name, err := a.Authenticate(access.Credentials{
		User: name, Passwords: [][]byte{[]byte(password)}, Certificate: transport.CommonName(r.TLS), From: from.Addr().Unmap(),
	})
	if err != nil {
		return admin.Operator{}, err
	}
	user, err := a.gateway.settings.Load().find(name)
	switch {
	case user == nil:
		return admin.Operator{Admin: err == nil}, err
	case !user.Admin && !user.Monitor:
		return admin.Operator{}, fmt.Errorf("%w: user %.100q is neither admin nor monitor; set admin = true or monitor = true for it", access.ErrBadLogin, name)
	default:
		return admin.Operator{User: name, Admin: user.Admin}, nil
	}
}
