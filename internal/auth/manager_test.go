package auth

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/record"
	"github.com/trestle-mq/trestle/storage"
	"github.com/trestle-mq/trestle/storage/memory"
)

// newManager returns one whose file has the role "device", the user "admin" with a password and the user "meter" without.
func newManager() (*Manager, *memory.Store) {
	store := memory.New()
	d := NewDirectory(Settings{
		Users: []User{{Name: "admin", Password: "secret"}, {Name: "meter"}}, Roles: []Role{{Name: "device"}}, Tokens: tokensOfKey("a"),
	}, nil)
	d.decoys = []*hash{new(must(parseHash(quickHash("decoy"))))}
	stored := must(LoadUsers(store))
	d.UseStored(stored)
	commit := func(put []record.User, remove []string) error {
		var batch storage.Batch
		for _, u := range put {
			batch.Put(record.UserKey(u.Name), u.Append(nil))
		}
		for _, name := range remove {
			batch.Delete(record.UserKey(name))
		}
		return store.Commit(&batch)
	}
	return &Manager{Directory: func() *Directory { return d }, Stored: stored, Commit: commit, Reauthorise: func([]string) {}, Log: zerolog.Nop()}, store
}

func TestStoredUserFromAddingToDeleting(t *testing.T) {
	t.Parallel()
	m, store := newManager()
	var log bytes.Buffer
	var reauthorised []string
	m.Log, m.Reauthorise = zerolog.New(&log), func(users []string) { reauthorised = append(reauthorised, users...) }
	d := m.Directory()
	put := func(c Change) Result { return must(m.Put(t.Context(), "operator", []Change{c}, false))[0] }

	added := put(Change{Name: "u", Roles: []string{"device"}})
	if kept := put(Change{Name: "u", KeepPassword: true}); !added.Created || kept.Created || kept.Password != "" {
		t.Errorf("adding gave %+v, and changing gave %+v", added, kept)
	}
	m.Stored = must(LoadUsers(store))
	d.UseStored(m.Stored)
	wantLogin(t, d, "u", added.Password, nil)
	if entries := slices.Collect(m.List("")); len(entries) != 1 || !slices.Equal(entries[0].Roles, []string{"device"}) {
		t.Errorf("the store has %+v", entries)
	}

	put(Change{Name: "u", PasswordHash: quickHash("old")})
	wantLogin(t, d, "u", "old", nil)
	put(Change{Name: "u", PasswordHash: quickHash("new")})
	wantLogin(t, d, "u", "old", ErrRefused)
	wantLogin(t, d, "u", "new", nil)

	principal := d.Lookup("u")
	if err := m.Delete("operator", []string{"u"}); err != nil {
		t.Fatal(err)
	}
	wantLogin(t, d, "u", "new", ErrRefused)
	if _, err := d.ACL(principal, ""); !errors.Is(err, access.ErrBadLogin) || !d.HasGone(principal) || d.Open() || must(LoadUsers(store)).Count() != 0 {
		t.Errorf("the deleted user remains, or the gateway is open; ACL gave %v", err)
	}
	if text := log.String(); len(reauthorised) != 5 || strings.Count(text, `"by":"operator"`) != 5 || strings.Contains(text, "$") || strings.Contains(text, added.Password) {
		t.Errorf("five changes reauthorised %q, and logged %s", reauthorised, text)
	}
}

func TestBulkCallIsAppliedWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	m, store := newManager()
	must(m.Put(t.Context(), "", []Change{{Name: "old"}}, true))
	for want, bad := range map[string]Change{
		"not a valid user name": {},
		"control character":     {Name: "a\n"},
		"a space":               {Name: " a"},
		"configuration file":    {Name: "admin"},
		"exists already":        {Name: "old"},
		"also item 1":           {Name: "good"},
		"no password to keep":   {Name: "a", KeepPassword: true},
		"more than one":         {Name: "a", Password: "a", Certificate: true},
		"password_hash that":    {Name: "a", PasswordHash: "$7$1"},
		"no such [[role]]":      {Name: "a", Roles: []string{"absent"}},
	} {
		if _, err := m.Put(t.Context(), "", []Change{{Name: "good"}, bad}, true); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "item 2") {
			t.Errorf("%+v: got %v, want %q", bad, err, want)
		}
	}
	for _, bad := range []string{"absent", "admin"} {
		if m.Delete("", []string{"old", bad}) == nil {
			t.Errorf("deleted %s", bad)
		}
	}
	onDisk := must(LoadUsers(store)).Count()
	store.Close()
	if _, err := m.Put(t.Context(), "", []Change{{Name: "good"}}, true); err == nil || m.Delete("", []string{"old"}) == nil {
		t.Error("a change was confirmed that the store has not taken")
	}
	if onDisk != 1 || m.Stored.Count() != 1 || m.Directory().Lookup("old") == nil {
		t.Error("a refused call has changed the users")
	}
}
