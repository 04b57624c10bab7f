package auth

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/trestle-mq/trestle/core/access"
	"github.com/trestle-mq/trestle/core/name"
)

var (
	here      = netip.MustParseAddr("192.0.2.1")
	elsewhere = netip.MustParseAddr("192.0.2.2")
)

// countHashes counts the slow hashes of d and of the directories that follow it.
func countHashes(d *Directory) *atomic.Int32 {
	var count atomic.Int32
	d.verifier.matches = func(h hash, password []byte) bool {
		count.Add(1)
		return h.matches(password)
	}
	return &count
}

func directoryOf(users []User, previous *Directory) *Directory {
	return NewDirectory(Settings{Users: users}, previous)
}

func wantLogin(t *testing.T, d *Directory, user, password string, want error) {
	t.Helper()
	got, err := d.byPassword(t.Context(), &access.Credentials{User: user, Passwords: [][]byte{[]byte(password)}, From: here})
	var wantPrincipal *access.Principal
	if want == nil {
		wantPrincipal = d.Lookup(user)
	}
	if !errors.Is(err, want) || !reflect.DeepEqual(got, wantPrincipal) {
		t.Errorf("Login(%q, %.20q) = %v, %v; want %v", user, password, got, err, want)
	}
}

func isAdmin(d *Directory, user string) bool {
	privileges, _ := d.PrivilegesOf(d.Lookup(user))
	return privileges.Admin
}

func TestLogin(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a", MaxPassword+1)
	d := directoryOf([]User{
		{Name: "hashed", PasswordHash: quickHash("right")},
		{Name: "plain", Password: "text"},
		{Name: "long", Password: long},
		{Name: "both", PasswordHash: quickHash("right"), Password: "text"},
		{Name: "damaged", PasswordHash: "right", Password: "text"},
		{Name: "certificate"},
	}, nil)
	hashes := countHashes(d)
	for _, tc := range []struct {
		user, password string
		want           error
		hashes         int32
	}{
		{"hashed", "wrong", ErrRefused, 1},
		{"hashed", "right", nil, 1},
		{"hashed", "right", nil, 0},
		{"hashed", "wrong", ErrRefused, 1},
		{"hashed", "right", nil, 0},
		{"hashed", "", ErrRefused, 0},
		{"hashed", long, ErrRefused, 0},
		{"plain", "text", nil, 0},
		{"plain", "text\x00", ErrRefused, 1},
		{"long", long, nil, 0},
		{"both", "text", ErrRefused, 1},
		{"both", "right", nil, 1},
		{"damaged", "text", ErrRefused, 1},
		{"certificate", "", ErrRefused, 0},
		{"unknown", "", ErrRefused, 0},
		{"unknown", long, ErrRefused, 0},
		// Every decoy here is a hash of "right".
		{"plain", "right", ErrRefused, 1},
		{"damaged", "right", ErrRefused, 1},
		{"certificate", "right", ErrRefused, 1},
		{"Hashed", "right", ErrRefused, 1},
		{"", "right", ErrRefused, 1},
	} {
		wantLogin(t, d, tc.user, tc.password, tc.want)
		if got := hashes.Swap(0); got != tc.hashes {
			t.Errorf("Login(%q, %.20q) took %d hashes, want %d", tc.user, tc.password, got, tc.hashes)
		}
	}
}

func TestUnknownNamesCostWhatListedOnesDo(t *testing.T) {
	t.Parallel()
	d := directoryOf([]User{{Name: "a", PasswordHash: quickHash("a")}, {Name: "b", PasswordHash: referenceHash}}, nil)
	var cost uint32
	d.verifier.matches = func(h hash, _ []byte) bool {
		cost = h.memory
		return false
	}
	seen := map[uint32]bool{}
	for i := range 64 {
		wantLogin(t, d, fmt.Sprint(i), "first", ErrRefused)
		first := cost
		wantLogin(t, d, fmt.Sprint(i), "second", ErrRefused)
		seen[cost] = true
		if cost != first {
			t.Errorf("name %d cost %d and then %d", i, first, cost)
		}
	}
	if len(seen) != 2 || !seen[8] || !seen[256] {
		t.Errorf("unknown names cost %v, want the listed 8 and 256", seen)
	}
}

func TestOpenDirectoryHasNobody(t *testing.T) {
	t.Parallel()
	d := directoryOf(nil, nil)
	if !d.Open() || d.Lookup("") != nil || directoryOf([]User{{Name: "a"}}, d).Open() {
		t.Error("only a directory with no user is open")
	}
	wantLogin(t, d, "a", "b", ErrRefused)
}

func TestDirectoryKeepsItsOwnCopy(t *testing.T) {
	t.Parallel()
	users := []User{{Name: "a", Rights: Rights{Rules: access.Rules{Publish: []name.Name{name.Parse("a")}, Subscribe: []name.Name{name.Parse("a")}}}}}
	d := directoryOf(users, nil)
	users[0].Admin, users[0].Publish[0], users[0].Subscribe[0] = true, name.Parse(">"), name.Parse(">")
	acl, err := d.ACL(d.Lookup("a"), "")
	if err != nil {
		t.Fatal(err)
	}
	if got := acl.Filters(); isAdmin(d, "a") || got.Publish[0].Path != "a" || got.Subscribe[0].Path != "a" {
		t.Errorf("the user's rules became %+v", got)
	}
}

func TestReloadKeepsLoginsOfUnchangedSecrets(t *testing.T) {
	t.Parallel()
	old := quickHash("old")
	before := directoryOf([]User{
		{Name: "kept", PasswordHash: old}, {Name: "changed", PasswordHash: old}, {Name: "removed", PasswordHash: old},
		{Name: "emptied", Password: "old"}, {Name: "plain", Password: "old"},
	}, nil)
	hashes := countHashes(before)
	for user := range before.users {
		wantLogin(t, before, user, "old", nil)
	}
	after := directoryOf([]User{
		{Name: "kept", PasswordHash: old, Rights: Rights{Privileges: Privileges{Admin: true}}}, {Name: "changed", PasswordHash: quickHash("new")},
		{Name: "emptied"}, {Name: "plain", Password: "new"},
	}, before)

	hashes.Store(0)
	wantLogin(t, after, "kept", "old", nil)
	if hashes.Load() != 0 || !isAdmin(after, "kept") || isAdmin(before, "kept") {
		t.Error("an unchanged secret must need no hash, and each directory must keep its own rights")
	}
	for _, user := range []string{"changed", "removed", "emptied", "plain"} {
		wantLogin(t, after, user, "old", ErrRefused)
	}
	wantLogin(t, after, "changed", "new", nil)
	wantLogin(t, after, "plain", "new", nil)
}

func TestReloadKeepsOnlyTheSameSecret(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		a, b User
		want bool
	}{
		{User{Password: "a"}, User{Password: "a", Roles: []string{"new"}}, true},
		{User{PasswordHash: "a"}, User{PasswordHash: "a", Password: "unused"}, true},
		{User{}, User{}, true},
		{User{Password: "a"}, User{Password: "b"}, false},
		{User{PasswordHash: "a"}, User{PasswordHash: "b"}, false},
		{User{PasswordHash: "a"}, User{Password: "a"}, false},
	} {
		before := directoryOf([]User{tc.a}, nil)
		after := directoryOf([]User{tc.b}, before)
		if isKept := before.users[""].secret == after.users[""].secret; isKept != tc.want {
			t.Errorf("from %+v to %+v, the secret is kept: %t", tc.a, tc.b, isKept)
		}
	}
}

func TestTenThousandDevicesCostOneHash(t *testing.T) {
	t.Parallel()
	text, err := Hash("right")
	if err != nil {
		t.Fatal(err)
	}
	d := directoryOf([]User{{Name: "device", PasswordHash: text}}, nil)
	hashes := countHashes(d)
	var devices sync.WaitGroup
	for i := range 10_000 {
		devices.Go(func() {
			if _, err := d.checkPassword(t.Context(), "device", []byte("right"), netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})); err != nil {
				t.Error(err)
			}
		})
	}
	devices.Wait()
	if got := hashes.Load(); got != 1 {
		t.Errorf("took %d hashes, want 1", got)
	}
}
