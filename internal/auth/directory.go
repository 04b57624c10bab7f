// Package auth decides who may log in, and with which rights. It knows nothing of protocols, sockets or configuration files.
//
// A password, a certificate, a token and an anonymous client all end as one access.Principal, whose user and roles make its ACL.
// A name belongs to the file's user first, and then to a stored user. A token never gets the name of either.
//
// A generated password costs one fast hash. One that a person has chosen costs one slow hash, however many clients present it.
// Checking wrong passwords takes a bounded share of the CPUs, and client addresses take turns to use that share.
package auth

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/trestle-mq/trestle/core/access"
)

// Rights are what a user or a role may do.
type Rights struct {
	access.Rules
	Privileges
	access.Share
	// PublishRate is in messages per second. Zero means no limit.
	PublishRate int
}

// Privileges are the rights that concern the gateway itself.
type Privileges struct{ Admin, Monitor, Bridge bool }

// A Role is rights that users share.
type Role struct {
	Name string
	Rights
}

// A User is a login that the configuration lists.
type User struct {
	Name string
	// PasswordHash takes precedence over Password. A user with neither can log in only with a client certificate.
	PasswordHash, Password string
	Roles                  []string
	Rights
}

// Settings are what a Directory is made of. The names of the users must differ, and so must those of the roles.
type Settings struct {
	Users   []User
	Roles   []Role
	Options access.Options
	// Tokens is nil unless tokens are accepted.
	Tokens *Tokens
	// Revoked has the certificates that are no longer accepted.
	Revoked map[access.CertificateID]struct{}
}

// compiledRights are a user's own rights or a role's, with their rules compiled.
type compiledRights struct {
	Rights
	rules *access.RuleSet
}

func compileRights(kind, name string, rights Rights) *compiledRights {
	return &compiledRights{rights, access.Compile(fmt.Sprintf("%s %.100q", kind, name), rights.Rules)}
}

// A listing is a user of the file or of the store.
type listing struct {
	source access.Source
	roles  []string
	own    *compiledRights // is nil for a stored user, who has only roles
	// hash is the text of its password's hash, and password is set instead for a user of the file who has that in clear text.
	hash, password string
	secret         *secret // is nil for a stored user
}

func (l *listing) hasPassword() bool { return l.hash != "" || l.password != "" }

// A Directory is the users and roles of one version of the configuration, together with the stored users. It is safe for concurrent use.
type Directory struct {
	users   map[string]*listing
	roles   map[string]*compiledRights
	options access.Options
	tokens  *Tokens
	revoked map[access.CertificateID]struct{}
	// decoys are checked for names that have no slow hash, so that the time of a refusal does not reveal whether a user exists.
	decoys []*hash
	*inherited
}

// inherited is what each Directory passes to the one that replaces it.
type inherited struct {
	key      []byte
	nobody   *secret
	verifier *verifier
	rates    rateTable
	stored   atomic.Pointer[StoredUsers] // is nil while the gateway has no store
}

// NewDirectory returns a directory that keeps its settings. From previous, which may be nil, it inherits the stored users,
// the limit on hashing, the publish rates, and the verified logins of users whose passwords have not changed.
func NewDirectory(s Settings, previous *Directory) *Directory {
	if previous == nil {
		previous = &Directory{inherited: &inherited{key: []byte(rand.Text()), nobody: &secret{}, verifier: newVerifier()}}
	}
	d := &Directory{
		users: make(map[string]*listing, len(s.Users)), roles: make(map[string]*compiledRights, len(s.Roles)),
		options: s.Options, tokens: s.Tokens, revoked: s.Revoked, inherited: previous.inherited,
	}
	for _, role := range s.Roles {
		d.roles[role.Name] = compileRights("role", role.Name, role.Rights)
	}
	for _, user := range s.Users {
		l := &listing{source: access.File, roles: user.Roles, own: compileRights("user", user.Name, user.Rights), hash: user.PasswordHash}
		if l.hash == "" {
			l.password = user.Password
		}
		if old := previous.users[user.Name]; old != nil && old.hash == l.hash && old.password == l.password {
			l.secret = old.secret
		} else {
			l.secret = d.newSecret(user.Name, l)
		}
		d.users[user.Name] = l
		if l.secret.hash != nil && !l.secret.hash.isFast() {
			d.decoys = append(d.decoys, l.secret.hash)
		}
	}
	if d.decoys == nil {
		d.decoys = []*hash{new(newHash())}
	}
	return d
}

// UseStored gives this directory and those that replace it their stored users, or with nil takes them away.
func (d *Directory) UseStored(users *StoredUsers) { d.stored.Store(users) }

// Open reports whether anyone may connect and do anything. That depends on the file alone, so deleting stored users never opens a gateway.
func (d *Directory) Open() bool { return len(d.users) == 0 && len(d.roles) == 0 && d.tokens == nil }

// HasRole reports whether the file defines a role.
func (d *Directory) HasRole(name string) bool { return d.roles[name] != nil }

// find returns the user who has a name, or nil.
func (d *Directory) find(name string) *listing {
	if l := d.users[name]; l != nil {
		return l
	}
	if u, ok := d.stored.Load().get(name); ok {
		return &listing{source: access.Store, roles: u.Roles, hash: u.Hash}
	}
	return nil
}

// Lookup returns the principal that a listed user logs in as, or nil if no user has the name.
func (d *Directory) Lookup(name string) *access.Principal {
	if l := d.find(name); l != nil {
		return &access.Principal{User: name, Source: l.source}
	}
	return nil
}

// HasGone implements that method of access.Authority. The holder of a token or a certificate is listed nowhere, and so may always come back.
func (d *Directory) HasGone(p *access.Principal) bool {
	return p.IsListed() && d.find(p.User) == nil
}

// rightsOf returns a principal's own rights, which may be nil, and those of its roles. It leaves out roles that the file does not define.
func (d *Directory) rightsOf(p *access.Principal) (own *compiledRights, roles []*compiledRights, err error) {
	l, names := d.find(p.User), p.Roles
	switch {
	case !p.IsKnown():
		return nil, nil, errNoLogin
	case p.Source == access.Anonymous, p.Source == access.CertificateOnly:
	case p.Source == access.Token && d.tokens == nil:
		return nil, nil, fmt.Errorf("%w: the gateway no longer accepts tokens", access.ErrBadLogin)
	case p.Source == access.Token && l != nil:
		return nil, nil, errNameIsListed(p.User)
	case p.Source == access.Token:
	case l != nil && l.source == p.Source:
		own, names = l.own, slices.Concat(l.roles, p.Roles)
	case p.Source == access.File:
		return nil, nil, fmt.Errorf("%w: %s is no longer in the configuration", access.ErrBadLogin, p)
	default:
		return nil, nil, fmt.Errorf("%w: stored %s has been deleted, or replaced by one in the configuration", access.ErrBadLogin, p)
	}
	for _, name := range names {
		if role := d.roles[name]; role != nil {
			roles = append(roles, role)
		}
	}
	return own, roles, nil
}

// ACL implements that method of access.Authority.
func (d *Directory) ACL(p *access.Principal, clientID string) (*access.ACL, error) {
	if err := d.checkRevoked(p.Certificate); err != nil || d.Open() {
		return nil, err
	}
	own, roles, err := d.rightsOf(p)
	if err != nil {
		return nil, err
	}
	acl := &access.ACL{Options: d.options, NoTemporaries: p.Source == access.Anonymous}
	var limits Rights
	for _, role := range roles {
		acl.Roles = append(acl.Roles, role.rules.For(p.User, clientID))
		// A client that may only read must not fill the disk through a temporary queue.
		acl.NoTemporaries = acl.NoTemporaries && len(role.Publish) == 0
		limits.combineLimits(&role.Rights, lower)
	}
	if own != nil {
		acl.Own = []*access.RuleSet{own.rules.For(p.User, clientID)}
		limits.combineLimits(&own.Rights, override)
	}
	acl.Share = limits.Share
	if limits.PublishRate > 0 {
		acl.MayPublishNow = d.rates.limiter(p.AccountKey(), limits.PublishRate).allow
	}
	return acl, nil
}

// A combiner gives the limit that holds when one is set already and another is added. Neither is 0.
type combiner func(have, added int64) int64

func lower(have, added int64) int64 { return min(have, added) }
func override(_, added int64) int64 { return added }

func combine[N int | int64](have *N, added N, both combiner) {
	switch {
	case added == 0:
	case *have == 0:
		*have = added
	default:
		*have = N(both(int64(*have), int64(added)))
	}
}

func (r *Rights) combineLimits(added *Rights, both combiner) {
	combine(&r.PublishRate, added.PublishRate, both)
	combine(&r.MaxConnections, added.MaxConnections, both)
	combine(&r.MaxSubscriptions, added.MaxSubscriptions, both)
	combine(&r.MaxSessions, added.MaxSessions, both)
	combine(&r.MaxStoredBytes, added.MaxStoredBytes, both)
}

// PrivilegesOf returns those that a principal has itself or by any of its roles. It fails as ACL does.
func (d *Directory) PrivilegesOf(p *access.Principal) (all Privileges, err error) {
	if err := d.checkRevoked(p.Certificate); err != nil {
		return all, err
	}
	if d.Open() {
		return Privileges{Admin: true, Monitor: true, Bridge: true}, nil
	}
	own, held, err := d.rightsOf(p)
	if own != nil {
		held = append(held, own)
	}
	for _, g := range held {
		all = Privileges{all.Admin || g.Admin, all.Monitor || g.Monitor, all.Bridge || g.Bridge}
	}
	return all, err
}

// checkRevoked refuses a certificate, which may be nil, if it or one of its issuers has been revoked.
func (d *Directory) checkRevoked(certificate *access.Certificate) error {
	if certificate == nil {
		return nil
	}
	for _, id := range certificate.Chain {
		if _, isRevoked := d.revoked[id]; isRevoked {
			return fmt.Errorf("%w: tls.crl revokes the certificate of %.100q", access.ErrBadLogin, certificate.CommonName)
		}
	}
	return nil
}
