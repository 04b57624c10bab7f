package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"net/netip"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/access"
)

var (
	// ErrRefused is the answer to a wrong password and to an unknown user alike.
	ErrRefused = errors.New("the user name or password is wrong")
	// ErrBusy means that the password was not checked.
	ErrBusy = errors.New("too many logins are waiting to be checked; try again later")
)

// A digest is a fast hash of a name and a password, under a key that never leaves the process.
type digest [sha256.Size]byte

// A secret holds what is needed to check one user's password. It survives reloads that do not change the password.
type secret struct {
	// hash is nil if the user has no usable hash.
	hash *hash
	// known is the digest of the correct password, once that has been seen. The cache is bounded, since each user has one entry.
	known atomic.Pointer[digest]
}

func (s *secret) knows(d digest) bool {
	known := s.known.Load()
	return known != nil && hmac.Equal(known[:], d[:])
}

func (d *Directory) newSecret(name string, l *listing) *secret {
	s := &secret{}
	if h, err := parseHash(l.hash); err == nil {
		s.hash = &h
	} else if l.password != "" {
		s.known.Store(new(d.digest(name, []byte(l.password))))
	}
	return s
}

// secretOf returns that of a user, who may be nil.
func (d *Directory) secretOf(name string, l *listing) *secret {
	switch {
	case l == nil:
		return d.nobody
	case l.secret != nil:
		return l.secret
	}
	s := d.newSecret(name, l)
	if s.hash == nil || s.hash.isFast() { // it has nothing to remember
		return s
	}
	return d.stored.Load().keepSecret(name, s)
}

// checkPassword returns where the user is listed whose name and password these are.
// Otherwise it fails with ErrRefused, ErrBusy or the error of ctx. It does not keep password.
func (d *Directory) checkPassword(ctx context.Context, name string, password []byte, from netip.Addr) (access.Source, error) {
	if len(password) == 0 {
		return 0, ErrRefused
	}
	l := d.find(name)
	c := credential{d.secretOf(name, l), d.digest(name, password)}
	if c.secret.knows(c.digest) {
		return l.source, nil
	}
	// A password in clear text may be longer, since it needs no hash.
	if len(password) > MaxPassword {
		return 0, ErrRefused
	}
	own := c.secret.hash
	if own != nil && own.isFast() && own.matches(password) {
		return l.source, nil
	}
	// How long a refusal takes depends on the password alone, and not on the user. Hash never makes a slow
	// hash of a generated password, so a fleet of revoked devices that keep trying costs next to nothing.
	if isGenerated(password) {
		return 0, ErrRefused
	}
	against := own
	if own == nil || own.isFast() {
		c.secret, against = d.nobody, d.decoy(name)
	}
	if err := d.verifier.verify(ctx, c, against, password, from); err != nil {
		return 0, err
	}
	return l.source, nil
}

// decoy picks a hash by name, so that a name always takes the same time even if the hashes differ in cost.
func (d *Directory) decoy(name string) *hash {
	pick := d.digest(name, nil)
	return d.decoys[binary.BigEndian.Uint64(pick[:])%uint64(len(d.decoys))]
}

func (d *Directory) digest(name string, password []byte) digest {
	mac := hmac.New(sha256.New, d.key)
	mac.Write(append(binary.AppendUvarint(nil, uint64(len(name))), name...))
	mac.Write(password)
	return digest(mac.Sum(nil))
}
