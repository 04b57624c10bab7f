package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"

	"github.com/rs/zerolog"

	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/internal/config"
)

// A keyProvider is the keys at jwt.jwks_url. It outlasts the reloads that leave that alone, so that its cached keys do.
type keyProvider struct {
	url         string
	authorities *x509.CertPool
	keys        *auth.KeySet
	cancel      context.CancelFunc // is nil until it has been started
	done        chan struct{}
}

// setTokens returns what checks tokens, or nil if none are accepted. before is the provider of the last settings, or nil.
func (s *settings) setTokens(files *config.Files, before *keyProvider, log zerolog.Logger) *auth.Tokens {
	j := s.JWT
	if !j.IsSet() {
		return nil
	}
	tokens := &auth.Tokens{Issuer: j.Issuer, Audience: j.Audience, RolesClaim: j.RolesClaim, Keys: auth.FixedKeys(files.TokenKeys)}
	if j.JWKSURL == "" {
		return tokens
	}
	s.provider = before
	if before == nil || before.url != j.JWKSURL || !before.authorities.Equal(files.TokenAuthorities) {
		client := &http.Transport{
			Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
			TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: files.TokenAuthorities},
		}
		s.provider = &keyProvider{url: j.JWKSURL, authorities: files.TokenAuthorities, keys: auth.RemoteKeys(j.JWKSURL, client, log)}
	}
	tokens.Keys = s.provider.keys
	return tokens
}

// start has the keys fetched from now on. A standby does so too, so that it has them if it takes over while the provider is away.
// It may be called on nil, and more than once.
func (p *keyProvider) start() {
	if p == nil || p.cancel != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel, p.done = cancel, make(chan struct{})
	go func() {
		defer close(p.done)
		p.keys.Run(ctx)
	}()
}

// stop may be called on nil, and before start.
func (p *keyProvider) stop() {
	if p != nil && p.cancel != nil {
		p.cancel()
		<-p.done
	}
}
