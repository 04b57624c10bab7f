package auth

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/trestle-mq/trestle/core/access"
)

func TestLoginOrder(t *testing.T) {
	t.Parallel()
	m, _ := newManager()
	must(m.Put(t.Context(), "", []Change{{Name: "stored", Certificate: true}}, true))
	token := tokenBy("a", jwt.MapClaims{"roles": "device foreign"})
	plain, withRoles := access.Listener{}, access.Listener{AnonymousRole: "device", CertificateRole: "device"}
	device := []string{"device"}
	for _, tc := range []struct {
		rule, user, password, commonName string
		listener                         access.Listener
		want                             *access.Principal
	}{
		{"no login", "", "", "", plain, nil},
		{"anonymous", "", "", "", withRoles, &access.Principal{Source: access.Anonymous, Roles: device}},
		{"a wrong password is not anonymous", "admin", "wrong", "", withRoles, nil},
		{"nor is a password without a name", "", "wrong", "", withRoles, nil},
		{"a token comes first", "admin", token, "meter", withRoles, &access.Principal{User: "holder", Source: access.Token, Roles: device}},
		{"a token for a user of the file", "", tokenBy("a", jwt.MapClaims{"sub": "admin"}), "", plain, nil},
		{"a token for a stored user", "", tokenBy("a", jwt.MapClaims{"sub": "stored"}), "", plain, nil},
		{"a bad token is not anonymous", "", tokenBy("b", nil), "", withRoles, nil},
		{"a listed certificate", "", "", "meter", plain, &access.Principal{User: "meter"}},
		{"a stored certificate", "", "", "stored", plain, &access.Principal{User: "stored", Source: access.Store}},
		{"an unlisted certificate", "", "", "new", plain, nil},
		{"a certificate is no password", "", "", "admin", plain, nil},
		{"a certificate role", "any", "any", "new", withRoles, &access.Principal{User: "new", Source: access.CertificateOnly, Roles: device}},
		{"a password beside a certificate", "admin", "secret", "new", withRoles, &access.Principal{User: "admin"}},
	} {
		c := access.Credentials{User: tc.user, Passwords: [][]byte{[]byte(tc.password)}, Listener: tc.listener}
		if tc.commonName != "" {
			c.Certificate = &access.Certificate{CommonName: tc.commonName}
		}
		got, err := m.Directory().Authenticate(t.Context(), c)
		if got != nil {
			got.Certificate, got.Expires = nil, time.Time{}
		}
		if !reflect.DeepEqual(got, tc.want) || got == nil && !errors.Is(err, access.ErrBadLogin) {
			t.Errorf("%s: got %#v, %v", tc.rule, got, err)
		}
	}
}

func TestRefusalCostsTheSameForEveryName(t *testing.T) {
	t.Parallel()
	m, _ := newManager()
	must(m.Put(t.Context(), "", []Change{{Name: "fast"}, {Name: "slow", PasswordHash: quickHash("right")}}, true))
	hashes := countHashes(m.Directory())
	generated, _ := Generate()
	for _, user := range []string{"admin", "meter", "fast", "slow", "absent"} {
		for password, want := range map[string]int32{"decoy": 1, generated: 0} {
			wantLogin(t, m.Directory(), user, password, ErrRefused)
			if got := hashes.Swap(0); got != want {
				t.Errorf("%s with %s took %d slow hashes, want %d", user, password, got, want)
			}
		}
	}
}

func TestConnectionsOfAUserShareItsRate(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		settings := Settings{
			Roles: []Role{{"slow", Rights{PublishRate: 2}}, {"fast", Rights{PublishRate: 9}}},
			Users: []User{{Name: "roles", Roles: []string{"fast", "slow"}}, {Name: "own", Roles: []string{"slow"}, Rights: Rights{PublishRate: 5}}},
		}
		d := NewDirectory(settings, nil)
		wantAllowed := func(user string, want int) {
			t.Helper()
			acl, got := must(d.ACL(d.Lookup(user), "")), 0
			for acl.MayPublishNow() {
				got++
			}
			if got != want {
				t.Errorf("%s may publish %d messages, want %d", user, got, want)
			}
		}
		wantAllowed("roles", 2)
		wantAllowed("own", 5)
		// Neither a reload nor a sweep of the table gives a user a full bucket.
		d = NewDirectory(settings, d)
		for i := range 3 * minRateSweep {
			d.rates.bucketFor(rateKey{fmt.Sprint(i), 1})
		}
		wantAllowed("roles", 0)
		if len(d.rates.buckets) > minRateSweep {
			t.Errorf("%d buckets remain", len(d.rates.buckets))
		}
		time.Sleep(time.Second)
		wantAllowed("roles", 2)
	})
}
