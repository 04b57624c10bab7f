package auth

import (
	"bytes"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/core/scan"
	"github.com/trestle-mq/trestle/storage"
)

// StoredUsers are the users in a store, held in memory so that a login never waits for the disk. They are safe for concurrent use.
type StoredUsers struct {
	// mu comes after the core's locks.
	mu sync.RWMutex
	// byName has each user's record as it is stored. A key is a part of its own value, so that a user is one small object.
	byName btree.Map[string, string]
	// secrets are for those who have a slow hash and have tried to log in.
	secrets map[string]*secret
}

// An encodedUser is an item of StoredUsers.byName.
type encodedUser struct{ name, value string }

func newEncodedUser(name string, value []byte) encodedUser {
	text := string(value)
	start := strings.Index(text, name)
	return encodedUser{text[start : start+len(name)], text}
}

func decodeUser(value string) (u record.User) {
	_ = u.Decode([]byte(value)) // it was encoded here, or checked when it was loaded
	return u
}

// LoadUsers reads the users of a store.
func LoadUsers(store storage.Store) (*StoredUsers, error) {
	var all []encodedUser
	err := record.Walk(store, record.SpaceUser, func(r storage.Record) error {
		var u record.User
		if err := u.Decode(r.Value); err != nil {
			return record.Damaged(r.Key, err)
		}
		all = append(all, newEncodedUser(u.Name, r.Value))
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A tree is built fastest, and packed best, from sorted keys.
	slices.SortFunc(all, func(a, b encodedUser) int { return strings.Compare(a.name, b.name) })
	users := &StoredUsers{secrets: map[string]*secret{}}
	for _, u := range all {
		users.byName.Load(u.name, u.value)
	}
	return users, nil
}

// Count returns the number of users.
func (s *StoredUsers) Count() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byName.Len()
}

// get may be called on nil.
func (s *StoredUsers) get(name string) (u record.User, ok bool) {
	if s == nil {
		return u, false
	}
	s.mu.RLock()
	value, ok := s.byName.Get(name)
	s.mu.RUnlock()
	if !ok {
		return u, false
	}
	return decodeUser(value), true
}

// from yields the users in the order of their names, beginning at a name.
func (s *StoredUsers) from(first string) iter.Seq[record.User] {
	return func(yield func(record.User) bool) {
		for value := range scan.Unlocked(s.mu.RLocker(), &s.byName, first) {
			if !yield(decodeUser(value)) {
				return
			}
		}
	}
}

// apply follows the commit of a change.
func (s *StoredUsers) apply(put []record.User, remove []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range put {
		u := newEncodedUser(put[i].Name, put[i].Append(nil))
		s.byName.Delete(u.name) // the old key would keep the old record alive
		s.byName.Set(u.name, u.value)
	}
	for _, name := range remove {
		s.byName.Delete(name)
		delete(s.secrets, name)
	}
}

// keepSecret returns the secret that is kept for a user's present hash, which is fresh if there is none yet. It may be called on nil.
func (s *StoredUsers) keepSecret(name string, fresh *secret) *secret {
	if s == nil {
		return fresh
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if kept := s.secrets[name]; kept != nil && bytes.Equal(kept.hash.key, fresh.hash.key) {
		return kept
	}
	s.secrets[strings.Clone(name)] = fresh
	return fresh
}
