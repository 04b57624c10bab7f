package gateway

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// An authority passes the questions of the core, the bridges and the HTTP API to the gateway's present directory.
// It implements access.Authority and bridge.Authority.
type authority struct{ gateway *Gateway }

func (g *Gateway) directory() *auth.Directory { return g.settings.Load().users }

func (a authority) Authenticate(c access.Credentials) (*access.Principal, error) {
	s := a.gateway.settings.Load()
	if s.users.Open() { // nothing is waited for, so no deadline is needed
		return s.users.Authenticate(a.gateway.running, c)
	}
	ctx, cancel := context.WithTimeout(a.gateway.running, s.Limits.ConnectTimeout)
	defer cancel()
	return s.users.Authenticate(ctx, c)
}

func (a authority) ACL(p *access.Principal, clientID string) (*access.ACL, error) {
	return a.gateway.directory().ACL(p, clientID)
}

func (a authority) HasGone(p *access.Principal) bool { return a.gateway.directory().HasGone(p) }

func (a authority) CheckRevoked(certificate *access.Certificate) error {
	return a.gateway.settings.Load().revoked.check(certificate)
}

func (a authority) PeerGrants(p *access.Principal, gateway string) (*link.Grants, error) {
	users := a.gateway.directory()
	acl, err := users.ACL(p, gateway)
	if acl == nil {
		return nil, err
	}
	privileges, err := users.PrivilegesOf(p)
	switch {
	case err != nil:
		return nil, err
	case !privileges.Bridge:
		return nil, fmt.Errorf("%w: %s may not open a bridge; set bridge = true for it", access.ErrBadLogin, p)
	case p.User != gateway:
		return nil, fmt.Errorf("%w: gateway %q logged in as %.100q; a bridge's user must have its gateway's name", access.ErrBadLogin, gateway, p.User)
	default:
		grants := acl.Filters()
		grants.Deny = slices.Concat(grants.Deny, consumerQueuesOf(grants.Deny, a.gateway.settings.Load().Config))
		return &grants, nil
	}
}

// operator authenticates a request that has come to an HTTP listener.
func (a authority) operator(r *http.Request, rules access.Listener) (admin.Operator, error) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	user, password, _ := r.BasicAuth()
	if token := transport.BearerToken(r.Header.Get("Authorization")); token != nil {
		password = string(token)
	}
	p, err := a.Authenticate(access.Credentials{
		User: user, Passwords: [][]byte{[]byte(password)}, Certificate: transport.CertificateOf(r.TLS), From: from.Addr().Unmap(), Listener: rules,
	})
	if err != nil {
		return admin.Operator{}, err
	}
	isAdmin, err := a.checkOperator(p)
	if err != nil {
		return admin.Operator{}, err
	}
	return admin.Operator{User: p.User, Admin: isAdmin, Recheck: func() error {
		isStillAdmin, err := a.checkOperator(p)
		if err == nil && isAdmin && !isStillAdmin {
			return fmt.Errorf("%w: %s is no longer an admin", access.ErrBadLogin, p)
		}
		return err
	}}, nil
}

// checkOperator refuses a principal who may not use the HTTP API now.
func (a authority) checkOperator(p *access.Principal) (isAdmin bool, err error) {
	privileges, err := a.gateway.directory().PrivilegesOf(p)
	switch {
	case err != nil:
		return false, err
	case !p.Expires.IsZero() && !p.Expires.After(time.Now()):
		return false, access.ErrExpired
	case !privileges.Admin && !privileges.Monitor:
		return false, fmt.Errorf("%w: %s is neither admin nor monitor; set admin = true or monitor = true for it", access.ErrBadLogin, p)
	default:
		return privileges.Admin, nil
	}
}
