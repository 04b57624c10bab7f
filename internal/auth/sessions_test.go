package auth

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/trestle-mq/trestle/core/access"
)

// directoryOfUsers has the users u0, u1 and so on, whose password is "p".
func directoryOfUsers(count int, previous *Directory) *Directory {
	var s Settings
	for i := range count {
		s.Users = append(s.Users, User{Name: fmt.Sprint("u", i), Password: "p"})
	}
	return NewDirectory(s, previous)
}

func beginSession(t *testing.T, s *Sessions, d *Directory, user int) string {
	t.Helper()
	login := access.Credentials{User: fmt.Sprint("u", user), Passwords: [][]byte{[]byte("p")}}
	id, err := s.Begin(t.Context(), d, login, func(*access.Principal) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func wantSession(t *testing.T, what string, s *Sessions, d *Directory, id string, isOpen bool) {
	t.Helper()
	_, err := s.Principal(d, id)
	if isOpen && err != nil || !isOpen && !errors.Is(err, access.ErrBadLogin) {
		t.Errorf("%s gave the error %v, want it open: %t", what, err, isOpen)
	}
}

func TestAUsersSessionsPushOutOnlyItsOwn(t *testing.T) {
	var s Sessions
	d := directoryOfUsers(2, nil)
	other, first, second := beginSession(t, &s, d, 0), beginSession(t, &s, d, 1), beginSession(t, &s, d, 1)
	for range maxSessionsPerUser - 1 {
		beginSession(t, &s, d, 1)
	}
	wantSession(t, "the user's oldest session", &s, d, first, false)
	wantSession(t, "its next session", &s, d, second, true)
	wantSession(t, "another user's session", &s, d, other, true)
}

func TestSessionsAreBoundedInNumber(t *testing.T) {
	var s Sessions
	d := directoryOfUsers(maxSessions+1, nil)
	var ids []string
	for user := range maxSessions + 1 {
		ids = append(ids, beginSession(t, &s, d, user))
	}
	wantSession(t, "the oldest session", &s, d, ids[0], false)
	wantSession(t, "the next session", &s, d, ids[1], true)
	if len(s.byKey) != maxSessions || len(s.byAge) != maxSessions {
		t.Errorf("%d and %d sessions are kept, want %d", len(s.byKey), len(s.byAge), maxSessions)
	}
}

func TestSessionEndsWithItsLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Sessions
		d := directoryOfUsers(1, nil)
		id := beginSession(t, &s, d, 0)
		time.Sleep(sessionLifetime - time.Second) // The clock is simulated.
		wantSession(t, "a session just before its end", &s, d, id, true)
		time.Sleep(time.Second)
		wantSession(t, "a session at its end", &s, d, id, false)
	})
}

func TestUserWhoIsAddedAgainGetsNoEarlierSession(t *testing.T) {
	var s Sessions
	d := directoryOfUsers(2, nil)
	kept, removed := beginSession(t, &s, d, 0), beginSession(t, &s, d, 1)
	d = directoryOfUsers(2, directoryOfUsers(1, d))
	wantSession(t, "the session of the user who stayed", &s, d, kept, true)
	wantSession(t, "the session of the user who was removed", &s, d, removed, false)
}

func TestARefusedSessionStaysOver(t *testing.T) {
	var s Sessions
	d := directoryOfUsers(2, nil)
	id := beginSession(t, &s, d, 1)
	wantSession(t, "the session of a removed user", &s, directoryOfUsers(1, d), id, false)
	wantSession(t, "that session once the user is back as before", &s, d, id, false)
}
