package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/trestle-mq/trestle/core"
	"github.com/trestle-mq/trestle/core/name"
	"github.com/trestle-mq/trestle/core/policy"
	"github.com/trestle-mq/trestle/core/selector"
	"github.com/trestle-mq/trestle/internal/admin"
	"github.com/trestle-mq/trestle/internal/auth"
	"github.com/trestle-mq/trestle/internal/config"
	"github.com/trestle-mq/trestle/internal/events"
)

// settings are a configuration, together with the users and certificates that were loaded from it.
// They are immutable: a reload replaces them.
type settings struct {
	config.Config
	users   *auth.Directory
	revoked revocations
	// provider is nil unless jwt.jwks_url is set.
	provider *keyProvider
	// serverTLS is for the listeners, and is keyed by their options.
	serverTLS map[config.SocketOptions]*tls.Config
	// bridgeTLS is for dialling, and is keyed by the name of the bridge.
	bridgeTLS map[string]*tls.Config
	// certificates are those that the gateway presents.
	certificates []admin.Certificate
}

// load reads the files that a configuration names. It carries verified logins, publish rates and cached keys over from before, which may be nil.
func load(cfg config.Config, before *settings, log zerolog.Logger) (*settings, error) {
	if before == nil {
		before = new(settings)
	}
	files, err := cfg.ReadFiles()
	if err != nil {
		return nil, err
	}
	for _, list := range files.RevocationLists {
		if !list.NextUpdate.IsZero() && list.NextUpdate.Before(time.Now()) {
			log.Warn().Time("next_update", list.NextUpdate).Msg("a list in tls.crl is out of date, and is applied as it is; fetch a new one, and reload")
		}
	}
	s := &settings{Config: cfg, revoked: revocationsOf(files.RevocationLists)}
	s.setTLS(&files)
	s.setCertificates(&files)
	identities := auth.Settings{Roles: cfg.Roles, Options: cfg.Access, Revoked: s.revoked, Tokens: s.setTokens(&files, before.provider, log)}
	for _, u := range cfg.Users {
		identities.Users = append(identities.Users, u.User)
	}
	s.users = auth.NewDirectory(identities, before.users)
	return s, nil
}

// checkListeners is for a reload. The file was validated against the listeners that it names, but the running ones stay.
func checkListeners(cfg *config.Config) error {
	for _, l := range cfg.Listen {
		switch {
		case !l.Loopback() && !cfg.NeedsLogins() && !cfg.AllowAnonymous:
			return fmt.Errorf("%s stays open until a restart, and would accept clients without a login; keep a [[user]], or set allow_anonymous = true", l)
		case l.TLS && cfg.TLS.Cert == "":
			return errors.New("the TLS listeners stay open until a restart; keep tls.cert and tls.key")
		}
		if err := cfg.CheckNeedsOf(l); err != nil {
			return fmt.Errorf("%s stays open until a restart, and %w", l, err)
		}
	}
	return nil
}

// apply replaces the settings, and returns the changed keys that need a restart. If it returns an error, nothing has changed.
func (g *Gateway) apply(cfg config.Config) (needRestart []string, err error) {
	g.changing.Lock()
	defer g.changing.Unlock()
	before := g.settings.Load()
	needRestart = config.NeedsRestart(before.Config, cfg)
	cfg.Name, cfg.Listen, cfg.Storage, cfg.VirtualTopics, cfg.Log = before.Name, before.Listen, before.Storage, before.VirtualTopics, before.Log
	if err := checkListeners(&cfg); err != nil {
		return nil, err
	}
	s, err := load(cfg, before, g.log)
	if err != nil {
		return nil, err
	}
	if g.running.Err() == nil {
		s.provider.start()
	}
	g.settings.Store(s)
	if before.provider != s.provider {
		before.provider.stop()
	}
	g.budget.Limit.Store(s.Limits.MaxIncompleteBytes)
	if t := g.active.Load(); t != nil {
		t.reload(s)
	}
	return needRestart, nil
}

var deadLetterMessages = map[string]policy.DeadLetterMessages{"all": policy.AllMessages, "persistent": policy.PersistentMessages, "none": policy.NoMessages}

var overflows = map[string]policy.Overflow{"block": policy.Block, "reject": policy.Reject, "drop_oldest": policy.DropOldest}

func virtualTopics(cfg config.Config) (list []policy.VirtualTopic) {
	for _, v := range cfg.VirtualTopics {
		list = append(list, policy.VirtualTopic(v))
	}
	return list
}

func eventSettings(cfg config.Config) events.Settings {
	settings := events.Settings{Interval: cfg.SysInterval}
	for _, b := range cfg.Bridges {
		settings.Pushed = append(settings.Pushed, b.Static...)
	}
	return settings
}

func mounts(cfg config.Config) (list []name.Mount) {
	for _, l := range cfg.Listen {
		if l.Rules.Mount != "" && !slices.Contains(list, l.Rules.Mount) {
			list = append(list, l.Rules.Mount)
		}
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
	for _, q := range cfg.Queues {
		settings.Queues = append(settings.Queues, q.Name)
	}
	for _, b := range foreignBridges(cfg) {
		settings.Outbound = append(settings.Outbound, b.Outbound())
	}
	for _, f := range cfg.Forwards {
		parsed, _ := selector.Parse(f.Selector) // the configuration has checked it
		settings.Forwards = append(settings.Forwards, core.Forward{From: f.From, To: f.To, Selector: parsed, Keep: f.Keep})
	}
	for _, configured := range cfg.Policies {
		p := policy.Policy{
			Match: configured.Match, MaxBytes: configured.MaxBytes, Prioritized: configured.Prioritized,
			DeadLetter: configured.DeadLetter, DeadLetterExpired: configured.DeadLetterExpired, MaxRedeliveries: configured.MaxRedeliveries,
			RedeliveryDelay: configured.RedeliveryDelay, MaxRedeliveryDelay: configured.MaxRedeliveryDelay, RedeliveryMultiplier: configured.RedeliveryMultiplier,
			DefaultTTL: configured.DefaultTTL, MaxTTL: configured.MaxTTL, IdleTimeout: configured.IdleTimeout, DiscardWhenIdle: configured.DiscardWhenIdle,
			Regex: configured.Regex,
		}
		if configured.DeadLetterMessages != nil {
			p.DeadLetterMessages = new(deadLetterMessages[*configured.DeadLetterMessages])
		}
		if configured.Overflow != nil {
			p.Overflow = new(overflows[*configured.Overflow])
		}
		settings.Policies = append(settings.Policies, p)
	}
	return settings
}
