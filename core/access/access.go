// Package access says who a client is and what it may do, as values and one interface.
//
// It decides nothing itself. The gateway supplies an Authority that knows the users,
// and the core asks it at each login and again after each reload.
package access

import (
	"errors"
	"net/netip"

	"github.com/trestle-mq/trestle/core/name"
)

var (
	// ErrBadLogin is wrapped by the error for credentials that are wrong, or for a user who has been removed.
	ErrBadLogin = errors.New("login refused")
	// ErrBusy is wrapped by the error for a login that could not be checked in time.
	ErrBusy = errors.New("the gateway is busy")
	// ErrDenied is wrapped by the error for something that the client's ACL does not allow.
	ErrDenied = errors.New("not authorised")
)

// Credentials are what a client has brought to say who it is.
type Credentials struct {
	User string
	// Passwords are tried in turn.
	Passwords [][]byte
	// Certificate is the common name of a client certificate that has been verified.
	Certificate string
	From        netip.Addr
}

// An Authority knows the users. Its answers may change when the configuration is reloaded.
type Authority interface {
	// Authenticate returns the name of the user, or "" where anyone may come in. It may take a while.
	// Its error wraps ErrBadLogin or ErrBusy.
	Authenticate(Credentials) (user string, err error)
	// ACL returns what a user's client may do, or nil for anything. It fails with ErrBadLogin if the
	// user has been removed. It is called with the core's locks held, so it must not block or call the core.
	ACL(user, clientID string) (*ACL, error)
}

// An ACL is what one client may do. It never changes; a reload replaces it with another.
type ACL struct {
	CanPublish func(name.Name) bool
	// CanSubscribe reports whether everything that a filter matches is granted.
	CanSubscribe func(name.Name) bool
	// MayPublishNow is nil unless the user has a publish rate. It counts one message against that, or reports that the rate is used up.
	MayPublishNow func() bool
}

// DenyAll is the ACL of a client whose user has been removed, until its connection has ended.
var DenyAll = &ACL{CanPublish: never, CanSubscribe: never}

func never(name.Name) bool { return false }
