package gateway

import (
	"context"
	"fmt"
	"slices"

	"github.com/trestle-mq/trestle/bridge/link"
	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/internal/auth"
)

// An authority passes the questions of the core and the bridges to the gateway's present directory.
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
