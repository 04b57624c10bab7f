package auth

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/record"
)

const (
	// MaxBulk is how many users one call may change.
	MaxBulk = 100_000
	// namesPerLine keeps the log's lines short enough for any collector.
	namesPerLine = 100
)

var (
	// ErrNoSuchUser is wrapped by the error for a user who is not stored.
	ErrNoSuchUser = errors.New("is not a stored user")
	// ErrUserExists is wrapped by the error for a name that is taken.
	ErrUserExists = errors.New("exists already")
)

// A Manager adds, changes and deletes stored users. Each call is applied whole or not at all, and is synced before it returns.
type Manager struct {
	// Directory returns the present one.
	Directory func() *Directory
	Stored    *StoredUsers
	// Commit writes to the store.
	Commit func(put []record.User, remove []string) error
	// Reauthorise applies a change to the connections of some users.
	Reauthorise func(users []string)
	// Log records who has changed what. It must not drop lines.
	Log zerolog.Logger

	// changing keeps the store and the memory in the same order.
	changing sync.Mutex
}

// A Change adds a user, or changes the one who has its name.
// At most one of Password, PasswordHash, KeepPassword and Certificate is set. With none of them, a password is generated.
type Change struct {
	Name                   string
	Password, PasswordHash string
	KeepPassword           bool
	// Certificate leaves the user without a password, so that it logs in with a certificate that has its name.
	Certificate bool
	// Roles is nil to keep those that the user has.
	Roles []string
	// MustExist refuses a name that is not stored, so that a mistyped one adds no user.
	MustExist bool
}

// A Result is what has become of a Change.
type Result struct {
	Name string
	// Password is set if it was generated. It is kept nowhere.
	Password string
	Created  bool
}

// Put applies changes on behalf of an operator. With onlyNew, it refuses a name that is stored already.
func (m *Manager) Put(ctx context.Context, operator string, changes []Change, onlyNew bool) ([]Result, error) {
	// Hashing can take minutes, so bad input is refused before it, and other calls go on meanwhile.
	if err := m.check(changes, onlyNew); err != nil {
		return nil, err
	}
	users, results, err := prepare(ctx, changes)
	if err != nil {
		return nil, err
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	if err := m.check(changes, onlyNew); err != nil {
		return nil, err
	}
	var added, changed, all []string
	for i := range users {
		u := &users[i]
		old, exists := m.Stored.get(u.Name)
		if changes[i].KeepPassword {
			u.Hash = old.Hash
		}
		if u.Roles == nil {
			u.Roles = old.Roles
		}
		u.Changed, results[i].Created = time.Now().UnixMilli(), !exists
		if exists {
			changed = append(changed, u.Name)
		} else {
			added = append(added, u.Name)
		}
		all = append(all, u.Name)
	}
	if err := m.Commit(users, nil); err != nil {
		return nil, err
	}
	m.Stored.apply(users, nil)
	m.audit(operator, added, "added users")
	m.audit(operator, changed, "changed users")
	m.Reauthorise(all) // a new user takes its name from any token that has it
	return results, nil
}

func checkCount(count int) error {
	if count == 0 || count > MaxBulk {
		return fmt.Errorf("the request has %d users; give 1 to %d", count, MaxBulk)
	}
	return nil
}

func (m *Manager) check(changes []Change, onlyNew bool) error {
	d := m.Directory()
	if d.Open() {
		return errors.New("this gateway asks for no login, so a stored user would protect nothing; first add a [[role]] and an admin [[user]] to its configuration")
	}
	if err := checkCount(len(changes)); err != nil {
		return err
	}
	seen := make(map[string]int, len(changes))
	for i := range changes {
		c := &changes[i]
		err := m.checkChange(d, c, onlyNew)
		if first, isRepeated := seen[c.Name]; isRepeated {
			err = fmt.Errorf("is also item %d; give each user once", first+1)
		}
		if err != nil {
			return fmt.Errorf("nothing was changed: item %d, user %.100q, %w", i+1, c.Name, err)
		}
		seen[c.Name] = i
	}
	return nil
}

// checkChange returns an error that continues a sentence whose subject is the user.
func (m *Manager) checkChange(d *Directory, c *Change, onlyNew bool) error {
	if err := CheckName(c.Name); err != nil {
		return err
	}
	_, exists := m.Stored.get(c.Name)
	ways := slices.DeleteFunc([]bool{c.Password != "", c.PasswordHash != "", c.KeepPassword, c.Certificate}, func(isSet bool) bool { return !isSet })
	switch {
	case strings.TrimSpace(c.Name) != c.Name:
		return errors.New("has a space at the start or the end of its name; remove that")
	case d.users[c.Name] != nil:
		return fmt.Errorf("%w in the configuration file; change it there, or choose another name", ErrUserExists)
	case exists && onlyNew:
		return fmt.Errorf("%w; choose another name, or change that user", ErrUserExists)
	case !exists && c.MustExist:
		return ErrNoSuchUser
	case !exists && c.KeepPassword:
		return fmt.Errorf("%w, so it has no password to keep; add it first", ErrNoSuchUser)
	case len(ways) > 1:
		return errors.New("has more than one of password, password_hash, keep_password and certificate; keep one")
	case len(c.Password) > MaxPassword:
		return fmt.Errorf("has a password of %d bytes; use at most %d", len(c.Password), MaxPassword)
	}
	if c.PasswordHash != "" {
		if err := CheckHash(c.PasswordHash); err != nil {
			return fmt.Errorf("has a password_hash that %w", err)
		}
	}
	for _, role := range c.Roles {
		if !d.HasRole(role) {
			return fmt.Errorf("has role %.100q, and the configuration has no such [[role]]; add it there, or choose from %.300q", role, fmt.Sprint(d.RoleNames()))
		}
	}
	return nil
}

// RoleNames returns the names of the file's roles, in order.
func (d *Directory) RoleNames() []string { return slices.Sorted(maps.Keys(d.roles)) }

// prepare generates and hashes the passwords of changes. It leaves half of the CPUs to the gateway's clients.
func prepare(ctx context.Context, changes []Change) ([]record.User, []Result, error) {
	users, results := make([]record.User, len(changes)), make([]Result, len(changes))
	var hashing errgroup.Group
	hashing.SetLimit(workerCount(runtime.GOMAXPROCS(0)))
	for i := 0; i < len(changes) && ctx.Err() == nil; i++ {
		c, u := &changes[i], &users[i]
		*u, results[i].Name = record.User{Name: c.Name, Hash: c.PasswordHash, Roles: c.Roles}, c.Name
		if len(c.Roles) > 1 {
			u.Roles = slices.Compact(slices.Sorted(slices.Values(c.Roles)))
		}
		switch {
		case c.Password != "":
			hashing.Go(func() (err error) {
				u.Hash, err = Hash(c.Password)
				return err
			})
		case c.PasswordHash == "" && !c.KeepPassword && !c.Certificate:
			results[i].Password, u.Hash = Generate()
		}
	}
	return users, results, errors.Join(hashing.Wait(), context.Cause(ctx))
}

// Delete removes users on behalf of an operator, and tells their connections to end.
func (m *Manager) Delete(operator string, names []string) error {
	if err := checkCount(len(names)); err != nil {
		return err
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	for _, name := range names {
		_, exists := m.Stored.get(name)
		switch {
		case exists:
		case m.Directory().users[name] != nil:
			return fmt.Errorf("nothing was changed: user %.100q is in the configuration file; remove it there, and reload", name)
		default:
			return fmt.Errorf("nothing was changed: %.100q %w", name, ErrNoSuchUser)
		}
	}
	if err := m.Commit(nil, names); err != nil {
		return err
	}
	m.Stored.apply(nil, names)
	m.audit(operator, names, "deleted users")
	m.Reauthorise(names)
	return nil
}

func (m *Manager) audit(operator string, names []string, what string) {
	for some := range slices.Chunk(names, namesPerLine) {
		m.Log.Info().Str("by", operator).Strs("users", some).Msg(what)
	}
}

// An Entry is what may be shown of a user.
type Entry struct {
	Name   string
	Source access.Source
	Roles  []string
	// HasPassword is false for a user who logs in with a certificate.
	HasPassword bool
	// Changed is when a stored user was last written, in milliseconds since 1970.
	Changed int64
	// IsShadowed says that a stored user cannot log in, since the file has got a user of its name.
	IsShadowed bool
}

// List yields the stored users in the order of their names, beginning at a name.
func (m *Manager) List(first string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		d := m.Directory()
		for u := range m.Stored.from(first) {
			if !yield(Entry{u.Name, access.Store, u.Roles, u.Hash != "", u.Changed, d.users[u.Name] != nil}) {
				return
			}
		}
	}
}

// ListFile is List for the users of the file.
func (m *Manager) ListFile(first string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		d := m.Directory()
		for _, name := range slices.Sorted(maps.Keys(d.users)) {
			l := d.users[name]
			if name >= first && !yield(Entry{Name: name, Source: access.File, Roles: l.roles, HasPassword: l.hasPassword()}) {
				return
			}
		}
	}
}
