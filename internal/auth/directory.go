// Package auth decides who may log in, and which destinations each user may use.
// It knows nothing of protocols, sockets or configuration files.
//
// A correct password costs one slow hash, however many clients present it. Checking wrong passwords
// takes a bounded share of the CPUs, and client addresses take turns to use that share.
package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/name"
)

var (
	// ErrRefused is the answer to a wrong password and to an unknown user alike.
	ErrRefused = errors.New("the user name or password is wrong")
	// ErrBusy means that the password was not checked.
	ErrBusy = errors.New("too many logins are waiting to be checked; try again later")
)

// A User is a login and its rights. A User that a Directory returns must not be modified.
type User struct {
	Name string
	// PasswordHash takes precedence over Password. A user with neither can log in only with a client certificate.
	PasswordHash, Password string
	// Publish and Subscribe are filters, in which %c is the client id and %u the user's name.
	Publish, Subscribe     []name.Name
	Admin, Monitor, Bridge bool
}

// HasPassword reports whether the user must give a password, whatever certificate it shows.
func (u *User) HasPassword() bool { return u.PasswordHash != "" || u.Password != "" }

// SameSecret reports whether a password that logged in as a would log in as b. It is false if either is nil.
func SameSecret(a, b *User) bool {
	return a != nil && b != nil && a.PasswordHash == b.PasswordHash && (a.PasswordHash != "" || a.Password == b.Password)
}

// A digest is a fast hash of a name and a password, under a key that never leaves the process.
type digest [sha256.Size]byte

// A secret holds what is needed to check one user's password. It survives reloads that do not change the password.
type secret struct {
	// hash is nil if the user has no usable hash.
	hash *hash
	// known is the digest of the correct password, once that has been seen. The cache is bounded, since each user has
	// one entry.
	known atomic.Pointer[digest]
}

func (s *secret) knows(d digest) bool {
	known := s.known.Load()
	return known != nil && hmac.Equal(known[:], d[:])
}

type account struct {
	user   *User
	secret *secret
}

// A Directory is an immutable set of users, safe for concurrent use.
type Directory struct {
	accounts map[string]account
	// decoys are checked for names that have no hash, so that the time of a refusal does not reveal whether a user
	// exists.
	decoys []*hash

	// These fields are passed from each Directory to the one that replaces it.
	key      []byte
	nobody   *secret
	verifier *verifier
}

// NewDirectory returns a directory with a copy of users, whose names must differ. From previous, which may be nil, it
// inherits the limit on hashing and the verified logins of users whose passwords have not changed.
func NewDirectory(users []User, previous *Directory) *Directory {
	if previous == nil {
		previous = &Directory{key: []byte(rand.Text()), nobody: &secret{}, verifier: newVerifier()}
	}
	d := &Directory{accounts: make(map[string]account, len(users)), key: previous.key, nobody: previous.nobody, verifier: previous.verifier}
	for _, user := range users {
		user.Publish, user.Subscribe = slices.Clone(user.Publish), slices.Clone(user.Subscribe)
		a := previous.accounts[user.Name]
		if !SameSecret(a.user, &user) {
			a.secret = d.newSecret(&user)
		}
		d.accounts[user.Name] = account{&user, a.secret}
		if a.secret.hash != nil {
			d.decoys = append(d.decoys, a.secret.hash)
		}
	}
	if d.decoys == nil {
		d.decoys = []*hash{new(newHash())}
	}
	return d
}

func (d *Directory) newSecret(user *User) *secret {
	s := &secret{}
	if h, err := parseHash(user.PasswordHash); err == nil {
		s.hash = &h
	} else if user.PasswordHash == "" && user.Password != "" {
		s.known.Store(new(d.digest(user.Name, []byte(user.Password))))
	}
	return s
}

// Open reports whether no user is listed. Anyone may then connect, without a call to Login.
func (d *Directory) Open() bool { return len(d.accounts) == 0 }

// Lookup returns the user of that name, or nil. It is for a name that was authenticated in some other way.
func (d *Directory) Lookup(name string) *User { return d.accounts[name].user }

// Login returns the user whose name and password these are. Otherwise it fails with
// ErrRefused, ErrBusy or the error of ctx. It does not keep password.
func (d *Directory) Login(ctx context.Context, name string, password []byte, from netip.Addr) (*User, error) {
	a, listed := d.accounts[name]
	if !listed {
		a.secret = d.nobody
	}
	c := credential{a.secret, d.digest(name, password)}
	if c.secret.knows(c.digest) {
		return a.user, nil
	}
	if len(password) == 0 || len(password) > MaxPassword {
		return nil, ErrRefused
	}
	against := d.decoy(name)
	if a.secret.hash != nil {
		against = a.secret.hash
	}
	if err := d.verifier.verify(ctx, c, against, password, from); err != nil {
		return nil, err
	}
	return a.user, nil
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
