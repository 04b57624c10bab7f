package auth

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"github.com/rs/zerolog"
	"golang.org/x/time/rate"
)

const (
	// The provider's keys are fetched every refreshInterval, so that one which it has withdrawn ceases to work.
	refreshInterval = 5 * time.Minute
	retryInterval   = 10 * time.Second
	// Tokens with unknown keys can cause fetchBurst fetches at once, and then one in each fetchInterval.
	fetchBurst    = 3
	fetchInterval = 5 * time.Second
	fetchTimeout  = 5 * time.Second
	maxKeySetSize = 1 << 20
	minRSABits    = 2048
)

var errUnknownKey = errors.New("the key is unknown")

// A Key is a public key that signs tokens. Its ID and its Algorithm are empty if it may have any.
type Key struct {
	ID, Algorithm string
	Public        crypto.PublicKey
}

// CheckKey says why a public key cannot verify tokens, or returns nil.
func CheckKey(public crypto.PublicKey) error {
	switch key := public.(type) {
	case *rsa.PublicKey:
		if key.N.BitLen() < minRSABits {
			return fmt.Errorf("an RSA key has %d bits, and needs %d", key.N.BitLen(), minRSABits)
		}
	case *ecdsa.PublicKey, ed25519.PublicKey:
	default:
		return errors.New("a key is not a public RSA, ECDSA or Ed25519 key")
	}
	return nil
}

// ParseJWKS returns the signing keys of a JSON Web Key Set. It passes over the others, and fails only if there is none.
func ParseJWKS(document []byte) (keys []Key, err error) {
	var set struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(document, &set); err != nil {
		return nil, fmt.Errorf("it is not a JSON Web Key Set: %w", err)
	}
	for _, raw := range set.Keys {
		key, err := jwkset.NewJWKFromRawJSON(raw, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil && CheckKey(key.Key()) == nil && key.Marshal().USE != jwkset.UseEnc {
			keys = append(keys, Key{key.Marshal().KID, key.Marshal().ALG.String(), key.Key()})
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("it has no public signing key of RSA with %d bits or more, of ECDSA or of Ed25519", minRSABits)
	}
	return keys, nil
}

// A keyList is the keys of one fetch. It never changes.
type keyList struct{ keys []Key }

// forToken is a jwt.Keyfunc.
func (l *keyList) forToken(token *jwt.Token) (any, error) {
	id, _ := token.Header["kid"].(string)
	var fitting jwt.VerificationKeySet
	for _, key := range l.keys {
		if (id == "" || key.ID == "" || key.ID == id) && (key.Algorithm == "" || key.Algorithm == token.Method.Alg()) {
			fitting.Keys = append(fitting.Keys, key.Public)
		}
	}
	if len(fitting.Keys) == 0 {
		return nil, errUnknownKey
	}
	return fitting, nil
}

// A KeySet is the keys that tokens may be signed with. Those of a provider are kept for as long as it cannot be reached.
type KeySet struct {
	list atomic.Pointer[keyList]

	// The rest is unset for keys from a file.
	url    string
	client *http.Client
	log    zerolog.Logger
	wanted chan struct{} // asks Run for a fetch
	budget *rate.Limiter

	mu      sync.Mutex
	pending chan struct{} // is closed when the fetch that has been asked for is over; it is nil if none has been
	failure error         // is that of the last fetch
	// hasStopped says that Run has returned, so that no login may wait for it.
	hasStopped bool
}

// FixedKeys returns a KeySet that never changes.
func FixedKeys(keys []Key) *KeySet {
	s := new(KeySet)
	s.list.Store(&keyList{keys})
	return s
}

// RemoteKeys returns a KeySet that follows the JSON Web Key Set at a URL, while its Run is running.
func RemoteKeys(url string, transport http.RoundTripper, log zerolog.Logger) *KeySet {
	s := FixedKeys(nil)
	s.url, s.log, s.wanted, s.budget = url, log, make(chan struct{}, 1), rate.NewLimiter(rate.Every(fetchInterval), fetchBurst)
	s.pending = make(chan struct{}) // the first logins wait for the first fetch
	s.client = &http.Client{Transport: transport, Timeout: fetchTimeout, CheckRedirect: checkRedirect}
	return s
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	first := earlier[0].URL
	if len(earlier) > 5 || next.URL.Scheme != "https" && (first.Scheme == "https" || next.URL.Host != first.Host) {
		return errors.New("it redirects too often, or to an address without TLS")
	}
	return nil
}

func (s *KeySet) current() *keyList { return s.list.Load() }

// refresh returns keys that are newer than some which did not fit, if it can have them, and else those. Logins that come together share one fetch.
func (s *KeySet) refresh(ctx context.Context, stale *keyList) (*keyList, error) {
	if s.url == "" {
		return stale, nil
	}
	s.mu.Lock()
	if !s.hasStopped && s.pending == nil && s.current() == stale && s.budget.Allow() {
		s.pending = make(chan struct{})
		select {
		case s.wanted <- struct{}{}:
		default:
		}
	}
	pending := s.pending
	s.mu.Unlock()
	if pending != nil {
		select {
		case <-pending:
		case <-ctx.Done():
			return stale, ctx.Err()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current(), s.failure
}

// Run fetches the keys until ctx ends. It may be called only once.
func (s *KeySet) Run(ctx context.Context) {
	defer s.stop()
	for ctx.Err() == nil {
		wait := refreshInterval
		if s.update(ctx) != nil {
			wait = retryInterval
		}
		select {
		case <-ctx.Done():
		case <-s.wanted:
		case <-time.After(wait):
		}
	}
}

// stop wakes the logins that still wait for a fetch, as they may when a reload replaces the provider.
func (s *KeySet) stop() {
	s.client.CloseIdleConnections()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasStopped = true
	s.failure = errors.New("the keys are no longer fetched")
	if s.pending != nil {
		close(s.pending)
		s.pending = nil
	}
}

// update fetches the keys once, and wakes the logins that had asked for that before it began.
func (s *KeySet) update(ctx context.Context) error {
	s.mu.Lock()
	served := s.pending
	s.mu.Unlock()
	keys, err := s.fetch(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		s.list.Store(&keyList{keys})
	case s.failure == nil && ctx.Err() == nil:
		s.log.Warn().Err(err).Int("cached_keys", len(s.current().keys)).Msg("cannot fetch the keys from jwt.jwks_url; tokens are checked with the cached keys meanwhile")
	}
	if err == nil && s.failure != nil {
		s.log.Info().Msg("fetched the keys from jwt.jwks_url again")
	}
	s.failure = err
	if served != nil {
		close(served)
		s.pending = nil
	}
	return err
}

func (s *KeySet) fetch(ctx context.Context) ([]Key, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the provider answered with status %d", response.StatusCode)
	}
	document, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxKeySetSize))
	if err != nil {
		return nil, err
	}
	return ParseJWKS(document)
}
