package gateway

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/protocols/transport"
)

// operators says who is behind the requests that come to one HTTP listener. It implements admin.LoginSessions.
// Each listener has its own sessions, because another may ask more of its clients, such as a certificate.
type operators struct {
	gateway  *Gateway
	rules    access.Listener
	sessions auth.Sessions
}

func (o *operators) credentials(r *http.Request, user, password string) access.Credentials {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	return access.Credentials{
		User: user, Passwords: [][]byte{[]byte(password)}, Certificate: transport.CertificateOf(r.TLS), From: from.Addr().Unmap(), Listener: o.rules,
	}
}

// authenticate goes by a request's Authorization header and its client certificate.
func (o *operators) authenticate(r *http.Request) (admin.Operator, error) {
	user, password, _ := r.BasicAuth()
	token := transport.BearerToken(r.Header.Get("Authorization"))
	if token != nil {
		password = string(token)
	}
	p, err := authority{o.gateway}.Authenticate(o.credentials(r, user, password))
	if err != nil {
		return admin.Operator{}, err
	}
	return o.operator(func() (*access.Principal, error) { return p, nil })
}

func (o *operators) Begin(r *http.Request, user, password string) (id string, err error) {
	s := o.gateway.settings.Load()
	ctx, cancel := context.WithTimeout(o.gateway.running, s.Limits.ConnectTimeout)
	defer cancel()
	return o.sessions.Begin(ctx, s.users, o.credentials(r, user, password), func(p *access.Principal) error {
		_, err := o.check(p)
		return err
	})
}

func (o *operators) Resume(id string) (admin.Operator, error) {
	return o.operator(func() (*access.Principal, error) { return o.sessions.Principal(o.gateway.directory(), id) })
}

func (o *operators) End(id string) { o.sessions.End(id) }

// operator gives a principal the rights that it has now. It calls identify again for each later check.
func (o *operators) operator(identify func() (*access.Principal, error)) (admin.Operator, error) {
	p, err := identify()
	if err != nil {
		return admin.Operator{}, err
	}
	isAdmin, err := o.check(p)
	if err != nil {
		return admin.Operator{}, err
	}
	return admin.Operator{User: p.User, Admin: isAdmin, Recheck: func() error {
		if _, err := identify(); err != nil {
			return err
		}
		isStillAdmin, err := o.check(p)
		if err == nil && isAdmin && !isStillAdmin {
			return fmt.Errorf("%w: %s is no longer an admin", access.ErrBadLogin, p)
		}
		return err
	}}, nil
}

// check refuses a principal who may not use the HTTP API now.
func (o *operators) check(p *access.Principal) (isAdmin bool, err error) {
	privileges, err := o.gateway.directory().PrivilegesOf(p)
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
