package auth

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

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

func wantLogin(t *testing.T, d *Directory, user, password string, want error) {
	t.Helper()
	got, err := d.Login(t.Context(), user, []byte(password), here)
	wantUser := d.Lookup(user)
	if want != nil {
		wantUser = nil
	}
	if !errors.Is(err, want) || got != wantUser || want == nil && got == nil {
		t.Errorf("Login(%q, %.20q) = %v, %v; want %v", user, password, got, err, want)
	}
}

func TestLogin(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a", MaxPassword+1)
	d := NewDirectory([]User{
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
	d := NewDirectory([]User{{Name: "a", PasswordHash: quickHash("a")}, {Name: "b", PasswordHash: referenceHash}}, nil)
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
	d := NewDirectory(nil, nil)
	if !d.Open() || d.Lookup("") != nil || NewDirectory([]User{{Name: "a"}}, d).Open() {
		t.Error("only a directory with no user is open")
	}
	wantLogin(t, d, "a", "b", ErrRefused)
}

func TestDirectoryKeepsItsOwnCopy(t *testing.T) {
	t.Parallel()
	users := []User{{Name: "a", Publish: filters("a"), Subscribe: filters("a")}}
	d := NewDirectory(users, nil)
	users[0].Admin, users[0].Publish[0], users[0].Subscribe[0] = true, name.Parse(">"), name.Parse(">")
	if u := d.Lookup("a"); u.Admin || u.Publish[0].Path != "a" || u.Subscribe[0].Path != "a" {
		t.Errorf("the user became %+v", u)
	}
}

func TestReloadKeepsLoginsOfUnchangedSecrets(t *testing.T) {
	t.Parallel()
	old := quickHash("old")
	before := NewDirectory([]User{
		{Name: "kept", PasswordHash: old}, {Name: "changed", PasswordHash: old}, {Name: "removed", PasswordHash: old},
		{Name: "emptied", Password: "old"}, {Name: "plain", Password: "old"},
	}, nil)
	hashes := countHashes(before)
	for user := range before.accounts {
		wantLogin(t, before, user, "old", nil)
	}
	after := NewDirectory([]User{
		{Name: "kept", PasswordHash: old, Admin: true}, {Name: "changed", PasswordHash: quickHash("new")},
		{Name: "emptied"}, {Name: "plain", Password: "new"},
	}, before)

	hashes.Store(0)
	wantLogin(t, after, "kept", "old", nil)
	if hashes.Load() != 0 || !after.Lookup("kept").Admin || before.Lookup("kept").Admin {
		t.Error("an unchanged secret must need no hash, and each directory must keep its own rights")
	}
	for _, user := range []string{"changed", "removed", "emptied", "plain"} {
		wantLogin(t, after, user, "old", ErrRefused)
	}
	wantLogin(t, after, "changed", "new", nil)
	wantLogin(t, after, "plain", "new", nil)
}

func TestSameSecret(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		a, b *User
		want bool
	}{
		{&User{Password: "a"}, &User{Password: "a", Admin: true}, true},
		{&User{PasswordHash: "a"}, &User{PasswordHash: "a", Password: "unused"}, true},
		{&User{}, &User{}, true},
		{&User{Password: "a"}, &User{Password: "b"}, false},
		{&User{PasswordHash: "a"}, &User{PasswordHash: "b"}, false},
		{&User{PasswordHash: "a"}, &User{Password: "a"}, false},
		{&User{}, nil, false},
	} {
		if SameSecret(tc.a, tc.b) != tc.want || SameSecret(tc.b, tc.a) != tc.want {
			t.Errorf("SameSecret(%+v, %+v) is not %t", tc.a, tc.b, tc.want)
		}
	}
}

func TestTenThousandDevicesCostOneHash(t *testing.T) {
	t.Parallel()
	text, err := Hash("right")
	if err != nil {
		t.Fatal(err)
	}
	d := NewDirectory([]User{{Name: "device", PasswordHash: text}}, nil)
	hashes := countHashes(d)
	var devices sync.WaitGroup
	for i := range 10_000 {
		devices.Go(func() {
			if _, err := d.Login(t.Context(), "device", []byte("right"), netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})); err != nil {
				t.Error(err)
			}
		})
	}
	devices.Wait()
	if got := hashes.Load(); got != 1 {
		t.Errorf("took %d hashes, want 1", got)
	}
}
