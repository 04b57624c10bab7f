package gateway

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/time/rate"

	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/internal/config"
)

// settings are a configuration, together with the users and certificates that were loaded from it.
// They are immutable: a reload replaces them.
type settings struct {
	config.Config
	users *auth.Directory
	// rates has the limiter of each user that has a publish_rate.
	rates map[string]*rate.Limiter
	// serverTLS is for the listeners. It is nil if the gateway has no certificate.
	serverTLS *tls.Config
	// bridgeTLS is for dialling, and is keyed by the name of the bridge.
	bridgeTLS map[string]*tls.Config
}

// load reads the files that a configuration names. It carries verified logins and rate limiters over from before,
// which may be nil.
func load(cfg config.Config, before *settings) (*settings, error) {
	if before == nil {
		before = new(settings)
	}
	s := &settings{Config: cfg, rates: map[string]*rate.Limiter{}, bridgeTLS: map[string]*tls.Config{}}
	users := make([]auth.User, len(cfg.Users))
	for i, u := range cfg.Users {
		users[i] = u.User
		if u.PublishRate == 0 {
			continue
		}
		limiter := before.rates[u.Name]
		if limiter == nil || limiter.Burst() != u.PublishRate {
			limiter = rate.NewLimiter(rate.Limit(u.PublishRate), u.PublishRate)
		}
		s.rates[u.Name] = limiter
	}
	s.users = auth.NewDirectory(users, before.users)
	return s, s.loadTLS()
}

func (s *settings) loadTLS() error {
	certificate, authorities, err := s.TLS.Load()
	if err != nil {
		return err
	}
	var own []tls.Certificate
	if certificate != nil {
		own = append(own, *certificate)
		s.serverTLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: own, ClientCAs: authorities}
		if s.TLS.RequireClientCert {
			s.serverTLS.ClientAuth = tls.RequireAndVerifyClientCert
		} else if authorities != nil {
			s.serverTLS.ClientAuth = tls.VerifyClientCertIfGiven
		}
	}
	for _, b := range s.Bridges {
		theirs, err := b.LoadCA()
		if err != nil {
			return err
		}
		s.bridgeTLS[b.Name] = &tls.Config{
			MinVersion: tls.VersionTLS12, Certificates: own, RootCAs: cmp.Or(theirs, authorities),
			ServerName: b.ServerName, InsecureSkipVerify: !b.Verify,
		}
	}
	return nil
}

// Reload applies a new configuration, and disconnects only the clients and links that it must. If it returns an error,
// nothing has changed.
func (g *Gateway) Reload(cfg config.Config) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	before := g.settings.Load()
	ignored := config.NeedsRestart(before.Config, cfg)
	cfg.Name, cfg.Listen, cfg.Storage, cfg.VirtualTopics, cfg.Log = before.Name, before.Listen, before.Storage, before.VirtualTopics, before.Log
	s, err := load(cfg, before)
	if err != nil {
		return err
	}
	// The file was validated against the listeners that it names, but the running listeners stay, so check against
	// those too.
	if at := slices.IndexFunc(cfg.Listen, func(l config.Listener) bool { return !l.Loopback() }); at >= 0 && s.users.Open() && !cfg.AllowAnonymous {
		return fmt.Errorf("%s stays open until a restart, and would accept clients without a login; keep a [[user]], or set allow_anonymous = true", cfg.Listen[at])
	}
	if s.serverTLS == nil && slices.ContainsFunc(cfg.Listen, func(l config.Listener) bool { return l.TLS }) {
		return errors.New("the TLS listeners stay open until a restart; keep tls.cert and tls.key")
	}
	g.settings.Store(s)
	g.budget.Limit.Store(s.Limits.MaxIncompleteBytes)
	if t := g.active.Load(); t != nil {
		t.reload(s)
	}
	if len(ignored) > 0 {
		g.log.Warn().Strs("keys", ignored).Msg("these keys have changed, and need a restart to take effect")
	}
	g.log.Info().Msg("reloaded the configuration")
	return nil
}

var overflows = map[string]policy.Overflow{"block": policy.Block, "reject": policy.Reject, "drop_oldest": policy.DropOldest}

func virtualTopics(cfg config.Config) (list []policy.VirtualTopic) {
	for _, v := range cfg.VirtualTopics {
		list = append(list, policy.VirtualTopic(v))
	}
	return list
}

// coreSettings translates the limits and policies of a configuration for the core.
func coreSettings(cfg config.Config) core.Settings {
	limits, delivery := cfg.Limits, cfg.Delivery
	settings := core.Settings{
		MaxRedeliveries: delivery.MaxRedeliveries, RedeliveryDelay: delivery.RedeliveryDelay, MaxRedeliveryDelay: delivery.MaxRedeliveryDelay,
		MaxTransactionMessages: limits.MaxTransactionMessages, MaxTransactionBytes: limits.MaxTransactionBytes,
		MaxSubscriberBytes: limits.MaxSubscriberBytes, MaxSessionBytes: limits.MaxSessionBytes, DiskReserve: limits.DiskReserve,
		SessionExpiry: limits.SessionExpiry, IdleQueueTimeout: limits.IdleQueueTimeout, FullQueueTimeout: limits.FullQueueTimeout,
		MaxNameLength: limits.MaxNameLength, MaxNameDepth: limits.MaxNameDepth,
		MaxConnections: limits.MaxConnections, MaxSubscriptions: limits.MaxSubscriptions, MaxTransactions: limits.MaxTransactions,
		MaxDestinations: limits.MaxDestinations, MaxSessions: limits.MaxSessions, MaxRetained: limits.MaxRetained,
		MaxDelayedBytes: limits.MaxDelayedBytes, MaxSpillBytes: limits.MaxSpillBytes, MaxRetainedMemory: limits.MaxRetainedMemory,
		MaxLostDeliveries: delivery.MaxLostDeliveries,
	}
	for _, configured := range cfg.Policies {
		p := policy.Policy{
			Match: configured.Match, MaxBytes: configured.MaxBytes, Prioritized: configured.Prioritized,
			DeadLetter: configured.DeadLetter, DeadLetterExpired: configured.DeadLetterExpired, MaxRedeliveries: configured.MaxRedeliveries,
		}
		if configured.Overflow != nil {
			p.Overflow = new(overflows[*configured.Overflow])
		}
		settings.Policies = append(settings.Policies, p)
	}
	return settings
}
