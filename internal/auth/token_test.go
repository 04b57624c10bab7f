package auth

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/core/access"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// keyNamed returns the same key whenever it is given the same id.
func keyNamed(id string) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(fmt.Appendf(nil, "%32s", id))
}

func jwkOf(id string) string {
	return fmt.Sprintf(`{"kty":"OKP","crv":"Ed25519","kid":%q,"x":%q}`, id, base64.RawURLEncoding.EncodeToString(keyNamed(id)[ed25519.SeedSize:]))
}

// claimsWith returns valid claims with some changes. A change to nil removes a claim.
func claimsWith(changes jwt.MapClaims) jwt.MapClaims {
	claims := jwt.MapClaims{"iss": "issuer", "aud": "gateway", "sub": "holder", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return claims
}

func tokenBy(keyID string, changes jwt.MapClaims) string {
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claimsWith(changes))
	token.Header["kid"] = keyID
	return must(token.SignedString(keyNamed(keyID)))
}

func tokensWith(keys *KeySet) *Tokens {
	return &Tokens{Issuer: "issuer", Audience: "gateway", RolesClaim: "roles", Keys: keys}
}

func tokensOfKey(id string) *Tokens {
	return tokensWith(FixedKeys([]Key{{ID: id, Public: keyNamed(id).Public()}}))
}

func wantToken(t *testing.T, tokens *Tokens, token string, want error) {
	t.Helper()
	if _, err := tokens.verify(t.Context(), token); !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestTokenAlgorithms(t *testing.T) {
	t.Parallel()
	rsaKey := must(rsa.GenerateKey(rand.Reader, minRSABits))
	for algorithm, key := range map[string]crypto.Signer{
		"RS256": rsaKey, "PS512": rsaKey, "EdDSA": keyNamed("a"),
		"ES256": must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), "ES384": must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
	} {
		token := must(jwt.NewWithClaims(jwt.GetSigningMethod(algorithm), claimsWith(nil)).SignedString(key))
		if !isToken([]byte(token)) {
			t.Errorf("a token of %s is taken for a password", algorithm)
		}
		wantToken(t, tokensWith(FixedKeys([]Key{{Public: key.Public()}})), token, nil)
		wantToken(t, tokensWith(FixedKeys([]Key{{Algorithm: "RS384", Public: key.Public()}})), token, access.ErrBadLogin)
		wantToken(t, tokensOfKey("other"), token, access.ErrBadLogin)
	}
	for method, key := range map[jwt.SigningMethod]any{
		jwt.SigningMethodNone: jwt.UnsafeAllowNoneSignatureType, jwt.SigningMethodHS256: []byte(keyNamed("a")[ed25519.SeedSize:]),
	} {
		wantToken(t, tokensOfKey("a"), must(jwt.NewWithClaims(method, claimsWith(nil)).SignedString(key)), access.ErrBadLogin)
	}
}

func TestTokenClaims(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		now := time.Now().Unix()
		for _, tc := range []struct {
			claim string
			value any
			want  string
		}{
			{"aud", []string{"other", "gateway"}, ""},
			{"nbf", now + 29, ""},
			{"exp", now + 1, ""},
			{"iss", "other", "another issuer"},
			{"aud", "other", "another audience"},
			{"exp", now, "expired"},
			{"exp", now - 60, "expired"},
			{"exp", "soon", "malformed"},
			{"nbf", now + 31, "not valid yet"},
			{"iat", now + 31, "not valid yet"},
			{"iss", nil, "lacks a claim"},
			{"aud", nil, "lacks a claim"},
			{"exp", nil, "lacks a claim"},
			{"sub", nil, "no sub"},
			{"sub", 7, "no sub"},
			{"sub", "\x00guest", "control character"},
			{"padding", strings.Repeat("a", maxToken), "more than"},
		} {
			_, err := tokensOfKey("a").verify(t.Context(), tokenBy("a", jwt.MapClaims{tc.claim: tc.value}))
			if (err == nil) != (tc.want == "") || err != nil && (!errors.Is(err, access.ErrBadLogin) || !strings.Contains(err.Error(), tc.want)) {
				t.Errorf("%s = %.20v: got %v, want %q", tc.claim, tc.value, err, tc.want)
			}
		}
	})
}

func TestRolesClaim(t *testing.T) {
	t.Parallel()
	token := tokenBy("a", jwt.MapClaims{
		"list": []any{"a", 7, "b"}, "scope": "a  b", "realm": map[string]any{"roles": []string{"a", "b"}}, "https://example.com/roles": []string{"a", "b"},
	})
	both := []string{"a", "b"}
	for claim, want := range map[string][]string{"list": both, "scope": both, "realm.roles": both, "https://example.com/roles": both, "realm": nil, "absent.roles": nil} {
		tokens := tokensOfKey("a")
		tokens.RolesClaim = claim
		if got := must(tokens.verify(t.Context(), token)).Roles; !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", claim, got, want)
		}
	}
}

func TestParseJWKSPassesOverOddKeys(t *testing.T) {
	t.Parallel()
	odd := `null, 7, {}, {"kty":"oct","k":"c2VjcmV0"}, {"kty":"RSA","n":"AQAB","e":"AQAB"}, {"kty":"OKP","crv":"Ed25519","x":"AQAB"},` +
		strings.Replace(jwkOf("b"), "{", `{"use":"enc",`, 1)
	if keys, err := ParseJWKS([]byte(`{"keys":[` + odd + "," + jwkOf("a") + `]}`)); err != nil || len(keys) != 1 || keys[0].ID != "a" {
		t.Errorf("got %v, %v; want key a alone", keys, err)
	}
	for _, document := range []string{"", "<html>", "{}", `{"keys":[` + odd + `]}`} {
		if _, err := ParseJWKS([]byte(document)); err == nil {
			t.Errorf("%q is accepted", document)
		}
	}
}

// A provider serves one key without a network, so that tests can run on a fake clock.
type provider struct {
	keyID   atomic.Pointer[string] // is nil while the provider is away
	fetches atomic.Int32
	stop    context.CancelFunc
}

func (p *provider) RoundTrip(*http.Request) (*http.Response, error) {
	p.fetches.Add(1)
	id := p.keyID.Load()
	if id == nil {
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewBufferString(`{"keys":[` + jwkOf(*id) + `]}`))}, nil
}

// withProvider runs a test once the key "first" has been fetched.
func withProvider(t *testing.T, test func(*testing.T, *provider, *Tokens)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		p := &provider{stop: cancel}
		p.keyID.Store(new("first"))
		tokens := tokensWith(RemoteKeys("https://provider.invalid/keys", p, zerolog.Nop()))
		go tokens.Keys.Run(ctx)
		wantToken(t, tokens, tokenBy("first", nil), nil)
		synctest.Wait()
		test(t, p, tokens)
	})
}

func TestKeysFollowTheProvider(t *testing.T) {
	t.Parallel()
	withProvider(t, func(t *testing.T, p *provider, tokens *Tokens) {
		p.keyID.Store(new("second"))
		wantToken(t, tokens, tokenBy("second", nil), nil)
		p.keyID.Store(new("third"))
		time.Sleep(refreshInterval + time.Second)
		wantToken(t, tokens, tokenBy("second", nil), access.ErrBadLogin)
	})
}

func TestCachedKeysWorkWhileTheProviderIsAway(t *testing.T) {
	t.Parallel()
	withProvider(t, func(t *testing.T, p *provider, tokens *Tokens) {
		p.keyID.Store(nil)
		time.Sleep(2 * refreshInterval)
		wantToken(t, tokens, tokenBy("first", nil), nil)
		wantToken(t, tokens, tokenBy("second", nil), access.ErrBusy)
		p.keyID.Store(new("second"))
		time.Sleep(retryInterval + time.Second)
		wantToken(t, tokens, tokenBy("first", nil), access.ErrBadLogin)
		wantToken(t, tokens, tokenBy("second", nil), nil)
	})
}

func TestUnknownKeysCauseFewFetches(t *testing.T) {
	t.Parallel()
	withProvider(t, func(t *testing.T, p *provider, tokens *Tokens) {
		p.fetches.Store(0)
		token := tokenBy("unknown", nil)
		const seconds = 60
		for range seconds {
			var logins sync.WaitGroup
			for range 5 {
				logins.Go(func() { wantToken(t, tokens, token, access.ErrBadLogin) })
			}
			logins.Wait()
			time.Sleep(time.Second)
		}
		if got, limit := p.fetches.Load(), int32(fetchBurst+seconds*time.Second/fetchInterval); got > limit {
			t.Errorf("%d fetches, want at most %d", got, limit)
		}
	})
}

func TestNoLoginWaitsForAStoppedKeySet(t *testing.T) {
	t.Parallel()
	withProvider(t, func(t *testing.T, p *provider, tokens *Tokens) {
		p.stop()
		synctest.Wait()
		wantToken(t, tokens, tokenBy("second", nil), access.ErrBusy)
	})
}

func FuzzToken(f *testing.F) {
	f.Add(tokenBy("a", nil), []byte(`{"keys":[`+jwkOf("a")+`]}`))
	offCurve := `{"keys":[{"kty":"EC","crv":"P-256","x":"AQAB","y":"AQAB"}]}`
	f.Add(must(jwt.NewWithClaims(jwt.SigningMethodES256, claimsWith(nil)).SigningString())+"."+strings.Repeat("Q", 86), []byte(offCurve))
	f.Fuzz(func(t *testing.T, token string, document []byte) {
		keys, _ := ParseJWKS(document)
		p, err := tokensWith(FixedKeys(keys)).verify(t.Context(), token)
		if err == nil && p.User != "holder" || err != nil && !errors.Is(err, access.ErrBadLogin) {
			t.Fatalf("got %v, %v", p, err)
		}
	})
}
