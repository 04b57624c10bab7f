package auth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/trestle-mq/trestle/core/access"
)

const (
	// maxToken bounds the work that a token can cause before its signature has been checked.
	maxToken = 64 << 10
	// clockSkew is how far the provider's clock may be ahead of the gateway's.
	clockSkew = 30 * time.Second
)

// algorithms are the public-key ones. With a shared secret, whoever can check a token could also make one.
var algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// Tokens checks JSON Web Tokens.
type Tokens struct {
	Issuer, Audience string
	// RolesClaim names the claim that lists a token's roles. Dots lead into nested objects, unless a claim has the whole name.
	RolesClaim string
	Keys       *KeySet
}

// isToken reports whether a password has the form of a signed token: three parts, of which the first is an encoded JSON object.
func isToken(password []byte) bool {
	return bytes.HasPrefix(password, []byte("e")) && bytes.Count(password, []byte(".")) == 2 && len(password) > 40
}

// verify returns the principal of a token. Its error wraps access.ErrBadLogin or access.ErrBusy, and quotes no part of the token.
func (t *Tokens) verify(ctx context.Context, text string) (*access.Principal, error) {
	if len(text) > maxToken {
		return nil, refuseToken("has more than %d bytes; have the provider put fewer claims in it", maxToken)
	}
	claims := jwt.MapClaims{}
	parser := jwt.NewParser(
		jwt.WithValidMethods(algorithms), jwt.WithIssuer(t.Issuer), jwt.WithAudience(t.Audience),
		jwt.WithExpirationRequired(), jwt.WithIssuedAt(), jwt.WithLeeway(clockSkew),
	)
	keys := t.Keys.current()
	_, err := parser.ParseWithClaims(text, claims, keys.forToken)
	// A provider that has rotated its keys signs with one that is new here. It may even give that the old key's id, or none.
	if errors.Is(err, errUnknownKey) || errors.Is(err, jwt.ErrTokenSignatureInvalid) && !errors.Is(err, jwt.ErrTokenMalformed) {
		fresh, fetchErr := t.Keys.refresh(ctx, keys)
		if fetchErr != nil && errors.Is(err, errUnknownKey) {
			return nil, fmt.Errorf("%w: the token's key is unknown, and the provider's keys cannot be fetched; try again later", access.ErrBusy)
		}
		if fresh != keys {
			claims = jwt.MapClaims{}
			_, err = parser.ParseWithClaims(text, claims, fresh.forToken)
		}
	}
	if err != nil {
		return nil, t.explain(err)
	}
	return t.principalOf(claims)
}

func refuseToken(format string, args ...any) error {
	return fmt.Errorf("%w: the token %s", access.ErrBadLogin, fmt.Sprintf(format, args...))
}

func (t *Tokens) explain(err error) error {
	switch {
	case errors.Is(err, errUnknownKey):
		return refuseToken("is signed with a key that the gateway does not know; check jwt.jwks_url or jwt.key_file")
	case errors.Is(err, jwt.ErrTokenSignatureInvalid), errors.Is(err, jwt.ErrTokenUnverifiable):
		return refuseToken("has no valid signature; it must be signed by the provider, with RSA, ECDSA or Ed25519")
	case errors.Is(err, jwt.ErrTokenExpired):
		return access.ErrExpired
	case errors.Is(err, jwt.ErrTokenNotValidYet), errors.Is(err, jwt.ErrTokenUsedBeforeIssued):
		return refuseToken("is not valid yet; check the clocks of the gateway and of the provider")
	case errors.Is(err, jwt.ErrTokenInvalidIssuer):
		return refuseToken("is from another issuer; its iss must be %.200q, as jwt.issuer is", t.Issuer)
	case errors.Is(err, jwt.ErrTokenInvalidAudience):
		return refuseToken("is for another audience; its aud must include %.200q, as jwt.audience is", t.Audience)
	case errors.Is(err, jwt.ErrTokenRequiredClaimMissing):
		return refuseToken("lacks a claim; it needs iss, aud, exp and sub")
	default:
		return refuseToken("is malformed; give the whole token, as the provider has issued it")
	}
}

func (t *Tokens) principalOf(claims jwt.MapClaims) (*access.Principal, error) {
	subject, _ := claims.GetSubject()
	if err := CheckName(subject); err != nil {
		return nil, refuseToken("has no sub, or one that %v", err)
	}
	expires, _ := claims.GetExpirationTime() // the parser has required it
	if !expires.After(time.Now()) {          // the skew does not hold here, since the connection would end at once
		return nil, access.ErrExpired
	}
	return &access.Principal{User: subject, Source: access.Token, Roles: rolesIn(claims, t.RolesClaim), Expires: expires.Time}, nil
}

// rolesIn reads a claim that is a list of texts, or one text with spaces between the roles.
func rolesIn(claims map[string]any, claim string) (roles []string) {
	switch value := claims[claim].(type) {
	case string:
		return strings.Fields(value)
	case []any:
		for _, item := range value {
			if role, ok := item.(string); ok {
				roles = append(roles, role)
			}
		}
		return roles
	}
	outer, inner, _ := strings.Cut(claim, ".")
	if nested, ok := claims[outer].(map[string]any); ok {
		return rolesIn(nested, inner)
	}
	return nil
}
