package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/trestle-mq/trestle/core/access"
)

const (
	sessionLifetime = 12 * time.Hour
	// Beyond either of these bounds, a new session ends the oldest one that counts toward it.
	maxSessions        = 4096
	maxSessionsPerUser = 32
)

var (
	errNoSession  = fmt.Errorf("%w: the session has ended, because of a logout, its age or a restart of the gateway; log in again", access.ErrBadLogin)
	errNoneStored = fmt.Errorf("%w: a standby does not know the stored users; log in as a user of the configuration file, or use the active member", access.ErrBadLogin)
	errIsOpen     = errors.New("this gateway needs no login; leave the login out")
)

// Sessions remembers who has logged in with a password or a token, so that a browser need not keep either. A session
// holds no secret and no rights: each use is checked against the present directory.
// The zero value is ready, and is safe for concurrent use.
type Sessions struct {
	mu    sync.Mutex
	byKey map[sessionKey]*session
	// byAge has the same sessions, oldest first.
	byAge []*session
}

// A sessionKey is the hash of a session's id, so that neither the memory nor the time of a lookup reveals an id.
type sessionKey [sha256.Size]byte

func keyOf(id string) sessionKey { return sha256.Sum256([]byte(id)) }

type session struct {
	key       sessionKey
	principal *access.Principal
	password  passwordVersion
	expires   time.Time
	// refusal says why the session is over. It stays so even if its user comes back. Sessions.mu guards it.
	refusal error
}

// A passwordVersion differs after each change of a user's password, and after the user has been removed and added
// again. It is the zero value for a name that has no password.
type passwordVersion struct {
	secret *secret
	hash   string
}

func (d *Directory) passwordVersionOf(name string) passwordVersion {
	l := d.find(name)
	if l == nil || !l.hasPassword() {
		return passwordVersion{}
	}
	return passwordVersion{l.secret, l.hash}
}

// Begin checks a password or a token as Authenticate does, and returns the id of a new session. The function admit
// may refuse the principal, which then gets no session.
func (s *Sessions) Begin(ctx context.Context, d *Directory, c access.Credentials, admit func(*access.Principal) error) (id string, err error) {
	if d.Open() {
		return "", errIsOpen
	}
	// The version is read first, so that a password that changes during the check does not lend the session its own.
	password := d.passwordVersionOf(c.User)
	// A session must not stand for a certificate or for no login, so the listener's roles are left out.
	c.Listener.CertificateRole, c.Listener.AnonymousRole = "", ""
	p, err := d.Authenticate(ctx, c)
	if err != nil {
		return "", err
	}
	if p.Source != access.Token && password == (passwordVersion{}) {
		return "", fmt.Errorf("%w: %s has no password, and its client certificate is enough; leave the login out", access.ErrBadLogin, p)
	}
	if err := admit(p); err != nil {
		return "", err
	}
	id = rand.Text()
	s.add(&session{key: keyOf(id), principal: p, password: password, expires: time.Now().Add(sessionLifetime)})
	return id, nil
}

func (s *Sessions) add(fresh *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var own []*session
	for _, other := range s.byAge {
		if other.principal.User == fresh.principal.User {
			own = append(own, other)
		}
	}
	switch {
	case len(own) == maxSessionsPerUser:
		s.remove(own[0].key)
	case len(s.byAge) == maxSessions:
		s.remove(s.byAge[0].key)
	case s.byKey == nil:
		s.byKey = map[sessionKey]*session{}
	}
	s.byKey[fresh.key] = fresh
	s.byAge = append(s.byAge, fresh)
}

// remove forgets a session, if there is one. The caller holds mu.
func (s *Sessions) remove(key sessionKey) {
	if s.byKey[key] != nil {
		delete(s.byKey, key)
		s.byAge = slices.DeleteFunc(s.byAge, func(other *session) bool { return other.key == key })
	}
}

// Principal returns whose session an id names. Its error wraps access.ErrBadLogin, and says why the session is over.
// The caller must still ask d for the principal's rights, and check when its token expires.
func (s *Sessions) Principal(d *Directory, id string) (*access.Principal, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.byKey[keyOf(id)]
	if found == nil {
		return nil, errNoSession
	}
	if found.refusal != nil {
		return nil, found.refusal
	}
	// This refusal says nothing about the user, so it does not end the session.
	if found.principal.Source == access.Store && d.stored.Load() == nil {
		return nil, errNoneStored
	}
	found.refusal = found.check(d)
	if found.refusal != nil {
		return nil, found.refusal
	}
	return found.principal, nil
}

// check says why a session is over, or returns nil.
func (s *session) check(d *Directory) error {
	if d.Open() || !time.Now().Before(s.expires) {
		return errNoSession
	}
	p := s.principal
	if _, _, err := d.rightsOf(p); err != nil {
		return err
	}
	if p.IsListed() && d.passwordVersionOf(p.User) != s.password {
		return fmt.Errorf("%w: the password of %s has changed; log in with the new one", access.ErrBadLogin, p)
	}
	return nil
}

// End forgets a session. An unknown id is no error, since its session is over either way.
func (s *Sessions) End(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(keyOf(id))
}
